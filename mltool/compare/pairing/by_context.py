"""Pairing by context: the layer that an expected tensor's name gives, found in the names around an actual one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator

from mltool.compare.inventory import Entry, Words, words_of
from mltool.compare.pairing.by_value import Corners, corners
from mltool.compare.pairing.ledger import Ledger

# A scope that fits more tensors than this names no layer, and trying them all would take quadratic time.
_MOST_CHOICES = 64

Choices = dict[Entry, list[Entry]]


def pair_by_context(ledger: Ledger, held_back: Collection[Entry]) -> None:
    expected = [entry for entry in ledger.unpaired_expected() if entry not in held_back and entry.is_weight]
    if not expected:
        return
    _lend_bias_names(ledger)
    scored = _scored_choices(
        expected, [entry for entry in ledger.actual.entries if entry.holds_reals and ledger.room(entry) > 0]
    )
    undecided: set[Entry] = set()
    for score in sorted(scored, reverse=True):
        choices = {
            entry: [other for other in others if ledger.room(other) > 0]
            for entry, others in scored[score].items()
            if entry not in ledger.links and entry not in undecided
        }
        undecided |= _settle(ledger, _with_same_part({entry: others for entry, others in choices.items() if others}))


def _lend_bias_names(ledger: Ledger) -> None:
    """Exporters keep the name of a bias more often than that of its kernel."""
    for expected, links in ledger.links.items():
        if links[0].paired_by == "name":
            for bias in (expected, links[0].actual):
                for kernel in filter(None, map(bias.inventory.kernels.get, bias.bias_of)):
                    kernel.borrowed_labels.append(expected.own_names[0])


def scopes_of(entry: Entry) -> set[Words]:
    return {words_of(label)[:-1] for label in entry.labels} - {()}


def runs_in(entry: Entry) -> Iterator[tuple[Words, bool]]:
    """Every unbroken run of words in the labels, and whether it starts its label."""
    for words in {words_of(label) for label in entry.labels}:
        for start in range(len(words)):
            for stop in range(start + 1, len(words) + 1):
                yield words[start:stop], start == 0


def _scored_choices(expected: list[Entry], actual: list[Entry]) -> dict[int, Choices]:
    """A score is the length of a tail of the scope that runs in a label: the whole scope, or one that starts it."""
    seekers: dict[tuple[int, Words, bool], list[Entry]] = defaultdict(list)
    for entry in expected:
        for scope in scopes_of(entry):
            for start in range(len(scope)):
                if not all(word.isdigit() for word in scope[start:]):
                    seekers[entry.coded.elements, scope[start:], start == 0].append(entry)
    counts = {count for count, _, _ in seekers}
    found: dict[tuple[int, Words, bool], dict[Entry, None]] = defaultdict(dict)
    for entry in actual:
        count = entry.coded.elements
        for run, starts_label in runs_in(entry) if count in counts else ():
            for key in [(count, run, True), (count, run, False)][: 1 + starts_label]:
                if key in seekers:
                    found[key][entry] = None
    scored: dict[int, dict[Entry, dict[Entry, None]]] = defaultdict(lambda: defaultdict(dict))
    for key, others in found.items():
        if max(len(others), len(seekers[key])) <= _MOST_CHOICES:
            for entry in seekers[key]:
                scored[len(key[1])][entry].update(others)
    # Sets were walked above, so put things back in the order of the files.
    place = {entry: index for index, entry in enumerate([*expected, *actual])}.__getitem__
    return {
        score: {entry: sorted(choices[entry], key=place) for entry in sorted(choices, key=place)}
        for score, choices in scored.items()
    }


def _with_same_part(choices: Choices) -> Choices:
    """Where a layer offers both, a scale is not its offset, whatever the values say."""
    suited = {
        entry: [other for other in others if other.part == entry.part] if entry.part else []
        for entry, others in choices.items()
    }
    claimed = {other for others in suited.values() for other in others}

    def may_be(entry: Entry, other: Entry) -> bool:
        conflict = entry.part and other.part and entry.part != other.part
        return not conflict or not (suited[entry] or other in claimed)

    return {entry: [other for other in others if may_be(entry, other)] for entry, others in choices.items()}


def _settle(ledger: Ledger, choices: Choices) -> set[Entry]:
    """Pair where each is the other's only choice, letting values break ties. Returns who is still undecided."""
    _pair_only_choices(ledger, choices)
    known: dict[Entry, Corners] = {}
    for entry, others in choices.items():
        with ledger.reading(entry):
            for other in others if entry not in ledger.links else ():
                for side in (entry, other):
                    known[side] = known.get(side) or corners(side.operand)
                fits = known[entry].may_equal(known[other], ledger.tolerance)
                if fits and ledger.room(other) > 0 and ledger.agree(entry, other):
                    ledger.link(entry, other, "context", placed_by_value=True)
                    break
    _pair_only_choices(ledger, choices)
    return {
        entry
        for entry, others in choices.items()
        if entry not in ledger.links and any(ledger.room(other) > 0 for other in others)
    }


def _pair_only_choices(ledger: Ledger, choices: Choices) -> None:
    remaining = {
        entry: [other for other in others if ledger.room(other) > 0]
        for entry, others in choices.items()
        if entry not in ledger.links
    }
    takers: dict[Entry, list[Entry]] = defaultdict(list)
    for entry, others in remaining.items():
        for other in others:
            takers[other].append(entry)
    for other, entries in takers.items():
        if len(entries) <= ledger.room(other):
            for entry in entries:
                if len(remaining[entry]) == 1:
                    ledger.link(entry, other, "context")
