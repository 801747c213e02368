"""How well the names around a tensor of ACTUAL fit the module of a form. Placement and the audits both ask."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from mltool.arrays.boxes import Shape
from mltool.compare.arrangement.reorderings import is_blocked
from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.model.semantics import Scope, scope_of
from mltool.weights import names
from mltool.weights.inventory import Weight

_MOST_FORMS = 64  # A scope that fits more names no layer, and trying them all would take quadratic time.
_MOST_WORDS = 24
_SAME_LABEL = 1000  # A score above that of any partial match.


class Match(NamedTuple):
    """How well a label fits a form. A firm match is evidence on its own. Any other needs the values to agree."""

    score: int
    is_firm: bool
    left_out: Scope = ()  # The start of the form's scope, which the label lacks.


def _padded_key(shape: Shape) -> Hashable:
    """What survives when a kernel's channels are padded to blocks: whether it is depthwise, and its spatial sizes."""
    return min(shape[1], 2), *shape[2:]


def size_keys(form: Form) -> list[Hashable]:
    """The `size_key` of each tensor that might hold it."""
    shape = form.expr.shape
    if len(shape) == 4 and form.is_kernel:
        return [form.expr.elements, _padded_key(shape)]
    if form.part == "scale" and not form.is_kernel:
        return [form.expr.elements, (1, 1, 1)]  # It may become a depthwise 1x1 kernel, in blocks.
    return [form.expr.elements]


def size_key(target: Weight) -> Hashable:
    if len(target.shape) == 4 and is_blocked(target):
        return _padded_key(target.shape)
    return target.elements


def parts_conflict(form: Form, target: Weight) -> bool:
    """A scale is not its layer's bias, whatever the values say."""
    return bool(
        form.part and target.part and form.part != target.part and not form.is_kernel and not form.lead.is_table
    )


class LabelIndex:
    """Finds the forms whose module a label names.

    A form of `model.encoder.fc` matches the label `/encoder/fc/MatMul` by the tail `encoder.fc`, leaving out `model`.
    A longer tail scores higher. Next counts whether it ends the label's scope, and last whether nothing is left out.
    """

    def __init__(self, plan: Plan, forms: Iterable[Form]) -> None:
        self._plan = plan
        self._by_label: dict[tuple[Hashable, str], list[Form]] = defaultdict(list)
        self._by_tail: dict[tuple[Hashable, Scope], list[tuple[Form, Scope]]] = defaultdict(list)
        for form in forms:
            labels = {names.without_suffix(label) for label in form.labels if label}
            scopes = {scope_of(label)[-_MOST_WORDS:] for label in labels}
            cuts = [(scope[:start], scope[start:]) for scope in scopes for start in range(len(scope))]
            for size in size_keys(form):
                for label in labels:
                    self._by_label[size, label].append(form)
                for left_out, tail in cuts:
                    if not all(word.isdigit() for word in tail):
                        self._by_tail[size, tail].append((form, left_out))

    def matches(self, target: Weight, labels: Iterable[str]) -> dict[Form, Match]:
        best: dict[Form, Match] = {}
        size = size_key(target)
        for label in labels:
            for form, match in self._matches(size, names.without_suffix(label)):
                best[form] = max(best.get(form, match), match)
        return best

    def _matches(self, size: Hashable, label: str) -> Iterator[tuple[Form, Match]]:
        scope = scope_of(label)[-_MOST_WORDS:]
        same = self._by_label.get((size, label), ())
        if len(same) <= _MOST_FORMS and (scope or self._plan.shares_node_names):
            yield from ((form, Match(_SAME_LABEL, True)) for form in same)
        for stop in range(1, len(scope) + 1):
            for start in range(stop - 1, -1, -1):
                found = self._by_tail.get((size, scope[start:stop]), ())
                if len(found) > _MOST_FORMS:
                    continue
                for form, left_out in found:
                    # If each name has words of its own before the tail, other weights must show that renaming.
                    is_firm = not left_out or not start or (left_out, scope[:start]) in self._plan.prefixes
                    score = 4 * (stop - start) + 2 * (stop == len(scope)) + (not left_out)
                    yield form, Match(score, is_firm, left_out)
