"""Going through the tensors of inspect-tensor in order, while small ones are worked on in batches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from mltool.arrays.streaming import thread_count
from mltool.cli.output import Output
from mltool.errors import ModelError
from mltool.model.graph import Constant
from mltool.model.model import Model
from mltool.reports.tensors import MOST_ROWS
from mltool.support import forks, progress
from mltool.tensors.inspection import Inspection, Inspector

Shown = TypeVar("Shown")

FEWEST_FOR_FORKS = 4096
_BATCH = 256
_BEFORE_BATCHES = 2 * MOST_ROWS  # A terminal shows only the first few, so those are inspected one by one.


class Inspections:
    """A warning is written once. A tensor that cannot be read is passed over, and its error is kept in `errors`."""

    def __init__(self, model: Model, inspector: Inspector, output: Output) -> None:
        self._is_remote = model.folder.is_remote
        self._inspector = inspector
        self._output = output
        self._warnings: set[str] = set()
        self.errors: list[ModelError] = []

    def of(self, tensors: Sequence[Constant]) -> Iterator[Inspection]:
        return self._each(tensors, lambda inspection: inspection, in_forks=False)

    def as_text(self, tensors: Sequence[Constant], text_of: Callable[[Inspection], str]) -> Iterator[str]:
        """Writing out the numbers of a small tensor is most of its cost, so many are shared among processes."""
        is_worth_it = len(tensors) >= FEWEST_FOR_FORKS and thread_count() > 1
        return self._each(tensors, text_of, in_forks=is_worth_it and forks.are_allowed())

    def _each(
        self, tensors: Sequence[Constant], show: Callable[[Inspection], Shown], *, in_forks: bool
    ) -> Iterator[Shown]:
        first_batched = _BEFORE_BATCHES
        if self._is_remote:
            first_batched = len(tensors)  # Each may cost a request, which is better made only when it is needed.
        for tensor in tensors[:first_batched]:
            yield from map(show, self._alone(tensor))
        batches = [tensors[start : start + _BATCH] for start in range(first_batched, len(tensors), _BATCH)]

        def together(batch: Sequence[Constant]) -> dict[int, Shown]:
            found = self._inspector.inspect_together(batch)
            return {at: show(found[tensor]) for at, tensor in enumerate(batch) if tensor in found}

        results: Iterator[dict[int, Shown]] = map(together, batches)
        if in_forks and batches:
            results = forks.in_forks(together, batches, thread_count())
        for batch, ready in zip(batches, results, strict=True):
            progress.listener().advance(self._inspector.passes * sum(batch[at].storage.stored_bytes for at in ready))
            for at, tensor in enumerate(batch):
                if at in ready:
                    yield ready[at]
                else:
                    yield from map(show, self._alone(tensor))

    def _alone(self, tensor: Constant) -> Iterator[Inspection]:
        """Nothing if it cannot be read."""
        try:
            inspection = self._inspector.inspect(tensor)
        except ModelError as error:
            self.errors.append(error)
            return
        if inspection.warning and inspection.warning not in self._warnings:
            self._warnings.add(inspection.warning)
            self._output.warn(inspection.warning)
        yield inspection
