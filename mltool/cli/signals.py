"""Ending on a signal only after the clean-up, so that no draft of a save is left behind."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable

_ENDING = ("SIGTERM", "SIGHUP", "SIGBREAK")  # The last is Ctrl-Break on Windows.


class _Terminated(BaseException):
    """Unwinds the run. Its argument is the signal."""


def run_until_terminated(run: Callable[[], int]) -> int:
    """The process still ends by the signal, as its parent expects. One that is ignored, as by nohup, stays so."""
    known = (getattr(signal, name) for name in _ENDING if hasattr(signal, name))
    handled = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]

    def restore() -> None:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)

    def unwind(number: int, frame: object) -> None:
        restore()  # A second signal does not wait.
        raise _Terminated(number)

    try:
        for number in handled:
            signal.signal(number, unwind)
        status = run()
        restore()
    except _Terminated as termination:
        signal.raise_signal(termination.args[0])
        return 128 + int(termination.args[0])  # The first process of a container outlives its own signal.
    return status


def end_by_broken_pipe() -> None:
    """As any filter does, where there is such a signal. It is ignored during the run, since a socket sends it too."""
    if sys.platform != "win32":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
