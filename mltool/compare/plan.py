"""The claims so far, and what they leave over."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from mltool.compare.claims import Claim, Form
from mltool.errors import ModelError
from mltool.model.graph import Node
from mltool.model.semantics import Scope
from mltool.weights.evaluation import Place
from mltool.weights.inventory import Inventory, Weight
from mltool.weights.names import without_suffix
from mltool.weights.uses import WeightUse

if TYPE_CHECKING:
    from mltool.weights.norms import Epsilons, NamedNorms


class Plan:
    """The claims that were accepted so far. Anyone may read it, but only the planner adds and removes claims.

    A weight of EXPECTED may be read at several places of its graph. A place is served once a claim stands for it.
    """

    def __init__(self, expected: Inventory, actual: Inventory, epsilons: Epsilons | None = None) -> None:
        self.expected, self.actual = expected, actual
        self.chosen_epsilons = epsilons
        self.prefixes: set[tuple[Scope, Scope]] = set()  # What names began with in EXPECTED, and begin with in ACTUAL.
        self.claims: dict[Claim, None] = {}  # An ordered set.
        self.errors: dict[Weight, ModelError] = {}
        self.warnings: list[str] = []
        self.is_one_to_one = len(expected.weights) == len(actual.weights) == 1
        self._by_weight: dict[Weight, list[Claim]] = {}  # Of either side.
        self._served: Counter[Place] = Counter()  # How many claims stand for each place in EXPECTED's graph.
        self._taken: dict[Weight, tuple[int, int]] = {}  # Of a target: how many claims were counted, and their uses.

    @cached_property
    def has_same_ops(self) -> bool:
        """Then no converter has folded or rewritten anything."""
        return self.expected.op_counts == self.actual.op_counts

    @cached_property
    def shares_node_names(self) -> bool:
        """Whether one graph was made from the other. Only then are two nodes named `node_7` the same."""
        before, after = (
            {without_suffix(node.name) for node in side.flow.order if node.kind == "op"} - {""}
            for side in (self.expected, self.actual)
        )
        return 2 * len(before & after) > min(len(before), len(after))

    @cached_property
    def named_norms(self) -> NamedNorms:
        from mltool.weights.norms import NamedNorms

        return NamedNorms(self.expected)

    def epsilons_of(self, norm: Scope) -> tuple[float, ...]:
        """Those that a named norm may have."""
        if self.chosen_epsilons:
            return (self.chosen_epsilons.of(norm),)
        return self._possible_epsilons

    @cached_property
    def _possible_epsilons(self) -> tuple[float, ...]:
        from mltool.weights.norms import possible_epsilons

        return possible_epsilons(self.expected)

    def add(self, claim: Claim) -> None:
        self.claims[claim] = None
        for weight in (*claim.form.weights, claim.target):
            self._by_weight.setdefault(weight, []).append(claim)
        if claim.form.places:
            self._served.update(claim.form.places)

    def remove(self, claim: Claim) -> None:
        del self.claims[claim]
        for weight in (*claim.form.weights, claim.target):
            self._by_weight[weight].remove(claim)
        self._served.subtract(claim.form.places or ())
        self._taken.pop(claim.target, None)

    def claims_on(self, weight: Weight | None) -> Sequence[Claim]:
        if weight is None:
            return ()
        return self._by_weight.get(weight, ())

    def unclaimed(self, side: Inventory) -> list[Weight]:
        return [weight for weight in side.weights if not self._by_weight.get(weight)]

    def open_targets(self) -> list[Weight]:
        """The tensors of ACTUAL that hold real numbers and can take another claim."""
        return [
            each for each in self.actual.weights if each.holds_reals and each.elements and self.unclaimed_uses(each)
        ]

    def is_fully_claimed(self, weight: Weight) -> bool:
        """Whether a claim stands for all of its uses."""
        return any(claim.form.places is None for claim in self.claims_on(weight))

    def is_stored_whole(self, weight: Weight) -> bool:
        """Whether a claim says that ACTUAL has it with nothing computed or cut, for all of its uses."""
        return any(claim.form.is_plain and claim.form.places is None for claim in self.claims_on(weight))

    def unserved(self, weight: Weight) -> list[Node]:
        """The nodes that need a weight, and for which no claim stands."""
        if self.is_fully_claimed(weight):
            return []
        return [node for use in weight.uses for node in self.left_out_at(use)]

    def left_out_at(self, use: WeightUse) -> list[Node]:
        """The nodes that need this use, and for which no claim stands.

        If `x * scale` feeds two kernels and the scale was folded into only one, the other is left out.
        """
        flow = self.expected.flow
        if not self._served[use.place]:
            return [use.node]
        if use.is_inner or use.linear:
            return []
        readers = [each for each in flow.readings.get(use.node, ()) if not flow.reads_only_the_shape(each)]
        left_out = [each.node for each in readers if not self._served[each.node, each.position]]
        if len(left_out) == len(readers):
            return []  # It was not folded forward into any reader, so its claim stands for them all.
        return left_out

    def is_open(self, form: Form) -> bool:
        """Whether it still needs a target, since it would account for something that no claim does."""
        if form.lead in self.errors:
            return False
        if form.places is None:
            return all(not self.claims_on(weight) or self.unserved(weight) for weight in form.weights)
        if self.is_fully_claimed(form.lead) or any(claim.form is form for claim in self.claims_on(form.lead)):
            return False
        if not all(self._served[place] for place in form.places):
            return True
        return any(map(self.left_out_at, form.stated_uses or ()))

    def unclaimed_uses(self, target: Weight) -> int:
        """How many more claims it can take. One tensor may stand for several equal weights if it has a use for each."""
        claims = self.claims_on(target)
        if not claims:
            return 1
        counted, taken = self._taken.get(target, (0, 0))
        taken += sum(max(1, len(claim.form.uses)) for claim in claims[counted:])
        self._taken[target] = len(claims), taken
        return max(0, len(target.uses) - taken)

    @contextmanager
    def recording_errors(self, weight: Weight) -> Iterator[None]:
        """Records a read error against the weight and leaves the block, so that the others are still compared."""
        try:
            yield
        except ModelError as error:
            self.errors.setdefault(weight, error)
