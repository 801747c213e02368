"""Input at a limit of docs/limits.md is read, and input just past it is refused. Large limits are lowered for that."""

import io
import json
import pickle
import struct

import numpy as np
import pytest

import mltool
from mltool import limits
from mltool.files import standard_input
from mltool.formats.protobuf.wire import varint
from mltool.formulas.language import Formula
from tests.commands import run
from tests.files import gguf_file, onnx_model, onnx_node, saved_by, text_const, with_header


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def nested_text(depth):
    return ('node { name: "a" op: "A" ' + "other { " * (depth - 1) + "b: 1" + "}" * depth).encode()


def nested_binary(depth):
    """A node, and then in turn an entry of its attributes, that one's value, and a function in the value."""
    content = b""
    for level in range(depth, 1, -1):
        content = field(5 if level == 2 else (2, 10, 2)[level % 3], content)
    return field(1, field(1, b"a") + field(2, b"A") + content)


def nested_gguf(depth):
    innermost = struct.pack("<IQ", 0, 0)
    return gguf_file([], [("key", 9, struct.pack("<IQ", 9, 1) * (depth - 1) + innermost)])


def nested_pickle(depth):
    content = np.ones(2)
    for _ in range(depth - 1):
        content = {"a": content}
    return pickle.dumps(content)


def of_rank(rank):
    shape = [2, *[1] * (rank - 2), 2]
    return with_header(json.dumps({"w": {"dtype": "U8", "shape": shape, "data_offsets": [0, 4]}}), bytes(4))


def filled(elements):
    return text_const("w", f"dtype: DT_FLOAT tensor_shape {{ dim {{ size: {elements} }} }} float_val: 2").encode()


@pytest.mark.parametrize(
    ("make", "most", "said"),
    [
        (nested_text, limits.NESTING, "100 deep"),
        (nested_binary, limits.NESTING, "100 deep"),
        (nested_gguf, limits.NESTING, "100 deep"),
        (nested_pickle, limits.NESTING, "limit of 100"),
        (of_rank, limits.RANK, "limit of 64"),
        (filled, limits.ELEMENTS, "more elements than"),
    ],
)
@pytest.mark.parametrize(
    "command", [("inspect-tensor", "F", "--stats"), ("summary", "F", "--full"), ("diff", "F", "F")]
)
def test_a_file_at_a_limit_and_past_it(make, most, said, command, write):
    at, past = (
        run(*(write("model", make(size)) if word == "F" else word for word in command)) for size in (most, most + 1)
    )
    assert at.status < 2, at.err
    assert (past.status, said in past.err) == (2, True), past.err


def padded_safetensors(size):
    return with_header("{}".ljust(size))


def padded_gguf(size):
    return gguf_file([], [("k" * (size - 37), 0, b"\1")])


def padded_text(size):
    return b'node { name: "a" op: "A" }'.ljust(size)


def padded_onnx(size):
    def named(length):
        return onnx_model([onnx_node("Relu", ["x"], "y", "n" * length)])

    return named(500 + size - len(named(500)))


def compressed(size):
    return saved_by(np.savez_compressed, w=np.ones(size - 128, np.uint8))


@pytest.mark.parametrize(
    ("limit", "make"),
    [
        ("HEADER_BYTES", padded_safetensors),
        ("HEADER_BYTES", padded_gguf),
        ("TEXT_BYTES", padded_text),
        ("STRUCTURE_BYTES", padded_onnx),
        ("INFLATED_BYTES", compressed),
    ],
)
def test_bytes_at_a_limit_and_past_it(limit, make, write, monkeypatch):
    monkeypatch.setattr(limits, limit, 600)
    at, past = (run("summary", write("model", make(size)), "--full") for size in (600, 601))
    assert at.status == 0, at.err
    assert (past.status, "past the limit" in past.err) == (2, True), past.err


def test_a_pipe_at_its_limit_and_past_it(monkeypatch):
    monkeypatch.setattr(limits, "PIPED_BYTES", 600)
    assert standard_input.drain(io.BytesIO(bytes(600))).size == 600
    with pytest.raises(mltool.MltoolError, match="past the limit"):
        standard_input.drain(io.BytesIO(bytes(601)))


@pytest.mark.parametrize(("limit", "flag"), [("EXPANDED_ELEMENTS", "--save"), ("PRINTED_VALUES", "--max-values")])
def test_elements_at_a_limit_and_past_it(limit, flag, write, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, 600)
    argument = tmp_path / "out.npy" if flag == "--save" else 1000
    at, past = (run("inspect-tensor", write("model", filled(size)), "w", flag, argument) for size in (600, 601))
    assert at.status == 0, at.err
    assert (past.status, "past the limit of 600" in past.err) == (2, True), past.err


@pytest.mark.parametrize(
    "make",
    [
        lambda depth: "_(" * (depth - 1) + "_" + ")" * (depth - 1),
        lambda depth: "Upstream(" * (depth - 2) + "(x := _)" + ")" * (depth - 2),
        lambda depth: "Through(_, " * (depth - 2) + "(x := _)" + ")" * (depth - 2),
        lambda depth: "Through(_, " * (depth - 2) + "~Relu" + ")" * (depth - 2),
    ],
)
def test_a_pattern_at_its_depth_and_past_it(make):
    loop = b'node { name: "a" op: "A" input: "a" }'
    assert len(mltool.match(make(limits.PATTERN_NESTING), loop)) == 1
    with pytest.raises(mltool.MltoolError, match="more than 60 deep"):
        mltool.match(make(limits.PATTERN_NESTING + 1), loop)


@pytest.mark.parametrize(
    "make",
    [
        lambda depth: " + ".join(['"w"'] * depth),
        lambda depth: '"w"' + ".T" * (depth - 1),
        lambda depth: "sqrt(" * (depth - 1) + '"w"' + ")" * (depth - 1),
    ],
)
def test_a_formula_at_its_depth_and_past_it(make, write):
    weights = {"w": np.zeros(2)}
    path = write("map.toml", f"[[map]]\nactual = 'w'\nexpected = '{make(limits.FORMULA_NESTING)}'")
    assert mltool.diff(weights, weights, map=path, allow_converted=True).ok
    with pytest.raises(mltool.MltoolError, match="more than 60 deep"):
        Formula(make(limits.FORMULA_NESTING + 1))


def test_a_fill_is_not_expanded_without_limit_for_a_formula(write, monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_ELEMENTS", 1000)
    path = write("w.pbtxt", text_const("w", "dtype: DT_FLOAT tensor_shape { dim { size: 2000 } } float_val: 2"))
    doubled = write("map.toml", '[[map]]\nactual = "w"\nexpected = \'"w" * 1\'')
    result = run("diff-const", path, path, "--map", doubled, "--allow-converted")
    assert (result.status, "would be expanded to 2,000 elements" in result.err) == (2, True)
