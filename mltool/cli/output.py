"""Writing results to standard output and everything else to standard error, each as suits a terminal or a pipe."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from mltool.cli.streams import writing_to_stderr
from mltool.errors import MltoolError, ModelError, PatternError
from mltool.files.urls import without_secrets
from mltool.reports.blocks import Block, Line, Span, aside
from mltool.reports.piped import piped_lines
from mltool.support import progress
from mltool.support.wording import counted

if TYPE_CHECKING:
    from mltool.cli.progress_bar import ProgressBar

TROUBLE = 2  # An exit status. As with grep and diff, 0 and 1 are answers.

_MOST_ERRORS = 5


def report_error(error: MltoolError | str) -> None:
    Output().error(error)


def _shared_cause(error: MltoolError) -> object:
    """Equal for errors that differ only in the tensor. A message names that first, and ends with what was found."""
    if not isinstance(error, ModelError):
        return error
    last_clause = error.cause.rpartition(": ")[2]
    return error.path, last_clause.rpartition(", but ")[2]


class Output:
    """What one command writes. It remembers whether it reported an error, for the exit status."""

    def __init__(self, *, show_all: bool = False, quiet: bool = False) -> None:
        self.show_all = show_all
        self._quiet = quiet
        self._had_trouble = False
        self._bar: ProgressBar | None = None

    @property
    def is_terminal(self) -> bool:
        return sys.stdout.isatty()

    def status(self, succeeded: bool = True) -> int:
        if self._had_trouble:
            return TROUBLE
        return 0 if succeeded else 1

    def show(self, blocks: Iterable[Block]) -> None:
        if self._quiet:
            return
        for block in blocks:
            if isinstance(block, Line) and block.aside:
                self._write(block, sys.stderr)
            else:
                self._write(block, sys.stdout)

    def json(self, rows: Iterable[Mapping[str, object]]) -> None:
        from mltool.cli.json_text import json_line

        if self._quiet:
            return
        for row in rows:
            self._clear_bar(sys.stdout)
            sys.stdout.write(json_line(row))

    def text(self, parts: Iterable[str]) -> None:
        """For another program to read, so exactly as it is."""
        self._clear_bar(sys.stdout)
        sys.stdout.writelines(parts)

    def warn(self, message: str) -> None:
        self.show([aside(Span("warning: ", "warning"), without_secrets(message))])

    def error(self, error: MltoolError | str) -> None:
        self._had_trouble = True
        if isinstance(error, PatternError):
            self._write_error(error.cause)
            for line in error.excerpt:
                self._write(aside(line, indent=2, wraps=False), sys.stderr)
        else:
            self._write_error(str(error))

    def errors(self, errors: Iterable[MltoolError]) -> None:
        """One cause, such as a missing data file, may spoil every tensor. It is told once."""
        distinct = {str(error): error for error in errors}
        by_cause: dict[object, list[MltoolError]] = {}
        for error in distinct.values():
            by_cause.setdefault(_shared_cause(error), []).append(error)
        groups = list(by_cause.values())
        for first, *others in groups[:_MOST_ERRORS]:
            if others:
                self.error(f"{first} (and {counted(len(others), 'more tensor')})")
            else:
                self.error(first)
        hidden = sum(map(len, groups[_MOST_ERRORS:]))
        if hidden:
            self.error(f"{counted(hidden, 'more tensor')} cannot be read; inspect-tensor with a name says why")

    @contextmanager
    def showing_progress(self) -> Iterator[None]:
        if self._quiet or not sys.stderr.isatty():
            yield
            return
        from mltool.cli.progress_bar import ProgressBar

        self._bar = ProgressBar()
        try:
            with progress.reported_to(self._bar):
                yield
        finally:
            self._bar.close()
            self._bar = None

    def _clear_bar(self, stream: TextIO) -> None:
        if self._bar and stream.isatty():
            self._bar.make_way()

    def _write_error(self, cause: str) -> None:
        self._write(aside(Span("mltool: ", "bad"), without_secrets(cause), wraps=False), sys.stderr)

    def _write(self, block: Block, stream: TextIO) -> None:
        if stream is not sys.stderr:
            self._render(block, stream)
            return
        sys.stdout.flush()  # Keep the order where both go to one place.
        with writing_to_stderr():
            self._render(block, stream)

    def _render(self, block: Block, stream: TextIO) -> None:
        if stream.isatty():
            from mltool.cli.terminal import rendered

            text = rendered(block, stream, show_all=self.show_all)
            self._clear_bar(stream)
            stream.write(text)
        else:
            stream.writelines(f"{line}\n" for line in piped_lines(block))
