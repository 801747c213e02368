"""numpy, imported on first use: searching a graph needs no arrays, and the import would double its time."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

__all__ = ["Array", "np"]


class _OnFirstUse:
    """Stands for a module. Each attribute is fetched once, and is then as quick to reach as the module's own."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        value = getattr(import_module(self._module), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import numpy as np

    Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
else:
    np = _OnFirstUse("numpy")
    Array = Any
