"""An open file that several threads read, each at its own offset."""

from __future__ import annotations

import os
import sys
import weakref

if sys.platform == "win32":
    import threading

    READ_FLAGS = os.O_RDONLY | os.O_BINARY

    class Descriptor:
        """Windows reads from one handle at one place at a time, so threads take turns.

        It is closed when its last holder lets go, and so never under a read in another thread.
        """

        serves_all_at_once = False

        def __init__(self, number: int) -> None:
            self.number = number
            self._file = open(number, "rb", buffering=0, closefd=False)  # noqa: SIM115
            self._turn = threading.Lock()
            self.close = weakref.finalize(self, os.close, number)  # Only for a sole holder to call.

        @property
        def is_busy(self) -> bool:
            """Whether a read would have to wait."""
            return self._turn.locked()

        def read_into(self, offset: int, target: memoryview) -> int:
            """Returns the number of bytes, which may be fewer than fit."""
            with self._turn:
                self._file.seek(offset)
                return self._file.readinto(target)

else:
    READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK  # Opening a pipe would wait for ever.

    class Descriptor:
        """It is closed when its last holder lets go, and so never under a read in another thread."""

        serves_all_at_once = True
        is_busy = False

        def __init__(self, number: int) -> None:
            self.number = number
            self.close = weakref.finalize(self, os.close, number)  # Only for a sole holder to call.

        def read_into(self, offset: int, target: memoryview) -> int:
            """Returns the number of bytes, which may be fewer than fit."""
            return os.preadv(self.number, [target], offset)
