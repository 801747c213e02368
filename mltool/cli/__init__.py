"""The command line. Only this package prints or exits."""

from __future__ import annotations

import gc
import os
import signal
import sys


def main() -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # We run our own threads, and starting those of BLAS takes time.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    gc.set_threshold(500_000, 10, 10)  # A wide graph is millions of objects, and none of them is garbage.
    from mltool.cli.app import run

    status = run(sys.argv[1:])
    gc.freeze()  # Nor are they worth a last collection.
    sys.exit(status)
