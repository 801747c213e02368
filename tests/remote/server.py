"""A web server on the loopback address, whose answers a test can spoil.

    python -m tests.remote.server FOLDER DELAY RATE

serves a folder and prints its URL. Each answer waits for DELAY seconds, and all share a line of RATE bytes a second.
The benchmarks use that.
"""

import math
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

_BLOCK = 1 << 22


@dataclass
class Request:
    """`number` counts from 1."""

    number: int
    path: str
    query: str
    headers: dict[str, str]

    @property
    def start(self):
        return int(re.search(r"\d+", self.headers.get("range", "0"))[0])


@dataclass
class Answer:
    """The body is `data`, or else a range of a file. With `cut`, the connection closes after so many bytes of it."""

    status: int
    headers: dict[str, str] = field(default_factory=dict)
    data: bytes = b""
    file: tuple[Path, int, int] | None = None
    cut: int | None = None

    @property
    def size(self):
        return self.file[2] if self.file else len(self.data)


HANG_UP = Answer(0)


class Server(ThreadingHTTPServer):
    """`fault` may return an answer to send in place of the right one."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, root, *, lists_folders=True, rate=math.inf):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = Path(root)
        self.lists_folders = lists_folders
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault: Callable[[Request], Answer | None] = lambda request: None
        self.requests: list[Request] = []
        self.sent = 0
        self.stopped = threading.Event()
        self._lock = threading.Lock()
        self._rate = rate
        self._line_is_free_at = 0.0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that has seen enough just hangs up."""

    def answer_to(self, target, headers):
        url = urlsplit(target)
        with self._lock:
            request = Request(len(self.requests) + 1, unquote(url.path), url.query, headers)
            self.requests.append(request)
        answer = self.fault(request) or self.right_answer(request)
        with self._lock:
            self.sent += answer.size
        return answer

    def wait_for_the_line(self, size):
        with self._lock:
            start = max(self._line_is_free_at, time.monotonic())
            self._line_is_free_at = start + size / self._rate
        if (pause := start - time.monotonic()) > 0:
            self.stopped.wait(pause)

    def right_answer(self, request):
        path = self.root / request.path.lstrip("/")
        if path.is_file():
            return file_answer(path, request)
        if not path.is_dir() or not self.lists_folders:
            return Answer(404)
        if not request.path.endswith("/"):
            return Answer(301, {"Location": quote(f"{request.path}/")})
        names = [entry.name + "/" * entry.is_dir() for entry in path.iterdir()]
        links = "".join(f'<a href="{quote(name)}">link</a>' for name in ["../", *names])
        return Answer(200, {"Content-Type": "text/html"}, f"<html>{links}</html>".encode())


def file_answer(path, request):
    status = path.stat()
    size = status.st_size
    headers = {"Accept-Ranges": "bytes", "ETag": f'"{status.st_mtime_ns}-{size}"'}
    wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("range", ""))
    if not wanted:
        return Answer(200, headers, file=(path, 0, size))
    first, last = int(wanted[1]), min(int(wanted[2]), size - 1)
    if first >= size:
        return Answer(416, headers | {"Content-Range": f"bytes */{size}"})
    return Answer(
        206, headers | {"Content-Range": f"bytes {first}-{last}/{size}"}, file=(path, first, last + 1 - first)
    )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        answer = self.server.answer_to(self.path, {key.lower(): value for key, value in self.headers.items()})
        self.close_connection = answer is HANG_UP or answer.cut is not None
        if answer is HANG_UP:
            return
        self.send_response(answer.status)
        for key, value in {"Content-Length": str(answer.size), **answer.headers}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        if not answer.file:
            self.wfile.write(answer.data[: answer.cut])
            return
        path, start, _ = answer.file
        stop = start + (answer.size if answer.cut is None else answer.cut)
        with path.open("rb") as file:
            for offset in range(start, stop, _BLOCK):
                count = min(_BLOCK, stop - offset)
                self.server.wait_for_the_line(count)
                self.connection.sendfile(file, offset, count)

    do_HEAD = do_GET

    def log_message(self, *_):
        """The server keeps its own list."""


if __name__ == "__main__":
    with Server(sys.argv[1], rate=float(sys.argv[3])) as server, suppress(KeyboardInterrupt):
        server.fault = lambda request: time.sleep(float(sys.argv[2]))
        print(server.url, flush=True)
        server.stopped.wait()
