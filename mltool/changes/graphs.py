"""What differs between paired nodes: their settings and their wires."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from mltool.alignment.likeness import comparable
from mltool.alignment.pairing import Pairing
from mltool.alignment.skeleton import CONTROL, SIGNATURE, Key, Vertex, Wire
from mltool.changes.found import Found, plain
from mltool.changes.results import Change, Kind
from mltool.changes.signatures import signature_change
from mltool.model.graph import Constant
from mltool.model.identity import SCALES


def op_word(vertex: Vertex) -> str:
    if vertex.node and vertex.node.op:
        return vertex.node.op
    return vertex.op.strip("<>")


def changes_of_pairs(pairing: Pairing) -> Iterator[Found]:
    for one, other in pairing.pairs():
        if one.label != other.label:
            yield from _settings(one, other)
        for key in dict.fromkeys([*one.inputs, *other.inputs]):
            before, after = one.inputs.get(key), other.inputs.get(key)
            if _is_rewired(pairing, before, after):
                yield _wire(one, other, key, _label(before), _label(after))
        if one.unordered or other.unordered:
            yield from _control_edges(pairing, one, other)


def _found(kind: Kind, one: Vertex, other: Vertex, key: Key, before: object, after: object) -> Found:
    change = Change(kind, (one.name,), (other.name,), key, plain(before), plain(after), f"{kind}: {op_word(one)} {key}")
    return Found(change, [one], [other], (before, after))


def _settings(one: Vertex, other: Vertex) -> Iterator[Found]:
    for name in sorted(one.settings.keys() | other.settings.keys()):
        before, after = one.settings.get(name), other.settings.get(name)
        if _is_a_default_of_unknown_shape(name, one, other):
            continue
        if comparable(before) != comparable(after) or (name in one.settings) != (name in other.settings):
            word = name.strip("<>").rpartition(" ")[2]
            if name.startswith(SIGNATURE):
                yield signature_change(one, other, "name", before, after)
            elif word in SCALES and name.startswith("<"):
                yield _found("quantization", one, other, word, before, after)
            else:
                yield _found("attribute", one, other, name, before, after)


def _is_a_default_of_unknown_shape(name: str, *vertices: Vertex) -> bool:
    """Neither node states it, and only one file records the shape that would spell it out, as for Transpose."""
    nodes = [vertex.node for vertex in vertices if vertex.node and not vertex.node.subgraphs]
    if len(nodes) < 2 or name.startswith("<") or any(name in node.attributes for node in nodes):
        return False
    return not all(isinstance(vertex.settings.get(name), int | float | str | tuple) for vertex in vertices)


def _is_rewired(pairing: Pairing, before: Wire | Constant | None, after: Wire | Constant | None) -> bool:
    """A wire from a node that went or came is told with that node."""
    if isinstance(before, Constant) and isinstance(after, Constant):
        return False
    if pairing.leads_to_the_unpaired(before) or pairing.leads_to_the_unpaired(after):
        return _bridges_wrongly(pairing, before, after) or _bridges_wrongly(pairing, after, before)
    return not pairing.is_the_same_wire(before, after)


def _bridges_wrongly(pairing: Pairing, lone: Wire | Constant | None, kept: Wire | Constant | None) -> bool:
    """One side has a node more in a wire, and the other side's wire does not start where that node reads."""
    if not isinstance(lone, Wire) or not isinstance(kept, Wire) or kept.vertex not in pairing.partners:
        return False
    if lone.vertex.op == kept.vertex.op:
        return False  # Two nodes that compute the same were made one.
    read = list(lone.vertex.inputs.values())
    if not read or any(map(pairing.leads_to_the_unpaired, read)):
        return False
    return not any(pairing.is_the_same_wire(source, kept) for source in read)


def _label(source: Wire | Constant | None) -> str | None:
    if source is None:
        return None
    if isinstance(source, Constant):
        return source.name
    if source.slot:
        return f"{source.vertex.name}:{source.slot}"
    return source.vertex.name


def _wire(one: Vertex, other: Vertex, key: Key, before: str | None, after: str | None) -> Found:
    if one.role == "output":
        return signature_change(one, other, "producer", before, after)
    holds_a_graph = isinstance(key, str) and one.role == "op" and key != CONTROL
    if holds_a_graph:
        return _found("attribute", one, other, key, before, after)
    return _found("wire", one, other, key, before, after)


def _control_edges(pairing: Pairing, one: Vertex, other: Vertex) -> Iterator[Found]:
    partners = pairing.partners
    ours, theirs = (
        dict.fromkeys(producer for key, producer in vertex.unordered if key == CONTROL and producer in partners)
        for vertex in (one, other)
    )
    lost = [producer.name for producer in ours if partners[producer] not in theirs]
    gained = [producer.name for producer in theirs if partners[producer] not in ours]
    for before, after in itertools.zip_longest(lost, gained):
        yield _wire(one, other, CONTROL, before, after)
