"""Which kernels a batch norm may have been folded into."""

from __future__ import annotations

from collections import defaultdict
from functools import cache, cached_property

from mltool.compare.inventory import Entry, Words
from mltool.compare.pairing.by_context import runs_in
from mltool.compare.pairing.by_value import corners, is_distinctive, tolerated
from mltool.compare.pairing.ledger import Ledger
from mltool.compare.pairing.norms import Norm
from mltool.lazy import Array, np


class KernelFinder:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.corners = cache(lambda entry: corners(entry.operand))
        self._kernels = [entry for entry in ledger.expected.entries if _may_be_kernel(entry)]
        self._naming: dict[Words, list[Entry]] = defaultdict(list)  # By what their partners' labels name.
        for kernel in self._kernels:
            for run in {run for run, _ in runs_in(partner)} if (partner := ledger.partner(kernel)) else ():
                if not all(word.isdigit() for word in run):
                    self._naming[run].append(kernel)

    def find(self, norm: Norm) -> tuple[list[Entry], bool]:
        """The one that feeds it; else those whose partners' labels name it; else any that might fit.

        The flag says that the graph or the names leave no doubt, so that the values may not choose another.
        """
        if norm.is_in_graph:
            return [norm.kernel] if norm.kernel else [], True
        named = [kernel for kernel in self._naming.get(norm.scope, ()) if kernel.coded.elements % norm.channels == 0]
        return named or self._plausible(norm), len(named) == 1

    def _first_elements(self, entries: list[Entry]) -> Array:
        """A row of first elements, and a row of how far rounding may have moved each."""
        rows = [(numbers.first, numbers.first_slack) for numbers in map(self.corners, entries)]
        return np.array(rows).reshape(-1, 2).T

    @cached_property
    def _screen(self) -> tuple[Array, Array, float]:
        targets, slacks = self._first_elements(
            [entry for entry in self._ledger.actual.entries if _may_be_kernel(entry)]
        )
        return self._first_elements(self._kernels), np.sort(targets), float(slacks.max(initial=0))

    def _plausible(self, norm: Norm) -> list[Entry]:
        """One look at all kernels at once, so that norms times kernels is not the number of attempts."""
        (firsts, slacks), targets, target_slack = self._screen
        plausible = np.zeros(len(firsts), bool)
        for epsilon in norm.epsilons:
            with np.errstate(all="ignore"):
                factor = norm.factors(epsilon)[0]
                wanted = firsts * factor
                reach = tolerated(wanted, slacks * abs(factor) + target_slack, self._ledger.tolerance)
                plausible |= targets.searchsorted(wanted - reach) < targets.searchsorted(wanted + reach, "right")
        return [self._kernels[index] for index in np.flatnonzero(plausible)]


def _may_be_kernel(entry: Entry) -> bool:
    return len(entry.shape) > 1 and entry.tensor.dtype.is_real and is_distinctive(entry)
