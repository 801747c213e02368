"""Each bound, from just inside and from just outside."""

import ml_dtypes
import numpy as np
import pytest

from tests.compare.scenarios import by_name, changed, compared, explained, failures, net
from tests.files import normal

pytestmark = pytest.mark.usefixtures("each_chunk_size")

BFLOAT16 = ml_dtypes.bfloat16
W = normal(5, 8)
CODES = np.arange(-120, 120, 6).reshape(5, 8)
AT = (3, 4)


def passes(expected, actual, **options):
    sides = (side if isinstance(side, bytes) else {"w": side} for side in (expected, actual))
    return by_name(compared(*sides, **options))["w"].ok


def quantized(codes, scale=1, zero=0, dtype=np.int8):
    weights = {"w": codes.astype(dtype), "scale": np.float32(scale), "zero": dtype(zero)}
    return net("DequantizeLinear w scale zero; MatMul x _", weights)


@pytest.mark.parametrize(
    ("before", "after", "value", "inside", "outside"),
    [
        (np.float16, np.float32, 1, 1, 1 + 2**-23),
        (BFLOAT16, np.float32, 1, 1, 1 + 2**-23),
        (np.float32, np.float64, 1, 1, 1 + 2**-52),
        (np.float32, np.float16, 1.5, 1.5 + 2**-10, 1.5 + 2**-9),
        (np.float32, BFLOAT16, 1.5, 1.5 - 2**-7, 1.5 - 2**-6),
        (np.float64, np.float32, 1.5, 1.5 + 2**-23, 1.5 + 2**-22),
        (np.float32, np.float16, 1e-12, 1e-7, -1e-7),
        (np.float32, np.float16, 1e-12, 0, 2e-7),
        (np.float32, np.float16, -1e9, -1e4, -9e3),
        (np.float32, np.float16, -1e9, -65504, 65504),
        (np.float32, np.float16, 2e4, 2e4, 1e4),
    ],
)
def test_a_cast(before, after, value, inside, outside):
    expected = changed(W.astype(before), AT, value)
    with np.errstate(over="ignore"):
        cast = expected.astype(after)
    assert passes(expected, changed(cast, AT, inside))
    assert not passes(expected, changed(cast, AT, outside))


@pytest.mark.parametrize(
    ("dtype", "code", "zero", "inside", "outside"),
    [
        (np.float32, 10, 0, 10.5, 10.51),
        (np.float32, 100, 0, 100.54, 100.56),  # 2^-11 of the value, for a quotient in float16.
        (BFLOAT16, 40, 0, 40.5, 40.75),
        (np.float32, 127, 0, 127.99, 128.1),
        (np.float32, 127, 0, 126.5, 126.3),
        (np.float32, 126, 0, 126.5, 126.7),
        (np.float32, 127, 1, 126.5, 126.7),
    ],
    ids=["half a step", "float16 first", "bfloat16", "last code", "under the last", "before the last", "not symmetric"],
)
def test_quantization(dtype, code, zero, inside, outside):
    actual, reals = quantized(changed(CODES, AT, code), zero=zero), (CODES - zero).astype(dtype)
    assert passes(changed(reals, AT, inside), actual)
    assert not passes(changed(reals, AT, outside), actual)


def test_only_a_bfloat16_source_explains_a_quotient_that_was_rounded_to_bfloat16():
    scale = np.float32(1 / 100.7)  # In bfloat16, 100.7 is 100.5, which rounds to the even 100.
    values = np.float32([[1, 0], [0, -1]])
    actual = quantized(values * 100, scale)
    assert passes(values.astype(BFLOAT16), actual)
    assert not passes(values, actual)


@pytest.mark.parametrize(("steps", "lost"), [(32.1, {}), (16, {"w": "coarse"})])
def test_half_a_step_counts_only_up_to_a_share_of_the_largest_value(steps, lost):
    scale = np.abs(W).max() / steps
    assert failures({"w": W}, quantized(np.rint(W / scale), scale)) == lost


@pytest.mark.parametrize(("bias_scale", "lost"), [(0.5, {}), (0.75, {"b": "zeros"})])
def test_only_a_bias_whose_scale_is_a_product_may_round_to_zero(bias_scale, lost):
    source = {"w": CODES.astype(np.float32) * 2, "b": normal(8) / 100}
    text = "DequantizeLinear x 0.25 >data; DequantizeLinear w 2.0 >kernel; DequantizeLinear b {}; Gemm data kernel _"
    assert (
        failures(source, net(text.format(bias_scale), {"w": CODES.astype(np.int8), "b": np.zeros(8, np.int32)})) == lost
    )


def test_two_quantized_sides_have_both_half_steps_unless_their_scales_are_the_same():
    expected, halved = quantized(CODES), CODES / 2
    assert passes(quantized(changed(CODES, AT, 11), 1), quantized(changed(halved, AT, 6), 2.004))
    assert not passes(quantized(changed(CODES, AT, 10), 1), quantized(changed(halved, AT, 6), 2))
    assert not passes(expected, quantized(changed(CODES, AT, CODES[AT] + 1)))


def test_the_quantized_model_given_first_is_a_doubt():
    actual = net("MatMul x w", {"w": np.float32(CODES + 0.25)})
    explained(quantized(CODES), actual, "it is only within the rounding of EXPECTED, which is the quantized one")
    assert not passes(quantized(CODES), net("MatMul x w", {"w": np.float32(CODES + 0.75)}))


@pytest.mark.parametrize(
    ("dtype", "inside", "outside"), [(np.float32, 7 * 2**-23, 9 * 2**-23), (np.float16, 2.9 * 2**-10, 3.1 * 2**-10)]
)
def test_a_fold_errs_by_the_sizes_of_its_terms(dtype, inside, outside):
    terms = {"w": np.full((2, 9), 512.5, dtype), "b": np.full((2, 9), 511.5, dtype)}
    expected, ones = net("Sub w b; MatMul x _", terms), np.ones((2, 9), np.float32)
    assert passes(expected, net("MatMul x w", {"w": changed(ones, (1, 4), 1 + 1024 * inside)}))
    assert not passes(expected, net("MatMul x w", {"w": changed(ones, (1, 4), 1 + 1024 * outside)}))


def test_no_rounding_explains_a_tensor_of_which_next_to_nothing_is_left():
    tiny = changed(np.full((5, 8), 2.0**-10, np.float32), AT, 2.0**-9)  # Half of float8's smallest step, and one step.
    assert passes(changed(tiny, AT, 1), changed(tiny, AT, 1).astype(ml_dtypes.float8_e4m3fn))
    assert not passes(tiny, tiny.astype(ml_dtypes.float8_e4m3fn))


def test_rel_l2_bounds_a_tensor_as_a_whole():
    noisy = W + normal(5, 8, seed=1) / 50
    error = float(np.linalg.norm(noisy - W) / np.linalg.norm(W))
    assert passes(W, noisy, rel_l2=error * 1.01)
    assert not passes(W, noisy, rel_l2=error * 0.99)
    assert not passes(W, changed(W, AT, np.nan), rel_l2=0.5)
    assert not passes(CODES, changed(CODES, AT, CODES[AT] + 1), rel_l2=0.5)
