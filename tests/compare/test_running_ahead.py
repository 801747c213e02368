"""Layers whose input is learned, which an exporter has run ahead."""

import numpy as np
import pytest

from tests.compare.scenarios import changed, compared, drawn, explained, failures, net

AHEAD = "only the values say what was computed ahead from it"
FC = drawn({"fc.weight": (7, 8)})
ATTEND = "Gemm x fc.weight transB=1; MatMul _ x; MatMul _ val_1"


def dense(weights, module, rows):
    return rows @ weights[f"{module}.weight"].T + weights[f"{module}.bias"]


@pytest.mark.parametrize(
    "laid_out",
    [
        lambda rows: rows[None],
        lambda rows: np.stack([rows.reshape(5, 2, 3).transpose(1, 0, 2)] * 2),
        lambda rows: rows.reshape(5, 2, 3).transpose(1, 2, 0),
    ],
    ids=["whole", "in heads, for a batch", "as keys"],
)
def test_the_result_stands_for_the_layer_and_its_input(laid_out):
    source = FC | drawn({"query_embed.weight": (5, 4), "proj.weight": (6, 4), "proj.bias": (6,)})
    result = dense(source, "proj", source["query_embed.weight"])
    explained(source, net(ATTEND, FC | {"val_1": laid_out(result)}), AHEAD)
    for wrong in (result - source["proj.bias"], changed(result, (3, 2), 0), result[[0, 2, 1, 3, 4]]):
        assert "proj.weight" in failures(source, net(ATTEND, FC | {"val_1": laid_out(wrong)}))


def test_a_third_of_a_joined_kernel_does_not_stand_for_the_rest():
    source = FC | drawn({"probe": (1, 1, 6), "attn.in_proj_weight": (18, 6)})
    query, key, value = np.split(source["attn.in_proj_weight"], 3)
    stored = FC | {"val_1": source["probe"] @ query.T, "val_2": key, "val_3": value}
    text = f"Gemm x val_2 transB=1; {ATTEND}"
    assert compared(source, net(f"Gemm x val_3 transB=1; {text}", stored)).ok
    assert failures(source, net(text, stored)) == {"attn.in_proj_weight": "missing"}


def test_relative_positions_may_be_normalized_first(with_config):
    shapes = {"rel_embeddings.weight": (5, 6), "LayerNorm.weight": (6,), "LayerNorm.bias": (6,)}
    weights = FC | drawn(shapes | {"pos_proj.weight": (3, 6), "pos_proj.bias": (3,)})
    table = weights["rel_embeddings.weight"]
    standard = (table - table.mean(1, keepdims=True)) / np.sqrt(table.var(1, keepdims=True) + 1e-3)
    result = dense(weights, "pos_proj", standard * weights["LayerNorm.weight"] + weights["LayerNorm.bias"])
    export = net(ATTEND, FC | {"val_1": result})
    explained(with_config(weights, layer_norm_eps=1e-3), export, AHEAD)
    assert failures(with_config(weights, layer_norm_eps=1e-1), export)


def test_the_first_group_of_anchors_needs_its_centres_and_its_sizes():
    source = FC | drawn({"refpoint_embed.weight": (10, 4)})
    centres, sizes = np.split(source["refpoint_embed.weight"][:5], 2, axis=1)
    text = "Gemm x fc.weight transB=1; Relu _; Mul _ val_2; Add _ val_1"
    explained(source, net(text, FC | {"val_1": centres, "val_2": np.exp(sizes)}), AHEAD)
    assert "refpoint_embed.weight" in failures(source, net(text, FC | {"val_1": centres, "val_2": np.exp(-sizes)}))
