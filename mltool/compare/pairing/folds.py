"""Pairing the vectors of a batch norm with the kernel and the bias that it was folded into."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mltool.arrays.boxes import Shape
from mltool.compare.comparison import Comparison
from mltool.compare.inventory import Entry, Words, words_of
from mltool.compare.layouts import Layout, possible_layouts
from mltool.compare.operands import Operand
from mltool.compare.orientation import stated_axes
from mltool.compare.pairing.by_value import ValueIndex, corners, is_distinctive
from mltool.compare.pairing.kernels import KernelFinder
from mltool.compare.pairing.ledger import Fold, Ledger, PairedBy
from mltool.compare.pairing.norms import Norm, channel_blocks, find_norms, folded_kernel
from mltool.lazy import Array
from mltool.model.semantics import Part


class _Attempt(NamedTuple):
    kernel: Entry
    target: Entry
    epsilon: float
    folded_kernel: Operand
    comparison: Comparison
    bias: Entry | None
    bias_target: Entry | None
    folded_bias: Operand
    bias_holds: bool


def unpaired_norms(ledger: Ledger) -> list[Norm]:
    """Norms without learned parameters may share their ones and zeros with a norm that was kept."""
    norms = find_norms(ledger.expected)
    holders = Counter(entry for norm in norms for entry in set(norm.vectors.values()))

    def is_unpaired(norm: Norm) -> bool:
        own = [entry for entry in norm.vectors.values() if holders[entry] == 1]
        return not any(map(ledger.partner, own or norm.vectors.values()))

    return list(filter(is_unpaired, norms))


def pair_folds(ledger: Ledger, norms: Sequence[Norm]) -> None:
    if norms:
        folder = _Folder(ledger)
        for norm in norms:
            with ledger.reading(norm.vectors["mean"]):
                folder.fold(norm)


class _Folder:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._orienter = ledger.orienter()
        self._finder = KernelFinder(ledger)
        self._still_normed = {norm.kernel for norm in find_norms(ledger.actual)}
        self._free = ValueIndex(
            ledger, list(filter(is_distinctive, ledger.unpaired_actual())), lambda entry: entry not in ledger.partners
        )
        self._scoped_biases = [_biases_by_scope(side.entries) for side in (ledger.expected, ledger.actual)]
        self._done: set[Entry] = set()

    def fold(self, norm: Norm) -> None:
        kernels, is_certain = self._finder.find(norm)
        confirmed = None
        for attempt in self._attempts(norm, kernels, screened=True):
            if attempt.comparison.passes and (attempt.bias_holds or not confirmed):
                confirmed = attempt
                if attempt.bias_holds:
                    break
        if confirmed and (confirmed.bias_holds or is_certain or not self._holds_unfolded(confirmed)):
            self._record(norm, confirmed, "context" if is_certain else "value")
            return
        # Where the graph or the names say that it belongs, it is judged even though it does not fit.
        attempts = self._attempts(norm, kernels if is_certain else (), screened=False)
        closest = min(attempts, key=lambda attempt: attempt.comparison.measures.error_norm, default=None)
        if closest and not self._holds_unfolded(closest):
            self._record(norm, closest, "context")
        else:
            for entry in norm.vectors.values():
                self._ledger.notes[entry] = f"no kernel holds the batch norm {norm.name} folded in"

    def _holds_unfolded(self, attempt: _Attempt) -> bool:
        return self._ledger.agree(attempt.kernel, attempt.target)

    def _attempts(self, norm: Norm, kernels: Sequence[Entry], *, screened: bool) -> Iterator[_Attempt]:
        all_factors = [(epsilon, norm.factors(epsilon)) for epsilon in norm.epsilons]
        for kernel in kernels:
            if kernel in self._done or kernel.coded.elements % norm.channels:
                continue
            for epsilon, factors in all_factors:
                for target in self._targets(kernel, factors, screened):
                    if target not in self._still_normed:
                        yield from self._under_each_axis(norm, kernel, target, epsilon, factors)

    def _targets(self, kernel: Entry, factors: Array, screened: bool) -> list[Entry]:
        """The first element is in the first channel and the last in the last, whichever axis they lie along."""
        wanted = self._finder.corners(kernel).scaled(float(factors[0]), float(factors[-1]))
        partner = self._ledger.partner(kernel)
        if partner is None:
            return list(self._free.near(wanted, kernel.coded.elements)) if screened else []
        if partner.coded.elements != kernel.coded.elements or not partner.holds_reals:
            return []
        return (
            [partner] if not screened or wanted.may_equal(self._finder.corners(partner), self._ledger.tolerance) else []
        )

    def _under_each_axis(
        self, norm: Norm, kernel: Entry, target: Entry, epsilon: float, factors: Array
    ) -> Iterator[_Attempt]:
        ways: dict[Shape, list[Layout]] = defaultdict(list)
        for layout in self._orienter.choose(kernel, target).layouts:
            for blocks in channel_blocks(kernel.shape, norm.channels, _letters(kernel, target, layout)):
                ways[blocks].append(layout)
        for blocks, layouts in ways.items():
            folded = folded_kernel(kernel, factors, blocks)
            if comparison := self._ledger.best(folded, target.operand, layouts):
                bias = self._bias_of(kernel, 0, norm)
                folded_bias = norm.folded_bias(factors, bias)
                bias_target = self._ledger.partner(bias) or self._bias_of(target, 1, norm) or self._find(folded_bias)
                holds = bias_target is not None and self._agree(folded_bias, bias_target)
                yield _Attempt(kernel, target, epsilon, folded, comparison, bias, bias_target, folded_bias, holds)

    def _bias_of(self, kernel: Entry, side: int, norm: Norm) -> Entry | None:
        found = kernel.inventory.bias_for(kernel)
        if found is None and not kernel.kernel_in:
            by_scope = (self._scoped_biases[side].get(words_of(name)[:-1]) for name in kernel.own_names)
            found = next(filter(None, by_scope), None)
        is_usable = found and found.coded.elements == norm.channels and found.tensor.dtype.is_real
        return found if is_usable and found not in norm.vectors.values() else None

    def _agree(self, folded: Operand, target: Entry) -> bool:
        comparison = self._ledger.best(folded, target.operand, possible_layouts(folded.tensor.shape, target.shape)[:1])
        return bool(comparison and comparison.passes)

    def _find(self, folded_bias: Operand) -> Entry | None:
        near = self._free.near(corners(folded_bias), folded_bias.tensor.elements)
        return next((entry for entry in near if self._agree(folded_bias, entry)), None)

    def _record(self, norm: Norm, attempt: _Attempt, paired_by: PairedBy) -> None:
        self._done.add(attempt.kernel)
        fold = Fold(attempt.folded_kernel, attempt.kernel, norm.name, attempt.epsilon)
        self._link(norm, attempt.kernel, ("factor", "variance"), attempt.target, fold, paired_by)
        if attempt.bias_target:
            fold = Fold(attempt.folded_bias, attempt.bias or norm.vectors["mean"], norm.name, attempt.epsilon)
            self._link(norm, attempt.bias, ("addend", "mean"), attempt.bias_target, fold, paired_by)
            return
        for entry in filter(None, (norm.vectors.get("addend"), norm.vectors["mean"])):
            self._ledger.notes[entry] = f"{norm.name} is folded into {attempt.target.name}, but no bias holds this"

    def _link(
        self, norm: Norm, own: Entry | None, parts: tuple[Part, ...], target: Entry, fold: Fold, paired_by: PairedBy
    ) -> None:
        if own:
            (self._ledger.links.get(own) or [self._ledger.link(own, target, paired_by)])[0].fold = fold
        for entry in filter(None, map(norm.vectors.get, parts)):
            link = self._ledger.link(entry, target, paired_by)
            link.fold, link.placed_by_value = fold, paired_by == "value" and entry is norm.vectors["variance"]


def _biases_by_scope(entries: Sequence[Entry]) -> dict[Words, Entry | None]:
    """None where a scope has several."""
    biases: dict[Words, Entry | None] = {}
    for entry in entries:
        for words in {words_of(name) for name in entry.own_names}:
            if words[-1:] in (("bias",), ("biases",)):
                biases[words[:-1]] = None if words[:-1] in biases else entry
    return biases


def _letters(kernel: Entry, target: Entry, layout: Layout) -> str | None:
    """What each axis of the kernel is, as its own consumer or that of the target says."""
    if before := stated_axes(kernel):
        return "".join(letter for letter, _ in before)
    after = stated_axes(target)
    if after is None or layout.is_reshaped:
        return None
    return "".join(after[layout.order.index(axis)][0] for axis in range(len(after)))
