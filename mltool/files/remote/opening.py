"""From a URL to a folder, and the name of the file in it."""

from __future__ import annotations

from collections.abc import Sequence

from mltool.errors import ModelError
from mltool.files.folders import Folder


def locate(url: str, usual_names: Sequence[str] = ()) -> tuple[Folder, str | None]:
    """The name is None if the URL is the folder's. `usual_names` are tried where a server lists no files."""
    scheme = url.partition("://")[0].lower()
    try:
        if scheme in ("http", "https"):
            from mltool.files.remote import web

            return web.locate(url, usual_names)
        if scheme == "hf":
            from mltool.files.remote import hub

            return hub.locate(url)
        from mltool.files.remote import buckets

        return buckets.locate(url)
    except ModuleNotFoundError as error:
        cure = "pip install fsspec gcsfs huggingface_hub requests s3fs"
        raise ModelError(f"reading a URL needs {error.name}, which the extra `remote` installs: {cure}") from None
