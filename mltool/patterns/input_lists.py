"""Matching a list of patterns against a list of values, in order or in any order."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from mltool.model.graph import Node, Value
from mltool.patterns.base import Bindings, Condition, Mismatch, Outcome, Search, State, backtrack
from mltool.patterns.logic import Pattern

Values: TypeAlias = Sequence[Value | None]  # None is an omitted input.

_PLACES_PER_STEP = 16  # Looking for the free ones among this many places costs the search a step.


class ValueList(Pattern):
    """A node whose `values_of` match the items, one each. None among the items is `...`: any run of values."""

    is_test = True
    noun = "input"
    any_order = False

    def set_items(self, items: Sequence[Pattern | None]) -> None:
        self.items = items
        self.made_of([item for item in items if item is not None])
        self.weight += 1  # The count is a test too.
        self._is_open = len(self.parts) < len(items)
        self._fewest = sum(not part.matches_absent for part in self.parts)
        self.is_plain = not self._is_open and self._fewest == len(items)  # It has exactly one value for each item.
        self._held_before = [1.0]  # For each item, how much has held when it is reached.
        for item in items:
            held = self._held_before[-1]
            if item is not None:
                held += item.weight
            self._held_before.append(held)

    def values_of(self, node: Node) -> Values:
        raise NotImplementedError

    def check(self, value: Value, search: Search) -> Mismatch | None:
        """A plain list has one way to match, so it needs no backtracking."""
        if self.any_order or not self.is_plain:
            return super().check(value, search)
        node = value.node
        values = self.values_of(node)
        if len(values) != self._fewest or node.kind == "undefined":
            return self._wrong_count(node, values)
        for place, part in enumerate(self.parts):
            given = values[place]
            if given is None:
                mismatch = self._omitted(part, node, place)
                if mismatch:
                    return mismatch.after(self._held_before[place])
            elif part.weight:
                mismatch = part.check(given, search)
                if mismatch:
                    return self._failed(mismatch, self._held_before[place], place)
        return None

    def solve(self, value: Value, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        node = value.node
        values = self.values_of(node)
        too_many = len(values) > len(self.parts) and not self._is_open
        if len(values) < self._fewest or too_many or node.kind == "undefined":
            return iter([self._wrong_count(node, values)])
        if self.any_order:
            return self._in_any_order(node, values, bindings, search)
        return self._in_order(node, values, bindings, search)

    def _in_order(self, node: Node, values: Values, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        def advance(state: State) -> Iterator[State | Mismatch]:
            step, place, bound = state
            has_values_left = place < len(values)
            if step == len(self.items):
                if has_values_left:
                    yield self._wrong_count(node, values)
                else:
                    yield State(step + 1, 0, bound)
                return
            item = self.items[step]
            if item is None and step + 1 == len(self.items):
                yield State(step + 1, len(values), bound)  # A last `...` takes all the rest.
            elif item is None:
                yield State(step + 1, place, bound)  # The `...` ends here,
                if has_values_left:
                    yield State(step, place + 1, bound)  # or takes one more value.
            else:
                for outcome in self._try(item, node, values, place, bound, search):
                    if not isinstance(outcome, Mismatch):
                        yield State(step + 1, min(place + 1, len(values)), outcome)
                    elif has_values_left:
                        yield outcome.after(self._held_before[step])
                    else:
                        yield outcome

        return backtrack(bindings, len(self.items) + 1, advance, search)

    def _in_any_order(self, node: Node, values: Values, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        """Patterns with captures try each value in turn. The others cannot affect one another, and are assigned."""
        capturing = [part for part in self.parts if not part.closed]
        held_before = list(itertools.accumulate((part.weight for part in capturing), initial=1.0))
        # Places past the end of the values are for the patterns that also match where there is no input.
        places = range(len(self.parts))
        if self._is_open:
            places = range(len(values) + len(self.parts) - self._fewest)

        def advance(state: State) -> Iterator[State | Mismatch]:
            step, taken, bound = state  # `taken` has a bit for each place.
            free = [place for place in places if not taken >> place & 1]
            search.spend(len(places) // _PLACES_PER_STEP)
            if step == len(capturing):
                mismatch = self._assign(node, values, free, search)
                if mismatch:
                    yield mismatch.after(held_before[step])
                else:
                    yield State(step + 1, 0, bound)
                return
            for place in free:
                for outcome in self._try(capturing[step], node, values, place, bound, search):
                    if isinstance(outcome, Mismatch):
                        yield outcome.after(held_before[step])
                    else:
                        yield State(step + 1, taken | 1 << place, outcome)

        return backtrack(bindings, len(capturing) + 1, advance, search)

    def _assign(self, node: Node, values: Values, free: list[int], search: Search) -> Mismatch | None:
        """Give each closed pattern a place of its own: a bipartite matching, by augmenting paths."""
        closed = sorted((part for part in self.parts if part.closed), key=lambda part: -part.weight)
        owners: dict[int, int] = {}  # For each place that is taken, the index of its pattern.
        places: dict[int, int] = {}  # The reverse.

        def outcome(index: int, place: int) -> Outcome:
            return next(iter(self._try(closed[index], node, values, place, (), search)))

        def seat(index: int) -> bool:
            reached_by: dict[int, int] = {}
            queue = [index]
            for mover in queue:
                for place in free:
                    if place not in reached_by and not isinstance(outcome(mover, place), Mismatch):
                        reached_by[place] = mover
                        if place not in owners:
                            _shift(place, reached_by, owners, places)
                            return True
                        queue.append(owners[place])
            return False

        unseated = [index for index in range(len(closed)) if not seat(index)]
        outcomes = (outcome(index, place) for index in unseated for place in free if place not in owners)
        mismatches = (each for each in outcomes if isinstance(each, Mismatch))
        closest = max(mismatches, key=lambda each: each.held, default=None)
        if closest is None:
            return None
        return closest.after(sum(closed[index].weight for index in places))

    def _try(
        self, pattern: Condition, node: Node, values: Values, place: int, bindings: Bindings, search: Search
    ) -> Iterable[Outcome]:
        search.spend()
        if place >= len(values):
            if pattern.matches_absent:
                return [bindings]
            return [self._wrong_count(node, values)]
        given = values[place]
        if given is None:
            return [self._omitted(pattern, node, place) or bindings]
        outcomes = search.outcomes(pattern, given, bindings)
        return (self._failed(each, 0, place) if isinstance(each, Mismatch) else each for each in outcomes)

    def _failed(self, mismatch: Mismatch, held: float, place: int) -> Mismatch:
        return mismatch.after(held, (self, f"{self.noun} {place} does not match expected"))

    def _omitted(self, pattern: Condition, node: Node, place: int) -> Mismatch | None:
        if pattern.matches_omitted:
            return None
        return Mismatch(pattern, node, lambda: f"{self.noun} {place} does not match expected, it is omitted")

    def _wrong_count(self, node: Node, values: Values) -> Mismatch:
        return Mismatch(self, node, lambda: self.count_sentence(node, len(values)))

    def count_sentence(self, node: Node, found: int) -> str:
        wanted = str(len(self.parts))
        if self._is_open:
            wanted = f"at least {self._fewest}"
        if node.kind == "undefined":
            return f"expected {wanted} {self.noun}s but they are not recorded"
        return f"expected {wanted} {self.noun}s but node has {found}"

    def describe(self) -> str:
        if not self.items:
            return f"has no {self.noun}s"
        return f"has the {self.noun}s ({', '.join(map(_item_text, self.items))})"


def _item_text(item: Pattern | None) -> str:
    if item is None:
        return "..."
    return f"one that {item.describe()}"


def _shift(place: int | None, reached_by: dict[int, int], owners: dict[int, int], places: dict[int, int]) -> None:
    """Move each pattern on the way to the free `place` one seat along."""
    while place is not None:
        mover = reached_by[place]
        owners[place] = mover
        vacated = places.get(mover)
        places[mover] = place
        place = vacated
