"""The error that each kind of conversion explains. Renaming, moving and widening explain none."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType, integer_range
from mltool.arrays.floats import spacing
from mltool.arrays.quantization import Quantization
from mltool.compare.elements.layer_rounding import COARSEST_FLOAT8_HALF_STEP, have_equal_scales, layer_error
from mltool.compare.elements.ranges import range_of
from mltool.formulas.expr import Expr, Numbers, dtype_of
from mltool.support.lazy import Array, np

FLOAT32_ERROR = 8 * 2.0**-23  # What a few float32 operations add, relative to the size of their terms.
FLOAT16_FLOOR = 2 * 2.0**-24  # onnxconverter-common raises smaller sizes to 1e-7, which is stored as this.
_SCALED_UNDERFLOW = 64 * 2.0**-24  # Half of float16's smallest step, times the largest scale that norms usually have.
_NVFP4_UNDERFLOW = 2.0**-10 / 448  # Half of the smallest scale in float8, as a share of the largest.
MASKING = 1e9  # No weight is this large. Such a value is part of a mask, and only has to stay huge.
LEAST_MASK = 1e4  # onnxconverter-common lowers larger sizes to this.


def quantization_of(expr: Expr) -> Quantization | None:
    leaf = expr.main_leaf
    if leaf is None:
        return None
    return leaf.quantization


def _layer_of(expr: Expr) -> Quantization | None:
    """The quantization, if it is that of a layer in a weights file."""
    quantization = quantization_of(expr)
    if quantization and quantization.layout:
        return quantization
    return None


def _has_a_range_in_float16(expr: Expr) -> bool:
    """Narrow integers in a graph, with zero points and with scales in float16."""
    quantization = quantization_of(expr)
    if quantization is None or quantization.layout or quantization.zero_point is None:
        return False
    return quantization.scale.dtype is dtypes.FLOAT16 and quantization.codes.dtype.bits <= 8


def _holds_all_of(wide: DType, narrow: DType) -> bool:
    outer, inner = wide.float_info, narrow.float_info
    covers = outer.max >= inner.max and outer.smallest_subnormal <= inner.smallest_subnormal
    return covers and outer.eps <= inner.eps


@dataclass(frozen=True)
class Rounding:
    """The largest error of each element, where `actual` was made from `expected`."""

    expected: Expr
    actual: Expr
    # ACTUAL's step may be coarse: an int32 bias, say, has its input's scale times its kernel's.
    has_imposed_step: bool = False
    backwards: bool = False  # EXPECTED was quantized from ACTUAL.
    arithmetic_only: bool = False  # Casts and quantization explain nothing.
    is_weighted: bool = False  # Blocks were quantized with an importance matrix.
    times: float = 1.0  # Widens each bound, for a diagnosis whose factor or offset is only an estimate.

    @cached_property
    def cast_type(self) -> DType | None:
        """The float type that the values were rounded to."""
        source, target = dtype_of(self.expected), dtype_of(self.actual)
        if self.arithmetic_only or quantization_of(self.actual) or target.kind not in ("float", "complex"):
            return None
        source, target = dtypes.of_parts(source), dtypes.of_parts(target)
        leaf = self.expected.main_leaf
        if leaf and leaf.holds_its_cast and _holds_all_of(target, source):
            return None
        if self.expected.is_computed or quantization_of(self.expected):
            if target.bits >= 32:
                return None  # The bounds for arithmetic and for quantization include that rounding.
            return target
        if source.kind != "float" or _holds_all_of(target, source):
            return None
        return target

    @cached_property
    def is_quantized(self) -> bool:
        return bool(quantization_of(self.expected) or quantization_of(self.actual))

    @property
    def explains_any(self) -> bool:
        return bool(self.expected.is_computed or self.is_quantized or self.cast_type)

    def prepare(self) -> None:
        """Finds the range of EXPECTED in advance if the bounds need it. Otherwise each thread would make that pass."""
        if self._shares_all_scales:
            return
        if (self.is_quantized and not self.has_imposed_step) or self._may_have_underflowed:
            range_of(self.expected)

    def __call__(self, e: Numbers, a: Numbers) -> Array:
        sizes = np.abs(e.values).astype(np.float64, copy=False)
        bound = np.zeros(())
        if e.terms is not None:
            # By the sizes of the terms, not of the result: in a bias they cancel.
            bound = bound + self._arithmetic_error * e.terms
        if self._may_have_underflowed:
            underflow = _SCALED_UNDERFLOW
            if not self.has_imposed_step:
                underflow = min(underflow, range_of(self.expected).largest / 1024)
            bound = bound + underflow
        if self.cast_type:
            bound = bound + _cast(self.cast_type, sizes, e, a)
        if self.is_quantized and not self.arithmetic_only:
            bound = bound + self._quantization(sizes, e, a)
        if self.times != 1:
            bound = bound * self.times
        return bound

    @property
    def _may_have_underflowed(self) -> bool:
        """A tiny weight that was cast before the fold lost its last digits, and the fold then magnified that."""
        return self.expected.is_computed and self.cast_type is dtypes.FLOAT16

    @cached_property
    def _arithmetic_error(self) -> float:
        """A model of 16 bits may have been folded in that type, also if it was cast to it first."""
        if self.expected.is_in_float32:
            return FLOAT32_ERROR
        types = [dtype_of(self.expected)]
        if not self.arithmetic_only:
            types.append(dtype_of(self.actual))
        narrow = [3 * dtype.float_info.eps for dtype in types if dtype.kind == "float" and dtype.bits == 16]
        return max(narrow, default=FLOAT32_ERROR)

    def _quantization(self, sizes: Array, e: Numbers, a: Numbers) -> Array:
        if self._shares_all_scales:
            return np.zeros(())
        if e.step is not None and (_layer_of(self.expected) or _layer_of(self.actual)):
            sizes = np.maximum(sizes, np.abs(a.values))  # EXPECTED may have been rounded down, even to zero.
        bound: Array = sizes * FLOAT32_ERROR
        if a.step is not None:
            error = self._error_of(self.actual, a, sizes)
            bound = bound + error + sizes * self._first_rounding + self._scale_rounding(sizes, error)
        if e.step is not None and (a.step is not None or self.backwards):
            bound = bound + self._error_of(self.expected, e, sizes)
        if _layer_of(self.expected) or _layer_of(self.actual):
            return bound  # Scales of 16 bits often agree by chance, and two libraries then still round differently.
        if e.codes is not None and a.codes is not None and dtype_of(self.expected) == dtype_of(self.actual):
            # Integers that share a scale and a zero point must be the same.
            return np.where((e.step == a.step) & (e.zero_point == a.zero_point), 0, bound)
        return bound

    @cached_property
    def _shares_all_scales(self) -> bool:
        """Then one layer was copied or repacked from the other, and nothing was rounded."""
        before, after = _layer_of(self.expected), _layer_of(self.actual)
        if self.has_imposed_step or self.expected.is_computed or before is None or after is None:
            return False
        return have_equal_scales(before, after)

    def _error_of(self, side: Expr, numbers: Numbers, sizes: Array) -> Array:
        half = self._half_step(side, numbers, sizes)
        layer = _layer_of(side)
        if layer is None:
            return half
        if self.has_imposed_step:  # Nothing is capped, so no pass is made to find the largest size.
            return layer_error(layer, numbers._replace(unused_range=None), half, sizes, float(sizes.max(initial=0)))
        return layer_error(layer, numbers, half, sizes, range_of(self.expected).largest)

    @cached_property
    def _first_rounding(self) -> float:
        """Quantizers round the weight, the quotient or the scale to a 16-bit type on the way."""
        quantization = quantization_of(self.actual)
        if quantization is None or quantization.codes.dtype.bits > 8 or quantization.layout:
            return 0.0
        used = [dtype for dtype in (dtype_of(self.expected), quantization.scale.dtype) if dtype.kind == "float"]
        return sum(dtype.float_info.eps / 2 for dtype in [dtypes.FLOAT16, *used] if dtype.bits == 16)

    def _scale_rounding(self, sizes: Array, half_step: Array) -> Array | float:
        """NNCF chooses the codes first, and then rounds their scale to the type in which it is stored."""
        quantization = quantization_of(self.actual)
        if quantization is None or quantization.codes.dtype.bits > 8 or quantization.layout or self.has_imposed_step:
            return 0.0
        codes = quantization.codes.dtype
        scale = quantization.scale.base or quantization.scale
        if scale.dtype is dtypes.FLOAT16:
            # `_first_rounding` has the usual case. A scale under 2^-14 is subnormal, and has fewer digits.
            error = _widest_code(quantization) * scale.dtype.float_info.smallest_subnormal / 2
            return min(error, self.coarsest_half_step(codes))
        if codes is dtypes.FLOAT4_E2M1FN and scale.dtype is dtypes.FLOAT8_E4M3FN:
            # NVFP4. The step that the codes were chosen for was off by the same share as the values are.
            share = scale.dtype.float_info.eps / 2
            bound: Array = (sizes + 2 * half_step) * share + _NVFP4_UNDERFLOW * range_of(self.expected).largest
            return bound
        return 0.0

    def _half_step(self, side: Expr, numbers: Numbers, sizes: Array) -> Array:
        assert numbers.step is not None
        dtype = dtype_of(side)
        cap: float | Array = self.coarsest_half_step(dtype)
        if dtype.kind == "float" and _layer_of(side) and not self.has_imposed_step:
            cap = COARSEST_FLOAT8_HALF_STEP * range_of(self.expected).largest
        if dtype.kind == "float":  # The steps of a float type rightly grow with the value.
            cap = np.maximum(sizes * dtype.float_info.eps, cap)
        half: Array = np.minimum(_compact(numbers.step) / 2, cap) * (1 + 2 * FLOAT32_ERROR)
        if dtype.kind != "int" or numbers.codes is None or numbers.zero_point is None:
            return half
        lowest, highest = integer_range(dtype)
        usual = half
        if _has_a_range_in_float16(side):
            # coremltools works out the range in float16, so it may stop short of the outermost values.
            is_clipped = ((numbers.codes == lowest) | (numbers.codes == highest)) & (sizes >= np.abs(numbers.values))
            steps = (highest - lowest) * dtypes.FLOAT16.float_info.eps
            usual = np.where(is_clipped, half * (1 + 2 * steps), half)
        # A symmetric quantizer has one code fewer on the upper side, and stops there.
        at_the_end = numbers.codes == highest
        if not at_the_end.any():
            return usual
        stopped = at_the_end & (numbers.zero_point == lowest + (highest - lowest + 1) // 2)
        return np.where(stopped & (sizes >= np.abs(numbers.values)), 2 * half, usual)

    def coarsest_half_step(self, dtype: DType) -> float:
        """The cap on half a step: that of a range four times as wide as the values need.

        A coarser step has thrown their precision away, which is a fault and no rounding.
        """
        if self.has_imposed_step:
            return np.inf
        bits = dtype.bits
        if bits >= 32:
            bits = 8  # No quantizer fills the range of an accumulator's type.
        return float(4 * range_of(self.expected).largest / 2**bits)


def _compact(spread: Array) -> Array:
    """Undoes a broadcast, so that each number is worked on once."""
    if spread.ndim == 0:
        return spread
    return spread[tuple(slice(None) if stride else slice(1) for stride in spread.strides)]


def _widest_code(quantization: Quantization) -> float:
    """The most that a scale is ever multiplied by."""
    dtype = quantization.codes.dtype
    if quantization.palette:
        return min(quantization.largest_code, 2**dtype.bits)  # The file may have chosen the palette.
    if dtype.kind == "float":
        return dtype.float_info.max
    if quantization.zero_point:
        return quantization.largest_code * 2
    return quantization.largest_code


def _cast(dtype: DType, sizes: Array, e: Numbers, a: Numbers) -> Array:
    """A cast explains one step of the narrower type. It explains no overflow and no clamp, except in a mask."""
    steps = spacing(sizes, dtype)
    if dtype is dtypes.FLOAT16 and (tiny := sizes < FLOAT16_FLOOR).any():
        steps = np.where(tiny & (a.values == np.sign(e.values) * FLOAT16_FLOOR), FLOAT16_FLOOR, steps)
    largest = dtype.float_info.max
    if not sizes.max(initial=0) < largest:
        overflows = sizes >= largest * (1 + dtype.float_info.eps / 4)
        is_mask = (sizes >= MASKING) & (a.values.real * np.sign(e.values.real) >= min(LEAST_MASK, largest))
        steps = np.where(overflows, np.where(is_mask, sizes, 0), steps)
    return steps
