"""A folder on a web server. HTTP has no listing, so its files are mostly found by asking for them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from html.parser import HTMLParser
from http import HTTPStatus
from urllib.parse import quote, unquote, urljoin, urlsplit, urlunsplit

from mltool.errors import ModelError, RemoteError
from mltool.files import urls
from mltool.files.remote.cache import PAGE
from mltool.files.remote.folder import Fetched, RemoteFile, RemoteFolder
from mltool.files.remote.http import Client, RefusedError, WebPageError
from mltool.files.remote.retries import timeout
from mltool.files.sources import Source

# A store of objects answers 404 for a folder, too. With such an ending, it is not worth looking for one.
_FILE_ENDINGS = (".safetensors", ".gguf", ".onnx", ".tflite", ".json", ".bin", ".pb", ".pt", ".npy", ".npz", ".xml")
_LOGIN_ADVICE = "; a user and password go in the URL or in ~/.netrc"
_ADVICE = {
    HTTPStatus.UNAUTHORIZED.value: _LOGIN_ADVICE,
    HTTPStatus.FORBIDDEN.value: "; if the link is signed, it may have expired",
}


def locate(url: str, usual_names: Sequence[str]) -> tuple[RemoteFolder, str | None]:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise ModelError("it is no valid URL") from None
    parent, _, last = parts.path.rpartition("/")
    name = unquote(last)
    as_folder = WebFolder(urlunsplit(parts._replace(path=parts.path.removesuffix("/") + "/")), usual_names)
    if not name:
        return as_folder, None
    folder = WebFolder(urlunsplit(parts._replace(path=parent + "/")), usual_names, {name: last})
    try:
        folder.glance(name)
    except WebPageError as page:
        if page.is_of_folder:
            return as_folder, None
        raise
    except RefusedError as refusal:
        if refusal.is_of_folder:
            return as_folder, None
        if refusal.status == HTTPStatus.NOT_FOUND and folder.exists(f"{name}.index"):
            return folder, name  # A checkpoint's prefix.
        may_be_folder = refusal.status == HTTPStatus.NOT_FOUND and not name.endswith(_FILE_ENDINGS)
        if may_be_folder and as_folder.names():
            return as_folder, None
        raise ModelError(refusal.cause + _ADVICE.get(refusal.status, "")) from None
    return folder, name


class WebFolder(RemoteFolder):
    """`url` ends in a slash. Its query goes with every file, since one signature may cover a whole folder.

    `spellings` has names as the user escaped them, which a signature may depend on.
    """

    def __init__(self, url: str, usual_names: Sequence[str], spellings: dict[str, str] | None = None) -> None:
        super().__init__()
        self._url = urlsplit(url)._replace(fragment="")
        self._usual_names = usual_names
        self._spellings = spellings or {}
        self._client = Client(timeout())
        self._unversioned: list[str] = []
        self._guessed_names = False

    def _address(self, name: str) -> str:
        return urlunsplit(self._url._replace(path=self._url.path + self._spellings.get(name, quote(name))))

    def url_of(self, name: str) -> str:
        return urls.shown(self._address(name))

    def fetch(self, name: str, start: int, stop: int) -> Fetched:
        return self._client.part(self._address(name), self.url_of(name), start, stop)

    def new_source(self, name: str) -> Source:
        file = RemoteFile(self, name)
        if file.version is None and file.size > PAGE:
            self._unversioned.append(name)
        return file

    def exists(self, name: str) -> bool:
        try:
            return super().exists(name)
        except WebPageError:
            return False  # Some servers answer with a page, whatever is asked for.

    def names(self) -> list[str]:
        if names := [link for link in self._links if not link.endswith("/")]:
            return names
        self._guessed_names = True
        self.will_open(self._usual_names)
        return sorted(filter(self.exists, self._usual_names))

    def notes(self) -> list[str]:
        notes = []
        if self._guessed_names:
            notes.append("the server does not list this folder, so only files with the usual names were looked for")
        if self._unversioned:
            notes.append("the server gives no ETag or date, so a change to the file during this run may go unseen")
        return notes

    @cached_property
    def _links(self) -> list[str]:
        """What the server's index page, if it has one, shows directly in the folder."""
        try:
            page = self._client.page(self._address(""), self.url_of(""))
        except RefusedError as refusal:
            if refusal.status == HTTPStatus.UNAUTHORIZED:
                raise RemoteError(f"{self.url_of('')}: {refusal.cause}{_LOGIN_ADVICE}") from None
            return []
        parser = _Links()
        parser.feed(page.decode("utf-8", "replace"))
        home = unquote(self._url.path)
        paths = (unquote(urljoin(self._url.path, target)) for target in parser.targets if "//" not in target)
        names = {path.removeprefix(home) for path in paths if path.startswith(home)}
        return sorted(name for name in names if name and "/" not in name.removesuffix("/"))


class _Links(HTMLParser):
    """Collects where the links of a page lead, without their queries."""

    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target.partition("?")[0].partition("#")[0])
