"""Scales that an ONNX graph spells out or implies, against what onnxruntime computes with them."""

import sys

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import mltool
from mltool.arrays.dequantization import dequantized
from mltool.errors import ModelError
from tests.commands import run
from tests.files import normal, onnx_model, onnx_node
from tests.oracles.values import random_values

HALF, QUARTER, ZERO = np.float32(0.5), np.float32(0.25), np.uint8(0)


def model_of(body, **arrays):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> main () => (float y) {{ {body} }}'
    )
    model.graph.output[0].ClearField("type")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in arrays.items())
    return model


def output_of(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {})[0]


def quantization_of(model, name):
    return mltool.load(model).constant(name).find_quantization()


def real_values(model, name):
    found = quantization_of(model, name)

    def spread(numbers):
        return numbers.numpy().astype(float).reshape(found.grid if numbers.elements > 1 else ())

    return (found.codes.numpy() - (spread(found.zero_point) if found.zero_point else 0.0)) * spread(found.scale)


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-3)


def codes(*shape, dtype=np.uint8):
    return random_values(dtype, shape, 0)


@pytest.mark.parametrize("scales", [(), (4,), (4, 1), (4, 1, 1), (4, 4, 1), (1, 1, 4)])
@pytest.mark.parametrize(
    "body",
    [
        "c = Cast<to = 1>(w) y = Mul(c, s)",
        "c = Cast<to = 1>(w) y = Mul(s, c)",
        "c = Cast<to = 1>(w) f = Cast<to = 1>(z) d = Sub(c, f) y = Mul(d, s)",
        "c = Cast<to = 6>(w) i = Cast<to = 6>(z) d = Sub(c, i) f = Cast<to = 1>(d) y = Mul(f, s)",
    ],
)
def test_integers_behind_a_cast_and_a_mul(body, scales):
    model = model_of(body, w=codes(4, 4, 4), s=normal(*scales), z=random_values(np.uint8, scales, 1))
    assert_close(real_values(model, "w"), output_of(model))
    assert quantization_of(model, "z") is None


def test_one_scale_holds_across_a_transpose():
    model = model_of("c = Cast<to = 1>(w) t = Transpose(c) y = Mul(t, s)", w=codes(3, 4), s=HALF)
    assert_close(real_values(model, "w").T, output_of(model))


@pytest.mark.parametrize(
    ("body", "arrays"),
    [
        ("c = Cast<to = 1>(w) y = Mul(c, s)", {"w": np.int32([3, 4]), "s": HALF}),
        ("c = Cast<to = 7>(w) y = Mul(c, s)", {"s": np.int64(2)}),
        ("c = Cast<to = 9>(w) f = Cast<to = 1>(c) y = Mul(f, s)", {"s": HALF}),
        ("c = Cast<to = 1>(w) y = Mul(c, s)", {"s": normal(4, 4)}),
        ("c = Cast<to = 1>(w) y = Mul(c, s)", {"s": normal(2, 1, 1)}),
        ("c = Cast<to = 1>(w) d = Sub(s, c) y = Mul(d, s)", {"s": HALF}),
        ("c = Cast<to = 1>(w) d = Sub(c, z) y = Mul(d, s)", {"s": normal(4), "z": normal(4, 1)}),
        ("c = Cast<to = 1>(w) t = Transpose(c) y = Mul(t, s)", {"s": normal(4)}),
        ("t = Transpose(w) c = Cast<to = 1>(t) y = Mul(c, s)", {"s": normal(4)}),
        ("c = Cast<to = 1>(w) a = Mul(c, s) y = Mul(c, t)", {"s": HALF, "t": QUARTER}),
    ],
)
def test_other_arithmetic_leaves_integers_plain(body, arrays):
    assert quantization_of(model_of(body, **{"w": codes(4, 4), **arrays}), "w") is None


@pytest.mark.parametrize("scales", [(), (1, 4, 1, 1), (4, 1, 1)])
@pytest.mark.parametrize("factor", ["Mul(xs, s)", "Mul(s, xs)"])
def test_the_kernel_and_the_bias_of_an_integer_convolution(scales, factor):
    x = codes(4, 4, 1, 1) * QUARTER  # It is quantized without loss.
    body = f"""q = QuantizeLinear(x, xs) p = ConvInteger(q, w) r = Reshape(b, shape) a = Add(p, r)
               c = Cast<to = 1>(a) k = {factor} y = Mul(c, k)"""
    bias, shape = np.int32([900, -700, 50, 3000]), np.int64([1, -1, 1, 1])
    model = model_of(body, x=x, xs=QUARTER, w=codes(4, 4, 1, 1), s=normal(*scales), b=bias, shape=shape)
    wanted = output_of(model)[..., 0, 0]
    assert_close(x[..., 0, 0] @ real_values(model, "w")[..., 0, 0].T + real_values(model, "b"), wanted)


def test_a_bias_under_a_dynamic_scale_stays_plain():
    body = """q, xs, xz = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, xz) a = Add(b, p)
              c = Cast<to = 1>(a) k = Mul(xs, s) y = Mul(c, k)"""
    x = 255 * np.eye(4, dtype="f")  # Its scale is 1.
    model = model_of(body, x=x, w=codes(4, 4), s=normal(4), b=np.zeros(4, np.int32))
    assert_close(x @ real_values(model, "w"), output_of(model))
    assert quantization_of(model, "b") is None


@pytest.mark.parametrize(("operands", "scales"), [("q, w", (4,)), ("q, w", (1, 1, 4)), ("w, q", (4, 1))])
def test_the_scale_of_an_integer_matrix_runs_along_its_own_axis(operands, scales):
    body = f"q = QuantizeLinear(x, xs) p = MatMulInteger({operands}) c = Cast<to = 1>(p) k = Mul(xs, s) y = Mul(c, k)"
    model = model_of(body, x=np.eye(4, dtype="f"), xs=QUARTER, w=codes(4, 4), s=normal(*scales))
    assert_close(real_values(model, "w"), output_of(model).reshape(4, 4))


@pytest.mark.parametrize(
    ("product", "kernel", "scales"),
    [
        ("MatMulInteger(q, w)", (4, 4), (4, 1)),
        ("MatMulInteger(w, q)", (4, 4), (4,)),
        ("ConvInteger(q, w)", (4, 4, 1), (4,)),
        ("ConvInteger(q, w)", (4, 4, 1), (4, 1, 1)),
    ],
)
def test_a_scale_along_an_axis_of_the_data_is_not_the_kernels(product, kernel, scales):
    body = f"q, xs, xz = DynamicQuantizeLinear(x) p = {product} c = Cast<to = 1>(p) k = Mul(xs, s) y = Mul(c, k)"
    assert quantization_of(model_of(body, x=normal(4, 4, 4), w=codes(*kernel), s=normal(*scales)), "w") is None


@pytest.mark.parametrize("scales", [(), (4,)])
def test_both_operands_and_the_bias_of_a_qgemm(scales):
    body = "y = com.microsoft.QGemm<alpha = 4.0>(a, sa, za, w, sw, zw, b)"
    kernel = {"w": codes(3, 4), "sw": normal(*scales), "zw": np.zeros(scales, np.uint8)}
    model = model_of(body, a=codes(2, 3), sa=HALF, za=np.uint8(9), b=np.int32([900, -700, 50, 3000]), **kernel)
    a, w, b = (real_values(model, name) for name in "awb")
    assert_close(4 * a @ w + b, output_of(model))


def test_the_left_operand_of_an_integer_product_that_gives_floats():
    body = "y = com.microsoft.MatMulIntegerToFloat(a, w, sa, sw, za, zw)"
    model = model_of(body, a=codes(2, 3), w=codes(3, 4), sa=HALF, sw=QUARTER, za=np.uint8(9), zw=ZERO)
    assert_close(real_values(model, "a") @ real_values(model, "w"), output_of(model))


def test_the_data_of_a_quantized_convolution():
    body = "q = QLinearConv(a, s, z, w, one, zero, s, zero) y = DequantizeLinear(q, s)"
    arrays = {"a": np.uint8([[[9, 20, 200]]]), "w": np.uint8([[[1]]]), "one": np.float32(1), "zero": ZERO}
    model = model_of(body, s=HALF, z=np.uint8(9), **arrays)
    assert_close(real_values(model, "a"), output_of(model))


def one_input(count):
    return [onnx_node("Relu", ["x"], f"y{n}") for n in range(count)]


def split_into_concat(count):
    parts = [f"y{n}" for n in range(count)]
    return [onnx_node("Split", ["x"], parts), onnx_node("Concat", parts, "y", axis=0)]


def one_zero_point(count):
    quantizers = [onnx_node("QuantizeLinear", ["x", "s", "z"], f"q{n}") for n in range(count)]
    return quantizers + [onnx_node("DequantizeLinear", [f"q{n}", "s", "z"], f"y{n}") for n in range(count)]


def calls_to_show(path):
    calls = []
    sys.setprofile(lambda _, event, __: calls.append(event))
    try:
        assert run("show", path).status == 0
    finally:
        sys.setprofile(None)
    return len(calls)


@pytest.mark.parametrize("nodes", [one_input, split_into_concat, one_zero_point])
def test_showing_is_linear_in_the_uses_of_a_value(write, nodes):
    paths = [write(f"{count}.onnx", onnx_model(nodes(count), {"s": HALF, "z": ZERO})) for count in (100, 400)]
    run("show", paths[0])  # Imports and tables are not counted.
    few, many = map(calls_to_show, paths)
    assert many < 5 * few


def test_faulty_scales_are_reported_each_time():
    model = model_of("y = DequantizeLinear(w, s, z)", w=codes(4, 4), s=normal(4), z=codes(3))
    constant = mltool.load(model).constant("w")
    for _ in range(2):
        with pytest.raises(mltool.MltoolError, match="w: it has 4 scales but 3 zero points"):
            constant.find_quantization()


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize(
    ("settings", "scales"),
    [
        ("block_size = 16, quantize_axis = 2", (3, 2, 3)),
        ("block_size = 16, quantize_axis = 2", (1, 2, 3)),
        ("block_size = 16, quantize_axis = -1, bits = 8", (3, 1, 3)),
        ("block_size = 0, quantize_axis = 2", (3, 1, 1)),
        ("block_size = 0, quantize_axis = 1", (1, 1, 40)),
        ("block_size = 0", (1, 1, 1)),
    ],
)
def test_the_scales_of_gathered_floats_broadcast(dtype, settings, scales):
    body = f"y = com.microsoft.GatherBlockQuantized<{settings}>(w, rows, s)"
    model = model_of(body, w=normal(3, 2, 40).astype(dtype), rows=np.arange(3), s=normal(*scales, seed=1))
    table = mltool.load(model).constant("w")
    assert_close(dequantized(table, table.find_quantization()).numpy(), output_of(model))


def test_scales_that_do_not_fit_gathered_floats_are_refused():
    table = normal(4, 64).astype(ml_dtypes.float8_e4m3fn)
    body = "y = com.microsoft.GatherBlockQuantized<block_size = 16>(w, rows, s)"
    with pytest.raises(ModelError, match=r"shape \[4, 1\], but axis 1 calls for \[4, 4\]"):
        quantization_of(model_of(body, w=table, rows=np.arange(4), s=normal(4, 1)), "w")
