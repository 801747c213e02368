import numpy as np
import pytest

import mltool
from tests.commands import EXAMPLES, on_terminal, run
from tests.files import const, graph, normal, onnx_model, onnx_node


def found(model, **options):
    return [(each.rule, each.severity, each.name) for each in mltool.check(model, **options)]


def test_values_name_their_consumer():
    model = graph(
        const("mask", [-np.inf]),
        const("w", [1, np.nan]),
        const("z", [complex(1, np.nan)], "complex64"),
        ("use", "Neg", ["w"]),
    )
    assert found(model) == [("nan", "error", "w"), ("nan", "error", "z"), ("inf", "warning", "mask")]
    assert mltool.check(model)[0].message == "holds 1 NaN, first at [1]; used by use (Neg)"


def test_wiring():
    assert found(graph(("a", "Relu", ["gone"]), ("a", "Neg"))) == [
        ("dangling-input", "error", "a"),
        ("duplicate-name", "error", "a"),
    ]


def test_onnx_node_names_may_repeat_but_values_may_not():
    assert found(onnx_model([onnx_node("Neg", ["x"], output, "same") for output in "yz"])) == []
    assert found(onnx_model([onnx_node("Neg", ["x"], "y", name) for name in "ab"])) == [
        ("duplicate-name", "error", "y")
    ]


def test_nodes_are_dead_only_where_outputs_are_declared():
    nodes = [onnx_node("Neg", ["x"], "y"), onnx_node("Neg", ["x"], "dead"), onnx_node("Neg", ["dead"], "end")]
    assert found(onnx_model(nodes)) == []
    assert found(onnx_model(nodes, outputs=["y"])) == [
        ("dead-node", "warning", "dead"),
        ("dead-node", "warning", "end"),
    ]


def test_only_large_duplicates_are_reported():
    almost = normal(2048)
    almost[-1] = 0
    (finding,) = mltool.check({"a": normal(2048), "b": normal(2048), "c": almost, "d": normal(4), "e": normal(4)})
    assert (finding.name, finding.message) == ("b", "repeats a, which wastes 8.0 KiB")


@pytest.mark.parametrize("value", [65519.0, 65520.0, -7e4, 2.0**-25, 2.0**-25 * 1.01, 0.0])
def test_fits_agrees_with_numpys_rounding(value):
    with np.errstate(over="ignore"):
        rounded = np.float16(value)
    wanted = ["overflow"] if np.isinf(rounded) else ["underflow"] if value and not rounded else []
    assert [each.rule for each in mltool.check({"w": np.float32([value, 0])}, fits="float16")] == wanted


def test_findings_of_one_cause_are_one_group(write):
    path = write("g.pb", graph(*(const(f"eps{index}", 1e-12) for index in range(13))).SerializeToString())
    assert "13 alike" in on_terminal("check", path, "--fits", "float16").out
    piped = run("check", path, "--fits", "float16")
    assert (piped.out.count("\n"), piped.err.count("13 alike")) == (13, 1)
    assert len(run("check", path, "--fits", "float16", "--json").rows) == 13


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ("count = 2", None),
        ("min = 1\nmax = 2", None),
        ("max = 1", "at most 1 match but found 2"),
        ("min = 3", "at least 3"),
    ],
)
def test_a_rule_counts_matches(write, bounds, message):
    result = run(
        "check", EXAMPLES / "net.onnx", "--rules", write("r.toml", f'[[rule]]\npattern = "MatMul"\n{bounds}'), "--json"
    )
    assert (result.status, [message in row["message"] for row in result.rows]) == ((1, [True]) if message else (0, []))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            '[[rule]]\npattern = "A1"\ncount = 0\n\n[[rule]]\npatern = "A1"',
            "line 6, rule 2: unknown key patern; did you mean pattern?",
        ),
        ('# mine\n[[rules]]\npattern = "A1"', "line 2: unknown key rules"),
        ('[rule]\npattern = "A1"', "double brackets"),
        ('[[rule]]\npattern = "A1"', "give either count"),
        ('[[rule]]\npattern = "A1"\ncount = "0"', "line 3, rule 1: count must be a whole number"),
        ('[[rule]]\npattern = "A1"\nmin = 2\nmax = 1', "more than max"),
        ('[[rule]]\npattern = "Add()"\ncount = 0', "line 2, rule 1: write Add"),
        ('[[rule]]\npattern = "_(a="b")"', "single quotes"),
        ("", "no rules"),
    ],
)
def test_a_bad_rule_file_is_an_error_with_its_place(write, text, cause):
    result = run("check", EXAMPLES / "net.onnx", "--rules", write("r.toml", text))
    assert result.status == 2
    assert cause in result.err
