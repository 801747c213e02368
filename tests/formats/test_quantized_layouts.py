"""Quantized safetensors: what each layout decodes to, and what is said of one that cannot be decoded."""

import json
import random

import numpy as np
import pytest

from mltool.formats.quantized import columns
from tests import quantized_files as q
from tests.commands import run
from tests.quantized_files import LAYERS, Layer, W, saved


def decoded(path, name="m.weight", *flags):
    result = run("inspect-tensor", path, name, "--dequantize", "--json", "--max-values", 100000, *flags)
    assert (result.status, result.err) == (0, "")
    (row,) = result.rows
    assert row["dtype"] == "float32"
    return np.array(row["values"], float).reshape(row["shape"])


def assert_decodes(path, wanted, name="m.weight"):
    np.testing.assert_allclose(decoded(path, name), wanted, rtol=1e-6, strict=False)


def refusal(path):
    result = run("inspect-tensor", path, "m.weight", "--dequantize", "--stats")
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    return result.err


def with_state(layer, **state):
    name = "m.weight.quant_state.bitsandbytes__nf4"
    return layer._replace(tensors=layer.tensors | {name: q.state_of(**json.loads(bytes(layer.tensors[name])) | state)})


@pytest.mark.parametrize("name", LAYERS)
def test_a_layout_gives_its_weight_in_any_pieces(tmp_path, chunk_size, monkeypatch, name):
    layer = LAYERS[name]
    monkeypatch.setattr(columns, "BAND", 60)
    assert_decodes(saved(tmp_path, layer), layer.values)
    part = decoded(tmp_path, "m.weight", "--slice", "3:14, 5:70")
    np.testing.assert_allclose(part, layer.values[3:14, 5:70], rtol=1e-6)
    chunk_size(250)
    assert run("inspect-tensor", tmp_path, "m.weight", "--dequantize", "--save", tmp_path / "w.npz").status == 0
    np.testing.assert_allclose(np.load(tmp_path / "w.npz")["m.weight"], layer.values, rtol=1e-6)


def test_one_word_by_hand(tmp_path):
    word, ones = np.array([[0x76543210]], np.int32), np.ones((1, 8), np.float16)
    config = {"quant_method": "awq", "group_size": -1}
    layer = Layer({"m.qweight": word, "m.qzeros": 0 * word, "m.scales": ones}, config)
    assert decoded(saved(tmp_path, layer)).T.tolist() == [[0, 4, 1, 5, 2, 6, 3, 7]]
    layer = layer.changed(qweight=word.repeat(8, 1)).configured(quant_method="gptq", bits=4)
    assert decoded(saved(tmp_path, layer))[0].tolist() == [-1, 0, 1, 2, 3, 4, 5, 6]


def test_the_experts_of_gpt_oss_are_transposed(tmp_path):
    layer = q.gpt_oss(q.weight(128, 6).reshape(2, 64, 6))
    assert_decodes(saved(tmp_path, layer), layer.values, "m.up")


def test_a_last_word_or_group_may_be_short(tmp_path):
    layer = q.packed(q.weight(5, 43), symmetric=False)
    assert_decodes(saved(tmp_path, layer), layer.values)


def test_bitsandbytes_may_store_its_bytes_as_floats(tmp_path):
    source = W.copy()
    source[0, :4] = 1  # Four codes of 15 are a NaN in bfloat16.
    layer = q.bnb4(source)
    data = layer.tensors["m.weight"].reshape(-1).view(q.BF16)[:, None]
    assert np.isnan(data.astype(np.float32)).any()
    assert_decodes(saved(tmp_path, layer.changed(weight=data)), layer.values)
    assert run("check", tmp_path).status == 0


def test_a_layer_has_the_scheme_that_fits_it(tmp_path):
    layer, other = LAYERS["packed"], LAYERS["fp8 by block"].config
    groups = {"first": other["config_groups"]["a"] | {"format": other["format"]}}
    groups["second"] = layer.config["config_groups"]["a"] | {"format": "pack-quantized"}
    assert_decodes(saved(tmp_path, layer.configured(format="mixed-precision", config_groups=groups)), layer.values)


def test_the_file_or_the_index_may_be_given(tmp_path):
    layer = LAYERS["gptq v2"]
    assert_decodes(saved(tmp_path, layer) / "model.safetensors", layer.values)
    (tmp_path / "model.safetensors").unlink()
    places = {name: f"{number}.safetensors" for number, name in enumerate(layer.tensors)}
    for name, shard in places.items():
        (tmp_path / shard).write_bytes(q.file_of({name: layer.tensors[name]}))
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert_decodes(tmp_path / "model.safetensors.index.json", layer.values)
    (tmp_path / places["m.scales"]).unlink()
    assert "its scales cannot be read" in refusal(tmp_path)


@pytest.mark.parametrize("name", ["nf4, nested", "bitsandbytes int8", "fp8 by channel", "fp8 by tensor"])
def test_tensors_that_leave_no_doubt_need_no_config(tmp_path, name):
    assert_decodes(saved(tmp_path, LAYERS[name]._replace(config=None)), LAYERS[name].values)


@pytest.mark.parametrize("name", ["gptq", "awq", "packed", "fp8", "fp8 by block", "mxfp4"])
def test_other_layouts_are_not_guessed(tmp_path, name):
    assert "there is no config.json" in refusal(saved(tmp_path, LAYERS[name]._replace(config=None)))
    assert [run(*command, tmp_path).status for command in (["check"], ["summary", "--full"])] == [0, 0]
    assert "1 quantized layer is counted as stored" in run("summary", tmp_path).err
    assert run("summary", tmp_path, "--json").rows[0]["parameters"] is None


def test_the_stored_tensors_are_listed_as_they_are(tmp_path):
    layer = LAYERS["gptq"]
    rows = run("inspect-tensor", saved(tmp_path, layer), "--json", "--max-values", 2).rows
    listed = [(row["name"], row["dtype"], tuple(row["shape"])) for row in rows]
    assert listed == [(name, array.dtype.name, array.shape) for name, array in layer.tensors.items()]
    assert rows[0]["aliases"] == ["m.weight"]
    assert len(rows[0]["quantization"].pop("scale")) == 2
    assert rows[0]["quantization"] == {
        "zero_point": [8, 8],
        "axis": 1,
        "block_size": 32,
        "layout": "gptq",
        "dtype": "uint4",
        "shape": [16, 96],
        "blocks": [1, 32],
    }


def test_digests_do_not_depend_on_the_config(tmp_path):
    layer = LAYERS["gptq"]
    folders = saved(tmp_path / "a", layer), saved(tmp_path / "b", layer._replace(config=None))
    first, second = (run("summary", each, "--full", "--json").rows[0]["tensors"] for each in folders)
    assert first == second


@pytest.mark.parametrize("name", LAYERS)
def test_a_summary_counts_the_weight_and_not_the_scales(tmp_path, name):
    layer = LAYERS[name].changed(input_scale=np.ones(1, np.float32))
    (row,) = run("summary", saved(tmp_path, layer), "--by", "module", "--depth", 2, "--json").rows
    size = sum(array.nbytes for array in layer.tensors.values())
    assert [(each["name"], each["parameters"], each["bytes"]) for each in row["modules"]] == [("m", W.size, size)]
    assert row["parameters"] == row["quantized"][0]["parameters"] == W.size


def test_a_file_of_floats_does_not_read_the_config(tmp_path, monkeypatch):
    monkeypatch.delattr("mltool.formats.quantized.settings.read_settings")
    assert run("summary", saved(tmp_path, Layer({"m.weight": W}, {"quant_method": "gptq"}))).status == 0


GPTQ, PACKED, NF4 = LAYERS["gptq, reordered"], LAYERS["packed, asymmetric"], LAYERS["nf4, nested"]
REFUSED = {
    'quant_method is "hqq"': GPTQ.configured(quant_method="hqq"),
    'checkpoint_format is "marlin"': GPTQ.configured(checkpoint_format="marlin"),
    "should agree": GPTQ.configured(format="gptq_v2"),
    "bits is 3": GPTQ.configured(bits=3),
    "dynamic is": GPTQ.configured(dynamic={"+:m": {"bits": 8}}),
    "group_size should be a positive integer, but is 0": GPTQ.configured(group_size=0),
    "scales should have the shape [6, 16], but has [3, 16]": GPTQ.configured(group_size=16),
    "g_idx is missing": GPTQ.changed(g_idx=None),
    "groups from 0 to 2, but holds -1": GPTQ.changed(g_idx=GPTQ.tensors["m.g_idx"] - 1),
    "empty shape": GPTQ.changed(qweight=np.zeros((0, 16), np.int32)),
    'version is "gemv"': LAYERS["awq"].configured(version="gemv"),
    'format is "marlin-24"': PACKED.configured(format="marlin-24"),
    '"sparse-bitmask"': PACKED.configured(sparsity_config={"format": "sparse-bitmask"}),
    "weight_zero_point is missing": PACKED.changed(weight_zero_point=None),
    "weight_shape is [16, 1099511627776]": PACKED.changed(weight_shape=np.array([16, 1 << 40])),
    "weight_global_scale, which its layout does not call for": PACKED.changed(weight_global_scale=np.ones(1, "f4")),
    "codes of 4 bits, but one is": LAYERS["int8"]._replace(config=LAYERS["int4 in bytes"].config),
    "weight_scale should have the shape [16, 1], but has [1, 16]": LAYERS["int8"].changed(weight_scale=W[:, :1].T),
    "weight_scale_inv is missing": LAYERS["fp8"].changed(weight_scale_inv=None),
    "calls for an input_scale": LAYERS["fp8"].configured(activation_scheme="static"),
    "not the palette of nf4": NF4.changed(weight__quant_map=-q.NF4),
    "need 1,536 bytes, but 768 are stored": with_state(NF4, shape=[32, 96]),
    "should be at most 4096": with_state(NF4, blocksize=1 << 30),
    "nested_offset": with_state(NF4, nested_offset=10**400),
    "weight_format is 2": LAYERS["bitsandbytes int8"].changed(weight_format=np.array(2, np.uint8)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_decoded_is_named_and_never_compared_with_floats(tmp_path, message):
    folder = saved(tmp_path / "a", REFUSED[message])
    assert message in refusal(folder)
    result = run("diff-const", saved(tmp_path / "b", Layer({"m.weight": W}, None)), folder, "--allow-converted")
    assert (result.status, result.err.count(message)) == (2, 1)
    assert "different" not in result.out


def test_a_broken_config_is_named(tmp_path):
    (saved(tmp_path, GPTQ) / "config.json").write_text("[" * 100000)
    result = run("inspect-tensor", tmp_path / "model.safetensors", "m.weight", "--dequantize")
    assert (result.status, result.out) == (2, "")
    assert "config.json cannot be read" in result.err


def _spoiled(tree, rng):
    if isinstance(tree, dict) and tree and rng.random() < 0.9:
        key = rng.choice([*tree, "format", "strategy"])
        return tree | {key: _spoiled(tree.get(key), rng)}
    return rng.choice([None, True, 0, -1, 2, 8, 4.0, 1e400, 10**30, "", "group", [], [0, 1], [1, 1], [[]], {}])


@pytest.mark.parametrize("name", LAYERS)
def test_damage_ends_in_an_answer_or_our_own_error(tmp_path, name):
    rng, source = random.Random(name), saved(tmp_path / "source", Layer({"m.weight": W}, None))
    for _ in range(25):
        layer = LAYERS[name]
        key = rng.choice(list(layer.tensors))
        array = layer.tensors[key]
        noise = np.frombuffer(rng.randbytes(array.nbytes), array.dtype).reshape(array.shape)
        arrays = [noise, noise, array.T, array.reshape(-1), array[None], array[..., None], np.zeros((), array.dtype)]
        if rng.random() < 0.5:
            layer = layer._replace(config=_spoiled(layer.config, rng))
        else:
            layer = layer._replace(tensors=layer.tensors | {key: rng.choice([*arrays, np.zeros(array.shape, "u1")])})
        folder = saved(tmp_path / "spoiled", layer)
        run("inspect-tensor", folder, "--dequantize", "--stats", "--json")
        run("summary", folder)
        run("diff-const", source, folder, "--allow-converted")
        assert run("diff-const", folder, folder).status in (0, 2)
