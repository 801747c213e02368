"""What the names given to `show` stand for."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mltool.errors import ModelError
from mltool.model.graph import Node
from mltool.model.model import Model
from mltool.model.ordering import in_flow_order, neighbourhood
from mltool.support.numbering import by_layer_number
from mltool.support.wording import name_hint


@dataclass(frozen=True)
class Selection:
    """The metadata keys and nodes to show. With no names it is all of them, and none is `named`."""

    keys: Sequence[str]
    nodes: Sequence[Node]
    named: frozenset[Node] = frozenset()  # The other nodes are their neighbours.


def select(model: Model, names: Sequence[str], up: int = 0, down: int = 0) -> Selection:
    if not names:
        return Selection(list(model.metadata), [node for graph in model.graphs for node in in_flow_order(graph)])
    keys: dict[str, None] = {}
    nodes: dict[Node, None] = {}
    for name in names:
        found = _exactly(model, name) or _by_glob(model, name)
        if not found:
            if name in model.op_counts():
                hint = "; it is an op, whose nodes mltool match finds"
            else:
                hint = name_hint(name, dict.fromkeys(known for known, _ in all_names(model)))
            raise ModelError(f"no node, value, constant or metadata key is named {name}{hint}", model.path)
        keys.update((each, None) for each in found if isinstance(each, str))
        nodes.update((each, None) for each in found if isinstance(each, Node))
    if not up and not down:
        return Selection(list(keys), list(nodes), frozenset(nodes))
    around = neighbourhood(list(nodes), up, down)
    graphs = {node.graph for node in around}
    in_order = [node for graph in model.graphs if graph in graphs for node in in_flow_order(graph) if node in around]
    return Selection(list(keys), in_order, frozenset(nodes))


def in_reading_order(selection: Selection) -> Selection:
    if all(node.graph.holds_variables and node.kind == "constant" for node in selection.nodes):
        return replace(selection, nodes=by_layer_number(selection.nodes, lambda node: node.name))
    return selection


def _exactly(model: Model, name: str) -> list[Node | str]:
    found: list[Node | str] = [*model.nodes_named(name), *model.producers_of(name)]
    if not found:
        found += [constant.node for constant in model.constants_named(name)]
    if name in model.metadata:
        found.insert(0, name)
    return found


def _by_glob(model: Model, glob: str) -> list[Node | str]:
    matches = re.compile(fnmatch.translate(glob)).match
    return [owner for name, owner in all_names(model) if matches(name)]


def all_names(model: Model) -> Iterator[tuple[str, Node | str]]:
    """Each name that can be shown, with the node or the key that it stands for."""
    yield from ((key, key) for key in model.metadata)
    for node in model.nodes:
        yield node.name, node
        yield from ((alias, node) for alias in node.graph.aliases.get(node.row, ()))
        if node.stored:
            yield from ((node.graph.declaration_of(node, slot).name, node) for slot in node.graph.slots_of(node))
