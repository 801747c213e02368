"""grep, hexdump and diff for model files. These names and `mltool.testing` are the public API."""

from __future__ import annotations

TYPE_CHECKING = False  # Nothing is imported here, since the command cannot yet catch a Ctrl-C.

__version__ = "1.0.0"
__all__ = [
    "Change",
    "Diff",
    "Finding",
    "Graph",
    "Match",
    "MltoolError",
    "Model",
    "ModelDiff",
    "Node",
    "Pair",
    "ReaderChain",
    "Summary",
    "Tensor",
    "Value",
    "check",
    "diff",
    "diff_models",
    "load",
    "match",
    "readers",
    "summarize",
]

if TYPE_CHECKING:
    from mltool.api import (
        Change,
        Diff,
        Finding,
        Graph,
        Match,
        MltoolError,
        Model,
        ModelDiff,
        Node,
        Pair,
        ReaderChain,
        Summary,
        Tensor,
        Value,
        check,
        diff,
        diff_models,
        load,
        match,
        readers,
        summarize,
    )
else:

    def __getattr__(name: str) -> object:
        """Importing the package costs nothing: the command line and the pytest plugin both pass through here."""
        if name not in __all__:
            raise AttributeError(f"module 'mltool' has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module("mltool.api"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
