import json
import struct

import numpy as np
import pytest

import mltool
from mltool.errors import ModelError
from mltool.files.folders import Folder
from mltool.files.sources import Memory
from mltool.formats import loading
from mltool.formats.entry_points import find_entry
from mltool.model import graph as graph_module
from tests.commands import EXAMPLES, FIXTURES, run
from tests.files import const, gguf_file, gguf_text, graph, normal, onnx_model, onnx_node, safetensors_file


class FolderInMemory(Folder):
    def __init__(self, files):
        self.files = files

    def open(self, name, label=None):
        if name not in self.files:
            raise ModelError(f"no {name}")
        return Memory(self.files[name])

    def exists(self, name):
        return name in self.files

    def names(self):
        return sorted(self.files)


@pytest.mark.parametrize("folder", [EXAMPLES / "checkpoint", FIXTURES / "paddle/desc", FIXTURES / "paddle/pir"])
def test_a_reader_needs_nothing_but_a_folder(folder):
    origin = find_entry("nowhere", FolderInMemory({path.name: path.read_bytes() for path in folder.iterdir()}), None)
    model = loading.read(origin)
    assert {pair.status for pair in mltool.diff(folder, model).pairs} == {"equal"}


def test_only_what_is_touched_is_made(monkeypatch):
    made, init = [], graph_module.Node.__init__
    monkeypatch.setattr(graph_module.Node, "__init__", lambda self, *row: (made.append(row[2]), init(self, *row))[1])
    nodes = [onnx_node("Add", ["x", f"w{index}"], f"y{index}") for index in range(50)] + [onnx_node("Neg", ["x"], "n")]
    model = mltool.load(onnx_model(nodes, {f"w{index}": normal(2) for index in range(50)}))
    assert model.constant("w7").shape == (2,)
    assert [match.name for match in mltool.match("Neg", model)] == ["n"]
    assert made == ["w7", "n"]
    assert model.node("n") is model.nodes[-1]


def test_values_know_their_uses():
    nodes = [onnx_node("Split", ["x"], ["a", "", "c"], "split"), onnx_node("Mul", ["c", "c"], "y")]
    first, last = mltool.load(onnx_model(nodes)).node("split").outputs
    assert (first.name, first.uses, last.name, last.slot) == ("a", (), "c", 2)
    assert [(use.node.name, use.position) for use in last.uses] == [("y", 0), ("y", 1)]


def test_a_claim_of_billions_of_outputs_lists_those_in_use():
    model = mltool.load(graph(("u", "Unpack", ["x"], {"num": 10**12, "T": "int32"}), ("r", "Relu", ["u:999999"])))
    outputs = model.node("u").outputs
    assert (len(outputs) < 1000, outputs[-1].name, outputs[-1].dtype) == (True, "u:999999", "int32")


def test_attributes_that_are_not_decoded_still_differ():
    def attribute(element_type):
        typed = {"name": "type", "type": 13, "tp": {"tensor_type": {"elem_type": element_type}}}
        node = {"op_type": "Optional", "output": ["y"], "attribute": [typed]}
        return mltool.load(onnx_model([node])).node("y").attributes["type"]

    assert attribute(1) == attribute(1) != attribute(7)


@pytest.mark.parametrize(
    ("pattern", "opset", "found"),
    [
        ("Softmax(axis=1)", 12, ["bare"]),
        ("Softmax(axis=-1)", 13, ["bare"]),
        ("Softmax(axis != 2)", 13, ["bare"]),
        ('Softmax(Attr("axis", -1))', 13, ["bare"]),
        ("Softmax(axis=_)", 13, ["stated"]),
        ('Softmax(Attr("axis"))', 13, ["stated"]),
        ("Conv(strides=[1, 1], kernel_shape=[3, 5])", 13, ["conv", "same"]),
        ("Conv(strides=_)", 13, []),
        ("Conv(pads=[0, 0, 0, 0])", 13, ["conv"]),
        ("MaxPool(dilations=[1])", 10, ["pool"]),
        ("MaxPool(dilations=[1])", 9, []),
        ("Transpose(perm=[3, 2, 1, 0])", 13, ["turn"]),
        ("LeakyRelu(alpha=0.01)", 13, ["leaky"]),
    ],
)
def test_patterns_use_the_defaults_of_the_opset(pattern, opset, found):
    """The values are those of ONNX's Operators.md and Changelog.md."""
    nodes = [
        onnx_node("Softmax", ["x"], "bare"),
        onnx_node("Softmax", ["x"], "stated", axis=2),
        onnx_node("Conv", ["x", "w"], "conv"),
        onnx_node("Conv", ["x", "w"], "same", auto_pad=b"SAME_UPPER"),
        onnx_node("MaxPool", ["x"], "pool", kernel_shape=[2]),
        onnx_node("Transpose", ["w"], "turn"),
        onnx_node("LeakyRelu", ["x"], "leaky"),
    ]
    assert [
        each.name for each in mltool.match(pattern, onnx_model(nodes, {"w": normal(1, 1, 3, 5)}, opset=opset))
    ] == found


def test_a_long_gguf_array_reads_at_any_place():
    words = [f"w{index}" * (index % 4) for index in range(700)]
    strings = struct.pack("<IQ", 8, 700) + b"".join(map(gguf_text, words))
    nested = struct.pack("<IQ", 9, 2) + struct.pack("<IQ2h", 3, 2, -1, 2) + struct.pack("<IQ?", 7, 1, True)
    metadata = mltool.load(gguf_file([], [("tokens", 9, strings), ("nested", 9, nested)])).metadata
    tokens = metadata["tokens"]
    assert (tokens[-1], tokens[255:258], tokens[600:100:-7], list(tokens)) == (
        words[-1],
        words[255:258],
        words[600:100:-7],
        words,
    )
    assert metadata["nested"] == [[-1, 2], [True]]


def test_no_metadata_value_hides_another():
    model = mltool.load(onnx_model([], metadata_props=[{"key": b"ir_version", "value": b"mine"}]))
    assert sorted(map(str, model.metadata.values())) == ["10", "21", "mine"]
    twice = mltool.load(gguf_file([], [("a", 0, b"\1"), ("a", 0, b"\2")]))
    assert (list(twice.metadata.values()), "more than once" in twice.warnings[0]) == ([1, 2], True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_config_of_a_folder_is_metadata(write, encoding):
    config = {"vocab_size": 7, "rope": {"theta": 1e4, "factor": None}, "layers": [{"a": [1, 2]}], "empty": {}}
    write("m/config.json", json.dumps(config, indent=1).replace("\n", "\r\n").encode(encoding))
    path = write("m/model.safetensors", safetensors_file({"w": normal(2)}, {"format": "pt"}))
    assert mltool.load(path.parent).metadata == {
        "format": "pt",
        "config.vocab_size": 7,
        "config.rope.theta": 1e4,
        "config.rope.factor": None,
        "config.layers.0.a": [1, 2],
        "config.empty": [],
    }
    assert mltool.summarize(path.parent).settings == {"config.vocab_size": 7}


@pytest.mark.parametrize("content", [b"{", b"[1]", "{}".encode("utf-16"), b"[" * 100_000])
def test_a_bad_config_is_named_and_spoils_nothing_else(write, content):
    write("m/config.json", content)
    result = run("inspect-tensor", write("m/model.safetensors", safetensors_file({"w": normal(2)})).parent)
    assert (result.status, "config.json is left out" in result.err) == (0, True)


def test_a_full_summary_sees_metadata_and_activation_scales(write):
    def full(content):
        return run("summary", write("model", content), "--full").out

    def quantized(scale):
        nodes = [onnx_node("QuantizeLinear", ["x", "s"], "q")]
        return full(onnx_model(nodes, {"s": np.float32(scale)}))

    def vocabulary(last):
        tokens = struct.pack("<IQ", 8, 99) + gguf_text("a") * 98 + gguf_text(last)
        return full(gguf_file([], [("tokens", 9, tokens)]))

    assert vocabulary("b") == vocabulary("b") != vocabulary("c")
    assert "-> q scale=0.5" in quantized(0.5)


def test_tensorflow_types_come_from_the_definition():
    nodes = (
        const("c", [1.0]),
        ("top", "TopKV2", ["c", "k"], {"T": "float16"}),
        ("own", "MyOp", ["top:1"], {"T": "int8"}),
    )
    model = mltool.load(graph(*nodes))
    assert [value.dtype for value in model.node("top").outputs] == ["float16", "int32"]
    assert (model.node("own").roles, model.node("own").outputs[0].dtype) == ((None,), None)
