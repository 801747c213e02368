"""A fast path for the usual pattern, a tree of ops: it is tested on a graph's columns, and makes no nodes.

It only says whether the pattern holds. Any reason why not comes from `Condition.check`, with which it must agree.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from mltool.model.graph import UNSTORED_OPS, Graph
from mltool.patterns.base import Condition
from mltool.patterns.edges import Inputs, NodeWith
from mltool.patterns.logic import Both, Either
from mltool.patterns.node_tests import HasKind, Op

RowTest: TypeAlias = Callable[[int], bool]


class NeedsNodes(Exception):
    """The pattern, or the inputs of a row, are more than the columns can tell."""


def row_test(pattern: Condition, graph: Graph) -> RowTest:
    """Both this and the test that it returns may raise `NeedsNodes`."""
    if not pattern.closed:
        raise NeedsNodes  # Captures are bound to nodes.
    if isinstance(pattern, Op):
        return _has_op([pattern], graph)
    if isinstance(pattern, Either):
        return _has_op(pattern.parts, graph)
    if isinstance(pattern, HasKind):
        kinds, wanted = graph.columns.kinds, pattern.kind
        return lambda row: kinds[row] == wanted
    if isinstance(pattern, Inputs) and pattern.is_plain and not pattern.any_order:
        return _has_inputs(pattern.parts, graph)
    if type(pattern) in (Both, NodeWith):
        return _all_of([row_test(part, graph) for part in pattern.parts])
    raise NeedsNodes


def _has_op(alternatives: Sequence[Condition], graph: Graph) -> RowTest:
    wanted = set()
    for each in alternatives:
        if not isinstance(each, Op) or not each.ops or each.wanted in UNSTORED_OPS.values():
            raise NeedsNodes
        wanted |= {each.wanted, graph.op_prefix + each.wanted}
    ops = graph.columns.ops
    return lambda row: ops[row] in wanted


def _has_inputs(parts: Sequence[Condition], graph: Graph) -> RowTest:
    # A part without weight is `_`, which any input satisfies.
    tests = [(place, row_test(part, graph)) for place, part in enumerate(parts) if part.weight]
    count = len(parts)
    wiring = graph.wiring()
    if wiring is None:
        raise NeedsNodes
    inputs_at, producers = wiring

    def holds(row: int) -> bool:
        names = inputs_at(row)
        if "" in names:
            raise NeedsNodes
        if len(names) != count:
            return False
        for place, test in tests:
            producer = producers.get(names[place])
            if producer is None:
                raise NeedsNodes
            if not test(producer):
                return False
        return True

    return holds


def _all_of(tests: Sequence[RowTest]) -> RowTest:
    def holds(row: int) -> bool:
        for test in tests:  # noqa: SIM110 (A generator would double the time.)
            if not test(row):
                return False
        return True

    return holds
