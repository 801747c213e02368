"""A torch model against what coremltools made of it. A fault is planted in the source, which comes to the same."""

import pickle

import numpy as np
import pytest

import mltool
from tests.commands import FIXTURES, run
from tests.files import normal, onnx_model, onnx_node, safetensors_file

FOLDER = FIXTURES / "coreml"
SOURCE = {each.name: each.numpy() for each in mltool.load(FOLDER / "net.safetensors").constants}
TARGETS = {"net.mlpackage": (), "classifier.mlmodel": (), "net_palette.mlpackage": ("--rel-l2", "0.1")}


@pytest.fixture
def compare(write):
    def compared(source, target, *flags):
        path = write("source", source if isinstance(source, bytes) else safetensors_file(source))
        return run("diff-const", path, FOLDER / target, "--allow-converted", "--json", *flags)

    return compared


def failing(result):
    return {row["expected"] for row in result.rows if not row["ok"]}


def doubted(result):
    return {row["expected"] for row in result.rows if row["doubt"]}


def transposed(name):
    return SOURCE | {name: SOURCE[name].swapaxes(0, 1).copy()}


def exchanged(*pairs):
    return SOURCE | {one: SOURCE[other] for pair in pairs for one, other in (pair, pair[::-1])}


@pytest.mark.parametrize(("target", "flags"), TARGETS.items())
class TestEachTarget:
    def test_it_passes(self, compare, target, flags):
        assert compare(SOURCE, target, *flags).status == 0

    def test_a_kernel_with_its_channels_exchanged(self, compare, target, flags):
        assert failing(compare(transposed("up.weight"), target, *flags)) == {"up.weight"}

    def test_where_all_matrices_are_square_their_layout_is_a_doubt(self, compare, target, flags):
        assert "first_layer.weight" in doubted(compare(transposed("first_layer.weight"), target, *flags))

    def test_another_norm(self, compare, target, flags):
        source = SOURCE | {"norm.running_var": SOURCE["norm.running_var"] * 2}
        assert "stem.weight" in failing(compare(source, target, *flags))


def test_a_palette_explains_no_error(compare):
    kernels = {name for name, values in SOURCE.items() if values.ndim > 1}
    assert kernels <= failing(compare(SOURCE, "net_palette.mlpackage"))


@pytest.mark.parametrize("prefix", ["", "state_dict.module._orig_mod."])
def test_whole_layers_that_were_exchanged_are_told_by_their_names(compare, prefix):
    pairs = [(f"first_layer.{part}", f"second_layer.{part}") for part in ("weight", "bias")]
    checkpoint = {prefix + name: values for name, values in exchanged(*pairs).items()}
    result = compare(pickle.dumps(checkpoint), "net.mlpackage")
    assert failing(result) == {prefix + name for pair in pairs for name in pair}


def test_a_network_has_no_names_so_such_an_exchange_is_a_doubt(compare):
    source = exchanged(*((f"first_layer.{part}", f"second_layer.{part}") for part in ("weight", "bias")))
    assert doubted(compare(source, "classifier.mlmodel")) == {"first_layer.weight", "second_layer.weight"}


def test_a_compressed_model_keeps_its_names():
    result = mltool.diff(FOLDER / "net.mlpackage", FOLDER / "net_palette.mlpackage", allow_converted=True)
    pairs = {pair.expected: pair.actual for pair in result.pairs if not pair.ok}
    assert pairs["up_weight_to_fp16"] == "up_weight_to_fp16_palettized"
    assert len(pairs) == 4


@pytest.mark.parametrize(("code", "steps", "passes"), [(0, -0.7, True), (0, -0.95, False), (100, -0.7, False)])
def test_a_range_that_was_found_in_float16_may_fall_a_little_short(code, steps, passes):
    """float16 explains 0.5 + 128 / 1024 of a step anywhere, and 255 / 1024 more at an end of the range."""
    codes, step = np.uint8([[code, 255, 3], [60, 200, 130]]), 2.0**-7
    source = (codes - np.float32(128)) * np.float32(step)
    source[0, 0] += steps * step
    stored = {"w": codes, "scale": np.array(step, np.float16), "zero": np.array(128, np.uint8)}
    nodes = [onnx_node("DequantizeLinear", list(stored), "real"), onnx_node("MatMul", ["x", "real"], "y")]
    assert mltool.diff({"w": source}, onnx_model(nodes, stored, ["y"]), allow_converted=True).ok == passes


def test_a_name_that_starts_with_a_digit():
    first, second = normal(4, 4), normal(4, 4, seed=1)
    source = {"0.weight": first, "2.weight": second, "4.weight": first + 1}
    converted = {"var_0_weight_to_fp16": second, "var_2_weight_to_fp16": first, "var_4_weight_to_fp16": first + 1}
    result = mltool.diff(source, converted, allow_converted=True)
    assert {pair.expected for pair in result.pairs if not pair.ok} == {"0.weight", "2.weight"}
