"""The pairs found so far, and the comparisons already made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal

from mltool import progress
from mltool.compare.comparison import Comparison, are_comparable, compare
from mltool.compare.inventory import Entry, Inventory
from mltool.compare.layouts import Layout, distinct, possible_layouts
from mltool.compare.operands import Operand
from mltool.compare.orientation import Orienter
from mltool.compare.tolerance import Tolerance
from mltool.errors import ModelError

PairedBy = Literal["name", "context", "value"]


@dataclass(frozen=True)
class Fold:
    """What a kernel or a bias should have become, with a batch norm folded into it."""

    operand: Operand
    like: Entry  # The expected tensor whose shape and use the result has.
    norm: str
    epsilon: float


@dataclass(slots=True)
class Link:
    expected: Entry
    actual: Entry
    paired_by: PairedBy
    placed_by_value: bool = False
    fold: Fold | None = None


class Ledger:
    def __init__(self, expected: Inventory, actual: Inventory, tolerance: Tolerance) -> None:
        self.expected, self.actual, self.tolerance = expected, actual, tolerance
        self.links: dict[Entry, list[Link]] = {}  # Several where a tied or shared tensor became several.
        self.partners: dict[Entry, list[Entry]] = {}
        self.errors: dict[Entry, ModelError] = {}
        self.notes: dict[Entry, str] = {}  # Why a leftover is one.
        self.is_one_to_one = len(expected.entries) == len(actual.entries) == 1
        self._served: Counter[Entry] = Counter()
        self._counted: Counter[Entry] = Counter()
        self._comparisons: dict[tuple[Operand, Operand, Layout], Comparison] = {}
        self._read: set[object] = set()

    def link(self, expected: Entry, actual: Entry, paired_by: PairedBy, *, placed_by_value: bool = False) -> Link:
        link = Link(expected, actual, paired_by, placed_by_value or paired_by == "value")
        self.links.setdefault(expected, []).append(link)
        self.partners.setdefault(actual, []).append(expected)
        return link

    def partner(self, expected: Entry | None) -> Entry | None:
        return self.links[expected][0].actual if expected in self.links and expected else None

    def unpaired_expected(self) -> list[Entry]:
        return [entry for entry in self.expected.entries if entry not in self.links]

    def unpaired_actual(self) -> list[Entry]:
        return [entry for entry in self.actual.entries if entry not in self.partners]

    def room(self, actual: Entry) -> int:
        """How many more partners it can take: a tensor that is stored once needs a consumer for each."""
        partners = self.partners.get(actual, [])
        for partner in partners[self._counted[actual] :]:
            self._served[actual] += max(1, len(partner.uses))
        self._counted[actual] = len(partners)
        return max(1, len(actual.uses)) - self._served[actual]

    def orienter(self) -> Orienter:
        return Orienter((link.expected, link.actual) for links in self.links.values() for link in links)

    def best(
        self, expected: Operand, actual: Operand, layouts: Sequence[Layout], *, keep: bool = True
    ) -> Comparison | None:
        """The first layout under which every element agrees or, if there is none, the closest."""
        tried = []
        for layout in layouts if are_comparable(expected.dtype, actual.dtype) else ():
            key = (expected, actual, layout)
            if (comparison := self._comparisons.get(key)) is None:
                with progress.unreported() if expected.tensor in self._read else nullcontext():
                    comparison = compare(expected, actual, layout, self.tolerance)
                self._read.add(expected.tensor)
                if keep:
                    self._comparisons[key] = comparison
            if comparison.passes:
                return comparison
            tried.append(comparison)
        return min(tried, key=lambda each: (each.measures.error_norm, each.measures.mismatches), default=None)

    def agree(self, expected: Entry, actual: Entry) -> bool:
        """Whether every element agrees under some layout."""
        comparison = self.best(
            expected.operand, actual.operand, distinct(possible_layouts(expected.shape, actual.shape))
        )
        return bool(comparison and comparison.passes)

    @contextmanager
    def reading(self, entry: Entry) -> Iterator[None]:
        """A tensor that cannot be read spoils the run, but does not hide the others."""
        try:
            yield
        except ModelError as error:
            self.errors.setdefault(entry, error)
