"""What exporters work out ahead about positions: rotary tables, sinusoids, and relative biases."""

import numpy as np
import pytest

from tests.compare.scenarios import changed, compared, drawn, explained, failures, net

LOOKED_UP = "only its values say which rows of the table were looked up"
INTERPOLATED = "only the values say how the table was interpolated"
UNEXPLAINED = "nothing in EXPECTED explains this new constant"
FC = drawn({"fc.weight": (5, 8)})
ROTATED = "Split x >a,b; Neg b; Concat _ a axis=-1; Mul _ val_2 >r; Mul x val_1; Add _ r; Gemm _ fc.weight transB=1"
SCORES = "Gemm x fc.weight transB=1; MatMul _ x; Add _ val_1; Softmax _"


def frequencies(base):
    return 1 / base ** (np.arange(0, 8, 2, dtype=np.float32) / 8)


def angles(base, length=600):
    return np.outer(np.arange(length, dtype=np.float32), frequencies(base))


def rotary(base, dtype=np.float32):
    doubled = np.tile(angles(base), 2)[None, None]
    return FC | {"val_1": np.cos(doubled).astype(dtype), "val_2": np.sin(doubled).astype(dtype)}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_rotary_tables_are_held_against_the_base_in_the_config(with_config, dtype):
    source = with_config(FC, model_type="llama", rope_parameters={"rope_theta": 500000.0, "rope_type": "default"})
    lines = explained(source, net(ROTATED, rotary(500000, dtype)))
    assert lines["val_1"].reason == "it encodes positions, with the base 500000"
    explained(source, net(ROTATED, rotary(10000, dtype)), UNEXPLAINED)


def test_one_wrong_element_or_an_exchange_of_sines_and_cosines_keeps_the_doubt(with_config):
    source, tables = with_config(FC, model_type="llama", rope_theta=1000), rotary(1000)
    explained(source, net(ROTATED, tables | {"val_1": changed(tables["val_1"], (0, 0, 500, 7), 0.5)}), UNEXPLAINED)
    lines = explained(source, net(ROTATED, FC | {"val_1": tables["val_2"], "val_2": tables["val_1"]}), UNEXPLAINED)
    assert lines["val_1"].doubt
    assert lines["val_2"].doubt


def test_a_fused_op_says_which_table_has_the_sines(with_config):
    source = with_config(FC, model_type="llama", rope_theta=1000)
    tables = FC | {"val_1": np.cos(angles(1000)), "val_2": np.sin(angles(1000))}
    text = "com.microsoft.RotaryEmbedding x x {} {}; Gemm _ fc.weight transB=1"
    explained(source, net(text.format("val_1", "val_2"), tables))
    assert not compared(source, net(text.format("val_2", "val_1"), tables), strict=True).ok


@pytest.mark.parametrize(
    "config",
    [
        {"rope_theta": 10000, "rope_scaling": {"type": "linear", "factor": 2}},
        {"rope_theta": 10000, "rope_local_base_freq": 100},
        None,
    ],
)
def test_without_one_plain_base_the_tables_are_not_known(with_config, config):
    source = with_config(FC, model_type="llama", **config) if config else FC
    explained(source, net(ROTATED, rotary(10000)), UNEXPLAINED)


@pytest.mark.parametrize(
    "table",
    [
        frequencies(10000),
        np.repeat(angles(10000), 2, axis=1),
        np.concatenate([np.sin(angles(10000)), np.cos(angles(10000))], axis=1),
        np.stack([np.sin(angles(10000)), np.cos(angles(10000))], axis=2).reshape(-1, 8),
    ],
)
def test_a_config_that_states_no_base_has_the_usual_one(with_config, table):
    source, text = with_config(FC, model_type="pegasus"), "Mul x val_1; Sin _; Gemm _ fc.weight transB=1"
    explained(source, net(text, FC | {"val_1": table}))
    explained(source, net(text, FC | {"val_1": table[::-1]}), UNEXPLAINED)


def test_stored_frequencies_may_go_if_the_config_gives_them(with_config):
    export = net(ROTATED, rotary(1000))
    for base, passes in ((1000, True), (2000, False)):
        source = with_config(FC | {"rotary.inv_freq": frequencies(base)}, model_type="esm", rope_theta=1000)
        assert compared(source, export, strict=True).ok == passes


# The rows for each query and key, as timm and transformers work them out.
SWIN = [[4, 3, 1, 0], [5, 4, 2, 1], [7, 6, 4, 3], [8, 7, 5, 4]]
BEIT = [[11, 9, 9, 9, 9], *([10, *row] for row in SWIN)]
LEVIT = [[0, 1, 2, 3], [1, 0, 3, 2], [2, 3, 0, 1], [3, 2, 1, 0]]
T5_ENCODER = [[0, 5, 6, 6, 7], [1, 0, 5, 6, 6], [2, 1, 0, 5, 6], [2, 2, 1, 0, 5], [3, 2, 2, 1, 0]]
T5_DECODER = [[0, 0, 0, 0, 0], [1, 0, 0, 0, 0], [2, 1, 0, 0, 0], [3, 2, 1, 0, 0], [4, 3, 2, 1, 0]]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("name", "shape", "rows"),
    [
        ("attn.relative_position_bias_table", (9, 2), SWIN),
        ("attn.relative_position_bias_table", (2, 3, 3), SWIN),
        ("attn.relative_position_bias_table", (12, 2), BEIT),
        ("attn.attention_biases", (2, 4), LEVIT),
        ("encoder.relative_attention_bias.weight", (8, 2), T5_ENCODER),
        ("decoder.relative_attention_bias.weight", (8, 2), T5_DECODER),
    ],
)
def test_the_architecture_says_which_relative_bias_lies_where(with_config, name, shape, rows, dtype):
    weights = FC | drawn({name: shape})
    source = with_config(weights, relative_attention_max_distance=6)
    by_head = weights[name].reshape(2, -1) if shape[0] == 2 else weights[name].T
    explained(source, net(SCORES, FC | {"val_1": by_head[:, rows].astype(dtype)}))
    explained(source, net(SCORES, FC | {"val_1": by_head[:, rows[::-1]].astype(dtype)}), LOOKED_UP)


def test_a_relative_bias_whose_heads_were_left_last_is_in_doubt():
    source = FC | drawn({"attn.relative_position_bias_table": (9, 2)})
    unmoved = source["attn.relative_position_bias_table"][SWIN].reshape(2, 4, 4)
    explained(source, net(SCORES, FC | {"val_1": unmoved}), LOOKED_UP)


def test_offsets_along_a_line_are_known():
    source = FC | drawn({"attn.rel_pos_h": (5, 8)})
    taken = source["attn.rel_pos_h"][[[2, 1, 0], [3, 2, 1], [4, 3, 2]]]
    explained(source, net(SCORES, FC | {"val_1": taken}))


def test_the_mask_of_a_shifted_window_is_known_only_before_a_softmax():
    mask = FC | {"val_1": np.float32(-100) * np.eye(4, dtype=np.float32)[::-1]}
    explained(FC, net(SCORES, mask))
    explained(FC, net(SCORES.replace("Softmax", "Relu"), mask), UNEXPLAINED)


def test_a_one_hot_matrix_that_picks_from_a_table_is_no_new_kernel():
    source = FC | drawn({"attn.table": (3, 3)})
    text = "MatMul attn.table val_2 >val_1; " + SCORES
    picker = np.eye(3, dtype=np.float32)[:, [1, 2, 0, 1]]
    assert compared(source, net(text, source | {"val_2": picker})).ok
    assert failures(source, net(text, source | {"val_2": picker * 0.7})) == {"val_2": "extra"}


def test_relative_positions_may_be_the_constant_input_of_a_layer():
    source = FC | drawn({"linear_pos.weight": (5, 5)})
    text = "Gemm x fc.weight transB=1 >q; MatMul val_1 linear_pos.weight >p; MatMul q p"
    positions = drawn({"val_1": (1, 5, 5)})["val_1"]
    assert compared(source, net(text, source | {"val_1": positions})).ok
    assert failures(source, net(text, source | {"val_1": positions[0]})) == {"val_1": "extra"}


def test_ones_that_spread_a_mask_are_no_new_kernel():
    text, ones = "Gemm x fc.weight transB=1; MatMul _ val_1", np.ones((2, 3, 5, 2), np.float32)
    assert compared(FC, net(text, FC | {"val_1": ones})).ok
    assert failures(FC, net(text, FC | {"val_1": ones[0, 0]})) == {"val_1": "extra"}


def test_fairseq_counts_its_sinusoids_from_the_padding(with_config):
    turns = np.outer(np.arange(12), np.exp(-np.log(10000) * np.arange(4) / 3))
    table = changed(np.float32(np.concatenate([np.sin(turns), np.cos(turns)], axis=1)), 1, 0)
    source, text = with_config(FC, model_type="m2m_100", pad_token_id=1), "{}; Gemm _ fc.weight transB=1"
    explained(source, net(text.format("Gather val_1 x"), FC | {"val_1": table}))
    explained(source, net(text.format("Add x val_1"), FC | {"val_1": table[2:]}))
    explained(source, net(text.format("Add x val_1"), FC | {"val_1": table[3:]}), UNEXPLAINED)


def test_buckets_may_be_spread_over_the_offsets(with_config):
    weights = FC | drawn({"rel_pos_bias.weight": (2, 8)})
    by_offset = weights["rel_pos_bias.weight"][:, [3, 3, 3, 2, 2, 1, 0, 5, 6, 6, 7, 7, 7]]  # From -6 to 6.
    source, text = with_config(weights, max_rel_pos=6), "Gather val_1 x axis=1; Gemm _ fc.weight transB=1"
    explained(source, net(text, FC | {"val_1": by_offset}))
    assert "rel_pos_bias.weight" in failures(source, net(text, FC | {"val_1": by_offset[:, ::-1]}))


def doubled(grid):
    """From 2 x 2 to 4 x 4, bilinearly."""
    weights = np.float32([[1, 0], [0.75, 0.25], [0.25, 0.75], [0, 1]])
    return np.einsum("hi,wj,ijc->hwc", weights, weights, grid)


@pytest.mark.parametrize(
    "exported",
    [
        lambda token, grid: grid[None],
        lambda token, grid: np.stack([grid.transpose(2, 0, 1)] * 2),
        lambda token, grid: np.concatenate([token, grid.reshape(16, 8)])[None],
    ],
    ids=["an image", "a batch with its channels first", "a sequence"],
)
def test_a_grid_of_positions_may_be_interpolated_ahead(exported):
    source = FC | drawn({"pos_embed": (1, 5, 8)})
    token, grid = source["pos_embed"][0, :1], doubled(source["pos_embed"][0, 1:].reshape(2, 2, 8))
    text = "Add x val_1; Gemm _ fc.weight transB=1"
    explained(source, net(text, FC | {"val_1": exported(token, grid)}), INTERPOLATED)
    for wrong in (grid.transpose(1, 0, 2), changed(grid, (2, 1, 3), 0)):
        assert "pos_embed" in failures(source, net(text, FC | {"val_1": exported(token, wrong)}))


def test_a_layer_with_a_constant_input_may_be_quantized_to_4_bits():
    source = FC | {"linear_pos.weight": np.ones((8, 16), np.float32)}
    packed = {"linear_pos.weight_Q4": np.full((8, 1, 8), 0xFF, np.uint8), "scales": np.full(8, 1 / 7, np.float32)}
    product = "com.microsoft.MatMulNBits val_1 linear_pos.weight_Q4 scales K=16 N=8 bits=4 block_size=16"
    export = net(f"Gemm x fc.weight transB=1 >q; {product}; MatMul q _", FC | packed | drawn({"val_1": (1, 3, 16)}))
    explained(source, export, UNEXPLAINED)
