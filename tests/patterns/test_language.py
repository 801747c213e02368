import numpy as np
import pytest

import mltool
from mltool import limits
from tests.files import const, graph, onnx_model, onnx_node

GRAPH = graph(
    ("x", "Placeholder", [], {"dtype": "float32", "shape": [None, 3]}),
    const("half", 0.5),
    const("w", [[1, 2, 3], [4, 5, 6]]),
    const("tenths", [0.1, 0.1]),
    const("bad", [1, np.nan, np.inf]),
    const("word", "hello", object),
    ("read", "Identity", ["w"]),
    ("conv", "Conv2D", ["x", "read"], {"padding": "SAME", "strides": [1, 2, 2, 1], "T": "float32", "epsilon": 1e-5}),
    ("split", "Split", ["conv"], {"shape": [7], "lambda": 2}),
    ("cross", "Sub", ["split", "split:1"]),
    ("same", "Sub", ["split:0", "split"]),
    ("left", "Mul", ["half", "x"]),
    ("right", "Mul", ["x", "half"]),
    ("sum", "AddN", ["left", "right", "x", "^conv", "^cross"]),
    ("spin_a", "Identity", ["spin_b"]),
    ("spin_b", "Identity", ["spin_a"]),
    ("loose", "while", ["absent"]),
)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("Input", "x"),
        ('"while"(_(name="absent"))', "loose"),
        ('_(name="absent")', ""),
        ('re("Con.*")(_, _)', "conv"),
        (r'_(name=re("\pL+_\x{61}"))', "spin_a"),
        ("AddN(Mul, Mul)", ""),
        ("_(..., Mul, Input)", "sum"),
        ("_(..., Const, ...)", "read left right"),
        ('Conv2D(padding="SAME", strides=[1, 2, ...], T="DT_FLOAT", epsilon=1e-5)', "conv"),
        ('_(padding="VALID" | "SAME", T="float32")', "conv"),
        ('_(padding != "VALID")', "conv"),
        ("_(epsilon >= 1e-5)", "conv"),
        ("_(strides=[..., 2, 2, ...])", "conv"),
        ('_(1 < attr["lambda"] <= 2, attr.shape == [7])', "split"),
        ("_(shape=[None, 3])", "x"),
        ('Input(dtype="DT_FLOAT", ndim=2)', "x"),
        ("Const(0.1)", "tenths"),
        ("ConstantValue(0.1)", ""),
        ("Const([[1, 2, 3], [4, 5, 6]])", "w"),
        ("Const([1, 2, 3, 4, 5, 6])", ""),
        ("Const([[1, ...], _])", "w"),
        ("Const([1, nan, inf])", "bad"),
        ('Const("hello")', "word"),
        ("Const(value > 0.4)", "half w"),
        ("Const(nan > 0, inf == 1, max == 1)", "bad"),
        ("Const(max == 0.1) | Const(mean=3.5, elements=6)", "w tenths"),
        ("Mul(_, near(0.5004))", "right"),
        ("Mul({0.5, Input})", "left right"),
        ("AddN({_, Input, Mul(Const, _)})", "sum"),
        ("AddN({Input, Input, ...})", ""),
        ("Sub(a := _, a)", "same"),
        ("Sub(_, Split[1])", "cross"),
        ("AddN(Mul({a := _, _}), _, a)", "sum"),
        ("AddN(Mul(a := _, _) | Mul(_, a := _), _, a)", "sum"),
        ("Sub(a := _, ~a)", "cross"),
        ("(a := Input) & Feeds(AddN(..., a))", "x"),
        ("Conv2D(_, Through(Identity, Const))", "conv"),
        ("Identity & ~Through(Identity, Const)", "spin_a spin_b"),
        ("Upstream(Conv2D)", "split cross same"),
        ("_(consumers == 2) & ~Const", "conv split"),
        ("_(CtrlDeps(Sub, Conv2D))", "sum"),
        ('Mul(_, Name("right"), Const)', "right"),
        ("(Mul | Sub)(Const, _)", "left"),
        ("# a comment\nMul(Const,\n    _)  # another", "left"),
    ],
)
def test_what_a_pattern_matches(pattern, names):
    assert [match.name for match in mltool.match(pattern, GRAPH)] == names.split()


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("Clip(_, None, Const)", "gap"),
        ("Clip(_, _, _)", "gap"),
        ("Clip(_, ~Relu, _)", ""),
        ("Clip(Input)", "end"),
        ("Clip(_, None, None)", "end"),
        ("Clip(_, None, None | Const)", "gap end"),
        ("Clip({None, Const, Input})", "gap"),
        ("Clip & Output", "end"),
        ('re("C.*")', "gap end"),
        ("Clip & Feeds(Loop)", "end"),
        ('Relu(Clip, graph="body")', "inner"),
    ],
)
def test_omitted_inputs_and_outer_values(pattern, names):
    body = {"name": "body", "node": [onnx_node("Relu", ["gap"], "inner")], "output": [{"name": "end"}]}
    nodes = [
        onnx_node("Clip", ["x", "", "top"], "gap"),
        onnx_node("Clip", ["x", "", ""], "end"),
        onnx_node("Loop", [], "loop", body=body),
    ]
    assert [
        match.name for match in mltool.match(pattern, onnx_model(nodes, {"top": np.float32([6])}, ["end"]))
    ] == names.split()


def test_a_nan_is_found_in_a_complex_constant():
    assert len(mltool.match("Const(nan > 0)", {"z": [complex(1, np.nan)], "fine": [1j]})) == 1


def test_captures_name_their_nodes():
    (match,) = mltool.match("root := Conv2D(a := _, Identity(w := _))", GRAPH)
    assert {name: node.name for name, node in match.captures.items()} == {"root": "conv", "a": "x", "w": "w"}


@pytest.mark.parametrize(
    ("pattern", "marked", "cure"),
    [
        ("Add()", "Add()", "Add(Inputs())"),
        ("A1) | (B1", ")", "closes nothing"),
        ("Relu(Add(_, _)", "(", "never closed"),
        ("Relu, Add", "Add", "with |"),
        ("Const(max > 1 & min < 0)", "1 & min", "commas"),
        ("Conv(group=1, group=2)", "group=2", "once"),
        ("Add({})", "{}", "Inputs()"),
        ("Add({_, _}, Const)", "{_, _}", "whole input list"),
        ("Add(*_)", "*_", "..."),
        ("Conv(padding=SAME)", "SAME", '"SAME"'),
        ("Conv(T=float32)", "float32", '"float32"'),
        ("Mul(a, a)", "a", "a := _"),
        ("Add((a := Relu) | Neg, a)", "a", "every branch"),
        ("Add(~(a := Relu), a)", "a", "outside ~"),
        ('_(name=re("("))', '"("', "RE2"),
        ("Relu or Neg", "Relu or Neg", "| for or"),
        ('_(name="é", device=y.z)', "y.z", "quotes"),
        ("Conv(group=1, ndim > 2)", None, "before the keywords"),
        ("Add(name=/a/b)", None, "single quotes"),
        ("Add(name=re(a.*))", None, "single quotes"),
        ("Relu | x := Mul", None, "parentheses"),
        ('_(T=~"float32")', 'T=~"float32"', 'T != "float32"'),
        ("Const(max > 1 and min < 0)", "max > 1 and min < 0", "commas"),
        ("_(attr.shape=[1])", None, "=="),
        ("Op(\u201cAdd\u201d)", None, "typographic"),
        ("while(_)", None, '"while"'),
        ("__import__('os').remove('x')", None, "dots"),
        ("Relu(" * 100 + "_" + ")" * 100, None, "nested"),
        ("~" * 5000 + "_", None, "nested"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_pattern_gets_a_caret_and_the_cure(pattern, marked, cure):
    with pytest.raises(mltool.MltoolError) as raised:
        mltool.match(pattern, GRAPH)
    cause, *excerpt = str(raised.value).split("\n")
    assert cure in cause
    if marked:
        assert "".join(char for char, mark in zip(*excerpt, strict=False) if mark == "^") == marked


def test_a_blow_up_is_an_error_and_not_a_miss(monkeypatch):
    monkeypatch.setattr(limits, "SEARCH_STEPS", 10_000)
    wide = graph(*((f"n{index}", "Neg") for index in range(12)), ("sum", "AddN", [f"n{index}" for index in range(12)]))
    with pytest.raises(mltool.MltoolError, match="given up"):
        mltool.match("AddN({a := _, b := _, c := _, d := _, e := _, f := _, Relu, ...})", wide)
    assert mltool.match("AddN({" + "Neg, " * 11 + "Relu})", wide) == []


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("pattern", ["Upstream(Input)", "Neg(Through(Neg, Input))"])
def test_a_long_chain_is_walked_once(monkeypatch, pattern, order):
    monkeypatch.setattr(limits, "SEARCH_STEPS", 0)
    nodes = [("n0", "Placeholder"), *((f"n{index + 1}", "Neg", [f"n{index}"]) for index in range(2000))]
    assert len(mltool.match(pattern, graph(*nodes[::order]))) == 2000
