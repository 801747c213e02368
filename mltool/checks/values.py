"""Faults in the values of constants."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from mltool import progress
from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.printing import value_text
from mltool.checks.findings import Finding, Severity
from mltool.errors import ModelError, OptionError
from mltool.lazy import np
from mltool.model.graph import Constant
from mltool.model.model import Model
from mltool.tensors.digest import digest
from mltool.tensors.statistics import extremes, real_parts
from mltool.wording import byte_size, counted, did_you_mean, listed

LARGE_CONSTANT = 4096

_FLOATS = [
    name for name, dtype in dtypes.BY_NAME.items() if dtype.kind == "float" and dtype is not dtypes.FLOAT8_E8M0FNU
]


def float_type(name: str) -> DType:
    if name not in _FLOATS:
        hint = did_you_mean(name, _FLOATS, 1) or ", such as float16, bfloat16 or float8_e4m3fn"
        raise OptionError(f"{name} is not a float type{hint}")
    return dtypes.BY_NAME[name]


def value_findings(model: Model, fits: DType | None, errors: list[ModelError]) -> Iterator[Finding]:
    progress.listener().expect(
        sum(tensor.storage.stored_bytes for tensor in model.constants if tensor.dtype.is_inexact)
    )
    lookalikes: dict[Hashable, list[Constant]] = defaultdict(list)
    for tensor in model.constants:
        try:
            ends = tensor.read(0, min(4, tensor.elements))
            tensor.verify()
            # bitsandbytes may store its bytes under a float dtype.
            if tensor.dtype.is_inexact and not (tensor.layer and tensor.dtype.bits > 8):
                yield from _number_findings(model, tensor, fits)
            if tensor.storage.stored_bytes >= LARGE_CONSTANT and tensor.dtype.bits:
                lookalikes[tensor.dtype, tensor.shape, ends.tobytes()].append(tensor)
        except ModelError as error:
            errors.append(error)
    for tensors in lookalikes.values():
        try:
            yield from _duplicates(model, tensors) if len(tensors) > 1 else ()
        except ModelError as error:
            errors.append(error)


def _number_findings(model: Model, tensor: Constant, fits: DType | None) -> Iterator[Finding]:
    parts = [extremes(part) for part in real_parts(tensor)]
    if nan := sum(part.nan for part in parts):
        yield _finding(model, "nan", "error", tensor, f"holds {counted(nan, 'NaN', 'NaNs')}")
    if inf := sum(part.inf for part in parts):
        yield _finding(model, "inf", "warning", tensor, f"holds {counted(inf, 'infinity', 'infinities')}")
    if fits is None:
        return
    furthest = max((end for part in parts for end in (part.min, part.max) if end is not None), key=abs, default=0.0)
    shown = value_text(furthest, tensor.dtype if tensor.dtype.kind == "float" else dtypes.FLOAT64)
    info = fits.float_info
    largest = float(info.max)
    # Rounding goes to the nearest number, so the limits lie half a step beyond the last ones.
    if abs(furthest) - largest >= 2.0 ** (np.frexp(largest)[1] - 2) * float(info.eps):
        yield _finding(model, "overflow", "error", tensor, f"holds {shown}, past the largest {fits} ({largest:g})")
    elif furthest and abs(furthest) <= float(info.smallest_subnormal) / 2 and not nan and not inf:
        what = f"is {shown}, which" if tensor.elements == 1 else f"has nothing larger than {shown}, so it"
        yield _finding(model, "underflow", "error", tensor, f"{what} would become zero in {fits}")


def _duplicates(model: Model, tensors: list[Constant]) -> Iterator[Finding]:
    progress.listener().expect(sum(tensor.storage.stored_bytes for tensor in tensors))
    firsts: dict[str, Constant] = {}
    places = set()
    for tensor in tensors:
        place = tensor.storage.place or tensor
        if place not in places:  # Tensors that share one buffer waste nothing.
            places.add(place)
            first = firsts.setdefault(digest(tensor), tensor)
            if first is not tensor:
                cause = f"repeats {first.name}, which wastes {byte_size(tensor.storage.stored_bytes)}"
                yield _finding(model, "duplicate-constant", "warning", tensor, cause)


def _finding(model: Model, rule: str, severity: Severity, tensor: Constant, cause: str) -> Finding:
    consumers = [f"{node.name} ({node.op})" for node in tensor.node.consumers]
    message = f"{cause}; used by {listed(consumers, 2)}" if consumers else cause
    return Finding(model.path, rule, severity, tensor.name, message, cause)
