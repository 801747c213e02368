import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mltool
from mltool.support.numbering import fold
from tests.commands import EXAMPLES, on_terminal, run
from tests.files import graph, normal, onnx_model, onnx_node, safetensors_file
from tests.platforms import needs_bash


@pytest.fixture
def layers(write):
    """In a dictionary's order, as safetensors writes them. The last layer is wider."""
    shapes = {f"model.layers.{n}.{part}.weight": (2, 3 + (n == 13)) for n in range(14) for part in ("up", "down")}
    return write("m.safetensors", safetensors_file({name: normal(*shapes[name]) for name in sorted(shapes)}))


def test_equal_layers_fold_and_others_do_not(layers):
    modules = mltool.summarize(layers, by="module", depth=3).modules
    assert [(each.name, each.repeats, each.parameters, each.bytes, each.macs) for each in modules] == [
        ("model.layers.{0..12}", 13, 13 * 12, 13 * 48, None),
        ("model.layers.13", 1, 16, 64, None),
    ]


def test_a_terminal_folds_layers(layers):
    lines = on_terminal("inspect-tensor", layers, columns=120).out.splitlines()
    assert [line.split()[0] for line in lines[1:-1]] == [
        f"model.layers.{numbers}.{part}.weight" for numbers in ("{0..12}", "13") for part in ("down", "up")
    ]


def test_2_is_listed_before_10(layers):
    listings = [
        [
            line.split()[0]
            for line in on_terminal("inspect-tensor", layers, "--all", columns=120).out.splitlines()[1:-1]
        ],
        [line.split()[0] for line in run("inspect-tensor", layers).out.splitlines()],
        [row["name"] for row in run("inspect-tensor", layers, "--sort", "name", "--json").rows],
    ]
    for names in listings:
        assert [int(name.split(".")[2]) for name in names[::2]] == list(range(14))


@needs_bash
@given(st.sets(st.tuples(st.sampled_from(["0", "1", "2", "09", "10", "9"]), st.integers(0, 3), st.booleans())))
def test_a_shell_unfolds_what_was_folded(items):
    kinds = {f"a.{first}.b{second}": kind for first, second, kind in sorted(items)}
    groups = fold(list(kinds), str, kinds.get)
    script = "".join(f"echo {group.name}\n" for group in groups)
    unfolded = subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.splitlines()
    assert [sorted(line.split()) for line in unfolded] == [sorted(group.members) for group in groups]
    assert all(len({kinds[name] for name in group.members}) == 1 for group in groups)
    assert sum(len(group.members) for group in groups) == len(kinds)


def test_multiply_accumulates_of_a_tflite_model():
    """A 3 x 3 convolution from 3 to 8 channels on 16 x 16, and dense layers from 8 to 32 to 10."""
    modules = mltool.summarize(EXAMPLES / "net_int8.tflite", by="module").modules
    assert sum(each.macs for each in modules) == 16 * 16 * 8 * 27 + 8 * 32 + 32 * 10
    assert sum(each.parameters for each in modules) == 8 * 28 + 9 * 32 + 33 * 10


def test_an_op_of_unknown_cost_is_said(write):
    nodes = [onnx_node("Einsum", ["x", "w"], "y", "/block/Einsum")]
    result = run("summary", write("m.onnx", onnx_model(nodes, {"w": normal(2, 2)})), "--by", "module")
    assert "No multiply-accumulates are counted for 1 op, such as /block/Einsum" in result.err


def test_a_rare_op_is_named_on_a_terminal(write):
    nodes = [(f"n{index}_{copy}", f"Op{index}") for index in range(40) for copy in range(2)] + [("r", "Rare")]
    assert "Rare:1" in on_terminal("summary", write("g.pb", graph(*nodes).SerializeToString())).out


@pytest.mark.parametrize("op", ["Convert", "GemmaRotaryEmbedding"])
def test_an_op_whose_name_only_looks_like_a_product_is_not_said(write, op):
    result = run("summary", write("m.onnx", onnx_model([onnx_node(op, ["x"], "y")])), "--by", "module")
    assert (result.status, "No multiply-accumulates" in result.err) == (0, False)


@pytest.mark.parametrize(
    "users",
    [
        [onnx_node("DequantizeLinear", ["q", "s"], "d"), onnx_node("MatMul", ["x", "d"], "y")],
        [onnx_node("QLinearMatMul", ["x", "one", "z", "q", "s", "z", "one", "z"], "y")],
        [onnx_node("CastLike", ["x", "w"], "y"), onnx_node("MatMul", ["y", "q"], "product")],
    ],
)
def test_the_scales_of_a_float_weight_are_no_parameters(write, users):
    nodes = [onnx_node("QuantizeLinear", ["w", "s"], "q"), *users]
    weights = {"w": normal(16, 16), "s": normal(16), "one": normal(1), "z": normal(1).astype("uint8")}
    modules = mltool.summarize(write("m.onnx", onnx_model(nodes, weights)), by="module").modules
    assert sum(each.parameters for each in modules) == 16 * 16


def test_a_depth_is_a_whole_number():
    with pytest.raises(ValueError, match="whole number"):
        mltool.summarize(EXAMPLES / "net.onnx", by="module", depth=1.5)
