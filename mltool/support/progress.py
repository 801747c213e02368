"""Long work reports the bytes that it has to read, and has read, to whoever listens."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar


class Listener:
    """Hears how far work has come. This base ignores it."""

    def expect(self, size: int) -> None:
        """`size` more bytes will be read."""

    def advance(self, size: int) -> None:
        """`size` more bytes were read. Called from any thread."""

    def paused(self) -> AbstractContextManager[object]:
        """Within this, any thread of its own is at rest."""
        return nullcontext()


_NOBODY = Listener()
_listener: ContextVar[Listener] = ContextVar("listener", default=_NOBODY)


def listener() -> Listener:
    return _listener.get()


@contextmanager
def reported_to(target: Listener) -> Iterator[None]:
    token = _listener.set(target)
    try:
        yield
    finally:
        _listener.reset(token)


def unreported() -> AbstractContextManager[None]:
    """For a further pass over bytes that are counted once."""
    return reported_to(_NOBODY)
