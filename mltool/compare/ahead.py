"""Making the comparisons of a large model in several processes, before the verdicts ask for them one by one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any, NamedTuple

from mltool.arrays import streaming
from mltool.compare.arrangement.transposes import Orienter
from mltool.compare.claims import Claim
from mltool.compare.elements.comparison import Comparison
from mltool.compare.elements.measures import Measures
from mltool.compare.elements.rounding import Rounding
from mltool.compare.verifier import Arranged, Verifier, sides_of
from mltool.errors import MltoolError
from mltool.limits import MIB
from mltool.support import forks, progress
from mltool.support.lazy import np
from mltool.weights.inventory import Weight

LEAST_BYTES = 64 * MIB  # For less in all, starting the processes would cost more than they save.
LEAST_OF_ONE = 1 << 17  # Bytes. For a smaller tensor, handing the result over costs what sharing the work saves.


class _Job(NamedTuple):
    """One comparison. `size` is the number of bytes that progress counts for it."""

    arranged: Arranged
    target: Weight
    size: int


class _Found(NamedTuple):
    """A comparison without its two formulas, which hold files and so cannot be handed over."""

    allowances: dict[str, Any]  # The other fields of its `Rounding`.
    measures: Measures
    same_scales: bool


def compare_ahead(claims: Iterable[Claim], verifier: Verifier, orienter: Orienter) -> None:
    """The verifier then knows the comparisons. It makes any that were left out itself, and reports their errors."""
    large = [claim for claim in claims if _size_of(claim) >= LEAST_OF_ONE]
    total = sum(map(_size_of, large))
    if total < LEAST_BYTES or (count := streaming.thread_count()) == 1:
        return
    # A tensor that would keep one process busy after the others are done is left to threads, which share it.
    divisible = [claim for claim in large if _size_of(claim) <= total / (2 * count)]
    jobs = sorted(_jobs(divisible, verifier, orienter), key=lambda job: -job.size)
    np.empty(0)  # Import it once, and not in each process.

    def work(job: _Job) -> _Found | None:
        try:
            with progress.unreported(), streaming.on_one_thread():
                comparison = verifier.compared(job.arranged, job.target, keep=False)
        except MltoolError:
            return None
        names = (field.name for field in fields(Rounding) if field.name not in ("expected", "actual"))
        allowances = {name: getattr(comparison.rounding, name) for name in names}
        return _Found(allowances, comparison.measures, comparison.same_scales)

    for job, found in forks.in_forks(work, jobs, count):
        if found:
            rounding = Rounding(*sides_of(job.arranged, job.target), **found.allowances)
            comparison = Comparison(rounding, verifier.tolerance, found.measures, found.same_scales)
            verifier.remember(job.arranged, job.target, comparison)
            progress.listener().advance(job.size)


def _size_of(claim: Claim) -> int:
    return sum(weight.constant.storage.stored_bytes for weight in claim.form.weights)


def _jobs(claims: Iterable[Claim], verifier: Verifier, orienter: Orienter) -> Iterator[_Job]:
    """Where there are several arrangements, samples decide which are compared."""
    for claim in claims:
        try:
            arrangements, _ = verifier.called_for(claim, orienter)
        except MltoolError:
            continue
        if len(arrangements) == 1 and not verifier.knows(arrangements[0], claim.target):
            yield _Job(arrangements[0], claim.target, _size_of(claim))
