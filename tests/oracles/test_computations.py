"""What mltool works out from a graph's constants is what the runtime does."""

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf

import mltool
from mltool.formats.onnx import computations as onnx_computations
from mltool.formats.tensorflow import computations as tf_computations
from mltool.weights.inventory import Inventory
from tests.compare.scenarios import drawn, net

W = drawn({"a": (2, 3, 4), "m": (3, 4), "n": (4, 4), "v": (4,), "thin": (1, 3, 1), "var": (3, 4)})
UNARY = ("Abs", "Exp", "Relu", "Sigmoid", "Tanh", "Sin", "Cos", "Neg", "Softmax")
OF_POSITIVES = ("Log", "Sqrt", "Reciprocal")

ONNX_CASES = [
    *(f"{op} a" for op in (*UNARY, "Softplus", "Transpose", "Flatten", "ReduceSum")),
    *(f"{op} var" for op in OF_POSITIVES),
    *(f"{op} a v" for op in ("Add", "Sub", "Mul", "Div", "MatMul", "CastLike")),
    "Pow var v",
    "Softmax a axis=1",
    "ReduceSum a [0,-1] keepdims=0",
    "ReduceMean a [1]",
    "ReduceL2 a [-1] keepdims=0",
    "MatMul a n",
    "Gemm m n v transB=1",
    "Gemm m var transA=1",
    "Cast a to=1",
    "Transpose a perm=[1,2,0]",
    "Reshape a [0,-1,2]",
    "Squeeze thin",
    "Squeeze thin [-1]",
    "Unsqueeze m [-1,0]",
    "Flatten a axis=-1",
    "Flatten a axis=0",
    "Expand thin [2,1,4]",
    "Expand m [1,1,1]",
    "Tile m [2,3]",
    "Slice a [1,-3] [9,-1]",
    "Slice a [-1] [-9223372036854775807] [2] [-2]",
    "Shape a start=1; Reshape var _",
    "Concat m var m axis=-1",
    "Gather a [[2,-1],[0,0]] axis=1",
    "Gather a 1",
    "Split a [1,3] axis=-1 >first,second; Neg second",
    "Split n num_outputs=2 >first,second; Sub second first",
    "Resize m [3,4]",
    "Clip a -0.5 0.25",
    "GatherND a [[1],[0],[1]]",
    "Abs v; BatchNormalization m v v v _ epsilon=0.5",
    "LayerNormalization a v v",
    "LayerNormalization a m axis=1 epsilon=0.5",
    *(f"{op} [1,2,3] [2]; Cast _ to=1" for op in ("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")),
    *(f"{op} [1,5,3] [2] [4,4,0]; Cast _ to=1" for op in ("Min", "Max")),
    *(f"{op} -2.5; Cast _ to=7; Cast _ to=1" for op in ("Floor", "Ceil")),
    *(f"Cast [0,2,0] to=9 >p; Cast [1,1,0] to=9 >q; {op} p q; Not _; Cast _ to=1" for op in ("And", "Or")),
    "Equal [3,-1] [-1]; Where _ [1] [3,-1]; Expand v _",
    "Shape m; ConstantOfShape _; Add _ v",
    "Range 3 0 -2; Gather v _",
    "Pow 16.0 0.5; Cast _ to=7; Unsqueeze _ [0]; Concat _ [3] axis=0; Reshape m _",
    "Div [7,-7] [2,2]; Cast _ to=1",
    "Cast [7] to=1; Div _ 2.0",
]
# These may be left alone, but never worked out wrongly.
ONNX_RARITIES = [
    "Gemm m n v alpha=2.0",
    "Gemm m n v beta=2.0",
    "Cast a to=6; Cast _ to=1",
    "Max m var",
    "GatherND a [[1,2]]",
    "Resize m [6,4]",
    "Split m num_outputs=2 >first,second; Neg second",
    "MatMul n v",
    "Transpose a perm=[0,2,1]; MatMul a _",
]


def worked_out(source):
    """What the node named `end` reads, or None."""
    with mltool.load(source) as model:
        end = next(node for node in model.graphs[0].nodes if node.name == "end")
        found = Inventory(model).evaluator.at(end, 0)
        return found and found.expr.array()


def assert_same(found, wanted):
    assert found is not None
    assert found.shape == wanted.shape
    np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("text", ONNX_CASES + ONNX_RARITIES)
def test_onnx(text):
    model = onnx.load_from_string(net(f"{text}; Identity _ @end", W))
    del model.graph.input[:]
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    if (first := model.graph.node[0]).op_type == "Resize":
        first.input[1:] = ["", "", first.input[1]]
    (wanted,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})
    found = worked_out(model)
    if found is not None or text in ONNX_CASES:
        assert_same(found, wanted)


raw = tf.raw_ops
TF_CASES = [
    *(
        (op, lambda op=op: getattr(tf.nn if op in ("Relu", "Softmax") else tf.math, op.lower())(W["a"]))
        for op in UNARY
        if op != "Neg"
    ),
    *((op, lambda op=op: getattr(raw, op)(x=W["var"])) for op in (*OF_POSITIVES, "Neg", "Rsqrt", "Square")),
    *(
        (op, lambda op=op: getattr(raw, op)(x=W["var"], y=W["v"]))
        for op in ("Add", "AddV2", "Sub", "Mul", "RealDiv", "Pow")
    ),
    ("BiasAdd", lambda: tf.nn.bias_add(W["a"], W["v"])),
    ("Maximum", lambda: tf.maximum(W["a"], 0.25)),
    ("Sum", lambda: tf.reduce_sum(W["a"], [0, -1])),
    ("Mean", lambda: tf.reduce_mean(W["a"], 1, keepdims=True)),
    ("MatMul", lambda: tf.matmul(W["m"], W["var"], transpose_a=True)),
    ("MatMul", lambda: tf.matmul(W["m"], W["n"], transpose_b=True)),
    ("Transpose", lambda: tf.transpose(W["a"], [1, 2, 0])),
    ("Reshape", lambda: tf.reshape(W["a"], [4, -1])),
    ("Squeeze", lambda: tf.squeeze(W["thin"])),
    ("Squeeze", lambda: tf.squeeze(W["thin"], [-1])),
    ("ExpandDims", lambda: tf.expand_dims(W["m"], -2)),
    ("BroadcastTo", lambda: tf.broadcast_to(W["thin"], [2, 3, 4])),
    ("StridedSlice", lambda: tf.constant(W["a"])[-1, 1:, ::-2]),
    ("StridedSlice", lambda: tf.constant(W["a"])[:1, :-1]),
    ("ConcatV2", lambda: tf.concat([W["m"], W["var"]], -1)),
    ("Pack", lambda: tf.stack([tf.constant(W["m"]), tf.constant(W["var"])], 1)),
    ("Unpack", lambda: tf.unstack(W["a"], axis=-2)[2]),
    ("Split", lambda: tf.split(W["a"], 2, axis=2)[1]),
    ("GatherV2", lambda: tf.gather(W["a"], [[2, 1], [0, 0]], axis=1)),
]
TF_RARITIES = [
    ("BiasAdd", lambda: tf.nn.bias_add(W["n"][None], W["v"], "NCHW")),
    ("GatherV2", lambda: tf.gather(W["a"], [[2, 1], [0, 0]], axis=1, batch_dims=1)),
    ("Maximum", lambda: tf.maximum(W["a"], W["v"])),
    ("StridedSlice", lambda: tf.constant(W["a"])[..., 1]),
    ("StridedSlice", lambda: tf.constant(W["a"])[None, 1]),
    ("Sum", lambda: raw.Sum(input=W["a"], axis=np.int32([]))),
]


@pytest.mark.parametrize(
    ("op", "build"), TF_CASES + TF_RARITIES, ids=lambda value: value if isinstance(value, str) else ""
)
def test_tensorflow(op, build):
    with tf.Graph().as_default() as graph:
        end = tf.identity(build(), "end")
    assert end.op.inputs[0].op.type == op
    with tf.compat.v1.Session(graph=graph) as session:
        wanted = session.run(end)
    found = worked_out(graph.as_graph_def())
    if found is not None or (op, build) in TF_CASES:
        assert_same(found, wanted)


def test_each_op_that_is_worked_out_has_a_case():
    assert onnx_computations.COMPUTATIONS.keys() <= {step.split()[0] for text in ONNX_CASES for step in text.split(";")}
    assert tf_computations.COMPUTATIONS.keys() - {"ResourceGather"} <= dict(TF_CASES).keys()  # It needs a variable.
