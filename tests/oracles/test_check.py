"""`check` against ONNX's own checker, and on what the real quantizers write."""

import struct

import onnx
import onnx.parser
import pytest

import mltool
from tests.commands import EXAMPLES

BRANCH = "then_branch = a () => (float[2] p) { p = Neg(t) }, else_branch = b () => (float[2] q) { q = Neg(x) }"
GRAPHS = {
    "sound": ("t = Neg(x) y = Abs(t)", "", None),
    "out of order": ("y = Abs(t) t = Neg(x)", "", "node-order"),
    "a cycle": ("t = Neg(y) y = Abs(t)", "", "node-order"),
    "a branch reads what came before": (f"t = Neg(x) y = If<{BRANCH}>(c)", "", None),
    "a branch reads what comes later": (f"y = If<{BRANCH}>(c) t = Neg(x)", "", "node-order"),
    "a stale type after a cast": ("t = Cast<to=10>(x) y = Cast<to=1>(t)", "<float[2] t>", "type-mismatch"),
    "a right type after a cast": ("t = Cast<to=10>(x) y = Cast<to=1>(t)", "<float16[2] t>", None),
    "two types in a sum": ("t = Cast<to=10>(x) y = Add(x, t)", "<float16[2] t>", "type-mismatch"),
    "a comparison gives bool": ("y = Less(x, x)", "", "type-mismatch"),
    "a condition has its own type": ("y = Where(c, x, x)", "", None),
}
ONLY_BY_INFERENCE = {
    "unrecorded types in a sum": "t = Cast<to=10>(x) y = Add(x, t)",
    "a type that the op does not take": "t = Softsign(c) y = Cast<to=1>(t)",
}


def model_of(nodes, recorded=""):
    header = '<ir_version: 10, opset_import: ["" : 21]> g (float[2] x, bool c) => (float[2] y)'
    return onnx.parser.parse_model(f"{header} {recorded} {{ {nodes} }}")


def is_refused(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return True
    return False


def errors(model, **options):
    return [each.rule for each in mltool.check(mltool.load(model, **options)) if each.severity == "error"]


@pytest.mark.parametrize("name", GRAPHS)
def test_order_and_recorded_types_are_judged_as_onnx_does(name):
    nodes, recorded, rule = GRAPHS[name]
    model = model_of(nodes, recorded)
    assert is_refused(model) == bool(rule)
    assert errors(model) == [rule] * bool(rule)


@pytest.mark.parametrize("name", ONLY_BY_INFERENCE)
def test_inference_finds_the_rest(name):
    model = model_of(ONLY_BY_INFERENCE[name])
    assert is_refused(model)
    assert (errors(model), errors(model, infer_shapes=True)) == ([], ["type-mismatch"])


def test_an_unknown_op_is_no_mismatch():
    model = model_of("t = my.Thing(x) y = Neg(t)")
    assert errors(model, infer_shapes=True) == []


@pytest.mark.parametrize(("scale", "rule"), [(float("nan"), "nan"), (0, "bad-scale")])
@pytest.mark.parametrize("is_constant", [True, False])
def test_the_scales_of_tflite(scale, rule, is_constant):
    from ai_edge_litert.interpreter import Interpreter

    content = (EXAMPLES / "net_int8.tflite").read_bytes()
    assert mltool.check(content) == []
    tensors = Interpreter(model_content=content).get_tensor_details()
    scales = [each["quantization_parameters"]["scales"] for each in tensors if each["dtype"].__name__ == "int8"]
    # Only kernels have a scale for each channel.
    old = next(each[-1] for each in scales if len(each) and (len(each) > 1) == is_constant)
    damaged = content.replace(struct.pack("<f", old), struct.pack("<f", scale))
    assert rule in errors(damaged)


def test_a_sparse_initializer_is_no_mismatch():
    import onnxruntime

    model = model_of("y = Add(x, w)")
    values = onnx.helper.make_tensor("w", onnx.TensorProto.FLOAT, [1], [5])
    places = onnx.helper.make_tensor("", onnx.TensorProto.INT64, [1], [0])
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [2]))
    onnxruntime.InferenceSession(model.SerializeToString())
    assert errors(model, infer_shapes=True) == []
