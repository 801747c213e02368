"""The rule `duplicate-constant`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from mltool.checks.findings import Finding, about_constant
from mltool.errors import ModelError
from mltool.model.graph import Constant
from mltool.model.model import Model
from mltool.support import progress
from mltool.support.wording import byte_size
from mltool.tensors.digest import digest
from mltool.tensors.read_ahead import will_read

_LARGE_CONSTANT = 4096  # Bytes.
_GLANCE = 4  # Only tensors that agree in this many first values are read in full.


def duplicate_findings(model: Model, constants: Sequence[Constant], errors: list[ModelError]) -> Iterator[Finding]:
    large = [each for each in constants if each.storage.stored_bytes >= _LARGE_CONSTANT and each.dtype.bits]
    will_read(model, large, _GLANCE)
    lookalikes: dict[Hashable, list[Constant]] = defaultdict(list)
    for tensor in large:
        first = tensor.first_values(_GLANCE)
        start = b"" if first is None else first.tobytes()
        lookalikes[tensor.dtype, tensor.shape, start].append(tensor)
    for tensors in lookalikes.values():
        if len(tensors) == 1:
            continue
        try:
            yield from _duplicates(tensors)
        except ModelError as error:
            errors.append(error)


def _duplicates(tensors: list[Constant]) -> Iterator[Finding]:
    progress.listener().expect(sum(tensor.storage.stored_bytes for tensor in tensors))
    firsts: dict[str, Constant] = {}
    places = set()
    for tensor in tensors:
        place = tensor.storage.place or tensor
        if place in places:
            continue  # Tensors that share one buffer waste nothing.
        places.add(place)
        first = firsts.setdefault(digest(tensor), tensor)
        if first is not tensor:
            cause = f"repeats {first.name}, which wastes {byte_size(tensor.storage.stored_bytes)}"
            yield about_constant(tensor, "duplicate-constant", "warning", cause)
