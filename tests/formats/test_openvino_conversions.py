"""What OpenVINO's converter and NNCF really wrote, against its source and against what the runtime makes of it."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import mltool
from mltool.arrays.dequantization import dequantized
from tests.commands import FIXTURES, run
from tests.files import safetensors_file
from tests.fuzz_seeds.openvino import Net, fake_quantized

FOLDER = FIXTURES / "openvino"
DENSE, MIXED = FOLDER / "dense.safetensors", FOLDER / "mixed.safetensors"
KERNELS = dict(np.load(FOLDER / "kernels.npz"))
WEIGHTS = np.float32([[1, -1, 0.3], [0.5, 2, -0.7]])


def diff(expected, actual):
    return mltool.diff(expected, actual, allow_converted=True)


def with_changed(tmp_path, model, name, change):
    """A copy in which one constant of floats has other values."""
    path = shutil.copy(FOLDER / f"{model}.xml", tmp_path)
    weights = bytearray((FOLDER / f"{model}.bin").read_bytes())
    data = next(each for each in ElementTree.parse(path).iter("layer") if each.get("name") == name).find("data")
    place = slice(int(data.get("offset")), int(data.get("offset")) + int(data.get("size")))
    values = np.frombuffer(bytes(weights[place]), {"f16": np.float16, "f32": np.float32}[data.get("element_type")])
    weights[place] = change(values).astype(values.dtype).tobytes()
    (tmp_path / f"{model}.bin").write_bytes(weights)
    return path


@pytest.mark.parametrize("mode", KERNELS)
def test_compressed_weights_are_what_the_runtime_computes_with(mode):
    codes = max(mltool.load(FOLDER / f"{mode}.xml").constants, key=lambda each: each.elements)
    values = dequantized(codes, codes.find_quantization()).numpy()
    # The runtime may round a product to float16.
    np.testing.assert_allclose(values, KERNELS[mode], rtol=2.0**-10, atol=2.0**-22)


@pytest.mark.parametrize("model", [*KERNELS, "quantized", "fake_quantized"])
def test_each_compression_passes(model):
    assert diff(DENSE, FOLDER / f"{model}.xml").ok


@pytest.mark.parametrize("model", ["int8_asym", "int4_sym", "nf4", "fp8_e4m3"])
def test_scales_are_no_parameters(model):
    total = run("summary", "--by", "module", "--json", FOLDER / f"{model}.xml").out
    assert '"parameters": 1024' in total


def test_a_folded_kernel_belongs_to_the_module_of_its_norm():
    rows = run("summary", "--by", "module", FOLDER / "mixed_from_torch.xml").out.splitlines()
    assert any(row.startswith(f"module\tbatch_norm\t{4 * 3 * 3 + 4}\t") for row in rows)


@pytest.mark.parametrize(
    ("model", "scale", "factor"),
    [
        *((mode, "scale", 1.02) for mode in ("int8_asym", "int8_sym")),
        *((mode, "scale", 1.1) for mode in ("int4_asym", "int4_sym", "nf4", "cb4", "fp4", "fp8_e4m3")),
        ("nvfp4", "second_order_scale", 1.1),
    ],
)
def test_a_wrong_scale_fails(tmp_path, model, scale, factor):
    changed = with_changed(tmp_path, model, f"self.first.weight/{scale}", lambda values: values * factor)
    assert not diff(DENSE, changed).ok


def test_a_subnormal_scale_excuses_only_its_own_rounding(tmp_path):
    """Row 3 is a thousand times smaller than the others."""
    changed = with_changed(
        tmp_path, "int8_sym", "self.first.weight/scale", lambda v: v * (1 + (np.arange(32) == 3) / 8)
    )
    assert not diff(DENSE, changed).ok


@pytest.mark.parametrize(
    ("source", "model"),
    [(MIXED, "mixed_from_torch"), (MIXED, "mixed_from_onnx"), (FOLDER / "mixed.onnx", "mixed_from_onnx")],
)
def test_folds_groups_norms_and_recurrent_layers_pass_without_a_doubt(source, model):
    result = diff(source, FOLDER / f"{model}.xml")
    assert [(pair.expected, pair.doubt) for pair in result.pairs if pair.doubt or not pair.ok] == []


@pytest.mark.parametrize("name", ["lstm/aten::lstm/Concat", "lstm/aten::lstm/Concat_2", "gru/aten::gru/Concat"])
def test_gates_in_another_order_fail(tmp_path, name):
    changed = with_changed(tmp_path, "mixed_from_torch", f"__module.{name}", lambda values: np.roll(values, 3))
    assert not diff(MIXED, changed).ok


@pytest.mark.parametrize("source", [MIXED, FOLDER / "mixed.onnx"])
def test_the_last_two_biases_of_a_gru_may_not_be_exchanged(tmp_path, source):
    """Their sum is the same, but the reset gate stands between them."""
    name = next(each.name for each in mltool.load(FOLDER / "mixed_from_onnx.xml").constants if each.shape == (1, 12))
    changed = with_changed(tmp_path, "mixed_from_onnx", name, lambda v: v.reshape(4, 3)[[0, 1, 3, 2]])
    assert [pair.actual for pair in diff(source, changed).pairs if not pair.ok and pair.actual] == [name]


@pytest.mark.parametrize(
    ("gates", "kernels", "passes"), [("figo", "ih", True), ("ifgo", "ih", False), ("figo", "hi", False)]
)
def test_a_cell_reads_each_kernel_at_its_own_input(tmp_path, gates, kernels, passes):
    random = np.random.default_rng(0)
    shapes = {"weight_ih": (8, 2), "weight_hh": (8, 2), "bias_ih": (8,), "bias_hh": (8,)}
    cell = {word: random.normal(size=shape).astype(np.float32) for word, shape in shapes.items()}
    np.savez(tmp_path / "source.npz", **{f"cell.{word}": values for word, values in cell.items()})
    rows = [2 * "ifgo".index(gate) + unit for gate in gates for unit in range(2)]
    net = Net()
    inputs = [net.parameter(name, 1, 2) for name in "xhc"]
    inputs += [net.constant(f"self.cell.weight_{which}h", cell[f"weight_{which}h"][rows]) for which in kernels]
    inputs.append(net.constant("bias", (cell["bias_ih"] + cell["bias_hh"])[rows]))
    net.layer("Result", "y", net.layer("LSTMCell", "__module.cell/aten::lstm_cell/LSTMCell", *inputs))
    assert diff(tmp_path / "source.npz", net.save(tmp_path / "m.xml")).ok == passes


@pytest.mark.parametrize(("masked", "passes"), [(1, True), (2, False), (0, False)])
def test_a_decoders_relative_bias_may_be_looked_up_and_masked_ahead(tmp_path, masked, passes):
    """`masked` is the distance from a query to the first key that it may not see."""
    table = np.random.default_rng(0).normal(size=(32, 3)).astype(np.float32)
    kernel = np.arange(15, dtype=np.float32).reshape(5, 3)
    np.savez(tmp_path / "source.npz", w=kernel, **{"decoder.attention.relative_attention_bias.weight": table})
    ahead = np.arange(5) - np.arange(5)[:, None]
    bias = np.where(ahead >= masked, -65504, table.T[:, np.maximum(-ahead, 0)]).astype(np.float16)
    net = Net()
    products = net.product("products", net.parameter("x", 3, 5, 3), net.constant("w", kernel))
    scores = net.layer("Add", "scores", products, net.convert(net.constant("Where_1", bias)))
    net.layer("Result", "y", net.layer("SoftMax", "weights", scores))
    assert diff(tmp_path / "source.npz", net.save(tmp_path / "m.xml")).ok == passes


def test_height_and_width_of_a_grouped_kernel_may_not_be_exchanged(tmp_path):
    kernel = next(each for each in mltool.load(FOLDER / "mixed_from_torch.xml").constants if each.shape[-2:] == (3, 3))
    changed = with_changed(tmp_path, "mixed_from_torch", kernel.name, lambda v: v.reshape(-1, 3, 3).swapaxes(1, 2))
    assert not diff(MIXED, changed).ok


@pytest.mark.parametrize(
    ("input_range", "output_range", "cause"),
    [
        ((-2, 2), (-2, 2), None),
        (([[-1], [-2]], [[1], [2]]), ([[-1], [-2]], [[1], [2]]), None),
        (([[-2], [-1]], [[2], [1]]), ([[-2], [-1]], [[2], [1]]), "clipped"),
        ((-200, 200), (-200, 200), "coarse"),
        ((-2, 2), (-4, 4), "scales"),
        (([[-1, -1, 0.2]], [[1, 2, 2]]), ([[-1, -1, 0.2]], [[1, 2, 2]]), "clipped"),
    ],
)
def test_a_fake_quantize_may_only_round(tmp_path, input_range, output_range, cause):
    np.savez(tmp_path / "source.npz", w=WEIGHTS)
    path = fake_quantized(WEIGHTS, input_range, output_range).save(tmp_path / "m.xml")
    (pair,) = (pair for pair in diff(tmp_path / "source.npz", path).pairs if pair.expected)
    assert (pair.ok, pair.cause) == (cause is None, cause)


def test_what_a_graph_computes_from_constants_may_be_folded(tmp_path):
    def save(name, kernel_in):
        net = Net()
        net.layer("Result", "y", net.product("product", net.parameter("x", 1, 3), kernel_in(net)))
        return net.save(tmp_path / name)

    def computed(net):
        moved = net.layer("Transpose", "t", net.constant("w", WEIGHTS.T.copy()), net.constant("o", np.int64([1, 0])))
        return net.layer("Multiply", "scaled", moved, net.constant("g", np.float32([[2], [3]])))

    source = save("source.xml", computed)
    assert diff(source, save("right.xml", lambda net: net.constant("k", WEIGHTS * np.float32([[2], [3]])))).ok
    assert not diff(source, save("wrong.xml", lambda net: net.constant("k", WEIGHTS * np.float32([[3], [2]])))).ok


def scaled_twice(path, scale, factor=None):
    net = Net()
    value = net.layer("Multiply", "/decoder/final_layer_norm/Mul", net.parameter("x", 1, 4), net.constant("g", scale))
    if factor:
        value = net.layer("Multiply", "/Mul", value, net.constant("factor", np.float32(factor)))
    net.layer("Result", "y", value)
    return net.save(path)


def test_two_multiplications_may_become_one(tmp_path):
    scale = np.float32([1, 2, 3, 5])
    source = scaled_twice(tmp_path / "source.xml", scale, 0.5)
    assert diff(source, scaled_twice(tmp_path / "merged.xml", scale / 2)).ok
    assert not diff(source, scaled_twice(tmp_path / "twice.xml", scale / 2, 0.5)).ok
    assert not diff(source, scaled_twice(tmp_path / "other.xml", scale / 4)).ok


@pytest.mark.parametrize("is_tied", [True, False])
def test_the_last_norm_of_t5_may_hold_the_factor_of_a_tied_head(tmp_path, write, is_tied):
    scale = np.float32([1, 2, 3, 5])
    write("t5/config.json", json.dumps({"model_type": "t5", "tie_word_embeddings": is_tied}))
    write("t5/model.safetensors", safetensors_file({"decoder.final_layer_norm.weight": scale}))
    assert diff(tmp_path / "t5", scaled_twice(tmp_path / "m.xml", scale / 2)).ok == is_tied


@pytest.mark.parametrize(("number", "passes"), [(100, True), (300, False)])
def test_a_conversion_to_a_type_that_lacks_a_value_is_not_followed(tmp_path, number, passes):
    indices, gains = np.int64([[1, number, 7], [2, 0, 4]]), np.float32([[2], [3]])
    source, folded = Net(), Net()
    narrow = source.layer("Convert", "narrow", source.constant("w", indices), destination_type="i8")
    floats = source.layer("Convert", "floats", narrow, destination_type="f32")
    kernel = source.layer("Multiply", "scaled", floats, source.constant("g", gains))
    for net, weights in ((source, kernel), (folded, folded.constant("k", np.float32(indices * gains)))):
        net.layer("Result", "y", net.product("product", net.parameter("x", 1, 3), weights))
    assert diff(source.save(tmp_path / "source.xml"), folded.save(tmp_path / "folded.xml")).ok == passes
