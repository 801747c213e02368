"""A progress bar that appears once work has passed a second without output."""

from __future__ import annotations

import sys
import threading
import time
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from mltool.support.progress import Listener

if TYPE_CHECKING:
    from rich.progress import Progress

_DELAY = 1.0  # Seconds.
_REFRESH = 0.1  # Seconds.


class ProgressBar(Listener):
    """Any thread may count bytes, but only the bar's own thread draws. Call `make_way` before other output."""

    def __init__(self) -> None:
        self._total = self._done = 0
        self._quiet_since = time.monotonic()
        self._display: Progress | None = None
        self._counts = threading.Lock()
        self._screen = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def expect(self, size: int) -> None:
        with self._counts:
            self._total += size

    def advance(self, size: int) -> None:
        with self._counts:
            self._done += size

    def paused(self) -> AbstractContextManager[object]:
        return self._screen

    def make_way(self) -> None:
        with self._screen:
            self._quiet_since = time.monotonic()
            if self._display:
                self._display.stop()
                self._display = None

    def close(self) -> None:
        self._closed.set()
        self.make_way()

    def _run(self) -> None:
        while not self._closed.wait(_REFRESH):
            with self._screen:
                if time.monotonic() - self._quiet_since >= _DELAY and not self._closed.is_set():
                    self._draw()

    def _draw(self) -> None:
        if self._display is None:
            self._display = _new_display()
            self._display.add_task("", total=self._total or None, completed=self._done)
            self._display.start()
        done = self._done
        if self._total:
            done = min(done, self._total - 1)  # The total is an estimate, so the bar never says that all is done.
        self._display.update(self._display.task_ids[0], total=self._total or None, completed=done, refresh=True)


def _new_display() -> Progress:
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    from mltool.cli.terminal import new_console

    return Progress(
        BarColumn(),
        DownloadColumn(binary_units=True),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=new_console(sys.stderr),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
