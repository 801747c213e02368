"""`diff` on files that TensorFlow and LiteRT's schema write."""

import flatbuffers
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

import mltool


def labels(expected, actual):
    return [change.label for change in mltool.diff_models(expected, actual).changes]


def module_with(activation=tf.nn.relu, bias=1.0):
    module = tf.Module()
    module.bias = tf.Variable([bias, 2.0])

    @tf.function(input_signature=[tf.TensorSpec([1, 2], name="x")])
    def serve(x):
        return tf.cond(x[0, 0] > 0, lambda: activation(x * 3) + module.bias, lambda: -x)

    module.serve = serve
    return module


def test_a_saved_model(tmp_path):
    def saved(name, **options):
        module = module_with(**options)
        tf.saved_model.save(module, str(tmp_path / name), signatures=module.serve)
        return tmp_path / name

    first = saved("first")
    assert labels(first, saved("again")) == []  # Each save numbers its functions anew.
    assert labels(first, saved("tanh", activation=tf.tanh)) == ["nodes: Relu -> Tanh"]
    assert labels(first, saved("trained", bias=1.5)) == ["constant: different"]


@pytest.fixture(scope="module")
def converted():
    module = module_with()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([module.serve.get_concrete_function()], module)
    return converter.convert()


def edited(content, edit):
    model = schema.ModelT.InitFromPackedBuf(bytearray(content), 0)
    edit(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def test_inner_names_of_a_tflite_model_do_not_count(converted):
    def rename(model):
        for graph in model.subgraphs[1:]:
            for number, tensor in enumerate(graph.tensors):
                tensor.name = f"t{number}"

    assert labels(converted, edited(converted, rename)) == []


def test_the_type_and_the_scale_of_a_result_in_a_tflite_branch_count(converted):
    def result_of(model):
        branch = model.subgraphs[-1]
        return branch.tensors[branch.outputs[0]]

    def retype(model):
        result_of(model).type = schema.TensorType.INT8

    def scaled_by(scale):
        def edit(model):
            retype(model)
            result_of(model).quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[0])

        return edited(converted, edit)

    (change,) = mltool.diff_models(converted, edited(converted, retype)).changes
    assert (change.key, change.before, change.after) == ("<dtype>", "float32", "int8")
    (change,) = mltool.diff_models(scaled_by(0.5), scaled_by(0.25)).changes
    assert (change.kind, change.key, change.before, change.after) == ("quantization", "scale", [0.5], [0.25])
