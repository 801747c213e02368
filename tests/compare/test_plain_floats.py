"""Plain float tensors take quicker ways, which must give what arithmetic in float64 gives."""

import ctypes
import platform
import sys

import ml_dtypes
import numpy as np
import pytest

import mltool
from mltool import limits
from mltool.arrays import dtypes
from mltool.arrays.tensor import tensor_of
from mltool.compare.elements import buffers, comparison, small_floats, sums
from mltool.compare.elements.buffers import buffers_for
from mltool.compare.elements.equality import are_identical
from mltool.formulas.expr import Stored
from mltool.support import progress
from tests.compare.scenarios import changed
from tests.files import normal

TYPES = [np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
COUNT = 1_200_001  # Several spans and blocks, of which the last is odd and no whole number of rows.
BASE = normal(COUNT)
TUNED = BASE + normal(COUNT, seed=1) / 30


def assert_measured_as_in_float64(expected, actual):
    (pair,) = mltool.diff({"w": expected}, {"w": actual}).pairs
    e, a = expected.astype(np.float64), actual.astype(np.float64)
    precision = 1e-12 if expected.itemsize == 4 else 1e-7
    assert (pair.mismatches, pair.first.index) == (np.count_nonzero(e != a), (np.argmax(e != a),))
    assert (pair.first.expected, pair.first.actual) == (e[pair.first.index], a[pair.first.index])
    assert pair.max_abs == pytest.approx(np.abs(a - e).max(), rel=precision, abs=0)
    assert pair.rel_l2 == pytest.approx(np.linalg.norm(a - e) / np.linalg.norm(e), rel=precision, abs=0)
    assert pair.cosine == pytest.approx(e @ a / np.linalg.norm(e) / np.linalg.norm(a), abs=precision * 10)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("actual", [TUNED, changed(BASE, 400_000, 9), changed(BASE, -1, 9), -BASE, BASE[::-1] / 100])
def test_the_measures(dtype, actual):
    assert_measured_as_in_float64(BASE.astype(dtype), actual.astype(dtype))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("count", [1, 100, small_floats.MOST, small_floats.MOST + 1])
def test_the_measures_on_both_sides_of_what_is_read_at_once(dtype, count):
    assert_measured_as_in_float64(BASE[:count].astype(dtype), changed(TUNED[:count], -1, -9).astype(dtype))


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_squares_that_float32_cannot_hold(size):
    assert_measured_as_in_float64(*((each * size).astype(ml_dtypes.bfloat16) for each in (BASE, TUNED)))


def test_an_error_whose_square_vanishes():
    expected = changed(BASE, 7, 0).astype(ml_dtypes.bfloat16)
    assert_measured_as_in_float64(expected, changed(expected, 7, 1e-35))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("at", [30, 300_000])
def test_both_zeros_are_one_number_and_nan_is_seen(dtype, at):
    expected = changed(BASE[: 4 * at], at, 0.0).astype(dtype)
    assert mltool.diff({"w": expected}, {"w": changed(expected, at, -0.0)}).pairs[0].status == "equal"
    with_nan = changed(expected, at, np.nan)
    (pair,) = mltool.diff({"w": expected}, {"w": with_nan}).pairs
    assert (pair.mismatches, pair.first.index, pair.cause) == (1, (at,), "nan")
    assert mltool.diff({"w": with_nan}, {"w": with_nan}).pairs[0].status == "equal"


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("count", [5000, 70_001, 200_003, COUNT, 9 * COUNT])
def test_the_number_of_threads_changes_nothing(dtype, count, monkeypatch):
    """A single thread takes smaller blocks and longer spans. The sizes vary so much that any other order would show."""
    sizes = np.exp2(np.arange(count, dtype=np.float32) // 4096 % 23 - 17)
    expected, actual = ({"w": (np.resize(each, count) * sizes).astype(dtype)} for each in (BASE, TUNED))

    def with_threads(threads):
        monkeypatch.setenv("MLTOOL_THREADS", threads)
        return mltool.diff(expected, actual).pairs

    assert with_threads("1") == with_threads("5")


@pytest.mark.parametrize("seed", range(8))
def test_a_single_thread_adds_up_its_long_spans_as_several_would(monkeypatch, seed):
    monkeypatch.setattr(buffers, "_SPAN", 1 << 16)
    expected, actual = (tensor_of("w", normal(COUNT, seed=seed + at)) for at in range(2))

    def with_threads(threads):
        monkeypatch.setenv("MLTOOL_THREADS", threads)
        return sums.measures_by_sums(expected, actual)

    assert with_threads("1") == with_threads("2")


NARROW = [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


def cast_pair(expected, actual):
    (pair,) = mltool.diff({"w": expected}, {"w": actual}, allow_converted=True).pairs
    return pair


@pytest.mark.parametrize("dtype", NARROW)
def test_the_measures_of_a_cast(dtype, monkeypatch):
    monkeypatch.setattr(comparison, "measures_of", None)  # The general path is not needed.
    pair = cast_pair(BASE, BASE.astype(dtype))
    e, a = BASE.astype(np.float64), BASE.astype(dtype).astype(np.float64)
    assert (pair.status, pair.mismatches, pair.max_abs) == ("converted", 0, np.abs(a - e).max())
    assert pair.rel_l2 == pytest.approx(np.linalg.norm(a - e) / np.linalg.norm(e), rel=1e-7)
    assert pair.cosine == pytest.approx(e @ a / np.linalg.norm(e) / np.linalg.norm(a), abs=1e-9)


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_cast_may_be_off_by_one_step_and_no_more(dtype, sign):
    info = ml_dtypes.finfo(dtype)
    step, least, largest = float(info.eps), float(info.smallest_subnormal), float(info.max)

    def mismatches(source, result):
        return cast_pair(changed(BASE, 777, sign * source), changed(BASE.astype(dtype), 777, sign * result)).mismatches

    assert mismatches(2 - 2 * step, 2 - step) == 0
    assert mismatches(2 - 2.1 * step, 2 - step) == 1
    assert mismatches(4.9 * least, 6 * least) == 1
    if dtype is not ml_dtypes.bfloat16:  # Its largest values are those of a mask, which may be clamped.
        assert mismatches(largest * (1 + 0.3 * step), largest) == 1
    assert mismatches(1, np.nan) == 1


def test_rows_in_another_order_are_still_told_in_bfloat16():
    rows = normal(90, 64).astype(ml_dtypes.bfloat16)
    assert mltool.diff({"w": rows}, {"w": np.roll(rows, 7, axis=0)}).pairs[0].cause == "permuted"


@pytest.mark.parametrize("dtype", [each for each in dtypes.BY_NAME.values() if each.kind == "float" and each.bits < 32])
def test_every_finite_value_is_widened_beside_its_partner(dtype):
    values = np.arange(1 << dtype.bits).astype(f"u{dtype.item_size}").view(dtype.numpy)
    with np.errstate(invalid="ignore"):
        values = values[np.isfinite(values.astype(np.float32))][1:]  # An odd number of them.
    sides = values, np.roll(values, 5)
    memory = buffers_for(dtype, len(values))
    memory.rows[...] = 7  # What the last block left.
    for room, side in zip((memory.expected, memory.actual), sides, strict=True):
        list(room.load_in_turn(tensor_of("w", side).as_bits(), buffers.Run(0, len(side), 1)))
    wanted = zip(*(side.astype(np.float32).tolist() for side in sides), strict=True)
    found = zip(*memory.rows.reshape(2, -1).tolist(), strict=True)
    assert sorted(filter(any, found)) == sorted(filter(any, wanted))


@pytest.mark.parametrize(("value", "cause"), [(np.inf, "overflow"), (np.nan, "nan")])
def test_a_float16_that_is_not_finite_among_large_ones(value, cause):
    expected = (BASE * 1000).astype(np.float16)
    (pair,) = mltool.diff({"w": expected}, {"w": changed(expected, 300_000, value)}).pairs
    assert (pair.mismatches, pair.max_abs, pair.cause) == (1, np.inf, cause)


@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", "<f8", "i1", ">i2", "<u8"])
@pytest.mark.parametrize("at", [0, 63, 64, 131_072, 1 << 20, -1])
@pytest.mark.parametrize("threads", ["1", "2"])
def test_one_changed_element_of_a_file_is_found_wherever_it_is(tmp_path, monkeypatch, dtype, at, threads):
    monkeypatch.setenv("MLTOOL_THREADS", threads)
    values = (np.arange((1 << 20) + 777) % 100 + 1).astype(dtype)
    paths = [tmp_path / f"{name}.npz" for name in ("base", "copy", "changed")]
    for path, array in zip(paths, (values, values, changed(values, at, 111)), strict=True):
        np.savez(path, w=array)
    assert mltool.diff(paths[0], paths[1]).pairs[0].status == "equal"
    (pair,) = mltool.diff(paths[0], paths[2]).pairs
    assert (pair.mismatches, pair.first.index, pair.max_abs) == (1, (at % len(values),), 111 - values[at])


@pytest.mark.parametrize("dtype", TYPES)
def test_nan_in_both_copies_is_seen(dtype):
    values = changed(BASE, 500_000, np.nan).astype(dtype)
    assert mltool.diff({"w": values}, {"w": values}, nan_equal=False).pairs[0].cause == "nan"


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_an_offset_is_told_only_if_all_spans_have_it(dtype):
    values = np.round(BASE * 8).astype(dtype)
    first, last = np.s_[: 1 << 20], np.s_[1 << 20 :]
    for moved in (first, last):
        for offset in (1, -1):
            actual = changed(values, moved, values[moved] + offset)
            assert mltool.diff({"w": values}, {"w": actual}).pairs[0].cause != "offset"
    assert mltool.diff({"w": values}, {"w": values + 1}).pairs[0].cause == "offset"


def test_an_equal_part_after_a_shifted_one_counts_as_a_shift_of_0():
    values = np.round(BASE[: 1 << 20] * 8).astype(ml_dtypes.bfloat16)
    length = buffers.part_length(dtypes.BFLOAT16)
    second_part = np.s_[length : 2 * length]
    actual = changed(values + np.ones_like(values), second_part, values[second_part])
    assert sums.measures_by_sums(tensor_of("w", values), tensor_of("w", actual)).shifts == (0, 1)


@pytest.mark.parametrize("expected", [BASE, TUNED])
def test_the_checksum_is_tested(tmp_path, write, expected):
    np.savez(tmp_path / "a.npz", w=BASE)
    damaged = write("b.npz", (tmp_path / "a.npz").read_bytes().replace(BASE[-16:].tobytes(), bytes(64)))
    with pytest.raises(mltool.MltoolError, match="checksum"):
        mltool.diff({"w": changed(expected, np.s_[-16:], 0)}, damaged)


@pytest.mark.parametrize("actual", [BASE, TUNED, changed(BASE, 99, 9)])
@pytest.mark.parametrize("count", [100, COUNT])
def test_progress_counts_each_byte_once(actual, count, monkeypatch):
    monkeypatch.setenv("MLTOOL_THREADS", "1")
    counts, listener = [], progress.Listener()
    listener.advance = counts.append
    with progress.reported_to(listener):
        mltool.diff({"w": BASE[:count]}, {"w": actual[:count]})
    assert sum(counts) == 4 * count


def test_a_broadcast_tensor_is_not_expanded_without_limit(monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_ELEMENTS", 1000)
    tensor = tensor_of("w", BASE)
    tensor.storage.stored_bytes = 8  # As for a view of PyTorch with a stride of 0.
    with pytest.raises(mltool.MltoolError, match="would be expanded"):
        are_identical(Stored(tensor), Stored(tensor), True)


@pytest.fixture
def flushed_subnormals():
    """As torch.set_flush_denormal(True) leaves a thread: two bits are set in the last word of its environment."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the layout of the floating-point environment is that of Linux on x86-64")
    library, saved = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
    library.fegetenv(saved)
    library.fesetenv((ctypes.c_uint32 * 8)(*saved[:7], saved[7] | 0x8040))
    yield
    library.fesetenv(saved)


@pytest.mark.parametrize("count", [5000, 100_000])
def test_the_least_float16_count_where_a_library_flushes_subnormals(flushed_subnormals, count):
    expected, actual = (changed(BASE[:count].astype(np.float16), 7, steps * 2.0**-24) for steps in (100, -900))
    assert np.float32(1e-30) * np.float32(1e-10) == 0
    (pair,) = mltool.diff({"w": expected}, {"w": actual}).pairs
    assert (pair.mismatches, pair.max_abs) == (1, 1000 * 2.0**-24)
