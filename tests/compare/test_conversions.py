import ml_dtypes
import numpy as np
import pytest

import mltool
from tests.files import gguf_file, normal, onnx_model, onnx_node

W = normal(12, 20)


def verdict(expected, actual, **options):
    sides = (side if isinstance(side, bytes) else {"w": side} for side in (expected, actual))
    return next(
        pair
        for pair in mltool.diff(*sides, allow_converted=True, **options).pairs
        if pair.paired_by and "scale" not in pair.expected and "zero" not in pair.expected
    )


def changed(array, index, value):
    result = array.copy()
    result[index] = value
    return result


def quantized(codes, scale, zero=0, **attributes):
    zero_point = np.broadcast_to(np.array(zero, codes.dtype), scale.shape)
    node = onnx_node("DequantizeLinear", ["w", "scale", "zero"], "real", **attributes)
    return onnx_model([node, onnx_node("MatMul", ["x", "real"], "y")], {"w": codes, "scale": scale, "zero": zero_point})


SCALE = np.abs(W).max(axis=0) / np.float32(127)
CODES = np.rint(W / SCALE).astype(np.int8)
BLOCK_SCALE = np.abs(W).reshape(12, 5, 4).max(axis=2) / np.float32(127)
LOWEST = [np.float32([np.finfo(np.float32).min, 0]), np.float16([-65504, 0])]


@pytest.mark.parametrize(
    ("expected", "actual", "transforms"),
    [
        (W, W.T, "transposed"),
        (W, W.reshape(12, 1, 4, 5), "reshaped"),
        (normal(3, 3, 4, 2), normal(3, 3, 4, 2).reshape(1, 3, 3, 8), "reshaped"),
        (normal(5, 3, 4), normal(5, 3, 4).transpose(2, 0, 1)[:, None], "transposed reshaped"),
        (W, W.astype(np.float16), "cast"),
        (W, W.T.astype(ml_dtypes.bfloat16), "transposed cast"),
        (W.astype(np.float16), W.astype(np.float16).astype(np.float32), "cast"),
        (*LOWEST, "cast"),
        (W, quantized(CODES, SCALE), "dequantized"),
        (W.T, quantized(CODES, SCALE), "transposed dequantized"),
        (W.reshape(12, 4, 5), quantized(CODES, SCALE), "reshaped dequantized"),
        (W, quantized((CODES + np.int16(128)).astype(np.uint8), SCALE, 128), "dequantized"),
        (W, quantized(np.rint(W / BLOCK_SCALE.repeat(4, 1)).astype(np.int8), BLOCK_SCALE, block_size=4), "dequantized"),
        (quantized(CODES, SCALE), quantized(np.rint(W / SCALE.max()).astype(np.int8), SCALE.max()), "dequantized"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("chunk", [7, 1000])
def test_a_faithful_conversion(chunk_size, expected, actual, transforms, chunk):
    chunk_size(chunk)
    found = verdict(expected, actual)
    assert (found.status, found.transforms) == ("converted", tuple(transforms.split()))


@pytest.mark.parametrize(
    ("expected", "actual", "reason"),
    [
        (W, W.reshape(20, 12), "reshaped where it should have been transposed"),
        (W, W.reshape(8, 30), "the shape [12, 20] became [8, 30]"),
        (W, W * 0, "all zeros"),
        (W, W * 3, "a factor of 3"),
        (W, W.clip(-1, 1), "clipped at"),
        (W, changed(W, (0, 1), np.nan), "holds NaN"),
        (changed(W, 0, 1e5), changed(W, 0, 65504).astype(np.float16), "clipped to the largest float16"),
        (changed(W, 0, 1e5), changed(W, 0, np.inf).astype(np.float16), "overflowed"),
        (W * np.float32(1e-9), np.zeros_like(W, np.float16), "all zeros"),
        (W, quantized(np.floor(W / SCALE).astype(np.int8), SCALE), "more than half a step"),
        (W, quantized(CODES, SCALE, 1), "more than half a step"),
        (W, quantized(np.rint(W / 2).astype(np.int8), np.float32(2)), "coarser"),
        (quantized(CODES, SCALE), quantized(CODES, SCALE * 2), "the scales or zero points are not"),
        (quantized(CODES, SCALE), quantized(changed(CODES, (0, 0), CODES[0, 0] - 1), SCALE), None),
        (changed(W, (0, 0), 1), changed(W, (0, 0), 1 + 2**-9).astype(np.float16), None),
        (W.astype(np.float16), W, None),
        (quantized(CODES, SCALE), CODES, "only one side has scales"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_and_its_reason(expected, actual, reason):
    found = verdict(expected, actual)
    assert found.status == "different"
    assert found.reason is None if reason is None else reason in found.reason


def test_a_tolerance_adds_to_the_error_of_a_block_type():
    codes = np.arange(32, dtype=np.int8)
    blocks = gguf_file([("w", (32,), 8, np.float16(0.5).tobytes() + codes.tobytes())])
    assert verdict(codes * np.float32(0.5), blocks).status == "converted"
    assert verdict(codes * np.float32(0.5) + 0.5, blocks).status == "different"
    assert verdict(codes * np.float32(0.5) + 0.5, blocks, atol=0.5).status == "converted"


def test_blocks_of_a_look_up_type_compare_by_their_values():
    one, other = (gguf_file([("w", (32,), 20, bytes([byte] * 18))]) for byte in (1, 2))
    assert mltool.diff(one, one).ok
    assert not mltool.diff(one, other).ok


@pytest.mark.parametrize(
    ("transposed", "flag", "status"),
    [(False, 1, "equal"), (True, 0, "converted"), (False, 0, "different"), (True, 1, "different")],
)
def test_the_consumers_decide_the_layout_of_a_square_matrix(transposed, flag, status):
    def gemm(weight, trans_b):
        return onnx_model([onnx_node("Gemm", ["x", "w"], "y", transB=trans_b)], {"w": weight})

    square = normal(6, 6)
    assert verdict(gemm(square, 1), gemm(square.T if transposed else square, flag)).status == status


def test_a_square_bias_has_no_stated_layout():
    model = onnx_model([onnx_node("Gemm", ["x", "x", "w"], "y")], {"w": normal(3, 3)})
    assert verdict(model, model).status == "equal"


def test_other_weights_decide_where_no_consumer_does():
    source = {"a.weight": normal(4, 6), "b.weight": normal(6, 6)}
    result = mltool.diff(source, source | {"a.weight": normal(4, 6).T}, allow_converted=True)
    assert {pair.expected: pair.status for pair in result.pairs} == {"a.weight": "converted", "b.weight": "different"}
    assert verdict(normal(6, 6), normal(6, 6).T).status == "different"


def test_height_and_width_may_not_be_exchanged():
    kernel = normal(4, 2, 3, 3)
    assert (
        verdict(kernel, onnx_model([onnx_node("Conv", ["x", "w"], "y")], {"w": kernel.swapaxes(2, 3)})).status
        == "different"
    )


@pytest.mark.parametrize("shape", [(8, 4, 3, 5), (8, 4, 1, 7)])
def test_the_only_transpose_that_fits_may_still_be_wrong(shape):
    kernel = normal(*shape)
    source, turned = (
        onnx_model([onnx_node("Conv", ["x", "w"], "y")], {"w": each}) for each in (kernel, kernel.swapaxes(2, 3))
    )
    assert verdict(source, turned).status == verdict(kernel, turned).status == "different"


def test_attention_heads_may_be_merged_and_transposed():
    kernel = normal(16, 2, 8)
    source = {"query.kernel": kernel, "output.kernel": kernel.reshape(2, 8, 16)}
    result = mltool.diff(source, dict.fromkeys(source, kernel.reshape(16, 16).T), allow_converted=True)
    assert [(pair.status, pair.transforms) for pair in result.pairs] == [("converted", ("transposed", "reshaped"))] * 2


def test_errors_under_the_same_scales_are_in_real_values():
    codes = np.uint8([[120, 135]])
    expected, actual = (quantized(each, np.float32(0.25), 128) for each in (codes, codes + np.uint8([0, 1])))
    found = verdict(expected, actual, atol=0.25)
    assert (found.status, found.max_abs, found.transforms) == ("close", 0.25, ())
    assert verdict(expected, actual, rtol=0.1).status == "different"


@pytest.mark.parametrize(("range_used", "status"), [(448, "converted"), (1 / 512, "different")])
def test_a_float8_scale_may_not_be_needlessly_coarse(range_used, status):
    scale = np.float32(np.abs(W).max() / range_used)
    assert verdict(W, quantized((W / scale).astype(ml_dtypes.float8_e4m3fn), scale)).status == status
