"""A fast path for two small stored float tensors, of which a model may have 100,000.

Setting up a pass would take longer than the arithmetic. So each is read once and whole, and measured in float64.
"""

from __future__ import annotations

import math

from mltool.arrays.floats import dot, norm
from mltool.arrays.streaming import ElementSpan
from mltool.arrays.tensor import Tensor
from mltool.compare.elements.measures import Element, Measures
from mltool.support.lazy import Array, np

MOST = 1 << 15  # Elements. For more, `sums` is quicker.


def are_small_floats(expected: Tensor, actual: Tensor) -> bool:
    """Their type is so narrow that no sum of squares overflows or vanishes in float64."""
    return expected.dtype is actual.dtype and expected.dtype.fits_float32 and 0 < expected.elements <= MOST


def measures_at_once(expected: Tensor, actual: Tensor) -> Measures | None:
    """Every unequal element counts as a mismatch. None where something is not finite: the general path must judge."""
    for tensor in (expected, actual):
        tensor.begin_pass()
    with np.errstate(all="ignore"):
        measures = _measures_of(expected.read_widened(0, expected.elements), actual.read_widened(0, actual.elements))
    if measures:
        expected.report_progress(ElementSpan(0, expected.elements))
    return measures


def _measures_of(expected: Array, actual: Array) -> Measures | None:
    unequal = expected != actual
    mismatches = int(np.count_nonzero(unequal))
    if not mismatches:
        return Measures()
    e, a = expected.astype(np.float64), actual.astype(np.float64)
    errors = a - e
    expected_norm, actual_norm, error_norm = map(norm, (e, a, errors))
    if not math.isfinite(error_norm):
        return None
    cosine = 0.0
    if expected_norm and actual_norm:
        cosine = dot(e, a) / (expected_norm * actual_norm)
    first = int(unequal.argmax())
    lowest, highest = errors.item(errors.argmin()), errors.item(errors.argmax())
    return Measures(
        differs=True,
        mismatches=mismatches,
        first=Element(first, e.item(first), a.item(first)),
        max_abs=max(-lowest, highest),
        expected_norm=expected_norm,
        actual_norm=actual_norm,
        error_norm=error_norm,
        cosine=cosine,
        shifts=(lowest, highest),
    )
