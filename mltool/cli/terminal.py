"""Colour. Only the terminal's own palette is used, so it suits a light background as it does a dark one."""

from __future__ import annotations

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


@cache
def console_for(stream: TextIO) -> Console:
    return Console(file=stream)


def rendered(block: Block, stream: TextIO, *, show_all: bool) -> str:
    console = console_for(stream)
    segments = []
    for line in screen_lines(block, console.width, show_all=show_all):
        segments += [*(Segment(span.text, _STYLES.get(span.style)) for span in line), Segment.line()]
    with console.capture() as capture:
        console.print(Segments(Segment.simplify(segments)), crop=False)
    return capture.get()
