"""The only code that accepts claims. Placement says where a form may belong; this picks what was folded into it."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from mltool.compare.claims import Claim, Evidence, Form
from mltool.compare.elements.ranges import is_filled_with
from mltool.compare.plan import Plan
from mltool.compare.verifier import Verifier
from mltool.weights.inventory import Weight


class Planner:
    """`offer` accepts a claim if every element agrees. `insist` accepts it in any case, so that a fault is judged.

    A fold of a form is that form with something folded in, such as a batch norm. Both methods try the folds too.
    """

    def __init__(self, plan: Plan, verifier: Verifier) -> None:
        self.plan, self.verifier = plan, verifier
        self._plain: dict[Weight, Form] = {}
        self._folds: dict[Form, Iterator[Form]] = {}
        self._failing: list[Claim] = []  # Accepted although their values disagree. See `settle_failures`.
        self._unplaced_biases: dict[Form, Form] = {}  # By kernel: a folded bias for which its op has no place.
        self.hints: list[tuple[Form, Weight]] = []  # Pairs that weak evidence proposed, and whose values disagree.

    def plain(self, weight: Weight) -> Form:
        if weight not in self._plain:
            self._plain[weight] = Form(weight.stored, weight)
        return self._plain[weight]

    @cached_property
    def derived(self) -> list[Form]:
        """What the rules propose. They see the plan as the names left it."""
        from mltool.compare import rules  # Two versions of one model need none of them.

        return [form for rule in rules.FORMS for form in rule(self.plan)]

    @cached_property
    def _derived_by_weight(self) -> dict[Weight, list[Form]]:
        found = defaultdict(list)
        for form in self.derived:
            for weight in form.weights:
                found[weight].append(form)
        return found

    def forms_of(self, weight: Weight) -> list[Form]:
        """The forms of which it is the lead. The plain one comes first."""
        derived = [form for form in self._derived_by_weight.get(weight, ()) if form.lead is weight]
        return [self.plain(weight), *derived]

    def computed_from(self, weight: Weight) -> list[Form]:
        """What EXPECTED's graph works out from it."""
        if not weight.uses:
            return []
        return [form for form in self._derived_by_weight.get(weight, ()) if form.stated_uses]

    def are_alike(self, first: Claim, second: Claim) -> bool:
        """Whether the first form fits the second's target too. Then it does no harm if they were swapped."""
        with self.plan.recording_errors(first.form.lead):
            return self.verifier.holds(first.form, second.target)
        return False

    def lacks_its_bias(self, claim: Claim) -> bool:
        """Whether a fold gave this kernel a bias that ACTUAL does not have.

        A bias that is made of weights shows as those being missing. One made of single numbers alone would not.
        """
        bias = self._unplaced_biases.get(claim.form)
        if bias is None or bias.lead is not claim.form.lead or is_filled_with(bias.expr, 0):
            return False
        return all(each.form is not bias for each in self.plan.claims_on(bias.lead))

    def all_forms(self) -> list[Form]:
        plain = [self.plain(weight) for weight in self.plan.expected.weights if weight.is_parameter]
        return [*self._unplaced_biases.values(), *plain, *self.derived]

    def open_forms(self) -> list[Form]:
        return list(filter(self.plan.is_open, self.all_forms()))

    def folds_of(self, form: Form) -> Iterator[Form]:
        """There may be many, so each is made only when it is reached, and then remembered."""
        if form not in self._folds:
            from mltool.compare import rules

            proposed = (fold for rule in rules.FOLDS for fold in rule(self.plan, form))
            self._folds[form] = itertools.chain(form.alternatives, proposed)
        self._folds[form], folds = itertools.tee(self._folds[form])
        return folds

    def accept(self, form: Form, target: Weight, evidence: Evidence) -> Claim:
        claim = Claim(form, target, evidence)
        self.plan.add(claim)
        return claim

    def offer(self, form: Form, target: Weight, evidence: Evidence) -> bool:
        with self.plan.recording_errors(form.lead):
            chosen = self._holding(form, target)
            if chosen:
                self._accept_with_bias(chosen, target, evidence)
                return True
        return False

    def insist(self, form: Form, target: Weight, evidence: Evidence) -> None:
        if not self.offer(form, target, evidence):
            self._failing.append(self.accept(form, target, evidence))

    def reconsider(self, claim: Claim) -> None:
        """A tensor may keep its name although something was folded into it."""
        form, target = claim.form, claim.target
        others = [each for each in self.forms_of(form.lead)[1:] if self.fits(each, target)]
        if claim not in self.plan.claims:
            return
        if not (others or self._required(form, target) or any(self.folds_of(form))):
            return  # The target could hold nothing else.
        self.plan.remove(claim)
        roots = [form, *others]
        if not any(self.offer(root, target, claim.placed_by) for root in roots):
            root = next((each for each in roots if self.fits(each, target)), form)
            self._failing.append(self.accept(root, target, claim.placed_by))

    def settle_failures(self) -> None:
        """Replaces each failing claim by its closest fold, so that the report shows the fault and not the folding.

        This comes late, since the closest fold might take a norm that another kernel holds exactly.
        """
        while self._failing:
            claim = self._failing.pop(0)
            if claim in self.plan.claims:
                self.plan.remove(claim)
                chosen = self._required(claim.form, claim.target) or claim.form
                with self.plan.recording_errors(claim.form.lead):
                    chosen = self._closest(list(self._options(chosen, claim.target)), claim.target) or chosen
                self._accept_with_bias(chosen, claim.target, claim.placed_by)

    def _required(self, form: Form, target: Weight) -> Form | None:
        """The form that this target must hold instead, such as `1 + weight` for a norm of Gemma."""
        if form.is_required:
            return None
        others = self._derived_by_weight.get(form.lead, ())
        required = [each for each in others if each.is_required and each.allows_target(target)]
        return max(required, key=lambda each: bool(self.verifier.arrangements(each, target)), default=None)

    def fits(self, form: Form, target: Weight) -> bool:
        """Whether the target could hold it, going by ops and shapes. No value is compared."""
        if self._required(form, target):
            return False
        return form.allows_target(target) and bool(self.verifier.arrangements(form, target))

    def _options(self, form: Form, target: Weight) -> Iterator[Form]:
        """The form and its folds, as far as they fit the target."""
        if self.fits(form, target):
            yield form
        for fold in self.folds_of(form):
            folded_in = (each for each in fold.others if each not in form.others)
            if all(map(self._may_be_folded, folded_in)) and self.fits(fold, target):
                yield fold

    def _may_be_folded(self, weight: Weight) -> bool:
        """A weight that ACTUAL still has would be applied twice if it was folded in too.

        The exception is one that serves more layers in EXPECTED than it has uses in ACTUAL.
        """
        kept = [claim.target for claim in self.plan.claims_on(weight) if claim.form.places is None]
        readings = self.plan.expected.flow.readings
        served = sum(len(readings.get(use.node, ())) or 1 for use in weight.uses)
        return not kept or all(0 < len(target.uses) < served for target in kept)

    def _holding(self, form: Form, target: Weight) -> Form | None:
        """The first option whose kernel and bias both hold, else the one with the closest bias."""
        holding = []
        options: Iterable[Form] = self._options(form, target)
        if form.uses:
            # Within the error of quantization, a kernel may pass both with and without its norm. The fold with the
            # most weights goes first, so that the norm is not reported as missing.
            options = sorted(options, key=lambda each: -len(each.others))
        for option in options:
            if self.verifier.holds(option, target):
                if not any(self.folds_of(form)) or not self._bias_error(option, target):
                    return option
                holding.append(option)
        return self._closest(holding, target)

    def _closest(self, options: Sequence[Form], target: Weight) -> Form | None:
        if not options:
            return None
        if len(options) == 1:
            return options[0]
        return min(options, key=lambda option: (self.verifier.error(option, target), self._bias_error(option, target)))

    def _bias_of(self, option: Form) -> Form | None:
        if option.bias or not option.is_plain:
            return option.bias
        own = self.plan.expected.bias_for(option.lead)
        if own is None:
            return None
        return self.plain(own)

    def _bias_target(self, bias: Form | None, kernel: Weight) -> Weight | None:
        """The tensor that has the bias's name, else the one that ACTUAL adds after this kernel."""
        beside = self.plan.actual.bias_for(kernel)
        if bias is None or bias.lead.kernel_uses:
            return beside
        claims = self.plan.claims_on(bias.lead)
        named = [claim.target for claim in claims if claim.placed_by == "name" and claim.form.is_plain]
        # If several layers share the bias, the tensor of that name may still serve the others unchanged.
        if named and len(bias.lead.uses) < 2:
            return named[0]
        return beside

    def _bias_error(self, option: Form, kernel: Weight) -> float:
        """0 only if the bias in ACTUAL gives no reason against this option."""
        bias = self._bias_of(option)
        target = self._bias_target(bias, kernel)
        if bias and target:
            if self.verifier.holds(bias, target):
                return 0
            return self.verifier.error(bias, target) or math.ulp(0)  # The sample may have missed the difference.
        if bias and option.bias and not is_filled_with(bias.expr, 0):
            return math.inf  # The fold calls for a bias, and ACTUAL has none.
        if target and not self.plan.claims_on(target) and not is_filled_with(target.stored, 0):
            return math.inf  # ACTUAL has a bias that nothing explains.
        return 0

    def _accept_with_bias(self, form: Form, target: Weight, evidence: Evidence) -> None:
        self.accept(form, target, evidence)
        bias = form.bias
        if bias is None or not bias.expr.is_computed:
            return
        bias_target = self._bias_target(bias, target)
        if bias_target is None or not self.verifier.arrangements(bias, bias_target):
            self._unplaced_biases[form] = bias
            return
        placed_by: Evidence = "sibling"
        for claim in list(self.plan.claims_on(bias_target)):
            if claim.placed_by == "map" and not set(claim.form.weights).isdisjoint(bias.weights):
                return  # What the user's map says is final.
            if claim.form.is_plain and claim.form.lead in bias.weights:
                placed_by = claim.placed_by
                self.plan.remove(claim)
        self.accept(bias, bias_target, placed_by)
