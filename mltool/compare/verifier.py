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
from mltool.compare.elements.measures import Measures
from mltool.compare.elements.rounding import Rounding, quantization_of
from mltool.compare.elements.tolerance import Tolerance
from mltool.compare.plan import Plan
from mltool.formulas.expr import Expr, Stored, dtype_of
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
    """While the plan grows, any layout that fits the shapes will do. The verdict then rests on the right one."""

    def __init__(self, plan: Plan, tolerance: Tolerance) -> None:
        self._plan, self.tolerance = plan, tolerance
        self._forms: dict[tuple[Form, Weight], list[Form]] = {}
        self._comparisons: dict[tuple[Expr, Weight, Layout], Comparison] = {}
        self.identical_names: set[str] = set()  # Of constants that are known to be the same on both sides.
        self._read: set[Weight] = set()
        self._is_weighted = any("quantize.imatrix.file" in side.model.metadata for side in (plan.expected, plan.actual))

    def _reordered(self, form: Form, target: Weight) -> list[Form]:
        if self._plan.has_same_ops:
            return [form]
        if (form, target) not in self._forms:
            read = form.as_read if form.expr.shape != target.shape else form
            self._forms[form, target] = reorderings(read if fitting_layouts(read, target) else form, target)
        return self._forms[form, target]

    def arrangements(self, form: Form, target: Weight) -> list[Arranged]:
        if not are_comparable(dtype_of(form.expr), target.stored.dtype):
            return []
        if form.is_laid_out:
            return [Arranged(form, unmoved(target.shape, target.shape))] * (form.expr.shape == target.shape)
        forms = self._reordered(form, target)
        return [Arranged(each, layout) for each in forms for layout in distinct(fitting_layouts(each, target))]

    def holds(self, form: Form, target: Weight) -> bool:
        return self.passing(self.arrangements(form, target), target) is not None

    def passing(self, arrangements: Sequence[Arranged], target: Weight) -> Arranged | None:
        likely = (each for each in arrangements if not self._sample_error(each, target))
        return next((each for each in likely if self.compared(each, target).passes), None)

    def error(self, form: Form, target: Weight) -> float:
        """How far off it is, as a sample tells."""
        return min((self._sample_error(each, target) for each in self.arrangements(form, target)), default=math.inf)

    def _sample_error(self, arranged: Arranged, target: Weight) -> float:
        expr = arranged.form.expr
        if expr.elements > SAMPLE and dtype_of(expr).bits:
            return sample_error(expr, arranged.layout.undone(target.stored), self.tolerance)
        comparison = self.compared(arranged, target)
        return 0.0 if comparison.passes else comparison.measures.rel_l2 or math.inf

    def verify(self, claim: Claim, orienter: Orienter) -> Verified:
        form, target = claim.form, claim.target
        for weight in (*form.weights, target):
            if weight.fault:
                raise weight.fault
        if not are_comparable(dtype_of(form.expr), target.stored.dtype):
            return Verified(Choice([]))
        if claim.placed_by == "map" or form.is_laid_out:
            stated = [unmoved(target.shape, target.shape)] if form.expr.shape == target.shape else []
            return self._best([Arranged(form, each) for each in stated], target, Choice(stated))
        choice, found = Choice([]), []
        for each in self._reordered(form, target):
            choice = orienter.choose(each, target)
            found += [Arranged(each, layout) for layout in choice.layouts]
        return self._best(found, target, choice)

    def _best(self, arrangements: Sequence[Arranged], target: Weight, choice: Choice) -> Verified:
        """The first under which every element agrees or, if there is none, the closest."""
        if len(arrangements) > 1:
            errors = {each: self._sample_error(each, target) for each in arrangements}
            arrangements = [each for each in errors if not errors[each]] or [min(errors, key=errors.__getitem__)]
        tried = []
        for arranged in arrangements:
            comparison = self.compared(arranged, target, keep=False)  # Nothing comes after the verdict.
            if comparison.passes:
                return Verified(choice, arranged, comparison)
            tried.append((comparison.measures.error_norm, Verified(choice, arranged, comparison)))
        return min(tried, key=lambda each: each[0])[1] if tried else Verified(choice)

    def compared(self, arranged: Arranged, target: Weight, *, keep: bool = True) -> Comparison:
        form, layout = arranged
        key = form.expr, target, layout
        if known := self._comparisons.get(key):
            return known
        with progress.unreported() if form.lead in self._read else nullcontext():
            comparison = self._compare(Rounding(form.expr, layout.undone(target.stored)), target)
        if keep:
            self._comparisons[key] = comparison
            self._read.add(form.lead)
        return comparison

    def _compare(self, rounding: Rounding, target: Weight) -> Comparison:
        if target.name in self.identical_names and _are_namesakes(rounding):
            return Comparison(rounding, self.tolerance, Measures(), same_scales=False)
        if target.stored.quantization and target.stored.dtype.bits >= 32 and has_product_scale(target):
            rounding = replace(rounding, any_step=True)
        if self._is_weighted:
            rounding = replace(rounding, is_weighted=True)
        comparison = compare(rounding, self.tolerance)
        is_the_lossy_one = quantization_of(rounding.expected) or dtype_of(rounding.expected).kind == "block"
        if (
            comparison.passes
            or target.stored.quantization
            or target.stored.dtype.kind == "block"
            or not is_the_lossy_one
        ):
            return comparison
        with progress.unreported():
            backwards = compare(replace(rounding, backwards=True), self.tolerance)
        return backwards if backwards.passes else comparison


def _are_namesakes(rounding: Rounding) -> bool:
    expected, actual = rounding.expected, rounding.actual
    if not isinstance(expected, Stored) or not isinstance(actual, Stored):
        return False
    return (expected.constant.name, expected.shape) == (actual.constant.name, actual.shape)
