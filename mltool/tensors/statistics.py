"""Statistics of a tensor, in one pass and flat memory."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

from mltool.arrays import dtypes
from mltool.arrays.floats import SAFE_SQUARES, norm
from mltool.arrays.storage import Mapped
from mltool.arrays.streaming import ElementSpan
from mltool.arrays.tensor import Tensor
from mltool.support.lazy import Array, np

_SAFE_SIZE = 1e150  # Larger values are scaled down first, or their sums and squares may overflow.


@dataclass(slots=True)  # Not frozen, which would take three times as long to make, once for each tensor.
class Extremes:
    """`min` and `max` are over the finite values, and None if there are none."""

    min: float | None
    max: float | None
    nan: int
    inf: int

    @property
    def absmax(self) -> float | None:
        if self.min is None or self.max is None:
            return None
        return max(abs(self.min), abs(self.max))


@dataclass(slots=True)
class Statistics(Extremes):
    """`mean` and `std` are over the `finite` values, and None if there are none. `std` is the population's."""

    zeros: int
    finite: int
    mean: float | None
    std: float | None


def extremes(tensor: Tensor) -> Extremes:
    """Of a tensor of real numbers."""
    parts = tensor.in_stored_order().scan(lambda chunk, span: _finite(chunk, span)[1])
    return functools.reduce(_merged_extremes, parts)


def statistics(tensor: Tensor) -> Statistics | None:
    """None where there are no real numbers."""
    if not tensor.dtype.is_real or not tensor.elements:
        tensor.require_readable()  # A tensor that cannot be read is still an error.
        return None
    parts = tensor.in_stored_order().scan(_of_chunk)
    return functools.reduce(_merged, parts)


def statistics_of_rows(rows: Array) -> list[Statistics | None]:
    """Of small tensors, to the last bit as `statistics` gives them. None for a row that needs its care."""
    count = rows.shape[1]
    with np.errstate(all="ignore"):
        lows, highs = rows.min(axis=1), rows.max(axis=1)
        wide = rows.astype(np.float64)
        is_uniform = lows == highs
        means = np.where(is_uniform, wide[:, 0], np.einsum("ij->i", wide) / count)
        is_ordinary = np.abs(wide).max(axis=1) <= _SAFE_SIZE  # Not so with NaN or an infinity.
        wide -= means[:, None]
        squares = np.vecdot(wide, wide)
        is_ordinary &= is_uniform | ((squares > SAFE_SQUARES[0]) & (squares < SAFE_SQUARES[1]))
        deviations = np.sqrt(squares) / math.sqrt(count)
    zeros = np.count_nonzero(rows == 0, axis=1)
    columns = (each.tolist() for each in (is_ordinary, lows, highs, zeros, means, deviations))
    found: list[Statistics | None] = []
    for is_known, low, high, zero_count, mean, std in zip(*columns, strict=True):
        if is_known:
            found.append(Statistics(low, high, 0, 0, zero_count, count, mean, std))
        else:
            found.append(None)
    return found


def real_parts(tensor: Tensor) -> list[Tensor]:
    """A complex tensor as its two parts; any other as it is."""
    if tensor.dtype.kind != "complex":
        return [tensor]
    dtype = dtypes.of_parts(tensor.dtype)
    return [tensor.derived(dtype, tensor.shape, Mapped(tensor.storage, part)) for part in (np.real, np.imag)]


def _finite(values: Array, span: ElementSpan) -> tuple[Array, Extremes]:
    if not len(values):
        return values, Extremes(None, None, 0, 0)
    low, high = values.min().item(), values.max().item()
    if math.isfinite(low) and math.isfinite(high):
        return values, Extremes(low, high, 0, 0)
    finite = values[np.isfinite(values)]
    nan = int(np.count_nonzero(np.isnan(values)))
    inf = len(values) - len(finite) - nan
    low = high = None
    if len(finite):
        low, high = finite.min().item(), finite.max().item()
    return finite, Extremes(low, high, nan * span.repeat, inf * span.repeat)


def _of_chunk(chunk: Array, span: ElementSpan) -> Statistics:
    values, ends = _finite(chunk, span)
    count = len(values)
    mean = std = None
    if ends.absmax is not None:
        wide = values.astype(np.float64)
        unit = 1.0
        if ends.absmax > _SAFE_SIZE:
            unit = math.ldexp(0.5, math.frexp(ends.absmax)[1])  # A power of two, by which dividing is exact.
            wide /= unit
        mean = float(wide[0])  # Of equal values. Their sum may round, and would leave them a deviation.
        if ends.min != ends.max:
            mean = float(np.einsum("i->", wide)) / count
        wide -= mean
        mean *= unit
        std = norm(wide) / math.sqrt(count) * unit
    zeros = int(np.count_nonzero(values == 0))
    return Statistics(ends.min, ends.max, ends.nan, ends.inf, zeros * span.repeat, count * span.repeat, mean, std)


def _merged_extremes(a: Extremes, b: Extremes) -> Extremes:
    low = min((end for end in (a.min, b.min) if end is not None), default=None)
    high = max((end for end in (a.max, b.max) if end is not None), default=None)
    return Extremes(low, high, a.nan + b.nan, a.inf + b.inf)


def _merged(a: Statistics, b: Statistics) -> Statistics:
    ends = _merged_extremes(a, b)
    count = a.finite + b.finite
    if a.mean is None or a.std is None:
        mean, std = b.mean, b.std
    elif b.mean is None or b.std is None:
        mean, std = a.mean, a.std
    else:
        share_a, share_b = a.finite / count, b.finite / count
        mean = a.mean
        if a.mean != b.mean:
            mean = a.mean * share_a + b.mean * share_b
        # The variance is that within each part, plus that between their means. Halving keeps the difference finite.
        between = (b.mean / 2 - a.mean / 2) * (2 * math.sqrt(share_a * share_b))
        std = math.hypot(a.std * math.sqrt(share_a), b.std * math.sqrt(share_b), between)
    return Statistics(ends.min, ends.max, ends.nan, ends.inf, a.zeros + b.zeros, count, mean, std)
