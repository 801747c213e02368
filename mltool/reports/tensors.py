"""Tensors, as a table or one by one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter

from mltool.arrays.boxes import Shape
from mltool.arrays.dtypes import DType
from mltool.arrays.printing import value_text
from mltool.arrays.tensor import Tensor, element_count, familiar_name
from mltool.model.graph import Constant
from mltool.reports.blocks import Cell, Column, Line, Row, Span, Table, aside, bytes_cell, count_cell, number_cell
from mltool.reports.value_text import scales_text
from mltool.support.numbering import Folded
from mltool.support.wording import byte_size, counted, listed, shape_text
from mltool.tensors.inspection import Inspection

MOST_ROWS = 25
_MOST_IN_DETAIL = 10
_KIND = (Column("name", "name"), Column("dtype"), Column("shape"))
_FACTS = (*_KIND, Column("elements", "number"), Column("bytes", "number"))
STATISTICS = ("min", "max", "mean", "std", "nan", "inf", "zeros")
statistics_in_order = attrgetter(*STATISTICS)


def listing(inspections: Iterable[Inspection], count: int) -> Table:
    rows = (Row([*_facts(each), Span(each.debug_string, "faint")]) for each in inspections)
    return Table((*_FACTS, Column("values", "values")), rows, count, MOST_ROWS)


def statistics_listing(inspections: Iterable[Inspection], count: int, *, for_screen: bool) -> Table:
    """A screen has no room for both the sizes and the statistics."""
    measures = [Column(name, "number") for name in STATISTICS]
    if for_screen:
        return Table((*_KIND, *measures), map(_statistics_row, inspections), count, MOST_ROWS)
    return Table((*_FACTS, *measures), map(_piped_statistics_row, inspections))


def folded_listing(groups: Sequence[Folded[Constant]], firsts: Iterable[Inspection]) -> Table:
    """`firsts` are of the first member of each group. The sizes in a row are those of one member."""
    by_first = {group.members[0]: group for group in groups}

    def row(inspection: Inspection) -> Row:
        name, members = by_first[inspection.constant]
        own_name, *facts = _facts(inspection)
        if len(members) > 1:
            return Row([Span(name, "strong"), *facts, Span(f"x {len(members):,}", "faint")])
        return Row([own_name, *facts, Span(inspection.debug_string, "faint")])

    return Table((*_FACTS, Column("values", "values")), map(row, firsts), len(groups), MOST_ROWS)


def details(inspections: Iterable[Inspection], count: int) -> Table:
    columns = [column._replace(title="") for column in _FACTS]
    return Table(columns, map(_detail_row, inspections), count, _MOST_IN_DETAIL)


def totals(tensors: Sequence[Tensor]) -> Line:
    elements = sum(tensor.elements for tensor in tensors)
    size = sum(tensor.dense_bytes for tensor in tensors)
    return aside(
        Span(f"{counted(len(tensors), 'constant')}, {counted(elements, 'element')}, {byte_size(size)}", "strong")
    )


def _listed_name(constant: Constant) -> Span:
    """A variable may be stored under a key that says little, such as `layers/dense/vars/0`. A pipe gets that key."""
    if constant.node.graph.holds_variables:
        return Span(familiar_name(constant), "strong", constant.name)
    return Span(constant.name, "strong")


def _facts(inspection: Inspection) -> list[Cell]:
    shown = inspection.shown
    return [
        _listed_name(inspection.constant),
        Span(shown.dtype, "accent"),
        shape_text(shown.shape),
        count_cell(shown.elements),
        bytes_cell(shown.dense_bytes),
    ]


def _statistics_row(inspection: Inspection) -> Row:
    shown = inspection.shown
    found = inspection.statistics
    cells: list[Cell] = [_listed_name(inspection.constant), Span(shown.dtype, "accent"), shape_text(shown.shape)]
    if found is None:
        return Row([*cells, *[number_cell(None)] * len(STATISTICS)])
    cells += [number_cell(value, digits=3) for value in (found.min, found.max, found.mean, found.std)]
    return Row([*cells, _fault_count(found.nan), _fault_count(found.inf), number_cell(found.zeros, digits=3)])


def _piped_statistics_row(inspection: Inspection) -> Row:
    """A pipe gets every row, so nothing is styled or rounded for a screen first."""
    shown = inspection.shown
    measures: Sequence[float | None] = [None] * len(STATISTICS)
    if inspection.statistics:
        measures = statistics_in_order(inspection.statistics)
    texts = ["-" if measure is None else repr(measure) for measure in measures]
    return Row([inspection.constant.name, *_piped_facts(shown.dtype, shown.shape, shown.dense_bytes), *texts])


@lru_cache(maxsize=1024)  # A model has many tensors of few kinds.
def _piped_facts(dtype: str, shape: Shape, size: int) -> tuple[str, ...]:
    return dtype, shape_text(shape), str(element_count(shape)), str(size)


def _fault_count(count: int) -> Span:
    if count:
        return number_cell(count, "bad", digits=3)
    return number_cell(count, digits=3)


def _detail_row(inspection: Inspection) -> Row:
    shown = inspection.shown
    facts: list[Cell] = [
        Span(inspection.constant.name, "strong"),  # Its other names follow.
        Span(shown.dtype, "accent"),
        shape_text(shown.shape),
        Span(counted(shown.elements, "element"), piped=str(shown.elements)),
        bytes_cell(shown.dense_bytes),
    ]
    return Row(facts, [inspection.debug_string, *_notes(inspection)], list(_drawing(inspection)))


def _extreme_text(value: object, dtype: DType) -> str:
    if value is None:
        return "?"
    return value_text(value, dtype)


def _notes(inspection: Inspection) -> Iterator[Cell]:
    constant = inspection.constant
    node = constant.node
    if found := inspection.statistics:
        least, most = (_extreme_text(value, inspection.shown.dtype) for value in (found.min, found.max))
        mean, std = (number_cell(value, digits=7).text for value in (found.mean, found.std))
        yield f"min {least}, max {most}, mean {mean}, std {std}"
        counts = f"nan {found.nan}, inf {found.inf}, zeros {found.zeros}"
        if found.nan or found.inf:
            yield Span(counts, "bad")
        else:
            yield counts
    if inspection.quantization:
        yield Span(scales_text(inspection.quantization), "faint")
    if constant.aliases:
        yield Span(f"also named {listed(constant.aliases)}", "faint")
    if node.graph.name not in ("main", "variables"):
        yield Span(f"in the graph {node.graph.name}", "faint")
    if node.consumers:
        yield Span(f"used by {listed([f'{user.name} ({user.op})' for user in node.consumers], 3)}", "faint")


def _drawing(inspection: Inspection) -> Iterator[Line]:
    if inspection.histogram or inspection.heat_map:
        from mltool.reports.plots import heat_map_lines, histogram_lines

        if inspection.histogram:
            yield from histogram_lines(inspection.histogram, 2)
        if inspection.heat_map:
            yield from heat_map_lines(inspection.heat_map, "magnitude", 2)
