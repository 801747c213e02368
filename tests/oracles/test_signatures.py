"""Types, defaults, signatures and scales against what TensorFlow and LiteRT say of their own files."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tensorflow.python.framework import meta_graph

import mltool
from tests.commands import EXAMPLES, on_terminal, run


def compute(x):
    values, indices = tf.math.top_k(x, 2)
    first, second = tf.split(tf.nn.leaky_relu(values), 2, axis=1)
    joined = tf.concat([first, second, tf.cast(indices, tf.float32)], 1)
    return tf.cond(x[0, 0] > 0, lambda: tf.matmul(joined, joined, transpose_b=True), lambda: -joined)


def test_every_value_and_default_of_a_graph():
    graph = tf.function(compute).get_concrete_function(tf.TensorSpec([4, 3])).graph
    stated = graph.as_graph_def(add_shapes=True)
    holder = tf.compat.v1.MetaGraphDef(graph_def=stated)
    meta_graph.strip_graph_default_valued_attrs(holder)
    model, whole = mltool.load(holder.graph_def), mltool.load(stated)
    for op in graph.get_operations():
        node = model.node(op.name)
        assert [(value.dtype, value.shape) for value in node.outputs] == [
            (each.dtype.name, None if each.shape.rank is None else tuple(each.shape)) for each in op.outputs
        ]
        assert set(node.roles) <= {argument.name for argument in op.op_def.input_arg}
        assert node.defaults.items() <= whole.node(op.name).attributes.items()
    assert model.node("LeakyRelu").defaults == {"alpha": np.float32(0.2), "T": "float32"}
    assert model.node("concat").roles == ("values", "values", "values", "axis")
    (branch,) = model.node("cond").subgraphs["then_branch"]
    (product,) = (node for node in branch.nodes if node.op == "MatMul")
    assert [(value.slot, value.dtype, len(value.uses)) for value in product.outputs] == [("product:0", "float32", 1)]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module = tf.Module()
    module.w = tf.Variable([2.0, 0.0, 3.0])

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="rows")])
    def serve(rows):
        return {"dense": rows * module.w, "sparse": tf.sparse.from_dense(rows)}

    path = tmp_path_factory.mktemp("saved")
    tf.saved_model.save(module, str(path), signatures={"predict": serve})
    return path


def test_a_saved_model_shows_its_signature_and_not_its_plumbing(saved):
    (row,) = run("summary", saved, "--json").rows
    signature = row["signatures"]["predict"]
    assert signature["inputs"] == [{"name": "rows", "value": "predict_rows:0", "dtype": "float32", "shape": [None, 3]}]
    assert [each["name"].partition(".")[0] for each in signature["outputs"]] == ["dense"] + ["sparse"] * 3
    assert ([each["name"] for each in row["inputs"]], len(row["outputs"])) == (["predict_rows"], 4)
    screen = on_terminal("summary", saved).out
    assert ("Mul:1" in screen, "SaveV2:" in screen, "saver_filename" in screen) == (True, False, False)
    assert mltool.load(saved).metadata["signature_def.predict.inputs.rows"] == "predict_rows:0"


def test_every_value_of_a_tflite_model():
    path = EXAMPLES / "net_int8.tflite"
    interpreter = Interpreter(str(path))
    wanted = {each["name"]: each for each in interpreter.get_tensor_details()}
    values = [value for node in mltool.load(path).nodes for value in node.outputs]
    assert sorted(value.name for value in values) == sorted(wanted)
    for value in values:
        details, scales = wanted[value.name], value.quantization()
        assert (value.dtype, [size or -1 for size in value.shape]) == (
            details["dtype"],
            list(details["shape_signature"]),
        )
        found = [each.numpy().tolist() for each in (scales.scale, scales.zero_point)] if scales else [[], []]
        assert found == [details["quantization_parameters"][key].tolist() for key in ("scales", "zero_points")]


def test_tflite_signatures_metadata_and_subgraphs():
    module = tf.Module()
    function = tf.function(compute).get_concrete_function(tf.TensorSpec([4, 3], name="x"))
    content = tf.lite.TFLiteConverter.from_concrete_functions([function], module).convert()
    model, signatures = mltool.load(content), Interpreter(model_content=content).get_signature_list()
    assert {
        name: {side: [port.name for port in ports] for side, ports in each._asdict().items()}
        for name, each in mltool.summarize(model).signatures.items()
    } == signatures
    assert model.metadata["min_runtime_version"].count(".") == 2
    (branch,) = mltool.match("IF", model)[0].node.subgraphs["else_subgraph_index"]
    assert "NEG" in [node.op for node in branch.nodes]
