"""One change in words: what happened, to what, and how."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mltool.alignment.skeleton import Vertex
from mltool.arrays.tensor import Tensor
from mltool.changes.found import Found
from mltool.changes.graphs import op_word
from mltool.changes.metadata import are_equal, differing_indices, is_array
from mltool.compare.results import Pair
from mltool.reports.values import plain_text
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
    change, (before, after) = found.change, found.values
    subject = (change.expected or change.actual or ("",))[0]
    op = op_word(found.expected[0]) if found.expected else "Const"
    match change.kind:
        case "metadata":
            return Told("metadata", str(change.key), "", values_text(before, after))
        case "signature":
            role = change.label.split()[1]
            if change.key == "name" and None in (before, after):
                return Told(role, subject, "", "is new" if before is None else "is gone")
            if change.key == "shape":
                before, after = (None if each is None else shape_text(each) for each in (change.before, change.after))
            return Told(role, subject, "", f"{change.key} {_names_text(before, after)}")
        case "wire":
            place = f"input {change.key}" if isinstance(change.key, int) else str(change.key)
            return Told("rewired", subject, f"{op} {place}", _names_text(before, after))
        case "attribute" | "quantization":
            return Told("changed", subject, f"{op} {str(change.key).strip('<>')}", values_text(before, after))
        case "nodes":
            verb = "replaced" if found.expected and found.actual else "removed" if found.expected else "added"
            ops = " -> ".join(_ops_text(side) for side in (found.expected, found.actual) if side)
            return Told(verb, (found.expected or found.actual)[-1].name, ops)
    assert change.pair
    place = change.label.partition(": ")[2].rpartition(" ")[2]
    return Told(
        "constant",
        change.pair.alias or subject,
        f"{op} input {place}" if found.expected else "",
        _pair_text(change.pair),
    )


def _names_text(before: object, after: object) -> str:
    return " -> ".join("nothing" if each is None else str(each) for each in (before, after))


def _ops_text(vertices: Sequence[Vertex]) -> str:
    ops = [op_word(vertex).removeprefix("com.microsoft.") for vertex in vertices]
    if len(ops) <= _MOST_OPS:
        return ", ".join(ops)
    counts = Counter(ops)
    most = [f"{count:,} {op}" for op, count in counts.most_common(_MOST_KINDS_OF_OP)]
    return f"{len(ops):,} nodes ({', '.join(most + ['...'] * (len(counts) > len(most)))})"


def _pair_text(pair: Pair) -> str:
    if pair.status in ("missing", "extra"):
        return ("is gone" if pair.status == "missing" else "is new") + (f" ({pair.reason})" if pair.reason else "")
    if pair.status == "converted":
        return pair.doubt or ", ".join(pair.transforms).replace("dequantized", "quantized")
    if pair.first and pair.elements == 1:
        return " -> ".join(
            f"{each:.8g}" if isinstance(each, float) else str(each) for each in (pair.first.expected, pair.first.actual)
        )
    if pair.reason:
        return pair.reason
    error = f", rel L2 {pair.rel_l2:.2g}" if pair.rel_l2 else ""
    return f"{pair.mismatches or 0:,} of {pair.elements:,} {'differs' if pair.mismatches == 1 else 'differ'}{error}"


def _short(value: object) -> str:
    text = "absent" if value is None else plain_text(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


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
        return "..." * bool(first) + plain_text(text[first:last]) + "..." * (last < len(text))

    line = before.count("\n", 0, start) + 1
    place = f"line {line:,}" if "\n" in before else f"character {start + 1:,}"
    return f"at {place}: {excerpt(before)} -> {excerpt(after)}"


def _where_arrays_differ(before: Sequence[object], after: Sequence[object]) -> str:
    def at(side: Sequence[object], index: int) -> str:
        return _short(side[index] if index < len(side) else None)

    assert not are_equal(before, after)
    indices = differing_indices(before, after)
    first = list(itertools.islice(indices, _MOST_ELEMENTS))
    count = len(first) + sum(1 for _ in indices)
    shown = [f"[{index}] {at(before, index)} -> {at(after, index)}" for index in first] + ["..."] * (count > len(first))
    lengths = counted(len(before), "element") + (f" -> {len(after):,}" if len(before) != len(after) else "")
    return f"{lengths}, {count:,} {'differs' if count == 1 else 'differ'}: {', '.join(shown)}"
