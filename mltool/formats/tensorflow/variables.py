"""Which stored tensor belongs to which variable of a graph. The ops that restore a model say so."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mltool.arrays import dtypes
from mltool.errors import ModelError
from mltool.model.graph import Constant, Graph, Node, Value
from mltool.model.passthrough import identity, origin_of
from mltool.support.wording import decode

_VARIABLE_OPS = ("VarHandleOp", "VariableV2", "Variable")
_MOST_KEYS = 1 << 20
_MOST_SLOT_DIGITS = 9


def stored_variables(graphs: Sequence[Graph]) -> Iterator[tuple[Node, Constant]]:
    stored = {node.name: node.constant for graph in graphs if graph.holds_variables for node in graph.nodes}
    if not stored:
        return
    calls = graphs[0].nodes_with_op(("StatefulPartitionedCall",))
    callers = {function: call for call in calls for function in call.subgraphs.get("f", ())}
    for graph in graphs:
        keys: dict[Node, list[str]] = {restore: _keys_of(restore) for restore in graph.nodes_with_op(("RestoreV2",))}
        if not keys:
            continue
        for assign in graph.nodes_with_op(("AssignVariableOp", "Assign")):
            variable, restored = assign.input(0), assign.input(1)
            if variable and variable.node.kind == "input" and graph in callers:
                variable = callers[graph].input(variable.node.row)  # A restore function is passed its variables.
            if variable is None or restored is None or variable.node.op not in _VARIABLE_OPS:
                continue
            key = _key_of(origin_of(restored, identity), keys)
            if constant := stored.get(key or ""):
                yield variable.node, constant


def _keys_of(restore: Node) -> list[str]:
    """The checkpoint's key for each output of a RestoreV2."""
    value = restore.input(1)
    if value is None:
        return []
    keys = value.node.constant
    if not keys or keys.dtype is not dtypes.STRING or keys.elements > _MOST_KEYS:
        return []
    try:
        return [decode(key) for key in keys.read(0, keys.elements)]
    except ModelError:
        return []


def _key_of(restored: Value, keys: dict[Node, list[str]]) -> str | None:
    listed = keys.get(restored.node, ())
    item = str(restored.slot).rpartition(":")[2]  # In a function, a slot is `output:item`.
    if item.isdecimal() and len(item) <= _MOST_SLOT_DIGITS and int(item) < len(listed):
        return listed[int(item)]
    return None
