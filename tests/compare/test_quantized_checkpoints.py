"""Quantized safetensors against their source, and against each other."""

import numpy as np
import pytest

from tests import quantized_files as q
from tests.commands import run
from tests.quantized_files import BF16, LAYERS, Layer, W, saved

SOURCE = Layer({"m.weight": W.astype(BF16)}, None)
ONE = np.ones(1, np.float32)


@pytest.fixture
def diff(tmp_path):
    def compare(expected, actual, *flags, converted=True):
        folders = saved(tmp_path / "expected", expected), saved(tmp_path / "actual", actual)
        result = run("diff-const", *folders, "--json", *["--allow-converted"] * converted, *flags)
        for folder in folders:
            (folder / "config.json").unlink(missing_ok=True)
        return result

    return compare


def failing(result):
    return [row["expected"] or row["actual"] for row in result.rows if not row["ok"]]


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("elements", [40, 1 << 16])
def test_plain_rounding_is_explained(diff, chunk_size, name, elements):
    chunk_size(elements)
    result = diff(SOURCE, LAYERS[name], "--strict")
    assert (result.status, result.rows[0]["status"], result.rows[0]["elements"]) == (0, "converted", W.size)
    assert diff(SOURCE, LAYERS[name], converted=False).status == 1


@pytest.mark.parametrize("name", LAYERS)
def test_one_wrong_element_fails(diff, name):
    moved = W.copy()
    moved[3, 7] += 0.25
    result = diff(Layer({"m.weight": moved}, None), LAYERS[name])
    assert (result.status, result.rows[0]["mismatches"], result.rows[0]["first"]["index"]) == (1, 1, [3, 7])


@pytest.mark.parametrize("name", LAYERS)
def test_either_side_may_be_quantized(diff, name):
    assert diff(LAYERS[name], SOURCE).status == 0
    for other in ("packed", "fp8", "nf4, nested", "int8"):
        assert diff(LAYERS[other], LAYERS[name]).status == 0


@pytest.mark.parametrize("name", LAYERS)
def test_a_model_equals_itself_and_one_bit_of_any_part_is_seen(diff, name):
    layer = LAYERS[name].changed(input_scale=ONE)
    assert {row["status"] for row in diff(layer, layer, converted=False).rows} == {"equal"}
    for key, array in layer.tensors.items():
        data = bytearray(array.tobytes())
        data[0] ^= 1
        changed = layer._replace(tensors=layer.tensors | {key: np.frombuffer(data, array.dtype).reshape(array.shape)})
        assert diff(layer, changed).status != 0, key


def test_the_experts_of_gpt_oss(diff):
    stack = q.weight(128, 64).reshape(2, 64, 64)
    source = Layer({"m.up": stack}, None)
    assert diff(source, q.gpt_oss(stack)).status == 0
    assert failing(diff(source, q.gpt_oss(stack[::-1]))) == ["m.up"]


def test_a_palette_allows_half_the_gap_to_a_neighbour(diff):
    layer = LAYERS["nf4"]
    # The last block has the scale 1, and the gap below its last entry is 0.277.
    for value, status in ((1 - 0.13, 0), (1 - 0.16, 1), (1.16, 1)):
        source = W.copy()
        source[-1, -1] = value
        assert diff(Layer({"m.weight": source}, None), layer).status == status


def test_mxfp4_clips_by_less_than_a_step(diff):
    source = W.copy()
    source[-1, -1] = 7.9 / 4
    layer = q.mxfp4(source)
    assert (layer.values[-1, -1], diff(Layer({"m.weight": source}, None), layer).status) == (6 / 4, 0)
    source[-1, -1] = 8.3 / 4
    assert diff(Layer({"m.weight": source}, None), layer).status == 1


def test_the_next_float8_is_a_difference_under_the_same_scales(diff):
    layer = LAYERS["fp8"]
    before, after = (layer.tensors["m.weight"].copy() for _ in range(2))
    before[0, 0], after[0, 0] = 1, 0.9375
    assert failing(diff(layer.changed(weight=before), layer.changed(weight=after))) == ["m.weight"]


def test_the_version_of_gptq_is_worth_a_step(diff):
    layer = LAYERS["gptq"]
    assert failing(diff(layer, layer.configured(checkpoint_format="gptq_v2"))) == ["m.qweight"]
    assert diff(layer, q.gptq(W, version="gptq_v2")).status == 0


def test_the_order_of_groups_belongs_to_the_weight(diff):
    layer = LAYERS["gptq, reordered"]
    assert failing(diff(layer, layer.changed(g_idx=np.sort(layer.tensors["m.g_idx"])), "m.weight")) == ["m.qweight"]


def _with_a_coarse_row(layer, codes, scale, zero_code, factor):
    """The first row is all zero, which is within half of the step that it now claims."""
    tensors = {name: array.copy() for name, array in layer.tensors.items()}
    tensors[codes][0] = zero_code
    tensors[scale][0] *= factor
    return layer._replace(tensors=tensors)


def test_a_file_does_not_choose_its_tolerance_by_its_scales(diff):
    eights = np.uint32(0x88888888).view(np.int32)
    first_block = np.arange(24) == 0
    for layer in (
        _with_a_coarse_row(LAYERS["packed"], "m.weight_packed", "m.weight_scale", eights, 100),
        q.bnb4(W, widen=np.where(first_block, 100, 1)),
        q.mxfp4(W, extra_exponent=3 * (np.arange(16) == 0)[:, None]),
    ):
        assert failing(diff(SOURCE, layer)) == ["m.weight"]


def test_nor_by_the_subnormals_of_float8(diff):
    source = W.copy()
    source[0] /= 16
    layer = _with_a_coarse_row(q.compressed_fp8(source, "channel"), "m.weight", "m.weight_scale", 0, 1e7)
    assert diff(Layer({"m.weight": source}, None), layer).status == 1


def test_nor_by_its_nested_scales(diff):
    layer, source = LAYERS["nf4, nested"], W.copy()
    source[0, 0] += 0.1
    tensors = layer.tensors
    layer = layer.changed(
        weight__nested_absmax=tensors["m.weight.nested_absmax"] * 1024,
        weight__nested_quant_map=tensors["m.weight.nested_quant_map"] / 1024,
    )
    assert [diff(Layer({"m.weight": each}, None), layer).status for each in (W, source)] == [0, 1]


def test_a_row_that_is_next_to_zero_may_lose_its_scale(diff):
    layer = _with_a_coarse_row(LAYERS["int8"], "m.weight", "m.weight_scale", 0, 0)
    for size, status in ((1e-5, 0), (1e-4, 1)):
        source = W.copy()
        source[0] = size
        assert diff(Layer({"m.weight": source}, None), layer).status == status


def test_an_asymmetric_quantizer_may_work_in_bfloat16(diff):
    w = (q.weight(256, 64) + 0.07).astype(BF16)
    low, high = np.minimum(w.min(1), BF16(0))[:, None], w.max(1)[:, None]
    scale = (high - low) / BF16(255)
    zero = np.round((BF16(-128) - low / scale).astype(float)).clip(-128, 127)
    codes = np.round((w / scale + zero.astype(BF16)).astype(float)).clip(-128, 127)
    layer = LAYERS["int8, asymmetric"].changed(
        weight=codes.astype(np.int8), weight_scale=scale, weight_zero_point=zero.astype(np.int8)
    )
    assert diff(Layer({"m.weight": w}, None), layer).status == 0


def test_weights_that_were_moved_on_purpose_need_a_tolerance(diff):
    layer = q.gptq(W + np.random.default_rng(2).normal(0, 0.005, W.shape))
    assert [diff(SOURCE, layer, *flags).status for flags in ([], ["--rel-l2", 0.25])] == [1, 0]


def test_scales_are_harmless_only_when_they_are_in_use(diff):
    layer = LAYERS["fp8"].changed(input_scale=ONE / 2, attention__k_scale=ONE / 2)
    assert failing(diff(SOURCE, layer)) == ["m.attention.k_scale"]
    layer = layer.configured(kv_cache_scheme={"num_bits": 8})
    assert diff(SOURCE, layer, "--strict").status == 0
    assert failing(diff(layer, layer.changed(attention__k_scale=ONE / 4))) == ["m.attention.k_scale"]
    assert failing(diff(SOURCE, layer.changed(other__weight_scale=ONE / 2))) == ["m.other.weight_scale"]


def test_an_unknown_layout_is_compared_with_its_like_as_it_is_stored(diff):
    known = LAYERS["gptq"]
    unknown = known.configured(quant_method="new")
    assert diff(unknown, unknown, converted=False).status == 0
    assert failing(diff(unknown, unknown.changed(scales=unknown.tensors["m.scales"] * 2))) == ["m.scales"]
    assert diff(unknown, unknown.changed(g_idx=None)).status == 2
    assert diff(known, known._replace(config=None), converted=False).status == 0
    assert diff(known, unknown).status == 2


def test_codes_under_names_that_are_not_known_are_named_once(diff):
    layer = Layer({f"{name}.W_q": np.ones((8, 96), np.uint8) for name in "mn"}, {"quant_method": "hqq"})
    result = diff(SOURCE, layer)
    assert (result.status, result.err.count('quant_method is "hqq"')) == (2, 1)


@pytest.mark.parametrize("scale", [0, np.nan])
def test_a_scale_of_activations_must_be_usable(diff, scale):
    assert failing(diff(SOURCE, LAYERS["fp8"].changed(input_scale=ONE * scale))) == ["m.input_scale"]


def with_groups(layer, *groups):
    """Each is its targets, and what else differs from the layer's own group."""
    own = layer.config["config_groups"]["a"]
    return layer.configured(config_groups={str(at): own | group for at, group in enumerate(groups)})


PACKED = LAYERS["packed"]
EIGHT_BITS = {"weights": LAYERS["packed, 8 bits"].config["config_groups"]["a"]["weights"]}


@pytest.mark.parametrize(
    "layer",
    [
        PACKED.configured(ignore=["m"]),
        PACKED.configured(ignore=["re:(?!x)", "re:[lm]$"]),
        with_groups(PACKED, {"targets": ["Linear"]}, {"targets": ["re:m"], **EIGHT_BITS}),
    ],
)
def test_a_layer_that_the_config_would_load_in_another_form_fails(diff, layer):
    assert diff(SOURCE, layer).rows[0]["cause"] == "config"
    assert diff(layer, layer, "--strict").status == 0


@pytest.mark.parametrize(
    ("layer", "doubt"),
    [
        (with_groups(PACKED, {"targets": ["Linear"]}).configured(ignore=["mm", "re:.m"]), ""),
        (with_groups(PACKED, {"targets": ["m"]}, {"targets": ["Linear"], **EIGHT_BITS}), ""),
        (with_groups(PACKED, {"targets": ["n"]}, {"targets": ["Linear"], **EIGHT_BITS}), "among its targets"),
        (PACKED.configured(quantization_status="initialized"), "quantization_status"),
        (LAYERS["nf4"].configured(llm_int8_skip_modules=["m"]), "llm_int8_skip_modules"),
        (LAYERS["nf4"]._replace(config={}), "no quantization_config"),
    ],
)
def test_a_config_that_may_not_mean_the_layer_is_a_doubt(diff, layer, doubt):
    assert diff(SOURCE, layer).status == 0
    result = diff(SOURCE, layer, "--strict")
    assert (result.status, doubt in (result.rows[0]["doubt"] or "")) == (int(bool(doubt)), True)


def test_a_head_in_floats_must_be_ignored(diff):
    head = {"lm_head.weight": q.weight(seed=3)}
    source = SOURCE._replace(tensors=SOURCE.tensors | head)
    layer = with_groups(PACKED._replace(tensors=PACKED.tensors | head), {"targets": ["Linear"]})
    assert failing(diff(source, layer, "--strict")) == ["lm_head.weight"]
    assert diff(source, layer.configured(ignore=["lm_head"]), "--strict").status == 0


def test_zero_points_count_only_if_the_config_says_so(diff):
    layer = LAYERS["int8, asymmetric"]
    symmetric = with_groups(layer, {"weights": LAYERS["int8"].config["config_groups"]["a"]["weights"]})
    assert failing(diff(SOURCE, symmetric)) == ["m.weight"]


def test_nvfp4_needs_the_overall_scale_of_its_input(diff):
    layer = with_groups(LAYERS["nvfp4"], {"input_activations": {"dynamic": "local"}})
    assert [diff(SOURCE, each).status for each in (layer, layer.changed(input_global_scale=ONE))] == [2, 0]


def test_a_tolerance_is_advised_for_gptq(tmp_path):
    layer = q.gptq(W + np.random.default_rng(2).normal(0, 0.0015, W.shape))
    result = run("diff-const", saved(tmp_path / "a", SOURCE), saved(tmp_path / "b", layer), "--allow-converted")
    assert "--rel-l2" in result.err
