"""Nodes and metadata as Graphviz text. What comes from the file only ever stands inside a quoted label."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterable, Iterator, Mapping

from mltool.model.graph import Graph, Node
from mltool.model.metadata import MetadataValue
from mltool.reports.value_text import cut_short, few_values, plain_text, settings_text, telling_attributes, type_text
from mltool.summaries.lookup import Selection
from mltool.support.wording import printable

_STYLES = {
    "op": 'style="rounded,filled" fillcolor="#eaf2fb"',
    "constant": 'style=filled fillcolor="#f4f4f4" color="#999999" fontsize=9',
    "input": 'style="rounded,filled" fillcolor="#e6f5e6"',
}
# In a label, Graphviz reads backslash sequences and HTML entities.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
_LINE_WIDTH = 60
_LONGEST_VALUE = 240


def dot_lines(selection: Selection, metadata: Mapping[str, MetadataValue]) -> Iterator[str]:
    ids = {node: f"n{index}" for index, node in enumerate(selection.nodes)}
    yield "digraph model {"
    yield '  graph [fontname="sans-serif" fontsize=10 ranksep=0.3];'
    yield '  node [shape=box fontname="sans-serif" fontsize=10];'
    yield '  edge [fontname="sans-serif" fontsize=8];'
    if selection.keys:
        entries = (f"{key} = {cut_short(plain_text(metadata[key]), _LONGEST_VALUE)}" for key in selection.keys)
        left_aligned = "\\l"
        yield f"  metadata [shape=note label={label_of(entries, left_aligned)}];"
    by_graph: dict[Graph, list[Node]] = {}
    for node in selection.nodes:
        by_graph.setdefault(node.graph, []).append(node)
    for index, (graph, nodes) in enumerate(by_graph.items()):
        statements = [f"{ids[node]} [{_look(node, node in selection.named)}];" for node in nodes]
        if graph.name != "main":
            inner = (f"  {each}" for each in (f"label={label_of([graph.name])};", *statements))
            statements = [f"subgraph cluster_{index} {{", *inner, "}"]
        yield from (f"  {statement}" for statement in statements)
    for node in selection.nodes:
        yield from (f"  {edge};" for edge in _edges(node, ids))
    yield "}"


def _look(node: Node, is_named: bool) -> str:
    if constant := node.constant:
        lines = [node.name, few_values(constant) or ""]
    else:
        lines = [node.op, node.name, cut_short(settings_text(telling_attributes(node)), _LONGEST_VALUE)]
    look = f"label={label_of(lines)} {_STYLES[node.kind]}"
    if is_named:
        look += " penwidth=2.5"
    if node in node.graph.output_slots:
        look += " peripheries=2"
    return look


def _edges(node: Node, ids: Mapping[Node, str]) -> Iterator[str]:
    for position, (role, value) in enumerate(zip(node.roles, node.inputs, strict=True)):
        if value and value.node in ids:
            label = " "
            if len(node.inputs) > 1:
                label += f"{role or position} "  # Graphviz may draw the inputs in any order.
            if value.slot and value.slot != "output:0":
                label += f"from output {value.slot} "
            label += type_text(value)
            yield f"{ids[value.node]} -> {ids[node]} [label={label_of([label])}]"
    for producer in node.control_inputs:
        if producer in ids:
            yield f"{ids[producer]} -> {ids[node]} [style=dashed]"
    for attribute, graphs in node.subgraphs.items():
        ends = (value.node for graph in graphs for value in graph.outputs)
        for end in dict.fromkeys(filter(ids.__contains__, ends)):
            yield f"{ids[end]} -> {ids[node]} [style=dotted label={label_of([attribute])}]"


def label_of(lines: Iterable[str], line_end: str = "\\n") -> str:
    """Graphviz refuses a long string, but joins short ones with +."""
    wrapped = (textwrap.wrap(printable(line), _LINE_WIDTH, drop_whitespace=False) for line in lines)
    parts = [f'"{part.translate(_ESCAPES)}{line_end}"' for part in itertools.chain.from_iterable(wrapped)]
    return " + ".join(parts) or '""'
