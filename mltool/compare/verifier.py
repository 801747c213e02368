"""Whether a target holds a form. No comparison is made twice."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

from mltool.compare.arrangement.layouts import Layout, distinct, unmoved
from mltool.compare.arrangement.reorderings import reorderings
from mltool.compare.arrangement.transposes import Choice, Orienter, fitting_layouts
from mltool.compare.claims import Claim, Form
from mltool.compare.elements.comparison import SAMPLE, Comparison, are_comparable, compare, sample_error
from mltool.compare.elements.rounding import Rounding, quantization_of
from mltool.compare.elements.tolerance import Tolerance
from mltool.compare.plan import Plan
from mltool.formulas.expr import Expr, dtype_of
from mltool.support import progress
from mltool.weights.inventory import Weight
from mltool.weights.scales import has_product_scale


class Arranged(NamedTuple):
    """A form in one of the orders that its target allows."""

    form: Form
    layout: Layout

    @property
    def expr(self) -> Expr:
        return self.layout.applied(self.form.expr)


class Verified(NamedTuple):
    """What came of a claim. There is no comparison where the shapes or the dtypes allow none."""

    choice: Choice
    arranged: Arranged | None = None
    comparison: Comparison | None = None

    @property
    def passes(self) -> bool:
        return bool(self.comparison and self.comparison.passes)


class Verifier:
    """Compares forms with targets, in two ways.

    While the plan grows, `holds` takes any layout that fits the shapes. For the verdict, `verify` takes only those that
    the graphs and names call for. So a square kernel that was wrongly transposed finds its partner, and then fails.
    """

    def __init__(self, plan: Plan, tolerance: Tolerance) -> None:
        self._plan, self.tolerance = plan, tolerance
        self._forms: dict[tuple[Form, Weight], list[Form]] = {}
        self._comparisons: dict[tuple[Expr, Weight, Layout], Comparison] = {}
        self._read: set[Weight] = set()  # Progress counts only the first pass over each.
        # llama.cpp quantized one side with an importance matrix, which allows larger errors.
        self._is_weighted = any("quantize.imatrix.file" in side.model.metadata for side in (plan.expected, plan.actual))

    def _reordered(self, form: Form, target: Weight) -> list[Form]:
        if self._plan.has_same_ops:
            return [form]
        if (form, target) not in self._forms:
            start = form
            if form.expr.shape != target.shape and fitting_layouts(form.as_read, target):
                start = form.as_read
            self._forms[form, target] = reorderings(start, target)
        return self._forms[form, target]

    def arrangements(self, form: Form, target: Weight) -> list[Arranged]:
        if not are_comparable(dtype_of(form.expr), target.stored.dtype):
            return []
        if form.is_laid_out:
            return [Arranged(form, layout) for layout in _as_it_lies(form, target)]
        forms = self._reordered(form, target)
        return [Arranged(each, layout) for each in forms for layout in distinct(fitting_layouts(each, target))]

    def holds(self, form: Form, target: Weight) -> bool:
        return self.passing(self.arrangements(form, target), target) is not None

    def passing(self, arrangements: Sequence[Arranged], target: Weight) -> Arranged | None:
        """The first under which every element agrees. A sample rules most out before they are read whole."""
        likely = (each for each in arrangements if not self._sample_error(each, target))
        return next((each for each in likely if self.compared(each, target).passes), None)

    def error(self, form: Form, target: Weight) -> float:
        """How far off it is, as a sample tells."""
        return min((self._sample_error(each, target) for each in self.arrangements(form, target)), default=math.inf)

    def _sample_error(self, arranged: Arranged, target: Weight) -> float:
        expr = arranged.form.expr
        if expr.elements > SAMPLE and dtype_of(expr).bits:
            return sample_error(*sides_of(arranged, target), self.tolerance)
        comparison = self.compared(arranged, target)
        if comparison.passes:
            return 0.0
        return comparison.measures.rel_l2 or math.inf  # Never 0, which would mean that it passes.

    def verify(self, claim: Claim, orienter: Orienter) -> Verified:
        arrangements, choice = self.called_for(claim, orienter)
        return self._best(arrangements, claim.target, choice)

    def called_for(self, claim: Claim, orienter: Orienter) -> tuple[list[Arranged], Choice]:
        """The arrangements that the verdict may rest on."""
        form, target = claim.form, claim.target
        for weight in (*form.weights, target):
            if weight.fault:
                raise weight.fault
        if not are_comparable(dtype_of(form.expr), target.stored.dtype):
            return [], Choice([])
        if claim.placed_by == "map" or form.is_laid_out:
            stated = _as_it_lies(form, target)
            return [Arranged(form, each) for each in stated], Choice(stated)
        choice = Choice([])
        found = []
        for each in self._reordered(form, target):
            choice = orienter.choose(each, target)
            found += [Arranged(each, layout) for layout in choice.layouts]
        return found, choice

    def _best(self, arrangements: Sequence[Arranged], target: Weight, choice: Choice) -> Verified:
        """The first under which every element agrees or, if there is none, the closest."""
        if len(arrangements) > 1:
            errors = {each: self._sample_error(each, target) for each in arrangements}
            arrangements = [each for each in errors if not errors[each]]
            if not arrangements:
                arrangements = [min(errors, key=errors.__getitem__)]
        tried = []
        for arranged in arrangements:
            comparison = self.compared(arranged, target, keep=False)  # Nobody asks again after the verdict.
            if comparison.passes:
                return Verified(choice, arranged, comparison)
            tried.append((comparison.measures.error_norm, Verified(choice, arranged, comparison)))
        if not tried:
            return Verified(choice)
        _, closest = min(tried, key=lambda each: each[0])
        return closest

    def compared(self, arranged: Arranged, target: Weight, *, keep: bool = True) -> Comparison:
        if known := self._comparisons.get(_key(arranged, target)):
            return known
        with progress.unreported() if arranged.form.lead in self._read else nullcontext():
            comparison = self._compare(Rounding(*sides_of(arranged, target)), target)
        if keep:
            self.remember(arranged, target, comparison)
        return comparison

    def knows(self, arranged: Arranged, target: Weight) -> bool:
        return _key(arranged, target) in self._comparisons

    def remember(self, arranged: Arranged, target: Weight, comparison: Comparison) -> None:
        self._comparisons[_key(arranged, target)] = comparison
        self._read.add(arranged.form.lead)

    def _compare(self, rounding: Rounding, target: Weight) -> Comparison:
        if target.stored.quantization and target.stored.dtype.bits >= 32 and has_product_scale(target):
            # An int32 bias, whose scale is the input's times the kernel's. It may be coarse enough to give all zeros.
            rounding = replace(rounding, has_imposed_step=True)
        if self._is_weighted:
            rounding = replace(rounding, is_weighted=True)
        comparison = compare(rounding, self.tolerance)
        expected_is_quantized = quantization_of(rounding.expected) or dtype_of(rounding.expected).kind == "block"
        actual_is_quantized = target.stored.quantization or target.stored.dtype.kind == "block"
        if comparison.passes or actual_is_quantized or not expected_is_quantized:
            return comparison
        # The user may have given the quantized model first. Then EXPECTED is a rounding of ACTUAL.
        with progress.unreported():
            backwards = compare(replace(rounding, backwards=True), self.tolerance)
        if backwards.passes:
            return backwards
        return comparison


def sides_of(arranged: Arranged, target: Weight) -> tuple[Expr, Expr]:
    """What is compared. The target is moved back, so that positions are those of EXPECTED."""
    return arranged.form.expr, arranged.layout.undone(target.stored)


def _key(arranged: Arranged, target: Weight) -> tuple[Expr, Weight, Layout]:
    return arranged.form.expr, target, arranged.layout


def _as_it_lies(form: Form, target: Weight) -> list[Layout]:
    """The layout that moves nothing, if the shapes are the same."""
    if form.expr.shape != target.shape:
        return []
    return [unmoved(target.shape, target.shape)]
