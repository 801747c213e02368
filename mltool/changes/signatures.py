"""The inputs and outputs of a model, as a caller sees them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from mltool.alignment.pairing import Pairing
from mltool.alignment.skeleton import Skeleton, Vertex
from mltool.changes.found import Found, names_of, plain
from mltool.changes.results import Change
from mltool.model.attributes import Attribute


def signature_changes(pairing: Pairing) -> Iterator[Found]:
    expected, actual = pairing.expected, pairing.actual
    yield from _of_ends(pairing, expected.inputs, actual.inputs)
    yield from _of_ends(pairing, expected.outputs, actual.outputs)
    ours, theirs = _unlisted_of_main(expected), _unlisted_of_main(actual)
    for name in {**ours, **theirs}:
        old, new = ours.get(name), theirs.get(name)
        if old != new:
            change = Change("signature", (name,), (name,), "dtype", plain(old), plain(new), "signature: value dtype")
            yield Found(change, values=(old, new))
    if not expected.outputs and not actual.outputs:
        # A file that declares no outputs is run by the names of its last nodes.
        for one, other in pairing.pairs():
            is_last = one.role == "op" and not one.users and not other.users
            if is_last and one.name != other.name:
                yield signature_change(one, other, "name", one.name, other.name)


def _unlisted_of_main(side: Skeleton) -> Mapping[str, Attribute]:
    if not side.graphs:
        return {}
    return side.identity.unlisted_of_graph(side.graphs[0])


def signature_change(one: Vertex | None, other: Vertex | None, key: str, before: object, after: object) -> Found:
    ones = [one] if one else []
    others = [other] if other else []
    vertex = one or other
    assert vertex is not None
    role = "input" if vertex.role == "input" else "output"
    change = Change(
        "signature", names_of(ones), names_of(others), key, plain(before), plain(after), f"signature: {role} {key}"
    )
    return Found(change, ones, others, (before, after))


def _of_ends(pairing: Pairing, left: Sequence[Vertex], right: Sequence[Vertex]) -> Iterator[Found]:
    partners = pairing.partners
    yield from (signature_change(each, None, "name", each.name, None) for each in left if each not in partners)
    yield from (signature_change(None, each, "name", None, each.name) for each in right if each not in partners)
    positions = {vertex: at for side in (left, right) for at, vertex in enumerate(side)}
    kept = [vertex for vertex in right if vertex in partners]
    for one, in_its_place in zip((vertex for vertex in left if vertex in partners), kept, strict=True):
        other = partners[one]
        assert one.declared
        assert other.declared
        if other is not in_its_place and pairing.expected.identity.has_ordered_ends:
            yield signature_change(one, other, "position", positions[one], positions[other])
        for key in ("name", "dtype", "shape"):
            before, after = (getattr(vertex.declared, key) for vertex in (one, other))
            if key == "shape" and before == after:
                before, after = one.declared.initial_shape, other.declared.initial_shape
            if before != after:
                yield signature_change(one, other, key, before, after)
