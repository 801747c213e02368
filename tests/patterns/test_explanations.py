import pytest

import mltool
from mltool.testing import explain
from tests.commands import EXAMPLES, run
from tests.files import const, graph

MODEL = mltool.load(
    graph(
        ("a", "Placeholder"),
        ("b", "Placeholder"),
        ("add", "Add", ["a", "b:1"], {"N": 2}),
        ("after", "NoOp", ["^a", "^b"]),
        const("c", 42, "int32"),
    )
)


@pytest.mark.parametrize(
    ("node", "pattern", "sentence"),
    [
        ("a", 'Op("Add")', "expected op Add but found Placeholder"),
        ("a", "Add | Mul", "expected op Add or Mul but found Placeholder"),
        ("a", 'Name("add")', "expected name add but found a"),
        ("a", "Inputs(_)", "expected 1 inputs but node has 0"),
        ("add", '_(_, NodeWith(Name("z")))', "input 1 does not match expected, expected name z but found b"),
        ("after", "CtrlDeps()", "ctrl_deps, which has 2 elements, does not match expected: is empty"),
        ("a", "CtrlDeps(_)", "ctrl_deps does not match expected: has 1 element and that element is any node"),
        ("a", "ConstantValue(42)", "expected op Const but found Placeholder"),
        (
            "c",
            "ConstantValue([[1, 2], [4, 3]])",
            "was looking for tensor with 4 elements, found tensor with 1 elements",
        ),
        ("c", "ConstantValue(43)", "mismatch in constant tensor at index 0 expected = 43 actual = 42"),
        ("a", 'AssignedDevice("/device:CPU:0")', 'expected assigned_device /device:CPU:0 but found ""'),
        ("add", 'Attr("N", 3)', "expected attribute N 3 but found 2"),
        ("add", "_(axis != 3)", "axis is not recorded"),
        ("add", "_(_, Out(2, _))", "expected output slot 2 but found slot 1"),
        ("add", "_(x := _, x)", "expected the value of x, a, but found b:1"),
    ],
)
def test_the_sentence(node, pattern, sentence):
    assert sentence in explain(MODEL.node(node), pattern)


@pytest.mark.parametrize(
    ("pattern", "phrases"),
    [
        (
            "Add(MatMul, Const)",
            [
                "2 nodes fail the same way",
                "^^^^^^ expected op MatMul but found Const",
                "All 2 match with the inputs in any order: Add({MatMul, Const})",
            ],
        ),
        ("Relu(Add(MatMul(Relu, _), _))", ["Closest: /hidden/Relu"]),
        (
            "Softmax(Add({_, MatMul(Tanh, _)}))",
            ["expected op Tanh but found Relu", "at /hidden/Relu", "No node has the op Tanh"],
        ),
        ("matmul", ["did you mean MatMul?"]),
        ("Conv(pad=[1, 1, 1, 1])", ["did you mean pads?"]),
        ("Conv(pads=[0, ...])", ["but found [1, 1, 1, 1]"]),
    ],
)
def test_a_near_miss_says_what_to_change(pattern, phrases):
    result = run("match", pattern, EXAMPLES / "net.onnx")
    assert (result.status, result.out) == (1, "")
    for phrase in phrases:
        assert phrase in result.err
