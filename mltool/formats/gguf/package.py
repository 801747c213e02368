"""llama.cpp's own Python package, which has the look-up tables of block types and the names of tensors."""

from __future__ import annotations

from types import ModuleType


def gguf_package() -> ModuleType:
    """The `gguf` package. Call this only where it is needed: the import takes as long as a whole short run."""
    import gguf

    package: ModuleType = gguf
    return package
