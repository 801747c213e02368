"""A folder in any file system that fsspec knows, such as s3:// and gs://. Credentials are found as fsspec does."""

from __future__ import annotations

import errno
from collections.abc import Callable
from typing import Any, TypeVar

import fsspec
from fsspec.utils import get_protocol

from mltool.errors import MltoolError, ModelError, RemoteError
from mltool.files import urls
from mltool.files.remote.folder import AbsentError, Fetched, RemoteFolder, changed
from mltool.files.remote.retries import TransientError, timed_out, timeout, with_retries
from mltool.files.remote.workers import THREADS

Result = TypeVar("Result")

_S3 = ("s3", "s3a")
# Where file systems keep a file's version, the surest first.
_VERSION_KEYS = ("ETag", "generation", "etag", "mtime", "LastModified", "last_modified", "modify", "created")
_PASSING = (errno.EBUSY, errno.EIO, getattr(errno, "EREMOTEIO", errno.EIO))  # As s3fs tells a 429 and a 5xx.


class _DeniedError(AbsentError):
    """Who may not list a folder gets this also for a file that is not there."""


def locate(url: str) -> tuple[RemoteFolder, str | None]:
    protocol = get_protocol(url)
    if protocol not in fsspec.available_protocols():
        raise ModelError(f"fsspec knows no {protocol}://; mltool reads hf://, https://, s3://, gs:// and others")
    options = {}
    if protocol in _S3:
        options = _s3_options()
    # A file system of its own, since a shared one would remember the listings of an earlier run.
    system, path = _asking(lambda: fsspec.url_to_fs(url, skip_instance_cache=True, **options), urls.shown(url))
    if protocol in _S3:
        system.retries = 1
    parent, _, name = path.removesuffix("/").rpartition("/")
    shown = urls.shown(url).removesuffix("/")
    try:
        is_folder = _asking(lambda: system.info(path), shown)["type"] == "directory"
    except _DeniedError:
        raise
    except AbsentError:
        if not parent:
            raise  # It is the bucket that is not there.
        is_folder = False  # It may be a checkpoint's prefix.
    if is_folder:
        return BucketFolder(system, path.removesuffix("/"), shown), None
    return BucketFolder(system, parent, shown.rpartition("/")[0]), name


class BucketFolder(RemoteFolder):
    """It is listed only if all its names are needed, since it may hold millions of objects."""

    def __init__(self, system: Any, path: str, url: str) -> None:
        super().__init__()
        self._system = system
        self._path = path
        self._url = url
        self._listing: set[str] | None = None
        # s3fs makes each read conditional on the version that it opened.
        self._pins_version = "s3" in system.protocol

    def url_of(self, name: str) -> str:
        return f"{self._url}/{name}"

    def fetch(self, name: str, start: int, stop: int) -> Fetched:
        path = f"{self._path}/{name}"
        return _asking(lambda: self._read(path, start, stop), self.url_of(name))

    def _read(self, path: str, start: int, stop: int) -> Fetched:
        with self._system.open(path, "rb", cache_type="none") as file:
            file.seek(start)
            data = file.read(stop - start)
            if self._pins_version:
                details = file.details
            else:
                self._system.invalidate_cache(path)
                details = self._system.info(path)  # After the read, so that a write during it is seen too.
        if len(data) > stop - start:
            raise RemoteError(f"{self._url}: the server ignores range requests; download the file and give its path")
        version = next((str(details[key]) for key in _VERSION_KEYS if key in details), None)
        return Fetched(data, details["size"], version)

    def is_listed(self, name: str) -> bool | None:
        if "/" in name or self._listing is None:
            return None
        return name in self._listing

    def names(self) -> list[str]:
        if self._listing is None:
            try:
                entries = _asking(lambda: self._system.ls(self._path, detail=True), self._url)
            except _DeniedError:
                raise ModelError("these credentials may not list the folder; give the model's file") from None
            paths = (entry["name"] for entry in entries if entry["type"] != "directory")
            self._listing = {path.rpartition("/")[2] for path in paths}
        return sorted(self._listing)


def _s3_options() -> dict[str, Any]:
    """botocore would otherwise repeat each of our attempts, and wait by a clock of its own."""
    ours = {
        "retries": {"total_max_attempts": 1},
        "connect_timeout": timeout(),
        "read_timeout": timeout(),
        "max_pool_connections": THREADS,
    }
    return {"config_kwargs": {**ours, **fsspec.config.conf.get("s3", {}).get("config_kwargs", {})}}


def _asking(request: Callable[[], Result], url: str) -> Result:
    def attempt() -> Result:
        try:
            return request()
        except MltoolError:
            raise
        except Exception as error:  # Each file system has errors of its own.
            raise _explained(error, url) from None

    return with_retries(attempt, url)


def _explained(error: Exception, url: str) -> Exception:
    kind = type(error).__name__
    reason = urls.without_secrets(" ".join((getattr(error, "strerror", None) or str(error) or kind).split()))
    if isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError):
        return AbsentError("no such file or folder")
    if isinstance(error, TimeoutError) or "Timeout" in kind:
        return timed_out(url, timeout())
    if kind == "FileExpired":
        return changed(url)
    if kind == "NoCredentialsError":
        return RemoteError(f"{url}: found no AWS credentials; for a public bucket, set FSSPEC_S3_ANON=true")
    if isinstance(error, PermissionError):
        return _DeniedError(f"access is denied: {reason}")
    is_passing = isinstance(error, ConnectionError) or getattr(error, "errno", None) in _PASSING
    if is_passing or any(word in kind for word in ("Connection", "Disconnected", "Payload", "IncompleteRead")):
        return TransientError(reason)
    return RemoteError(f"{url}: {reason}")
