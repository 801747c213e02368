"""The files that belong to one model. A reader asks for them by name, and never learns where they are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable

from mltool.errors import ModelError
from mltool.files.sources import Extent, Source


class Folder(ABC):
    """Names are relative, with / between their parts. None leads out of the folder, whatever a model says."""

    is_remote = False  # Whether opening or reading a file may cost a request to a server.

    @abstractmethod
    def open(self, name: str, label: str | None = None) -> Source:
        """The same source for the same name. Errors call it `label`, or else by its name."""

    @abstractmethod
    def exists(self, name: str) -> bool:
        """Whether there is a file of this name. A broken link counts, so that opening it tells what is wrong."""

    @abstractmethod
    def names(self) -> list[str]:
        """The files that lie directly in the folder, sorted."""

    def names_below(self) -> list[str]:
        """The files that lie directly in its subfolders, or the first of very many. Hidden ones are left out."""
        return []

    def uses(self, name: str) -> bool:
        """Whether the file of this name was opened as one of the model's."""
        return False

    def glance(self, name: str) -> Source:
        """Open a file only to see what it is. It does not become one of the model's files."""
        return self.open(name)

    def will_open(self, names: Iterable[str]) -> None:  # noqa: B027
        """These files are about to be opened. A remote folder asks for them all at once."""

    def will_look_at(self, extents: Iterable[Extent]) -> None:  # noqa: B027
        """These small, scattered runs of bytes are about to be read. A remote folder asks for them all at once."""

    def will_read(self, extents: Iterable[Extent]) -> None:  # noqa: B027
        """These bytes are about to be read, in this order. Only a remote folder looks at them, to fetch ahead."""

    def notes(self) -> list[str]:
        """What an answer about this folder cannot promise."""
        return []

    def has_opened(self, path: str) -> bool:
        """Whether this local path is one of the files that were opened."""
        return False

    def close(self) -> None:  # noqa: B027
        """Give back what the sources hold. They can still be read."""


def outside_the_folder(name: str) -> ModelError:
    return ModelError(f"{name} lies outside the model's folder, so it is not read")


class NoFolder(Folder):
    """Stands in where a model came from a stream or from memory, and so has nothing beside it."""

    def __init__(self, source: Source | None = None) -> None:
        self._source = source

    def open(self, name: str, label: str | None = None) -> Source:
        raise ModelError(f"its data is in {name}; give the model as a path, so that this file can be found")

    def exists(self, name: str) -> bool:
        return False

    def names(self) -> list[str]:
        return []

    def has_opened(self, path: str) -> bool:
        return self._source is not None and self._source.is_at(path)

    def close(self) -> None:
        if self._source:
            self._source.close()
