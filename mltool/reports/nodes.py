"""Nodes: each in detail, or a line each in the order of the flow."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mltool.arrays import dtypes
from mltool.errors import ModelError
from mltool.model.graph import Constant, Graph, Node, Value
from mltool.reports.blocks import Block, Cell, Column, Line, Row, Span, Table, more_cell
from mltool.reports.value_text import few_values, scales_text, settings_text, telling_attributes, type_text
from mltool.summaries.lookup import Selection
from mltool.support.wording import counted, listed, shape_text

_MOST_IN_DETAIL = 4
_MOST_LINES = 20  # Of nodes.
_MOST_EDGES = 12
_MOST_CONSUMERS = 3
_WIDEST_TYPE = 28  # A longer one does not push the other lines aside.
_LONGEST_SETTING = 40  # Bytes of a string.
_PREVIOUS = "↑"  # As an operand: the node on the line above.


def users_of(value: Value) -> list[Node]:
    return list(dict.fromkeys(use.node for use in value.uses))


def is_graph_output(value: Value) -> bool:
    return value.slot in value.node.graph.output_slots.get(value.node, ())


def output_roles(node: Node) -> list[str | None]:
    """For each output, its name in the op's definition, if that is known."""
    known: Sequence[str | None] = ()
    if node.stored:
        known = node.graph.roles_of(node).outputs
    roles: list[str | None] = []
    for position, value in enumerate(node.outputs):
        number = value.slot if isinstance(value.slot, int) else position
        if number < len(known):
            roles.append(known[number])
        else:
            roles.append(None)
    return roles


class _Edge(NamedTuple):
    """An input or an output, in words."""

    role: str
    type: str
    target: str
    scales: str = ""


def _edges(node: Node, *, whole: bool) -> Iterator[list[_Edge]]:
    """The inputs, and then the outputs."""
    inputs = [
        _edge(role or str(position), value, f"<- {_source(node, value)}")
        for position, (role, value) in enumerate(zip(node.roles, node.inputs, strict=True))
    ]
    yield inputs + [_Edge("", "control", f"<- {_named(each)}") for each in node.control_inputs]
    outputs = zip(output_roles(node), node.outputs, strict=True)
    yield [_edge(role or "out", value, _destination(value, whole=whole)) for role, value in outputs]


def _edge(role: str, value: Value | None, target: str) -> _Edge:
    if value is None:
        return _Edge(role, "", "omitted")
    try:
        if scales := value.quantization():
            return _Edge(role, type_text(value), target, scales_text(scales))
        return _Edge(role, type_text(value), target)
    except ModelError as error:
        return _Edge(role, type_text(value), target, f"its scales cannot be read: {error.cause}")


def _named(node: Node) -> str:
    return f"{node.name} ({node.op or 'nothing produces it'})"


def _source(reader: Node, value: Value | None) -> str:
    if value is None:
        return ""
    constant = value.node.constant
    if constant is None:
        return f"{value.label} ({value.node.op or 'nothing produces it'})"
    values = _input_values(reader, constant)
    label = value.label
    if constant.aliases and value.node.graph.holds_variables:
        label = constant.own_names[0]  # It may be stored under a key that says little, such as `layers/dense/vars/0`.
    if values:
        return f"{label} = {values}"
    return label


def _input_values(reader: Node, constant: Constant) -> str | None:
    """Where settings are inputs, a word such as a kind of padding tells as much as a number."""
    if constant.dtype is dtypes.STRING and reader.graph.roles_of(reader).are_keywords:
        return _single_text(constant)
    return _telling_values(constant)


def _telling_values(constant: Constant) -> str | None:
    """Those of a shape, an axis or a single number. Of a weight, the name says more."""
    if constant.dtype.is_inexact and constant.elements > 1:
        return None
    return few_values(constant)


def _destination(value: Value, *, whole: bool) -> str:
    users = [_named(user) for user in users_of(value)]
    if is_graph_output(value):
        users.insert(0, f"the graph's output {value.name}")
    if users:
        most = len(users) if whole else _MOST_CONSUMERS
        return f"-> {listed(users, most)}"
    if value.node.graph.holds_variables and not value.node.stored:
        return ""  # A file of weights does not say what reads them.
    return "-> nothing"


def _facts(node: Node, *, whole: bool) -> Iterator[Span]:
    """What is said of a node between its name and its edges."""
    if constant := node.constant:
        if constant.aliases:
            yield Span(f"also named {listed(constant.aliases)}", "faint")
        if values := few_values(constant):
            yield Span(f"= {values}")
    elif attributes := node.attributes:
        yield Span(settings_text(attributes, whole=whole))
    if defaults := node.defaults:
        yield Span(f"default: {settings_text(defaults, whole=whole)}", "faint")
    if node.device:
        yield Span(f"on {node.device}", "faint")
    for attribute, graphs in node.subgraphs.items():
        yield Span(f"{attribute}: the graph {', '.join(map(_graph_size, graphs))}", "faint")


def _graph_size(graph: Graph) -> str:
    return f"{graph.name} ({counted(len(graph.columns.names), 'node')})"


def node_table(nodes: Sequence[Node]) -> Table:
    """For a pipe: all about a node in one line."""

    def row(node: Node) -> Row:
        edges = (" ".join(filter(None, edge)) for side in _edges(node, whole=True) for edge in side)
        return Row([node.graph.name, node.name, node.op], [*_facts(node, whole=True), *edges])

    return Table([Column("")] * 3, map(row, nodes), tags=["node"])


def nodes_on_screen(selection: Selection, *, show_all: bool) -> Iterator[Block]:
    """A few named nodes are shown in detail. Neighbours, and many nodes, get a line each."""
    in_detail: frozenset[Node] = frozenset()
    if show_all or len(selection.named) <= _MOST_IN_DETAIL:
        in_detail = selection.named
    chosen = set(selection.nodes)
    # A constant is seen among the inputs of the node that reads it.
    nodes = [
        node
        for node in selection.nodes
        if node.kind != "constant" or node in selection.named or chosen.isdisjoint(node.consumers)
    ]
    shown = nodes
    if not show_all:
        shown = _first_lines(nodes, in_detail)
    for graph, group in itertools.groupby(shown, lambda node: node.graph):
        indent = 0 if selection.named else 2
        if graph.name != "main" or not selection.named:
            yield Line([Span(f"graph {graph.name}", "strong")])
        previous = None
        for node in group:
            if node in in_detail:
                yield from _details(node, whole=show_all)
            else:
                yield _line(node, previous, indent)
            previous = node
    if len(shown) < len(nodes):
        yield Line([more_cell(len(nodes) - len(shown))])


def _first_lines(nodes: list[Node], in_detail: frozenset[Node]) -> list[Node]:
    """A screenful, which always has the nodes that were asked for in its middle."""
    if len(nodes) <= _MOST_LINES + 1:
        return nodes
    centre = next((index for index, node in enumerate(nodes) if node in in_detail), 0)
    start = max(0, min(centre - _MOST_LINES // 2, len(nodes) - _MOST_LINES))
    return [node for index, node in enumerate(nodes) if start <= index < start + _MOST_LINES or node in in_detail]


def _details(node: Node, *, whole: bool) -> Iterator[Line]:
    yield Line([Span(node.name, "strong"), "  ", Span(node.op, "accent")])
    yield from (Line([fact], indent=2) for fact in _facts(node, whole=whole))
    sides = list(_edges(node, whole=whole))
    shown = sides
    if not whole:
        shown = [side[:_MOST_EDGES] for side in sides]
    role_width = max((len(edge.role) for side in shown for edge in side), default=0)
    type_width = max((len(edge.type) for side in shown for edge in side if len(edge.type) <= _WIDEST_TYPE), default=0)
    for side, edges in zip(sides, shown, strict=True):
        for role, type_, target, scales in edges:
            type_column = ""
            if type_ or type_width:
                type_column = f"{type_:{type_width}}  "
            yield Line([Span(f"{role:{role_width}}  ", "faint"), Span(type_column, "accent"), target], indent=2)
            if scales:
                yield Line([Span(scales, "faint")], indent=4)
        if len(edges) < len(side):
            yield Line([more_cell(len(side) - len(edges))], indent=2)


def _line(node: Node, previous: Node | None, indent: int) -> Line:
    cells: list[Cell] = [node.name, "  ", Span(node.op, "accent")]
    operands = [
        _keyword(node, role, value) or _operand(value, previous)
        for role, value in zip(node.roles, node.inputs, strict=True)
    ]
    operands += [f"^{producer.name}" for producer in node.control_inputs]
    if operands:
        cells.append(f"({listed(operands, _MOST_EDGES)})")
    outputs = node.outputs[:1]
    notes = [settings_text(telling_attributes(node)), *map(type_text, outputs)]
    cells += [Span(f"  {note}", "faint") for note in notes if note]
    if node in node.graph.output_slots:
        cells.append(Span("  output", "good"))
    return Line(cells, indent)


def _keyword(node: Node, role: str | None, value: Value | None) -> str | None:
    """A setting that is an input, such as `strides=[2, 2]`. Its position would not say what it is."""
    if value is None:
        return None
    constant = value.node.constant
    if not constant or not node.graph.roles_of(node).are_keywords:
        return None
    values = _input_values(node, constant)
    if not values:
        return None
    return f"{role}={values}"


def _single_text(constant: Constant) -> str | None:
    if constant.dtype is not dtypes.STRING or constant.shape or constant.storage.stored_bytes > _LONGEST_SETTING:
        return None
    try:
        return constant.debug_string()
    except ModelError:
        return None  # inspect-tensor tells of the fault.


def _operand(value: Value | None, previous: Node | None) -> str:
    if value is None:
        return "None"
    if constant := value.node.constant:
        return _telling_values(constant) or f"{value.label}{shape_text(constant.shape)}"
    if value.node is previous and not value.slot:
        return _PREVIOUS
    return value.label
