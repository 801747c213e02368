"""Running the command line in this process."""

import io
import json
import os
import re
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from mltool.cli import app

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
FIXTURES = ROOT / "tests" / "fixtures"


@dataclass
class Result:
    status: int
    out: str
    err: str = ""

    @property
    def rows(self):
        return [json.loads(line, parse_constant=_refuse) for line in self.out.splitlines()]


def _refuse(word):
    raise AssertionError(f"{word} is not JSON")


class _Terminal(io.StringIO):
    def isatty(self):
        return True


def run(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = app.run([str(argument) for argument in arguments])
    return Result(status, out.getvalue(), err.getvalue())


def on_terminal(*arguments, columns=80, styled=False, **variables):
    """Both streams, as one screen shows them."""
    settings = {"COLUMNS": str(columns), "LINES": "24", "TERM": "xterm", **variables}
    screen = _Terminal()
    no_bar = mock.patch("mltool.cli.progress_bar._DELAY", 1e9)
    with mock.patch.dict(os.environ, settings), no_bar, redirect_stdout(screen), redirect_stderr(screen):
        status = app.run([str(argument) for argument in arguments])
    return Result(status, screen.getvalue() if styled else re.sub(r"\x1b\[[0-9;]*m", "", screen.getvalue()))
