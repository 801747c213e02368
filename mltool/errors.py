"""The exceptions that mltool raises on bad input."""

from __future__ import annotations


class MltoolError(Exception):
    """The base of every error that bad input causes. Its text names the cause and, where there is one, the cure."""


class ModelError(MltoolError):
    """A model file, or one tensor in it, cannot be read."""

    def __init__(self, cause: str, path: str | None = None) -> None:
        if path is None:
            super().__init__(cause)
        else:
            super().__init__(f"{path}: {cause}")
        self.cause = cause
        self.path = path

    def at(self, path: str | None, name: str | None = None) -> ModelError:
        """This error with its place, unless it has one already."""
        if self.path is not None:
            return self
        if name is None:
            return ModelError(self.cause, path)
        return ModelError(f"{name}: {self.cause}", path)


class RemoteError(MltoolError):
    """A server failed to give a model's bytes.

    It is no `ModelError`, since it says nothing about the model: it must never pass for a damaged or a missing tensor.
    """


class PatternError(MltoolError):
    """A pattern cannot be read. Its text has a caret under the place."""

    def __init__(self, cause: str, excerpt: tuple[str, ...] = ()) -> None:
        super().__init__("\n  ".join([cause, *excerpt]))
        self.cause = cause
        self.excerpt = excerpt


class OptionError(MltoolError, ValueError):
    """An argument has a value that makes no sense."""
