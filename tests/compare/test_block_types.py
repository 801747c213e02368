"""A verdict on GGUF's block types with no tolerance. The gguf package quantizes."""

import gguf
import ml_dtypes
import numpy as np
import pytest

from tests.commands import on_terminal, run
from tests.compare.gguf_models import gguf_model
from tests.compare.scenarios import changed, compared, failures
from tests.files import normal

W = normal(40, 512)
TYPES = ["Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0", "MXFP4"]


@pytest.fixture
def quantized(tmp_path):
    def write(values, kind, name="model", **settings):
        return gguf_model(tmp_path / f"{name}.gguf", "test", {"w": values}, {"w": kind}, **settings)

    return write


def round_trip(values, kind):
    kind = gguf.GGMLQuantizationType[kind]
    return gguf.dequantize(gguf.quantize(values, kind), kind)


def line(expected, actual, **options):
    (pair,) = compared({"w": expected} if isinstance(expected, np.ndarray) else expected, actual, **options).pairs
    return pair


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("values", [W, W**3, W * 1e-7, W * np.logspace(-9, 2, 40, dtype="f")[:, None], W[:1, :32]])
def test_a_real_rounding_passes(quantized, kind, values):
    pair = line(values, quantized(values, kind), strict=True)
    assert (pair.status, pair.ok, pair.reason) == ("converted", True, f"within the error of {kind.lower()}")
    assert pair.rel_l2 == pytest.approx(
        np.linalg.norm(round_trip(values, kind) - values) / np.linalg.norm(values), 1e-4
    )
    assert not line(values, quantized(values, kind), allow_converted=False).ok


@pytest.mark.parametrize("kind", TYPES)
def test_one_weak_row_fails(quantized, kind):
    values = changed(W, 17, W[17] / 100)
    zeroed = line(values, quantized(changed(values, 17, 0), kind))
    assert (zeroed.cause, zeroed.reason, zeroed.first.index[0]) == ("zeros", "row 17 is all zeros", 17)
    noisy = line(values, quantized(changed(values, 17, values[17] + W[3] / 200), kind))
    assert (noisy.cause, noisy.reason) == ("damaged", f"row 17 is further off than {kind.lower()} explains")


def test_one_block_of_a_long_row_fails(quantized):
    values = normal(4, 8192)
    assert line(values, quantized(changed(values, np.s_[2, 64:96], 0), "Q4_0")).cause == "damaged"


def test_a_row_fails_though_each_of_its_blocks_might_pass(quantized):
    assert line(W, quantized(changed(W, 5, W[5] * 1.3), "Q4_0")).cause == "damaged"


def test_a_tensor_fails_though_each_of_its_rows_might_pass(quantized):
    pair = line(W, quantized(W + 0.15 * normal(40, 512, seed=1), "Q4_0"))
    assert (pair.ok, pair.cause) == (False, None)
    assert "and q4_0 explains at most" in pair.reason


def test_a_factor_within_the_error_of_the_type_fails(quantized):
    assert not line(W, quantized(W * 1.08, "Q4_0")).ok


def test_a_finer_type_does_not_hide_a_coarser_rounding(quantized):
    assert not line(W, quantized(round_trip(W, "Q5_0"), "Q8_0")).ok


def test_a_type_explains_nothing_between_two_files_that_have_it(quantized):
    pair = line(quantized(W, "Q4_0", "first"), quantized(W * 1.01, "Q4_0"))
    assert (pair.status, pair.ok) == ("different", False)
    assert line(quantized(W, "Q8_0", "first"), quantized(round_trip(W, "Q8_0"), "Q4_0")).ok


def test_a_dequantized_copy_is_exact_and_the_original_is_a_doubt(quantized):
    assert line(quantized(W, "Q4_0"), {"w": round_trip(W, "Q4_0")}, strict=True).ok
    pair = line(quantized(W, "Q4_0"), {"w": W})
    assert (pair.ok, pair.doubt) == (True, "it is only within the rounding of EXPECTED, which is the quantized one")
    assert not line(quantized(W, "Q4_0"), {"w": W[::-1]}).ok


def test_with_an_importance_matrix_an_outlier_may_be_clipped(quantized):
    values = changed(W, (3, 7), 6)
    clipped = changed(values, (3, 7), 2.5)
    assert not line(values, quantized(clipped, "Q5_0")).ok
    assert line(values, quantized(clipped, "Q5_0", quantize__imatrix__file="imatrix.gguf")).ok
    assert not line(values, quantized(changed(values, 3, 0), "Q5_0", quantize__imatrix__file="imatrix.gguf")).ok


def test_rows_are_those_of_the_quantized_side(quantized):
    assert line(W.T.copy(), quantized(W, "Q4_0")).ok
    assert line(W.T.copy(), quantized(changed(W, 17, 0), "Q4_0")).reason == "row 17 is all zeros"


def test_rows_in_another_order_and_nan_are_named(quantized):
    assert failures({"w": W}, quantized(W[::-1], "Q4_0")) == {"w": "permuted"}
    assert failures({"w": changed(W, (1, 1), np.nan)}, quantized(W, "Q4_0")) == {"w": "nan"}


def test_the_answer_is_by_type(tmp_path):
    tensors = {"a": W, "b": W**3, "c": W + 1, "norm": W[0]}
    source = gguf_model(tmp_path / "source.gguf", "test", tensors)
    actual = gguf_model(tmp_path / "actual.gguf", "test", tensors, {"a": "Q4_0", "b": "Q4_0", "c": "Q8_0"})
    errors = [np.linalg.norm(round_trip(each, "Q4_0") - each) / np.linalg.norm(each) for each in (W, W**3)]
    shown = on_terminal("diff-const", source, actual, "--allow-converted").out.splitlines()
    assert shown[2].split() == ["q4_0", "2", f"{errors[0]:.2g}", f"{errors[1]:.2g}", "b"]
    piped = run("diff-const", source, actual, "--allow-converted").out.splitlines()
    assert [each.split("\t")[:3] for each in piped] == [
        ["type", "q4_0", "2"],
        ["type", "q8_0", "1"],
        ["type", "float32", "1"],
    ]


def test_a_large_tensor_is_measured_as_in_float64_and_no_block_is_passed_over(quantized):
    values = normal(3101, 352)  # Its rows straddle the parts that are summed at a time.
    e, a = (each.astype(np.float64).reshape(-1) for each in (values, round_trip(values, "Q4_0")))
    pair = line(values, quantized(values, "Q4_0"))
    assert (pair.ok, pair.max_abs) == (True, pytest.approx(np.abs(a - e).max(), rel=1e-7))
    assert pair.rel_l2 == pytest.approx(np.linalg.norm(a - e) / np.linalg.norm(e), rel=1e-7)
    assert pair.cosine == pytest.approx(e @ a / np.linalg.norm(e) / np.linalg.norm(a), abs=1e-7)
    for row in (0, 372, 743, 2977, 2978, 3100):
        damaged = line(values, quantized(changed(values, np.s_[row, 320:], 0), "Q4_0"))
        assert (damaged.cause, damaged.first.index[0]) == ("damaged", row)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("is_moved", [False, True])
def test_the_callers_array_is_left_as_it_was(quantized, dtype, is_moved):
    values = normal(300, 512).astype(dtype)
    given = values.T.copy() if is_moved else values.copy()
    pair = line(given, quantized(values.astype(np.float32), "Q4_0"))
    assert (pair.ok, given.tobytes()) == (True, (values.T if is_moved else values).tobytes())
