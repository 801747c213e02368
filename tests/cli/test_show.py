import shutil
import struct
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.commands import EXAMPLES, FIXTURES, on_terminal, run
from tests.files import const, gguf_file, gguf_text, graph, normal, onnx_model, onnx_node, safetensors_file
from tests.platforms import IS_WINDOWS

NET = EXAMPLES / "net.onnx"
TEMPLATE = '{% for m in messages %}\n\t<|"\\ \x1b[2J [bold]&lt;é{% endfor %}'


@pytest.fixture
def diamond(write):
    """Stored with consumers first: x -> a -> (left, right) -> sum -> y, where right also reads w."""
    nodes = [
        onnx_node("Relu", ["s"], "y", "last"),
        onnx_node("Add", ["l", "r"], "s", "sum"),
        onnx_node("Mul", ["a", "w"], "r", "right"),
        onnx_node("Neg", ["a"], "l", "left"),
        onnx_node("Clip", ["x", "", "top"], "a", "first"),
    ]
    return write("diamond.onnx", onnx_model(nodes, {"w": normal(2, 9), "top": np.float32(6)}, ["y"]))


@pytest.fixture
def chat(write):
    tokens = struct.pack("<IQ", 8, 1000) + b"".join(gguf_text(f"t{index}") for index in range(1000))
    entries = [("llama.rope.freq_base", 6, struct.pack("<f", 0.1)), ("tokens", 9, tokens)]
    return write(
        "chat.gguf",
        gguf_file([], [*entries, ("template", 8, struct.pack("<Q", len(TEMPLATE.encode())) + TEMPLATE.encode())]),
    )


def names(*arguments):
    return [row["name"] for row in run("show", *arguments, "--json").rows if row["kind"] == "node"]


def test_a_node_has_its_edges(diamond):
    (row,) = run("show", diamond, "first", "--json").rows
    data, omitted, top = row["inputs"]
    assert (data["role"], data["node"], omitted) == ("input", "x", None)
    assert top == {"name": "top", "role": "max", "node": "top", "dtype": "float32", "shape": [], "quantization": None}
    assert [(each["name"], each["consumers"], each["graph_output"]) for each in row["outputs"]] == [
        ("a", ["right", "left"], False)
    ]


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        (["s"], ["sum"]),
        (["w"], ["w"]),
        (["l*t"], ["last", "left"]),
        (["[lr]"], ["right", "left"]),
        (["sum", "--up", 1], ["left", "right", "sum"]),
        (["right", "--up", 1, "--down", 1], ["first", "w", "right", "sum"]),
        (["left", "--down", 99], ["left", "sum", "last"]),
        ([], ["x", "top", "first", "left", "w", "right", "sum", "last"]),
    ],
)
def test_what_names_select_and_in_which_order(diamond, arguments, found):
    assert names(diamond, *arguments) == found


def test_an_exact_name_is_no_glob(write):
    path = write("w.safetensors", safetensors_file({"a[b]": normal(2), "ab": normal(2)}))
    assert names(path, "a[b]") == ["a[b]"]


def test_an_alias_shows_its_constant(write):
    path = write("tied.safetensors", safetensors_file({"embed": normal(2)}, {"head": "embed"}))
    assert names(path, "head") == ["embed"]


def test_a_cycle_and_a_dangling_input_are_shown(write):
    path = write("g.pb", graph(("a", "Add", ["b", "gone"]), ("b", "Neg", ["a", "^a"])).SerializeToString())
    rows = {row["name"]: row for row in run("show", path, "a", "--up", 9, "--json").rows}
    assert [each["node"] for each in rows["a"]["inputs"]] == ["b", None]
    assert (sorted(rows), rows["b"]["control_inputs"]) == (["a", "b"], ["a"])


def test_a_value_that_a_branch_reads_comes_before_its_holder(write):
    branch = {"name": "then", "node": [onnx_node("Neg", ["late"], "inner")], "output": [{"name": "inner"}]}
    nodes = [onnx_node("If", ["x"], "y", then_branch=branch), onnx_node("Relu", ["x"], "late")]
    rows = run("show", write("if.onnx", onnx_model(nodes)), "--json").rows
    assert [row.get("name") for row in rows if row["kind"] == "node"] == ["x", "late", "y", "inner"]
    assert rows[-2]["subgraphs"] == {"then_branch": ["then"]}


@pytest.mark.parametrize(
    ("name", "hint"), [("rihgt", "did you mean right"), ("ir_vresion", "did you mean ir_version"), ("Mul", "is an op")]
)
def test_a_name_that_selects_nothing_is_one_error(diamond, name, hint):
    result = run("show", diamond, "left", name)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert hint in result.err


@pytest.mark.parametrize(
    "arguments",
    [
        ["inspect-tensor", NET, "scores"],
        ["inspect-tensor", NET, "ir_version"],
        ["match", "Relu", NET, "--node", "scores"],
        ["match", "Relu", NET, "--node", "/head/Add"],
        ["match", "Softmax(Relu)", NET],
    ],
)
def test_other_commands_point_to_a_show_that_works(arguments):
    command = run(*arguments).err.rpartition("mltool show")[2]
    assert subprocess.run(f"mltool show {command.strip()}", shell=True, capture_output=True).returncode == 0


def test_check_points_to_the_node(write):
    path = write("my g.pb", graph(("-r", "Relu", ["gone"])).SerializeToString())
    quote = '"' if IS_WINDOWS else "'"
    assert f"mltool show -- {quote}{path}{quote} -r" in run("check", path).err


def test_one_string_is_bare_in_a_pipe_and_text_everywhere_else(chat):
    assert run("show", chat, "template").out == TEMPLATE
    assert run("show", chat, "template", "--json").rows == [{"kind": "metadata", "key": "template", "value": TEMPLATE}]
    for result in (run("show", chat), on_terminal("show", chat, "template"), on_terminal("show", chat, "--all")):
        assert "\\x1b[2J [bold]&lt;é" in result.out
        assert "\x1b" not in result.out


def test_an_array_is_cut_at_max_values(chat):
    (row,) = run("show", chat, "tokens", "--max-values", 2, "--json").rows
    assert (row["value"], row["elements"]) == (["t0", "t1"], 1000)
    assert run("show", chat, "tokens", "--max-values", 2).out == 'metadata\ttokens\t["t0", "t1", ...]\n'
    assert run("show", chat, "tokens", "--max-values", "all", "--json").rows[0]["value"][999] == "t999"


def test_a_float32_setting_prints_short(chat):
    assert on_terminal("show", chat, "llama.*").out == "llama.rope.freq_base  0.1\n"


def test_a_wide_graph_is_no_flood_and_keeps_the_named_node(write):
    nodes = [(f"n{index}", "Relu", [f"n{index - 1}"]) for index in range(1, 300)]
    path = write("g.pb", graph(const("n0", [1]), *nodes).SerializeToString())
    whole, around = (on_terminal("show", path, *more).out for more in ([], ["n200", "--up", 150]))
    assert max(whole.count("\n"), around.count("\n")) < 30
    assert "n200  Relu\n" in around
    assert on_terminal("show", path, "--all").out.count("Relu") == 299


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_names_and_metadata_as_they_are(write):
    odd = 'a"]; b -> c [\\N &lt; <b> {x|y}'
    nodes = [onnx_node("Relu", ["x"], "r", odd), onnx_node("Neg", ["r"], "y", "long" * 9000)]
    path = write("odd.onnx", onnx_model(nodes, metadata_props=[{"key": b"k", "value": b"\\l &amp;"}]))
    drawn = subprocess.run(["dot", "-Tsvg"], input=run("show", path, "--dot").out, capture_output=True, text=True)
    root = ElementTree.fromstring(drawn.stdout)
    texts = [each.text for each in root.iterfind(".//{*}text")]
    assert (odd in texts, 'k = "\\\\l &amp;"' in texts, drawn.stderr) == (True, True, "")
    assert [each.get("class") for each in root.iterfind(".//{*}g")].count("edge") == 2


def test_paddle_roles_are_slots():
    rows = run("show", FIXTURES / "paddle" / "desc", "--json").rows
    convolution = next(row for row in rows if row.get("op") == "conv2d")
    assert {each["role"]: len(each["shape"]) for each in convolution["inputs"]} == {"Filter": 4, "Input": 4}
    assert convolution["outputs"][0]["role"] == "Output"


def test_a_paddle_loop_leads_to_its_block():
    rows = run("show", FIXTURES / "paddle" / "loop.pdmodel", "--json").rows
    (body,) = next(row for row in rows if row.get("op") == "while")["subgraphs"]["sub_block"]
    assert {row["graph"] for row in rows if row["kind"] == "node"} == {"main", body}


def test_the_scales_of_an_onnx_activation(write):
    nodes = [
        onnx_node("QuantizeLinear", ["x", "s", "z"], "q"),
        onnx_node("MaxPool", ["q"], "p"),
        onnx_node("DequantizeLinear", ["p", "t", "z"], "y"),
    ]
    path = write("q.onnx", onnx_model(nodes, {"s": np.float32(0.5), "t": np.float32(0.25), "z": np.uint8(3)}))
    found = [row["outputs"][0]["quantization"] for row in run("show", path, "x", "q", "p", "y", "--json").rows]
    assert [each and (each["scale"], each["zero_point"]) for each in found] == [None, ([0.5], [3]), ([0.25], [3]), None]


def test_group_by_op(diamond):
    rows = run("match", "~(Input | Relu | Add | Clip)", diamond, "--group-by", "op", "--json").rows
    assert [(row["op"], row["count"], row["names"]) for row in rows] == [
        ("Const", 2, ["w", "top"]),
        ("Mul", 1, ["right"]),
        ("Neg", 1, ["left"]),
    ]
    assert run("match", "Const", diamond, "--group-by", "op").out == "Const\t2\tw\n"


def test_a_tree_has_attributes_and_shapes():
    tree = run("match", "Conv2D(Input, _)", EXAMPLES / "net.pb", "--tree").out
    assert 'padding="SAME"' in tree
    assert "float32 [1, 16, 16, 3]" in tree


def test_a_node_says_that_it_gives_an_output_of_the_graph():
    assert "-> the graph's output scores" in on_terminal("show", EXAMPLES / "net.onnx", "/head/Softmax").out
