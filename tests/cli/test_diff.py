"""mltool diff, on a terminal, in a pipe, as JSON and as a drawing; and its assertion."""

import shutil
import subprocess

import pytest

from mltool.testing import assert_only_changes
from tests.commands import EXAMPLES, on_terminal, run
from tests.compare.scenarios import drawn, net
from tests.files import onnx_model, onnx_node

W = drawn({f"w{n}": (4, 4) for n in range(6)})
BEFORE = "; ".join(f"MatMul _ w{n} @mat{n}; Relu _ @relu{n}; Softmax _ @soft{n}" for n in range(6)) + " >y"
AFTER = BEFORE.replace("Relu", "Tanh").replace("@soft3", "axis=0 @soft3")


@pytest.fixture
def paths(write):
    return write("before.onnx", net(BEFORE, W)), write("after.onnx", net(AFTER, W))


def test_a_terminal_gets_a_line_for_each_group(paths):
    result = on_terminal("diff", *paths)
    assert result.status == 1
    assert result.out.splitlines() == [
        "changed   soft3  Softmax axis: -1 -> 0",
        "replaced  6x Relu -> Tanh  such as relu0",
        "7 changes. The same: 11 nodes and 6 constants.",
    ]
    assert len(on_terminal("diff", *paths, "--all").out.splitlines()) == 8


def test_one_model(paths):
    same, quiet = on_terminal("diff", paths[0], paths[0]), run("diff", *paths, "-q")
    assert (same.status, same.out) == (0, "One model: 18 nodes and 6 constants.\n")
    assert (quiet.status, quiet.out, quiet.err) == (1, "", "")


def test_one_odd_value_among_many_gets_its_own_line(paths, write):
    after = write("axes.onnx", net(BEFORE.replace("Softmax _", "Softmax _ axis=1").replace("1 @soft4", "0 @soft4"), W))
    lines = on_terminal("diff", paths[0], after).out.splitlines()
    assert lines[:2] == ["changed   soft4  Softmax axis: -1 -> 0", "changed   5x Softmax axis: -1 -> 1  such as soft0"]


def test_a_pipe_and_json_get_every_change(paths):
    assert run("diff", *paths).out.splitlines()[:2] == [
        "changed\tsoft3\tSoftmax axis\t-1 -> 0",
        "replaced\trelu0\tRelu -> Tanh\t",
    ]
    rows = run("diff", *paths, "--json").rows
    assert len(rows) == 7
    assert rows[1] == {
        "kind": "nodes",
        "expected": ["relu0"],
        "actual": ["relu0"],
        "key": None,
        "before": ["Relu"],
        "after": ["Tanh"],
        "group": 2,
        "label": "nodes: Relu -> Tanh",
        "index": None,
    }


def test_a_constant_has_the_measures_of_diff_const():
    (row,) = run("diff", EXAMPLES / "net.pb", EXAMPLES / "net_edited.pb", "--json").rows
    assert (row["kind"], row["expected"], row["mismatches"], row["first"]["index"]) == (
        "constant",
        ["hidden/kernel"],
        1,
        [3, 20],
    )


def test_unrelated_models_fit_a_screen(paths):
    result = on_terminal("diff", paths[0], EXAMPLES / "net.onnx")
    assert result.status == 1
    assert len(result.out.splitlines()) < 24


def test_a_tensor_that_cannot_be_read_is_trouble(write):
    short = {"name": "w", "dims": [5], "data_type": 1, "raw_data": bytes(16)}
    cut = write("cut.onnx", onnx_model([onnx_node("Add", ["x", "w"], "y")], {"w": short}, "y"))
    result = run("diff", cut, cut)
    assert (result.status, "One model" in result.err) == (2, False)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_the_drawing_has_each_group_among_its_neighbours(paths, write):
    odd = write("odd.onnx", net(AFTER.replace("@relu0", '@a"\\N<b>'), W))
    drawn = subprocess.run(
        ["dot", "-Tplain"], input=run("diff", paths[0], odd, "--dot").out, capture_output=True, text=True, check=True
    )
    nodes = [line for line in drawn.stdout.replace("\\\n", "").splitlines() if line.startswith("node")]
    assert len(nodes) == 4 + 4  # The Softmax lies between a Relu that became a Tanh, and a MatMul.
    assert any("relu0" in line and "#f9d6d5" in line for line in nodes)
    assert any("soft3" in line and "#fdf0c2" in line for line in nodes)


def test_a_pass_may_change_only_what_it_should(paths):
    assert len(assert_only_changes(*paths, "nodes: Relu -> Tanh", "attribute: Softmax *").changes) == 7
    with pytest.raises(AssertionError, match=r"(?s)not allowed.*soft3.*'attribute: Softmax axis'") as failure:
        assert_only_changes(*paths, "nodes: Relu -> Tanh")
    assert "Tanh" not in str(failure.value)
    with pytest.raises(AssertionError, match="no change has the label 'nodes: Relu -> Tanh'"):
        assert_only_changes(paths[0], paths[0], "nodes: Relu -> Tanh")
