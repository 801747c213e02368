import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import mltool
from tests.compare.scenarios import by_name, net
from tests.files import normal

NAN, INF = math.nan, math.inf


def pair(expected, actual, **options):
    (found,) = mltool.diff({"w": expected}, {"w": actual}, **options).pairs
    return found


def steps_up(value, count):
    return (np.float32([value]).view(np.int32) + count).view(np.float32)


@pytest.mark.parametrize(
    ("expected", "actual", "options", "status"),
    [
        ([0.0, INF, NAN], [-0.0, INF, NAN], {}, "equal"),
        ([NAN], [NAN], {"nan_equal": False}, "different"),
        (np.float16([NAN]), np.float16([NAN]), {"nan_equal": False}, "different"),
        (np.array([0.0], ml_dtypes.bfloat16), np.array([-0.0], ml_dtypes.bfloat16), {}, "equal"),
        ([INF], [1e308], {"rtol": 9, "ulps": 9}, "different"),
        ([1.0], [NAN], {"atol": 9}, "different"),
        ([2.0], [2.5], {"atol": 0.25, "rtol": 0.125}, "close"),
        ([2.0], [2.5], {"atol": 0.24, "rtol": 0.125}, "different"),
        (steps_up(1, 0), steps_up(1, 4), {"ulps": 4}, "close"),
        (steps_up(1, 0), steps_up(1, 5), {"ulps": 4}, "different"),
        (steps_up(0, 2), -steps_up(0, 2), {"ulps": 4}, "close"),
        ([2**53], [2**53 + 1], {}, "different"),
        ([2**62], [2**62 + 2], {"atol": 1}, "different"),
        ([2**62], [2**62 + 1], {"atol": 1}, "close"),
        ([-(2**63)], [2**63 - 1], {"atol": 1}, "different"),
        ([2**53 + 1], [float(2**53)], {}, "different"),
        (np.int64([-1]), np.uint64([2**64 - 1]), {}, "different"),
        (np.int8([-128]), np.int8([127]), {"atol": 1}, "different"),
        (np.int64([1, 2]), np.int32([1, 2]), {}, "converted"),
        ([complex(NAN, 1)], [complex(NAN, 2)], {}, "different"),
        ([1 + 1j], [1.3 + 1.4j], {"atol": 0.51}, "close"),
        (["a", "b"], ["a", "c"], {"atol": 9}, "different"),
        (["1"], [1], {}, "different"),
        (np.zeros((0, 3)), np.zeros((0, 3)), {}, "equal"),
        (np.zeros((0, 3)), np.zeros((0, 2)), {}, "different"),
    ],
)
def test_status(expected, actual, options, status):
    assert pair(expected, actual, **options).status == status


VALUES = st.floats(-1e3, 1e3, width=32)


@given(
    st.integers(1, 40).flatmap(lambda n: st.tuples(*[arrays("float32", n, elements=VALUES)] * 2)),
    st.integers(1, 50),
    st.sampled_from([0, 0.5]),
)
def test_the_measures_equal_numpys_at_any_chunk_size(chunk_size, sides, size, atol):
    chunk_size(size)
    found = pair(*sides, atol=atol)
    e, a = (side.astype(np.float64) for side in sides)
    beyond = np.flatnonzero(np.abs(a - e) > atol)
    assert (found.mismatches, found.max_abs) == (len(beyond), np.abs(a - e).max())
    assert found.first is None if not len(beyond) else found.first.index == (beyond[0],)
    if e.any() and a.any():
        norm = np.linalg.norm
        assert [found.rel_l2, found.cosine] == pytest.approx(
            [norm(a - e) / norm(e), e @ a / norm(e) / norm(a)], rel=1e-12, abs=1e-12
        )


@given(
    array_shapes(min_dims=2, max_dims=3, max_side=3),
    st.sampled_from(["float32", "float16", "int64", ml_dtypes.bfloat16]),
    st.integers(1, 30),
    st.data(),
)
def test_one_changed_element_is_always_found(chunk_size, shape, dtype, size, data):
    chunk_size(size)
    shape = tuple(side + 1 + 3 * axis for axis, side in enumerate(shape))  # All differ, so the shape tells the layout.
    expected = (normal(*shape) * 9).astype(dtype)
    order = data.draw(st.permutations(range(len(shape))))
    assert pair(expected, expected.transpose(order), allow_converted=True).ok
    index, actual = tuple(data.draw(st.integers(0, side - 1)) for side in shape), expected.copy()
    actual.view(f"u{actual.itemsize}")[index] ^= 1
    found = pair(expected, actual.transpose(order), allow_converted=True)
    assert (found.status, found.mismatches, found.first.index) == ("different", 1, index)
    assert (found.first.expected, found.first.actual) == (expected[index].item(), actual[index].item())


def test_the_first_mismatch_is_first_in_the_expected_order(chunk_size):
    chunk_size(6)
    expected = normal(5, 8)
    actual = expected.copy()
    actual[1, 7] = actual[4, 0] = 99
    assert pair(expected, actual.T).first.index == (1, 7)


def test_huge_values_have_finite_measures():
    assert pair([3e300, 4e300], [3e300, 0.0]).rel_l2 == pytest.approx(0.8)


@pytest.mark.parametrize("option", [{"atol": -1}, {"rtol": NAN}, {"atol": INF}, {"ulps": -1}, {"pair": "value"}])
def test_a_senseless_option_is_refused(option):
    with pytest.raises(ValueError, match="must be"):
        pair([1], [1], **option)


def test_the_same_codes_and_scales_along_another_axis_are_other_values():
    stored = {"w": np.int8([[1, 2], [3, 4]]), "scale": np.float32([0.5, 4])}
    by_rows, by_columns = (net(f"DequantizeLinear w scale axis={axis}; MatMul x _", stored) for axis in (0, 1))
    pair = by_name(mltool.diff(by_rows, by_columns))["w"]
    assert (pair.status, pair.mismatches, pair.max_abs) == ("different", 2, 3 * (4 - 0.5))
