"""Testing a graph pass with mltool's helpers: pytest examples

The pass drops Identity nodes, and folds a multiplication by a constant into the MatMul that it follows.
"""

import numpy as np
import onnx
import pytest
import tensorflow.compat.v1 as tf

from mltool.testing import (
    ArrayFloatNear,
    ConstantValue,
    Inputs,
    Name,
    NodeWith,
    Op,
    assert_constants_close,
    assert_matches,
    assert_no_match,
    make_graph_def,
    make_node_def,
    make_tensor,
    recorder,
)


def fold_scales(graph: tf.GraphDef) -> tf.GraphDef:
    nodes = {node.name: node for node in tf.GraphDef.FromString(graph.SerializeToString()).node}
    for node in nodes.values():
        for position, name in enumerate(node.input):
            while nodes[name].op == "Identity":
                name = nodes[name].input[0]
            node.input[position] = name
    for node in [node for node in nodes.values() if node.op == "Mul"]:
        product, scale = (nodes[name] for name in node.input)
        if (product.op, scale.op) == ("MatMul", "Const"):
            kernel, factor = (each.attr["value"].tensor for each in (nodes[product.input[1]], scale))
            kernel.CopyFrom(tf.make_tensor_proto(tf.make_ndarray(kernel) * tf.make_ndarray(factor)))
            del nodes[product.name], nodes[scale.name]
            product.name = node.name
            nodes[node.name] = product
            recorder.add("fold_scales", "folded")
    return tf.GraphDef(node=[node for node in nodes.values() if node.op != "Identity"])


@pytest.fixture
def graph():
    typed = {"T": np.float32}
    return make_graph_def(
        [
            make_node_def("x", "Placeholder", attrs={"dtype": np.float32}),
            make_node_def("kernel", "Const", attrs={"value": make_tensor([1.0, 2.0, 3.0, 4.0], [2, 2])}),
            make_node_def("read", "Identity", ["kernel"], typed),
            make_node_def("product", "MatMul", ["x", "read"], typed),
            make_node_def("half", "Const", attrs={"value": make_tensor([0.5], [])}),
            make_node_def("y", "Mul", ["product", "half"], typed),
        ]
    )


def test_the_scale_moves_into_the_kernel(graph, recorded_values):
    assert_matches(graph, "Mul(MatMul(_, Through(Identity, Const)), 0.5)", count=1)
    result = fold_scales(graph)
    assert_no_match(result, "Mul | Identity")
    (match,) = assert_matches(result, "MatMul(Input, kernel := Const)")
    assert match.captures["kernel"] == ConstantValue([[0.5, 1], [1.5, 2]])
    assert result.node[-1] == NodeWith(Op("MatMul"), Name("y"), Inputs(Name("x"), Name("kernel")))
    assert recorded_values.get("fold_scales") == "folded"


def test_the_result_computes_the_same(graph):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(fold_scales(graph), name="")
        assert session.run("y:0", {"x:0": [[0.1, 0.2]]}) == ArrayFloatNear([0.35, 0.5])


def test_the_weights_are_those_of_the_onnx_twin(graph):
    twin = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        twin (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {0.5, 1.5, 1, 2}> { y = Gemm <transB = 1> (x, w) }
    """)
    (pair,) = assert_constants_close(fold_scales(graph), twin, allow_converted=True).pairs
    assert pair.transforms == ("transposed",)
