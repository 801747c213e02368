"""Faults in the values of constants."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.printing import value_text
from mltool.checks.elements import first_where
from mltool.checks.findings import Finding, about_constant
from mltool.checks.outliers import outlier_findings
from mltool.errors import OptionError
from mltool.model.graph import Constant
from mltool.support.lazy import np
from mltool.support.wording import counted, did_you_mean
from mltool.tensors.statistics import Extremes, extremes, real_parts

_FLOATS = [
    name for name, dtype in dtypes.BY_NAME.items() if dtype.kind == "float" and dtype is not dtypes.FLOAT8_E8M0FNU
]


def float_type(name: str) -> DType:
    if name not in _FLOATS:
        hint = did_you_mean(name, _FLOATS, 1) or ", such as float16, bfloat16 or float8_e4m3fn"
        raise OptionError(f"{name} is not a float type{hint}")
    return dtypes.BY_NAME[name]


def value_findings(tensor: Constant, fits: DType | None) -> Iterator[Finding]:
    """Raises if it cannot be read, whatever its dtype."""
    tensor.begin_pass()
    tensor.as_bits().read(0, min(4, tensor.elements))
    holds_packed_codes = tensor.layer and tensor.dtype.bits > 8  # bitsandbytes may store them under a float dtype.
    if not tensor.dtype.is_inexact or holds_packed_codes:
        return
    parts = [extremes(part) for part in real_parts(tensor)]
    nan = sum(part.nan for part in parts)
    inf = sum(part.inf for part in parts)
    if nan:
        cause = f"holds {counted(nan, 'NaN', 'NaNs')}"
        yield about_constant(tensor, "nan", "error", cause, first_where(tensor, np.isnan))
    if inf:
        cause = f"holds {counted(inf, 'infinity', 'infinities')}"
        yield about_constant(tensor, "inf", "warning", cause, first_where(tensor, np.isinf))
    if tensor.dtype.is_real:
        yield from outlier_findings(tensor, parts[0])
    if fits:
        yield from _range_findings(tensor, parts, fits)


def _range_findings(tensor: Constant, parts: Sequence[Extremes], fits: DType) -> Iterator[Finding]:
    """The rules `overflow` and `underflow`: what a cast to the type `fits` would do to it."""
    ends = [end for part in parts for end in (part.min, part.max) if end is not None]
    furthest = max(ends, key=abs, default=0.0)
    shown_as = tensor.dtype if tensor.dtype.kind == "float" else dtypes.FLOAT64
    shown = value_text(furthest, shown_as)
    info = fits.float_info
    largest = info.max
    # Rounding goes to the nearest number, so the limits lie half a step beyond the last ones.
    half_step = 2.0 ** (np.frexp(largest)[1] - 2) * info.eps
    is_finite = not any(part.nan or part.inf for part in parts)
    if abs(furthest) - largest >= half_step:
        index = first_where(tensor, lambda values: (values.real == furthest) | (values.imag == furthest))
        cause = f"holds {shown}, past the largest {fits} ({largest:g})"
        yield about_constant(tensor, "overflow", "error", cause, index)
    elif furthest and abs(furthest) <= info.smallest_subnormal / 2 and is_finite:
        if tensor.elements == 1:
            cause = f"is {shown}, which would become zero in {fits}"
        else:
            cause = f"has nothing further from zero than {shown}, so it would become zero in {fits}"
        yield about_constant(tensor, "underflow", "error", cause)
