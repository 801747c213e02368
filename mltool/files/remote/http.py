"""Range requests over HTTP. An answer is used only if it says that it has the bytes that were asked for.

fsspec's own HTTP files do not test that: they hand over whatever comes, of whatever version.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping
from functools import cache
from http import HTTPStatus
from typing import TypeVar
from urllib.parse import urlsplit

import requests
import urllib3

from mltool import limits
from mltool.errors import RemoteError
from mltool.files.remote.folder import AbsentError, Fetched
from mltool.files.remote.retries import TransientError, timed_out, with_retries
from mltool.files.remote.workers import THREADS
from mltool.support.wording import byte_size

Result = TypeVar("Result")

_CONTENT_RANGE = re.compile(r"bytes (\d{1,20})-(\d{1,20})/(\d{1,20})")
_UNSATISFIED_RANGE = re.compile(r"bytes \*/(\d{1,20})")
_WITH_THE_FILE = (HTTPStatus.OK, HTTPStatus.NON_AUTHORITATIVE_INFORMATION)
_WORTH_A_RETRY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_HEADERS = {"Accept-Encoding": "identity", "User-Agent": "mltool"}


class RefusedError(AbsentError):
    """A status from 400 to 499. Object stores hide a missing file behind 403, so any of them may mean that."""

    def __init__(self, response: requests.Response) -> None:
        super().__init__(_answered(response))
        self.status = response.status_code
        self.headers = response.headers
        self.is_of_folder = urlsplit(response.url).path.endswith("/")


class WebPageError(RemoteError):
    """The URL leads to a page, which may be the index of a folder."""

    def __init__(self, url: str, response: requests.Response) -> None:
        super().__init__(f"{url}: it is a web page; give the link that downloads the file, or hf://ORG/REPO/FILE")
        self.is_of_folder = urlsplit(response.url).path.endswith("/")


class Client:
    """Requests for one folder. Its `credentials` are headers that go only to the host that the user named."""

    def __init__(self, timeout: float, credentials: Mapping[str, str] | None = None) -> None:
        self._timeout = timeout
        self._credentials = credentials or {}
        self._redirects: dict[str, str] = {}
        self.serves_ranges = False

    def page(self, url: str, shown: str) -> bytes:
        """All of a listing."""

        def content(response: requests.Response) -> bytes:
            body: bytes = response.raw.read(limits.HEADER_BYTES + 1, decode_content=True)
            if len(body) > limits.HEADER_BYTES:
                raise RemoteError(f"{shown}: its list of files is past the limit of {byte_size(limits.HEADER_BYTES)}")
            return body

        return self._get(url, shown, self._credentials, content)

    def part(self, url: str, shown: str, start: int, stop: int) -> Fetched:
        part = self._ask_for_part(url, shown, start, stop)
        if not part.data and start < part.file_size < stop:
            # Some servers refuse a range that reaches past the end, rather than cut it short.
            return self._ask_for_part(url, shown, start, part.file_size)
        return part

    def _ask_for_part(self, url: str, shown: str, start: int, stop: int) -> Fetched:
        """Later parts go straight to where the first was redirected."""
        wanted = {"Range": f"bytes={start}-{stop - 1}"}

        def content(response: requests.Response) -> Fetched:
            if response.history and urlsplit(response.url).netloc != urlsplit(url).netloc:
                self._redirects[url] = response.url
            return self._part_of(response, shown, start, stop)

        if redirect := self._redirects.get(url):
            try:
                return self._get(redirect, shown, wanted, content)
            except RefusedError:
                self._redirects.pop(url, None)  # A signed link expires, and the first URL gives a new one.
        return self._get(url, shown, {**self._credentials, **wanted}, content)

    def _get(
        self, url: str, shown: str, headers: Mapping[str, str], content: Callable[[requests.Response], Result]
    ) -> Result:
        unrelated = sys.exception()  # If the caller is handling an error, Python chains ours to it.

        def attempt() -> Result:
            try:
                with _session(os.getpid()).get(url, headers=headers, stream=True, timeout=self._timeout) as response:
                    _require_success(response)
                    return content(response)
            except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
                raise self._explained(error, unrelated, shown) from None

        return with_retries(attempt, shown)

    def _part_of(self, response: requests.Response, shown: str, start: int, stop: int) -> Fetched:
        headers = response.headers
        version = headers.get("ETag") or headers.get("Last-Modified")
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            if stated := _UNSATISFIED_RANGE.fullmatch(headers.get("Content-Range", "")):
                return Fetched(b"", int(stated[1]), version)
            return Fetched(b"", 0, version)  # The file is empty, or has shrunk.
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            return self._whole_file(response, shown, start, stop)._replace(version=version)
        self.serves_ranges = True
        stated = _CONTENT_RANGE.fullmatch(headers.get("Content-Range", ""))
        if not stated:
            raise RemoteError(f"{shown}: the server does not say which bytes of how many it sent")
        first, last, size = map(int, stated.groups())
        if not first == start <= last < min(stop, size):
            raise RemoteError(f"{shown}: asked for bytes {start} to {stop - 1}, the server sent {first} to {last}")
        return Fetched(_body(response, shown, last + 1 - first), size, version)

    def _whole_file(self, response: requests.Response, shown: str, start: int, stop: int) -> Fetched:
        """A server that knows ranges may still answer so, when the range covers all of a small file."""
        headers = response.headers
        if headers.get("Content-Type", "").startswith("text/html"):
            raise WebPageError(shown, response)
        if response.status_code not in _WITH_THE_FILE:
            raise RemoteError(f"{shown}: {_answered(response)}, and did not send the file")
        size = response.raw.length_remaining
        knows_ranges = self.serves_ranges or headers.get("Accept-Ranges") == "bytes" or size == 0
        if knows_ranges and start == 0 and size is not None and size <= stop:
            return Fetched(_body(response, shown, size), size, None)
        raise RemoteError(f"{shown}: the server ignores range requests; download the file and give its path")

    def _explained(self, error: BaseException, unrelated: BaseException | None, shown: str) -> Exception:
        """The libraries' own texts quote the URL with its query, so only the first cause is told."""
        causes = [error]
        while earlier := causes[-1].__cause__ or causes[-1].__context__:
            if earlier is unrelated:
                break
            causes.append(earlier)
        if any(isinstance(cause, TimeoutError) for cause in causes):
            return timed_out(shown, self._timeout)
        reason = getattr(causes[-1], "strerror", None)
        if isinstance(error, requests.exceptions.SSLError):
            return RemoteError(f"{shown}: no secure connection: {reason or 'the handshake failed'}")
        if isinstance(error, requests.TooManyRedirects):
            return RemoteError(f"{shown}: the server redirects without end")
        if isinstance(error, ValueError):
            return RemoteError(f"{shown}: it is no valid URL, or redirects to none")
        if isinstance(error, requests.exceptions.ProxyError):
            return TransientError(f"the connection to the proxy failed: {reason or 'it was refused'}")
        return TransientError(f"the connection failed: {reason or 'it was dropped'}")


@cache
def _session(process: int) -> requests.Session:
    """One for each process: a forked child must not read from its parent's connections."""
    session = requests.Session()
    session.headers.update(_HEADERS)
    adapter = requests.adapters.HTTPAdapter(pool_maxsize=2 * THREADS)
    session.mount("http://", adapter)
    session.mount("https://", adapter)
    return session


def _require_success(response: requests.Response) -> None:
    status = response.status_code
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _WORTH_A_RETRY:
        seconds = response.headers.get("Retry-After", "")
        if seconds.isdecimal():  # It may also be a date, which is not followed.
            raise TransientError(_answered(response), float(seconds))
        raise TransientError(_answered(response))
    if status >= HTTPStatus.MULTIPLE_CHOICES and status != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
        raise RefusedError(response)


def _answered(response: requests.Response) -> str:
    """The server's own words are left out, since they may quote a token."""
    phrases = {status.value: status.phrase for status in HTTPStatus}
    return f"the server answered {response.status_code} {phrases.get(response.status_code, '')}".rstrip()


def _body(response: requests.Response, shown: str, size: int) -> bytes:
    encoding = response.headers.get("Content-Encoding", "identity")
    if encoding != "identity":
        raise RemoteError(f"{shown}: the server sends it as {encoding}, so ranges cannot be read; download the file")
    data: bytes = response.raw.read(size, decode_content=False)
    if len(data) < size:
        raise TransientError("the connection failed: it was dropped")
    if response.raw.read(1, decode_content=False):
        raise RemoteError(f"{shown}: the server sent more bytes than it said")
    return data
