"""Pairing by name. Each rule gives a constant some keys; a new converter's naming is a new rule."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable

from mltool.arrays import dtypes
from mltool.compare.inventory import Entry
from mltool.compare.pairing.ledger import Ledger

_CONVERTER_SUFFIX = re.compile(r"(_Transposed|_quantized|(_DQ)?_Q[248]|/ReadVariableOp/resource|:0)+$")


def _in_same_graph(entry: Entry) -> Hashable:
    return entry.node.graph.name, entry.name


def _in_renumbered_graph(entry: Entry) -> Hashable:
    """TensorFlow numbers its functions anew in each export."""
    return entry.node.graph.name.rstrip("0123456789"), entry.name


def _variable_names(entry: Entry) -> Iterable[str]:
    return entry.own_names


def _without_converter_suffix(entry: Entry) -> Iterable[str]:
    return {_CONVERTER_SUFFIX.sub("", name[-1000:]) for name in entry.own_names}


def pair_by_name(ledger: Ledger) -> None:
    if ledger.is_one_to_one:
        ledger.link(ledger.expected.entries[0], ledger.actual.entries[0], "name")
    for key in (_in_same_graph, _in_renumbered_graph):
        _pair_in_order(ledger, key)
    for names in (_variable_names, _without_converter_suffix):
        _pair_where_unique(ledger, names)
    _pair_tied_weights(ledger)
    _pair_copies(ledger)


def _pair_in_order(ledger: Ledger, key: Callable[[Entry], Hashable]) -> None:
    """Some formats let a name repeat. The first then pairs with the first, and so on."""
    waiting: dict[Hashable, list[Entry]] = {}
    for entry in reversed(ledger.unpaired_actual()):
        waiting.setdefault(key(entry), []).append(entry)
    for entry in ledger.unpaired_expected() if waiting else ():
        if (others := waiting.get(key(entry))) and not _is_coincidence(entry, others[-1]):
            ledger.link(entry, others.pop(), "name")


def _is_coincidence(expected: Entry, actual: Entry) -> bool:
    """A SavedModel keeps a string in a node named Const, and what is converted from it has a Const of its own."""
    one_is_text = (expected.tensor.dtype is dtypes.STRING) != (actual.tensor.dtype is dtypes.STRING)
    return one_is_text and expected.inventory.model.format != actual.inventory.model.format


def _pair_where_unique(ledger: Ledger, names: Callable[[Entry], Iterable[str]]) -> None:
    holders: dict[str, tuple[list[Entry], list[Entry]]] = {}
    for side, entries in enumerate((ledger.unpaired_expected(), ledger.unpaired_actual())):
        for entry in entries:
            for name in set(names(entry)):
                holders.setdefault(name, ([], []))[side].append(entry)
    for name in sorted(holders):
        if len(holders[name][0]) == len(holders[name][1]) == 1:
            (expected,), (actual,) = holders[name]
            # A name in a function says nothing about one in another graph. A variable belongs to no graph.
            related = expected.is_variable or actual.is_variable or expected.node.graph.name == actual.node.graph.name
            is_free = expected not in ledger.links and actual not in ledger.partners
            if related and is_free and not _is_coincidence(expected, actual):
                ledger.link(expected, actual, "name")


def _pair_tied_weights(ledger: Ledger) -> None:
    """A weights file may store a tensor once and say which other names it goes by."""
    for expected in ledger.unpaired_expected() if any(entry.tensor.aliases for entry in ledger.partners) else ():
        found = ledger.actual.model.constants_named(expected.name)
        if len(found) == 1 and expected.name in found[0].aliases:
            ledger.link(expected, ledger.actual.entry_of[found[0]], "name")


def _pair_copies(ledger: Ledger) -> None:
    """onnxruntime quantizes a tied weight twice, as X_quantized and X_Transposed_quantized."""
    for actual in ledger.unpaired_actual():
        for stem in set(_without_converter_suffix(actual)) - set(actual.own_names):
            found = ledger.expected.model.constants_named(stem)
            if len(found) == 1 and actual not in ledger.partners and actual.name.endswith("_quantized"):
                ledger.link(ledger.expected.entry_of[found[0]], actual, "name")
