"""Parts of an ONNX model that exporters rarely write: odd attributes, and graphs for training."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import mltool
from mltool.errors import ModelError
from tests.commands import run
from tests.files import normal


def model_of(node):
    graph = helper.make_graph([node], "g", [], [onnx.ValueInfoProto(name="y")])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


@pytest.mark.parametrize(
    "attribute",
    [{"value_float": [1.5, 2.5]}, {"value_floats": 2.5}, {"value": 7}, {"value_int": 2.5}, {"value_int": 0}],
)
def test_a_constant_holds_what_onnxruntime_gives(attribute):
    model = model_of(helper.make_node("Constant", [], ["y"], **attribute))
    (wanted,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})
    np.testing.assert_array_equal(mltool.load(model).constant("y").numpy(), wanted, strict=True)


def test_a_value_in_another_field_than_its_type_says_is_not_zero():
    constant = helper.make_node("Constant", [], ["y"], value_float=[1.5])
    constant.attribute[0].type = onnx.AttributeProto.FLOAT
    with pytest.raises(ModelError, match="value_float holds no tensor of the type that it states"):
        mltool.load(model_of(constant)).constant("y").numpy()
    softmax = helper.make_node("Softmax", ["x"], ["y"], axis=[2])
    softmax.attribute[0].type = onnx.AttributeProto.INT
    assert mltool.match("Softmax(axis=0)", model_of(softmax)) == []


def trainable(momentum, updated="new_w"):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> main (float[600] x) => (float[600] y) { y = Mul(x, w) }'
    )
    model.graph.initializer.append(numpy_helper.from_array(normal(600), "w"))
    algorithm = onnx.parser.parse_graph(
        "step () => (float[600] new_w, float[600] new_m) { new_m = Add(momentum, y) new_w = Sub(w, new_m) }"
    )
    algorithm.initializer.append(numpy_helper.from_array(momentum, "momentum"))
    initialization = onnx.parser.parse_graph("start () => (float[600] m) { m = Identity(first) }")
    initialization.initializer.append(numpy_helper.from_array(normal(600, seed=3), "first"))
    model.training_info.append(
        helper.make_training_info(algorithm, [("w", updated)], initialization, [("momentum", "m")])
    )
    return model


def test_the_initializers_of_training_are_listed_and_compared(write):
    momentum = normal(600, seed=1)
    path = write("m.onnx", trainable(momentum).SerializeToString())
    model = mltool.load(path)
    assert [each.name for each in model.constants] == ["w", "momentum", "first"]
    assert model.constant("momentum").numpy().tolist() == momentum.tolist()
    assert len(mltool.match('Sub(Const(name="w"), Add(Const, Mul))', model)) == 1
    assert [pair.expected for pair in mltool.diff(path, trainable(-momentum)).pairs if not pair.ok] == ["momentum"]
    assert run("check", path).status == 0
    assert run("diff", path, path).status == 0


def test_another_binding_is_a_change(write):
    paths = [write(name, trainable(normal(600), name).SerializeToString()) for name in ("new_w", "new_m")]
    assert [row["key"] for row in run("diff", *paths, "--json").rows] == ["training_info.0.update_binding.w"]


def test_a_conversion_may_drop_what_is_for_training():
    model, exported = trainable(normal(600, seed=1)), trainable(normal(600, seed=1))
    exported.ClearField("training_info")
    assert mltool.diff(model, exported, allow_converted=True).ok
    assert not mltool.diff(model, exported).ok
