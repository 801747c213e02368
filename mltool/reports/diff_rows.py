"""One line of a diff, as a row of a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mltool.arrays.printing import value_text
from mltool.arrays.tensor import familiar_name
from mltool.compare.results import Pair
from mltool.compare.verdicts import Verdict
from mltool.reports.blocks import Cell, Column, Line, Row, Span, Style, number_cell
from mltool.reports.value_text import differ_verb
from mltool.support.wording import listed, shape_text
from mltool.weights import names
from mltool.weights.inventory import Weight

PAIR_COLUMNS = (Column("rel L2"), Column("max abs"), Column("stored as"), Column("tensor", "name"), Column(""))
_LONGEST_VALUE = 80
_LONGEST_FORMULA = 160


def name_cell(line: Verdict) -> Span:
    weight = line.expected or line.actual
    assert weight is not None
    style: Style = "" if line.pair.ok else "strong"
    return Span(familiar_name(weight.constant), style, weight.name)


def row_of(line: Verdict, plot: bool, show_all: bool) -> Row:
    pair, expected, actual = line[:3]
    if expected is None or actual is None:
        return _leftover_row(line)
    errors = number_cell(pair.rel_l2), number_cell(pair.max_abs)
    cells: list[Cell] = [*errors, _stored_as(actual), name_cell(line), Span("", piped=actual.name)]
    drawing: Sequence[Line] = ()
    if plot and line.comparison:
        from mltool.compare.elements.error_map import error_map
        from mltool.reports.plots import heat_map_lines

        drawing = list(heat_map_lines(error_map(line.comparison), "error", 4))
    notes: list[Cell] = []
    if show_all or not pair.ok:
        notes += _notes(line, expected, actual)
    return Row(cells, notes, drawing)


def _leftover_row(line: Verdict) -> Row:
    weight = line.expected or line.actual
    assert weight is not None
    blank = Span("", piped="-")
    reason = line.pair.reason
    kind = f"{weight.constant.dtype} {shape_text(weight.constant.shape)}"
    if line.is_harmless:
        return Row([blank, blank, kind, name_cell(line), Span(f"({reason})", "faint", reason)])
    notes = _user_of(weight)
    if reason:
        notes.insert(0, Span(reason, "warning"))
    return Row([blank, blank, kind, name_cell(line), ""], notes)


def _stored_as(weight: Weight) -> str:
    quantization = weight.stored.quantization
    if quantization is None or quantization.axis is None:
        return weight.constant.dtype
    if quantization.block_size:
        return f"{weight.stored.dtype}, blocks of {quantization.block_size}"
    return f"{weight.stored.dtype}, axis {quantization.axis}"


def _notes(line: Verdict, expected: Weight, actual: Weight) -> Iterator[Cell]:
    pair = line.pair
    if pair.status == "different":
        if pair.reason:
            yield Span(pair.reason, "warning")
        if pair.mismatches:
            count = f"{pair.mismatches:,} of {pair.elements:,} {differ_verb(pair.mismatches)}"
            yield count + _first_mismatch(pair, expected, actual)
        if line.claim:
            others = [each.own_names[0] for each in line.claim.form.weights if each is not expected]
            if others:
                yield Span(f"together with {listed(others, 2)}", "faint")
    if "renamed" in pair.transforms and pair.status == "different":
        yield Span(f"paired by {pair.paired_by} with {actual.name}", "faint", f"paired by {pair.paired_by}")
    elif pair.formula:
        shown = f" = {pair.formula}"
        if len(pair.formula) > _LONGEST_FORMULA:
            shown = f": {pair.reason} (--json has the formula)"
        yield Span(actual.name + shown, "faint", pair.formula)
    elif "renamed" in pair.transforms and not actual.name.startswith(expected.name):
        yield Span(f"{', '.join(pair.transforms)}: {actual.name}", "faint", ", ".join(pair.transforms))
    if pair.status != "equal":
        yield from _user_of(expected)


def _user_of(weight: Weight) -> list[Cell]:
    """A name such as val_12 does not say which layer is meant."""
    if weight.is_variable or "." in weight.name or (not names.is_numbered_anew(weight.name) and "/" in weight.name):
        return []
    labels = [label for label in weight.site_labels if "/" in label] or weight.site_labels
    return [Span(f"used by {label}", "faint") for label in labels[:1] if label]


def _first_mismatch(pair: Pair, expected: Weight, actual: Weight) -> str:
    if pair.first is None:
        return ""
    is_computed = "folded" in pair.transforms
    expected_text = _value(pair.first.expected, expected, is_computed)
    actual_text = _value(pair.first.actual, actual, is_computed)
    where = ""
    if pair.first.index:
        where = f", first at {list(pair.first.index)}"
    return f"{where}: expected {expected_text}, found {actual_text}"


def _value(value: object, weight: Weight, is_computed: bool) -> str:
    dtype = weight.constant.dtype
    if isinstance(value, float) and (is_computed or dtype.kind != "float" or dtype.bits <= 8):
        return f"{value:.8g}"  # It may be no number of the tensor's dtype.
    text = value_text(value, dtype)
    if len(text) > _LONGEST_VALUE:
        return text[: _LONGEST_VALUE - len("...")] + "..."
    return text
