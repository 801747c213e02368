"""How long to wait for a server, and when to ask it again."""

from __future__ import annotations

import math
import os
import random
import time
from collections.abc import Callable
from typing import TypeVar

from mltool.errors import OptionError, RemoteError

Result = TypeVar("Result")

ATTEMPTS = 5
FIRST_PAUSE = 0.25  # In seconds, as are the others. Each pause is twice the last.
LONGEST_PAUSE = 30
_TIMEOUT = 20.0


class TransientError(Exception):
    """A failure that may pass. `pause` is how long the server asked us to wait."""

    def __init__(self, cause: str, pause: float = 0.0) -> None:
        super().__init__(cause)
        self.pause = pause


def with_retries(attempt: Callable[[], Result], url: str) -> Result:
    """`url` is what the error calls the file."""
    pauses = [FIRST_PAUSE * 2**count for count in range(ATTEMPTS - 1)]
    while True:
        try:
            return attempt()
        except TransientError as error:
            if error.pause > LONGEST_PAUSE:
                raise RemoteError(f"{url}: {error}, and asks to wait {error.pause:.0f} s") from None
            if not pauses:
                raise RemoteError(f"{url}: {error}; gave up after {ATTEMPTS} attempts") from None
            # Parallel requests fail together, and should not return together.
            time.sleep(max(error.pause, pauses.pop(0) * random.uniform(1, 1.5)))


def timeout() -> float:
    """The seconds for which a server may be silent."""
    chosen = os.environ.get("MLTOOL_TIMEOUT")
    if not chosen:
        return _TIMEOUT
    try:
        seconds = float(chosen)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < 1e6:
        raise OptionError(f"MLTOOL_TIMEOUT must be a number of seconds above 0, not {chosen!r}")
    return seconds


def timed_out(url: str, seconds: float) -> RemoteError:
    return RemoteError(f"{url}: timed out after {seconds:g} s without an answer; MLTOOL_TIMEOUT sets how long to wait")
