"""Comparing a list of floats inside a plain assert."""

from __future__ import annotations

from mltool.arrays import dtypes
from mltool.arrays.printing import debug_string, float_text
from mltool.compare.elements.tolerance import Tolerance, gaps
from mltool.errors import OptionError
from mltool.support.lazy import Array, np

_DEFAULT_ULPS = 4
_LARGEST_ERROR = 1e300  # Stands in for an infinite one, since a tolerance must be finite.
_SHOWN_VALUES = 8


class ArrayFloatNear:
    """Equals a list or an array of as many numbers, each near its counterpart when both are taken as float32.

    With `nan_sensitive`, near is within `max_abs_error`, and NaN equals NaN. Otherwise it is within `max_abs_error`
    or, if that is 0, within 4 ULPs, and NaN equals nothing.
    """

    __array_ufunc__ = None  # An array on the left then leaves == to us.
    __array_priority__ = 1000

    def __init__(self, values: object, max_abs_error: float = 0.0, nan_sensitive: bool = False) -> None:
        if not max_abs_error >= 0:
            raise OptionError(f"max_abs_error must be 0 or more, not {max_abs_error}")
        self._values = _as_float32(values)
        ulps = 0 if nan_sensitive or max_abs_error else _DEFAULT_ULPS
        atol = min(float(_as_float32(max_abs_error)[0]), _LARGEST_ERROR)
        self._tolerance = Tolerance(atol, 0, ulps, nan_sensitive)

    def __eq__(self, other: object) -> bool:
        return not self._explain(other)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        first = debug_string(self._values[:_SHOWN_VALUES].tolist(), dtypes.FLOAT32, self._values.shape)
        return f"ArrayFloatNear({first}, {self._limit()})"

    def _limit(self) -> str:
        if self._tolerance.ulps:
            return f"within {self._tolerance.ulps} ULPs"
        return f"within {self._tolerance.atol:.7g}"

    def _explain(self, other: object) -> str:
        try:
            actual = _as_float32(other)
        except (TypeError, ValueError):
            return f"expected a list or an array of real numbers but found {type(other).__name__}"
        if len(actual) != len(self._values):
            return f"expected {len(self._values)} elements but found {len(actual)}"
        with np.errstate(all="ignore"):
            beyond = np.flatnonzero(gaps(self._values, actual, self._tolerance, dtypes.FLOAT32).beyond)
        if not len(beyond):
            return ""
        expected, found = (float_text(float(side[beyond[0]]), dtypes.FLOAT32) for side in (self._values, actual))
        first = f"first at index {beyond[0]}: expected {expected}, found {found}"
        return f"{len(beyond)} of {len(actual)} elements are not {self._limit()}; {first}"


def _as_float32(values: object) -> Array:
    if hasattr(values, "numpy"):
        values = values.numpy()
    array = np.asarray(values)
    if array.dtype.kind in "OSUTc":  # Objects, three kinds of string, and complex numbers.
        raise TypeError("ArrayFloatNear compares real numbers")
    with np.errstate(over="ignore"):
        return array.astype(np.float32).reshape(-1)
