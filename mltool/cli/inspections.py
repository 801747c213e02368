"""Going through the tensors of inspect-tensor in order, while small ones are worked on in batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mltool.arrays.tensor import Tensor
from mltool.cli.output import Output
from mltool.errors import ModelError
from mltool.model.graph import Constant
from mltool.reports.tensors import MOST_ROWS
from mltool.tensors.inspection import Inspection, Inspector

_BATCH = 256
_BEFORE_BATCHES = 2 * MOST_ROWS  # Tensors that are inspected one by one at first.


class Inspections:
    """A warning is written once. A tensor that cannot be read is passed over, and its error is kept in `errors`."""

    def __init__(self, inspector: Inspector, output: Output) -> None:
        self._inspector = inspector
        self._output = output
        self._warnings: set[str] = set()
        self.errors: list[ModelError] = []

    def of(self, tensors: Sequence[Constant]) -> Iterator[Inspection]:
        ready: dict[Tensor, Inspection] = {}
        for at, tensor in enumerate(tensors):
            # A terminal shows only the first few, and from a server each would cost a request.
            if at % _BATCH == _BEFORE_BATCHES and not tensor.extents():
                ready = self._inspector.inspect_together(tensors[at : at + _BATCH])
            if inspection := ready.get(tensor) or self._alone(tensor):
                yield inspection

    def _alone(self, tensor: Constant) -> Inspection | None:
        try:
            inspection = self._inspector.inspect(tensor)
        except ModelError as error:
            self.errors.append(error)
            return None
        if inspection.warning and inspection.warning not in self._warnings:
            self._warnings.add(inspection.warning)
            self._output.warn(inspection.warning)
        return inspection
