"""A tree of ops is tested on a graph's columns. That must give what the general search gives."""

import random

import numpy as np
import pytest

import mltool
from mltool.patterns.search import explain
from tests.files import onnx_model, onnx_node

OPS = ("Aa", "Bb", "Constant")


def random_nodes(rng, prefix, outer_values):
    """With omitted and undefined inputs, several outputs, other domains and subgraphs that read outer values."""
    values, nodes = list(outer_values), []
    for index in range(rng.randint(3, 9)):
        inputs = rng.choices([*values, *values[-2:] * 3, "", "undefined"], k=rng.randint(0, 2))
        outputs = [f"{prefix}{index}_{slot}" for slot in range(rng.choice([1, 1, 1, 2]))]
        attributes = rng.choice([{}, {"value_int": 3}])
        if prefix == "v" and rng.random() < 0.1:
            attributes = {"body": {"node": random_nodes(rng, f"inner{index}_", values)}}
        node = onnx_node(rng.choice(OPS), inputs, outputs, **attributes)
        nodes.append(node | {"domain": rng.choice([""] * 12 + ["ai.onnx", "other"])})
        values += outputs
    return nodes


def random_tree(rng, depth):
    if not depth:
        return rng.choice(["_", "_", "_", "Const", "Input", '_(Op("Const"))', "Aa", "Aa | Bb", "other.Aa", "x := _"])
    inputs = [random_tree(rng, rng.randrange(depth)) for _ in range(rng.randint(1, 2))]
    listed = rng.choice(["{}"] * 6 + ["{{{}}}", "{}, ...", "None, {}"]).format(", ".join(inputs))
    return f"{rng.choice([*OPS, '_'])}({listed})"


@pytest.mark.parametrize("seed", range(40))
def test_the_columns_agree_with_the_nodes(write, seed):
    rng = random.Random(seed)
    model = mltool.load(write("a.onnx", onnx_model(random_nodes(rng, "v", ["x", "w"]), {"w": np.ones(2, np.float32)})))
    for _ in range(60):
        text = random_tree(rng, rng.randint(1, 3))
        matches = mltool.match(text, model)
        assert [each.node for each in matches] == [node for node in model.nodes if not explain(node, text)], text
        assert all(("x" in each.captures) == ("x :=" in text) for each in matches), text


def test_only_the_nodes_that_match_are_made(write, monkeypatch):
    nodes = [onnx_node("MatMul", ["x", "w"], "a"), onnx_node("Relu", ["a"], "b"), onnx_node("Relu", ["b"], "c")]
    model = mltool.load(write("a.onnx", onnx_model(nodes, {"w": np.ones(2, np.float32)})))
    graph, touched = model.graphs[0], []
    node_at = graph.node
    monkeypatch.setattr(graph, "node", lambda row: touched.append(row) or node_at(row))
    assert [each.name for each in mltool.match("Relu(MatMul(Input, Const))", model)] == ["b"]
    assert len(touched) == 1


def test_a_domain_is_part_of_an_op_and_a_foreign_constant_is_none(write):
    nodes = [onnx_node("Constant", [], name, value_int=3) | {"domain": name} for name in ("ai.onnx", "other")]
    model = mltool.load(write("a.onnx", onnx_model(nodes)))
    assert [(node.op, node.kind) for node in model.nodes[1:]] == [("Constant", "constant"), ("other.Constant", "op")]


@pytest.mark.parametrize("field", ["g", "graphs"])
def test_a_graph_in_any_attribute_is_searched(write, field):
    body = {"node": [onnx_node("Relu", ["x"], "inner")]}
    attribute = {"name": "body", field: body if field == "g" else [body]}
    path = write("a.onnx", onnx_model([onnx_node("Aa", ["x"], "y") | {"attribute": [attribute]}]))
    assert [each.name for each in mltool.match("Relu(Input)", path)] == ["inner"]
