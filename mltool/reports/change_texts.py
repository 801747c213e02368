"""One change in words: what happened, to what, and how."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from mltool.alignment.skeleton import Vertex
from mltool.arrays.tensor import Tensor
from mltool.changes.found import Found
from mltool.changes.graphs import op_word
from mltool.changes.metadata import are_equal, differing_indices
from mltool.changes.results import Change
from mltool.compare.results import Pair
from mltool.model.metadata import is_array
from mltool.reports.value_text import cut_short, differ_verb, plain_text
from mltool.support.wording import counted, shape_text

_LONGEST_VALUE = 60
_CONTEXT = 24  # Characters of a long text, on each side of its first difference.
_MOST_ELEMENTS = 3
_MOST_OPS = 12
_MOST_KINDS_OF_OP = 5


class Told(NamedTuple):
    """`subject` is a name, and `what` is true of every change of the group."""

    verb: str
    subject: str
    what: str
    how: str = ""


def told(found: Found) -> Told:
    change = found.change
    before, after = found.values
    subject = (change.expected or change.actual or ("",))[0]
    op = "Const"  # A constant is no vertex.
    if found.expected:
        op = op_word(found.expected[0])
    match change.kind:
        case "metadata":
            return Told("metadata", str(change.key), "", values_text(before, after))
        case "signature":
            role = change.label.split()[1]
            return Told(role, subject, "", _signature_text(change, before, after))
        case "wire":
            place = str(change.key)
            if isinstance(change.key, int):
                place = f"input {place}"
            return Told("rewired", subject, f"{op} {place}", _names_text(before, after))
        case "attribute" | "quantization":
            return Told("changed", subject, f"{op} {str(change.key).strip('<>')}", values_text(before, after))
        case "nodes":
            ops = " -> ".join(_ops_text(side) for side in (found.expected, found.actual) if side)
            return Told(_verb_for_nodes(found), (found.expected or found.actual)[-1].name, ops)
    assert change.pair
    what = ""
    if found.expected:
        place = change.label.partition(": ")[2].rpartition(" ")[2]
        what = f"{op} input {place}"
    return Told("constant", change.pair.alias or subject, what, _pair_text(change.pair))


def _verb_for_nodes(found: Found) -> str:
    if not found.expected:
        return "added"
    if not found.actual:
        return "removed"
    return "replaced"


def _signature_text(change: Change, before: object, after: object) -> str:
    if change.key == "name" and before is None:
        return "is new"
    if change.key == "name" and after is None:
        return "is gone"
    if change.key == "shape":
        before, after = _shape_or_none(change.before), _shape_or_none(change.after)
    return f"{change.key} {_names_text(before, after)}"


def _shape_or_none(shape: Any) -> str | None:
    if shape is None:
        return None
    return shape_text(shape)


def _names_text(before: object, after: object) -> str:
    def name(side: object) -> str:
        return "nothing" if side is None else str(side)

    return f"{name(before)} -> {name(after)}"


def _ops_text(vertices: Sequence[Vertex]) -> str:
    ops = [op_word(vertex).removeprefix("com.microsoft.") for vertex in vertices]
    if len(ops) <= _MOST_OPS:
        return ", ".join(ops)
    counts = Counter(ops)
    most = [f"{count:,} {op}" for op, count in counts.most_common(_MOST_KINDS_OF_OP)]
    if len(counts) > len(most):
        most.append("...")
    return f"{len(ops):,} nodes ({', '.join(most)})"


def _pair_text(pair: Pair) -> str:
    if pair.status in ("missing", "extra"):
        text = "is gone" if pair.status == "missing" else "is new"
        if pair.reason:
            text += f" ({pair.reason})"
        return text
    if pair.status == "converted":
        return pair.doubt or ", ".join(pair.transforms).replace("dequantized", "quantized")
    if pair.first and pair.elements == 1:
        return f"{_element_text(pair.first.expected)} -> {_element_text(pair.first.actual)}"
    if pair.reason:
        return pair.reason
    mismatches = pair.mismatches or 0
    text = f"{mismatches:,} of {pair.elements:,} {differ_verb(mismatches)}"
    if pair.rel_l2:
        text += f", rel L2 {pair.rel_l2:.2g}"
    return text


def _element_text(element: object) -> str:
    if isinstance(element, float):
        return f"{element:.8g}"
    return str(element)


def _short(value: object) -> str:
    if value is None:
        return "absent"
    return cut_short(plain_text(value), _LONGEST_VALUE)


def values_text(before: object, after: object) -> str:
    """Of long values, where they differ."""
    texts = _short(before), _short(after)
    is_whole = not any("..." in text for text in texts)
    if isinstance(before, str) and isinstance(after, str) and not is_whole:
        return _where_texts_differ(before, after)
    if isinstance(before, Tensor) and isinstance(after, Tensor) and texts[0] == texts[1]:
        return f"{texts[0]} has other values"
    if (
        isinstance(before, Sequence)
        and isinstance(after, Sequence)
        and is_array(before)
        and is_array(after)
        and not is_whole
    ):
        return _where_arrays_differ(before, after)
    if isinstance(before, float) and isinstance(after, float) and texts[0] == texts[1]:
        return f"{float(before)!r} -> {float(after)!r}"
    return " -> ".join(texts)


def _shared_start(one: str, other: str) -> int:
    return next(differing_indices(one, other), len(one))


def _where_texts_differ(before: str, after: str) -> str:
    start = _shared_start(before, after)
    end = _shared_start(before[start:][::-1], after[start:][::-1])
    first = max(0, start - _CONTEXT)

    def excerpt(text: str) -> str:
        last = min(len(text) - end + _CONTEXT // 2, start + 2 * _CONTEXT)
        shown = plain_text(text[first:last])
        if first:
            shown = "..." + shown
        if last < len(text):
            shown += "..."
        return shown

    if "\n" in before:
        line = before.count("\n", 0, start) + 1
        place = f"line {line:,}"
    else:
        place = f"character {start + 1:,}"
    return f"at {place}: {excerpt(before)} -> {excerpt(after)}"


def _where_arrays_differ(before: Sequence[object], after: Sequence[object]) -> str:
    def at(side: Sequence[object], index: int) -> str:
        if index >= len(side):
            return "absent"
        return _short(side[index])

    assert not are_equal(before, after)
    indices = differing_indices(before, after)
    first = list(itertools.islice(indices, _MOST_ELEMENTS))
    count = len(first) + sum(1 for _ in indices)
    shown = [f"[{index}] {at(before, index)} -> {at(after, index)}" for index in first]
    if count > len(first):
        shown.append("...")
    lengths = counted(len(before), "element")
    if len(before) != len(after):
        lengths += f" -> {len(after):,}"
    return f"{lengths}, {count:,} {differ_verb(count)}: {', '.join(shown)}"
