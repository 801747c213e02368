"""Colour. Only the terminal's own palette is used, so it suits a light background as it does a dark one."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import cache
from typing import TextIO

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from mltool.reports.blocks import Block
from mltool.reports.screen import screen_lines

_STYLES = {
    "strong": Style(bold=True),
    "faint": Style(dim=True),
    "accent": Style(color="cyan"),
    "good": Style(color="green"),
    "warning": Style(color="magenta"),
    "bad": Style(color="red", bold=True),
}


def new_console(stream: TextIO) -> Console:
    if sys.platform == "win32":
        _turn_on_escapes(stream)
    return Console(file=stream, legacy_windows=False)


console_for = cache(new_console)

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes import wintypes

    _ENABLE_VIRTUAL_TERMINAL_PROCESSING = 4

    def _turn_on_escapes(stream: TextIO) -> None:
        """The console of cmd and PowerShell prints escape sequences as text until it is asked to obey them."""
        with suppress(OSError):  # A stream that stands in for a terminal may have no handle.
            handle = wintypes.HANDLE(msvcrt.get_osfhandle(stream.fileno()))
            mode = wintypes.DWORD()
            if ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(mode)):
                ctypes.windll.kernel32.SetConsoleMode(handle, mode.value | _ENABLE_VIRTUAL_TERMINAL_PROCESSING)


def rendered(block: Block, stream: TextIO, *, show_all: bool) -> str:
    console = console_for(stream)
    segments = []
    for line in screen_lines(block, console.width, show_all=show_all):
        segments += [*(Segment(span.text, _STYLES.get(span.style)) for span in line), Segment.line()]
    with console.capture() as capture:
        console.print(Segments(Segment.simplify(segments)), crop=False)
    return capture.get()
