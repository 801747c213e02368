"""Helpers for the tests of converters and graph passes.

The `assert_` functions fail with the reports that the commands print. `NodeWith` and its parts build a `Pattern` in
Python, the `make_` functions build small inputs, and `recorder` keeps values from the code under test.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = [
    "ANY",
    "ArrayFloatNear",
    "AssignedDevice",
    "Attr",
    "ConstantValue",
    "CtrlDeps",
    "Inputs",
    "Name",
    "NodeWith",
    "Op",
    "Out",
    "ValueRecorder",
    "assert_constants_close",
    "assert_matches",
    "assert_no_match",
    "assert_only_changes",
    "element_count",
    "explain",
    "make_graph_def",
    "make_node_def",
    "make_tensor",
    "recorder",
]

_HOMES = {
    "mltool.patterns.edges": ("ANY", "CtrlDeps", "Inputs", "NodeWith"),
    "mltool.patterns.fields": ("Attr",),
    "mltool.patterns.logic": ("Out",),
    "mltool.patterns.node_tests": ("AssignedDevice", "ConstantValue", "Name", "Op"),
    "mltool.patterns.search": ("explain",),
    "mltool.testing.assertions": ("assert_constants_close", "assert_matches", "assert_no_match", "assert_only_changes"),
    "mltool.testing.builders": ("element_count", "make_graph_def", "make_node_def", "make_tensor"),
    "mltool.testing.float_arrays": ("ArrayFloatNear",),
    "mltool.testing.recording": ("ValueRecorder", "recorder"),
}

if TYPE_CHECKING:
    from mltool.patterns.edges import ANY, CtrlDeps, Inputs, NodeWith
    from mltool.patterns.fields import Attr
    from mltool.patterns.logic import Out
    from mltool.patterns.node_tests import AssignedDevice, ConstantValue, Name, Op
    from mltool.patterns.search import explain
    from mltool.testing.assertions import assert_constants_close, assert_matches, assert_no_match, assert_only_changes
    from mltool.testing.builders import element_count, make_graph_def, make_node_def, make_tensor
    from mltool.testing.float_arrays import ArrayFloatNear
    from mltool.testing.recording import ValueRecorder, recorder
else:

    def __getattr__(name: str) -> Any:
        """pytest imports this package for the plugin in every run, so it loads nothing until a name is used."""
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'mltool.testing' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
