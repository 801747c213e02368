"""The command line. Only this package prints or exits.

`app` finds the command and turns errors into an exit status. Each command is a module with a `command` function: it
opens models through `arguments`, calls the library, and hands JSON rows or the blocks of `mltool.reports` to an
`Output`, which renders them for a terminal or a pipe.
"""

from __future__ import annotations

import os
import sys

_INTERRUPTED = 130  # As a shell reports Ctrl-C: 128 + SIGINT.


def main() -> None:
    status = _status()
    if status == _INTERRUPTED:
        _exit_at_once(status)  # Python would still join threads that may be waiting for a stalled server.
    sys.exit(status)


def script() -> None:
    """The installed command. Python would spend a tenth of a short run on taking its modules apart."""
    _exit_at_once(_status())


def _status() -> int:
    try:
        return _run()
    except KeyboardInterrupt:  # Also during the imports, which are most of a short run.
        return _INTERRUPTED


def _exit_at_once(status: int) -> None:
    """The clean-up is done by now."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)


def _run() -> int:
    import gc

    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # We run our own threads, and starting those of BLAS takes time.
    gc.set_threshold(500_000, 10, 10)  # A wide graph is millions of objects, and none of them is garbage.
    from mltool.cli.app import run
    from mltool.cli.signals import run_until_terminated
    from mltool.support import forks

    forks.allow()
    status = run_until_terminated(lambda: run(sys.argv[1:]))
    gc.freeze()  # Nor are they worth a last collection.
    return status
