import re

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from mltool.arrays.tensor import tensor_of
from mltool.testing import make_tensor


@pytest.mark.parametrize(
    ("values", "shape", "cap", "text"),
    [
        ([1, 2, 3, 4, 5], [5], 5, "[1, 2, 3, 4, 5]"),
        ([1, 2, 3, 4, 5], [5], 4, "[1, 2, 3, 4, ...]"),
        ([1, 2, 3, 4, 5], [5], 0, "[...]"),
        (list(range(12)), [3, 4], 6, "[[0, 1, 2, 3], [4, 5, ...]]"),
        (list(range(12)), [3, 4], 4, "[[0, 1, 2, 3], ...]"),
        (["ab", 'c"\\', b"\xff\n"], [1, 3], 30, r'[["ab", "c\"\\", "\xff\n"]]'),
        ([True, False], [2], 30, "[true, false]"),
        ([1.5], [], 30, "1.5"),
        ([1.0, 2.05, float("nan"), -0.0], [4], 30, "[1.0, 2.05, nan, -0.0]"),
        ([1 - 2j], [1], 30, "[1.0-2.0j]"),
        ([], [0, 3], 30, "[]"),
    ],
)
def test_debug_string(values, shape, cap, text):
    assert make_tensor(values, shape).debug_string(cap) == text


@given(array_shapes(min_dims=1, max_dims=4, max_side=4), st.integers(0, 40))
def test_debug_string_shows_exactly_the_first_values(shape, cap):
    values = np.arange(np.prod(shape)).reshape(shape)
    text = make_tensor(values, shape).debug_string(cap)
    assert re.findall(r"\d+", text) == [str(value) for value in range(min(cap, values.size))]
    assert text.count("...") == (cap < values.size)
    assert text.count("[") == text.count("]")
    assert cap < values.size or text == str(values.tolist())


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn, ml_dtypes.bfloat16, np.float16]
)
def test_a_printed_float_gives_itself_back(dtype):
    bits = ml_dtypes.finfo(dtype).bits
    values = np.arange(0, 1 << bits, 1 if bits <= 8 else 97).astype(f"u{np.dtype(dtype).itemsize}").view(dtype)
    with np.errstate(invalid="ignore"):
        values = values[np.isfinite(values)]
    printed = make_tensor(values, values.shape).debug_string(None)[1:-1].split(", ")
    assert np.array(list(map(float, printed))).astype(dtype).tobytes() == values.tobytes()


def test_a_narrow_float_prints_the_fewest_digits():
    assert make_tensor([0.1, 3.14], [2], "bfloat16").debug_string() == "[0.1, 3.14]"


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "float6_e3m2fn", "float4_e2m1fn"])
def test_a_float_of_a_byte_or_less_prints_as_the_number_that_it_is(dtype):
    numpy_type = getattr(ml_dtypes, dtype)
    values = np.arange(1 << ml_dtypes.finfo(numpy_type).bits, dtype=np.uint8).view(numpy_type)
    printed = make_tensor(values, values.shape).debug_string(None)[1:-1].split(", ")
    np.testing.assert_array_equal(np.float32(printed), values.astype(np.float32))


def test_a_whole_number_of_16_bits_keeps_its_last_digits():
    assert make_tensor([65504], [1], "float16").debug_string() == "[65504.0]"
    assert make_tensor([-10000], [1], "bfloat16").debug_string() == f"[{-156 * 64}.0]"


@pytest.mark.parametrize("legacy", [False, "1.13"])
def test_a_float32_has_its_shortest_digits_in_pythons_form_whatever_numpy_was_told(legacy):
    bits = np.random.default_rng(0).integers(0, 1 << 32, 20_000, np.uint32).view(np.float32)
    values = np.concatenate([bits, np.float32([1e-4, 9.9e-5, 1e6, 1e16, 123456792, -0.0, np.inf, -np.inf, np.nan])])
    wanted = [repr(float(np.format_float_scientific(each, unique=True))) for each in values]
    with np.printoptions(legacy=legacy):
        assert tensor_of("w", values).debug_string(None) == f"[{', '.join(wanted)}]"
