"""By name: first the very same, then the same but for what a converter adds. A new converter's naming is a new step."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

from mltool.arrays import dtypes
from mltool.compare.planner import Planner
from mltool.weights import names
from mltool.weights.inventory import Weight

_MOST_NAMESAKES = 64
_FROZEN = "/ReadVariableOp/resource"


def _in_same_graph(weight: Weight) -> Hashable:
    return weight.graph_name, weight.name


def _in_renumbered_graph(weight: Weight) -> Hashable:
    """TensorFlow numbers its functions anew in each export."""
    return weight.graph_name.rstrip("0123456789"), weight.name


def _variable_names(weight: Weight) -> Iterable[str]:
    return weight.own_names


def _without_converter_suffix(weight: Weight) -> Iterable[str]:
    return map(names.without_suffix, weight.own_names)


class _Namer:
    """Pairs weights of one name, whatever their values.

    With `suspects_chance`, a generated name such as `Constant_7` counts only if values or consumers bear it out.
    """

    def __init__(self, planner: Planner, suspects_chance: bool) -> None:
        self.planner = planner
        self.plan = planner.plan
        self._suspects_chance = suspects_chance

    def link(self, expected: Weight, actual: Weight) -> None:
        self.planner.accept(self.planner.plain(expected), actual, "name")

    def is_coincidence(self, expected: Weight, actual: Weight) -> bool:
        # A SavedModel keeps a string in a node named Const, and what is converted from it has a Const of its own.
        """Whether two tensors share a name without being the same weight."""
        one_is_text = (expected.constant.dtype is dtypes.STRING) != (actual.constant.dtype is dtypes.STRING)
        if one_is_text and self.plan.expected.model.format != self.plan.actual.model.format:
            return True
        # A frozen graph and TFLite both name constants after an op that reads them, so a bias may meet a kernel.
        if expected.name.endswith(_FROZEN) != actual.name.endswith(_FROZEN) and expected.elements != actual.elements:
            return True
        # The scales of two kinds of quantization share only their name. The weights that they give are compared.
        if self._suspects_chance and _are_of_two_quantizations(expected, actual):
            return True
        if not self._suspects_chance or expected.is_variable or actual.is_variable:
            return False
        is_index = not self.plan.has_same_ops and any(map(_is_index, (expected, actual)))
        may_be_renumbered = is_index or expected.elements != actual.elements
        if not names.is_generated(expected.name) and not may_be_renumbered:
            return False
        form = self.planner.plain(expected)
        with self.plan.recording_errors(expected):
            if not self.planner.verifier.error(form, actual):
                return False
            if (is_index and names.is_generated(actual.name)) or (may_be_renumbered and self._was_renumbered(actual)):
                return True
            if _is_read_alike(expected, actual) or not names.is_generated(expected.name):
                return False
            if expected.is_parameter and expected.shape == actual.shape:
                self.planner.hints.append((form, actual))
            return True
        return False

    @cached_property
    def _by_stem(self) -> dict[str, list[Weight]]:
        found: dict[str, list[Weight]] = {}
        for weight in self.plan.expected.weights:
            found.setdefault(weight.name.rstrip("0123456789"), []).append(weight)
        return found

    def _was_renumbered(self, actual: Weight) -> bool:
        """TFLite's converter gives the constants of one op one name, and numbers them in no fixed order."""
        namesakes = self._by_stem.get(actual.name.rstrip("0123456789"), [])[:_MOST_NAMESAKES]
        same_shape = (self.planner.plain(each) for each in namesakes if each.shape == actual.shape)
        return any(self.planner.verifier.holds(form, actual) for form in same_shape)

    def in_order(self, key: Callable[[Weight], Hashable]) -> None:
        """Some formats let a name repeat. The first then pairs with the first, and so on."""
        waiting: dict[Hashable, list[Weight]] = {}
        for weight in reversed(self.plan.unclaimed(self.plan.actual)):
            waiting.setdefault(key(weight), []).append(weight)
        if not waiting:
            return
        for weight in self.plan.unclaimed(self.plan.expected):
            others = waiting.get(key(weight))
            if others and not self.is_coincidence(weight, others[-1]):
                self.link(weight, others.pop())

    def where_unique(self, names_of: Callable[[Weight], Iterable[str]]) -> None:
        """Pairs by the names that exactly one unclaimed weight has on each side."""
        holders: dict[str, tuple[list[Weight], list[Weight]]] = {}
        for side, inventory in enumerate((self.plan.expected, self.plan.actual)):
            for weight in self.plan.unclaimed(inventory):
                for name in set(names_of(weight)):
                    holders.setdefault(name, ([], []))[side].append(weight)
        for name in sorted(holders):
            if len(holders[name][0]) == len(holders[name][1]) == 1:
                (expected,), (actual,) = holders[name]
                # A name in a function says nothing about one in another graph. A variable belongs to no graph.
                related = expected.is_variable or actual.is_variable or expected.graph_name == actual.graph_name
                is_free = not self.plan.claims_on(expected) and not self.plan.claims_on(actual)
                if related and is_free and not self.is_coincidence(expected, actual):
                    self.link(expected, actual)

    def tied_weights(self) -> None:
        """A weights file may store a tensor once and say which other names it goes by."""
        for one, other in ((self.plan.expected, self.plan.actual), (self.plan.actual, self.plan.expected)):
            for weight in self.plan.unclaimed(one):
                found = other.named(weight.name)
                if found and weight.name in found.constant.aliases and self.plan.claims_on(found):
                    if one is self.plan.expected:
                        self.link(weight, found)
                    else:
                        self.link(found, weight)

    def copies(self) -> None:
        """onnxruntime quantizes a tied weight twice, as X_quantized and X_Transposed_quantized."""
        for actual in self.plan.unclaimed(self.plan.actual):
            found = self.plan.expected.named(names.without_suffix(actual.name))
            if found and actual.name.endswith("_quantized") and not self.is_coincidence(found, actual):
                self.link(found, actual)


def _are_of_two_quantizations(expected: Weight, actual: Weight) -> bool:
    before, after = expected.quantization_kind, actual.quantization_kind
    return bool(before and after and before != after)


def _is_index(weight: Weight) -> bool:
    return weight.constant.dtype.kind == "int" and weight.constant.dtype.bits >= 32 and not weight.holds_reals


def _is_read_alike(expected: Weight, actual: Weight) -> bool:
    """By nodes of the same names."""
    before, after = (
        {(names.without_suffix(use.node.name), use.position) for use in weight.all_uses}
        for weight in (expected, actual)
    )
    return before == after or bool(before & after)


def place_by_name(planner: Planner, *, suspects_chance: bool) -> None:
    namer, plan = _Namer(planner, suspects_chance), planner.plan
    if plan.is_one_to_one and not plan.claims:
        namer.link(plan.expected.weights[0], plan.actual.weights[0])
    for key in (_in_same_graph, _in_renumbered_graph):
        namer.in_order(key)
    for names_of in (_variable_names, _without_converter_suffix):
        namer.where_unique(names_of)
    namer.tied_weights()
    namer.copies()
