"""OpenVINO writes the files, and says what is in them."""

import os

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest

import mltool
from mltool.arrays.dequantization import dequantized
from tests.commands import FIXTURES, run

FLOATS = ("f16", "f32", "f64", "bf16", "f4e2m1", "f8e4m3", "f8e5m2", "f8e8m0", "nf4")
NUMBERS = (*FLOATS, "u1", "u2", "u3", "u6", *(f"{sign}{bits}" for sign in "iu" for bits in (4, 8, 16, 32, 64)))
SPELLINGS = {"Constant": "Const", "Relu": "ReLU"}


def saved(tmp_path, results, parameters=(), sinks=(), name="m.xml"):
    model = ov.Model([ops.result(each) for each in results], list(sinks), list(parameters))
    ov.save_model(model, tmp_path / name, compress_to_fp16=False)
    return tmp_path / name


@pytest.mark.parametrize("name", NUMBERS)
def test_every_type_of_number(tmp_path, name):
    """Random bytes, and what OpenVINO's own Convert makes of them. 39 elements end within a byte."""
    tensor = ov.Tensor(getattr(ov.Type, name), ov.Shape([3, 13]))
    stored = tensor.data.reshape(-1).view(np.uint8)
    stored[:] = np.random.default_rng(0).integers(0, 256, len(stored))
    converted = ov.Tensor(ov.Type.f32, ov.Shape([3, 13]))
    constant = ov.op.Constant(tensor)
    if tensor.element_type.bitwidth < 8 or name.startswith(("f8", "bf")):
        assert ops.convert(constant, "f32").evaluate([converted], [tensor])
        wanted = converted.data
    else:
        wanted = tensor.data
    (found,) = mltool.load(saved(tmp_path, [constant])).constants
    found = dequantized(found, found.find_quantization())
    np.testing.assert_array_equal(found.numpy().astype(wanted.dtype), wanted)
    np.testing.assert_array_equal(found.read(11, 30).astype(wanted.dtype), wanted.reshape(-1)[11:30])


def test_strings_booleans_scalars_and_empty_constants(tmp_path):
    values = [np.array(["ab", "", "é"]), np.array([True, False]), np.array(2.5, np.float32), np.zeros((0, 2), np.int8)]
    model = mltool.load(saved(tmp_path, [ov.op.Constant(each) for each in values]))
    found = [output.node.constant.numpy().tolist() for output in model.graphs[0].outputs]
    assert found == [[b"ab", b"", "é".encode()], [True, False], 2.5, []]


@pytest.mark.parametrize("name", ["mixed_from_torch", "nvfp4", "fake_quantized"])
def test_ops_edges_and_shapes_are_those_of_the_runtime(name):
    path = FIXTURES / "openvino" / f"{name}.xml"
    model = mltool.load(path)
    layers = ov.Core().read_model(path).get_ordered_ops()
    assert len(layers) == len(model.nodes)
    for layer in layers:
        node = model.node(layer.friendly_name)
        assert node.op == SPELLINGS.get(layer.get_type_name(), layer.get_type_name())
        sources = [(each.get_node().friendly_name, each.get_index()) for each in layer.input_values()]
        assert [(value.node.name, value.slot) for value in node.inputs] == sources
        for value, output in zip(node.outputs, layer.outputs(), strict=False):
            assert list(value.shape) == [size.get_length() if size.is_static else None for size in output.partial_shape]


def test_a_state_is_no_dead_end_and_a_rank_may_be_unknown(tmp_path):
    x = ops.parameter(ov.PartialShape.dynamic(), np.float32, name="x")
    state = ops.read_value(x, "state")
    path = saved(tmp_path, [ops.relu(state)], [x], [ops.assign(ops.add(state, x), "state")])
    assert run("check", path, "--json").rows == []
    graph = mltool.load(path).graphs[0]
    assert [value.shape for value in (*graph.inputs, *graph.outputs)] == [None, None]


def test_a_loop(tmp_path):
    x, state = (ops.parameter([2], np.float32, name=name) for name in ("x", "state"))
    results = [ops.result(ops.constant(True)), ops.result(ops.multiply(state, np.float32([2, 3])))]
    loop = ops.loop(ops.constant(np.int64(4)), ops.constant(True))
    loop.set_function(ov.Model(results, [state]))
    loop.set_special_body_ports([-1, 0])
    loop.set_merged_input(state, x.output(0), results[1].output(0))
    loop.set_friendly_name("loop")
    last = loop.get_iter_value(results[1].output(0), -1)
    loop.validate_and_infer_types()
    model = mltool.load(saved(tmp_path, [last], [x]))
    node = model.node("loop")
    assert node.attributes["back_edges"] == ("result 1 -> parameter 0",)
    assert {"input 2 -> parameter 0", "result 1 -> output 0"} < set(node.attributes["port_map"])
    (match,) = mltool.match("Multiply(Input, Const([2, 3]))", model)
    assert match.node.graph is node.subgraphs["body"][0]


def test_the_scales_of_a_fake_quantize_give_its_results(tmp_path):
    x = ops.parameter([2, 50], np.float32, name="x")
    low, high = np.float32([[-1], [-0.5]]), np.float32([[2], [7]])
    path = saved(tmp_path, [ops.fake_quantize(x, low, high, low, high, 16)], [x])
    values = np.random.default_rng(0).normal(0, 3, (2, 50)).astype(np.float32)
    wanted = ov.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(values)[0]
    scales = mltool.load(path).graphs[0].outputs[0].quantization()
    step, zero_point = (each.numpy().astype(np.float32)[:, None] for each in scales.parameters)
    assert scales.axis == 0
    np.testing.assert_allclose(
        (np.clip(np.rint(values / step) + zero_point, 0, 15) - zero_point) * step, wanted, atol=1e-6
    )
