"""Random graphs with few ops and few weights, so that many parts look alike."""

import random

import numpy as np
import pytest

import mltool
from tests.commands import run
from tests.files import const, graph, onnx_model, onnx_node

ARITY = {"Relu": 1, "Neg": 1, "Softmax": 1, "Add": 2, "Sub": 2}


def random_graph(rng, size):
    """A node is its op, its axis and its inputs: earlier nodes by number, "x", or a weight's value."""
    nodes = []
    for number in range(size):
        op = rng.choice(list(ARITY))
        near = ["x", *range(number)][-rng.choice([2, 6, 100]) :]
        inputs = [rng.choice(near), rng.choice([*near, 1.5, 2.5])][: ARITY[op]]
        nodes.append((op, rng.choice([0, 1]) if op == "Softmax" else None, inputs))
    return nodes


def ends_of(nodes):
    read = {each for _, _, inputs in nodes for each in inputs}
    return [number for number in range(len(nodes)) if number not in read]


def canonical(nodes, outputs):
    """Nodes are numbered as a walk from the outputs meets them, which no name or stored order can change."""
    numbers, rows = {}, []
    pending = list(reversed(outputs))
    while pending:
        if type(at := pending.pop()) is int and at not in numbers:
            numbers[at] = len(numbers)
            pending += reversed(nodes[at][2])
    for at in numbers:
        rows.append((*nodes[at][:2], [numbers[each] if type(each) is int else each for each in nodes[at][2]]))
    return rows, [numbers[at] for at in outputs], len(nodes)


def as_onnx(nodes, outputs, rng=None):
    """With `rng`, it has other names and another order, and stores each weight once for each use."""
    names = [f"v{each}" for each in (rng.sample(range(len(nodes)), len(nodes)) if rng else range(len(nodes)))]
    for position, number in enumerate(outputs):
        names[number] = f"y{position}"
    stored, weights = [], {}
    for number, (op, axis, inputs) in enumerate(nodes):
        given = []
        for each in inputs:
            if type(each) is float:
                given.append(f"w{len(weights)}" if rng else f"w{each}")
                weights[given[-1]] = np.full(100, 0.5, np.float32)
                weights[given[-1]][-1] = each  # Their first elements are the same.
            else:
                given.append(each if each == "x" else names[each])
        stored.append(onnx_node(op, given, names[number], **({} if axis is None else {"axis": axis})))
    return onnx_model(rng.sample(stored, len(stored)) if rng else stored, weights, [names[at] for at in outputs])


def edited(nodes, rng):
    number = rng.randrange(len(nodes))
    op, axis, inputs = nodes[number]
    other_op = rng.choice([each for each in ARITY if ARITY[each] == ARITY[op] and each != "Softmax"])
    edits = [
        (op, axis, inputs[::-1]),
        (op, axis, [rng.choice(["x", *range(number)]), *inputs[1:]]),
        (op, axis, [*inputs[:-1], rng.choice([1.5, 2.5, 3.5])]),
        (op, None if axis is None else 1 - axis, inputs),
        (other_op, None, inputs),
    ]
    return [*nodes[:number], rng.choice(edits), *nodes[number + 1 :]]


@pytest.mark.parametrize("seed", range(60))
def test_a_renamed_and_shuffled_graph_is_one_model(seed):
    rng = random.Random(seed)
    nodes = random_graph(rng, rng.choice([3, 20, 120]))
    outputs = ends_of(nodes)[: rng.choice([1, 1000])]  # The other ends are dead, so nothing anchors them.
    assert mltool.diff_models(as_onnx(nodes, outputs), as_onnx(nodes, outputs, rng)).changes == []


@pytest.mark.parametrize("seed", range(150))
def test_an_edit_is_seen_exactly_if_it_changes_the_graph(seed, write):
    rng = random.Random(seed)
    nodes = random_graph(rng, rng.choice([3, 12, 60]))
    outputs, after = ends_of(nodes), edited(nodes, rng)
    is_the_same = canonical(nodes, outputs) == canonical(after, outputs)
    diff = mltool.diff_models(as_onnx(nodes, outputs), as_onnx(after, outputs, rng))
    assert diff.ok == is_the_same
    assert len(diff.changes) <= 3
    texts = [
        run("summary", "--full", write(f"{at}.onnx", as_onnx(each, outputs))).out
        for at, each in enumerate((nodes, after))
    ]
    assert (texts[0] == texts[1]) == is_the_same


@pytest.mark.parametrize("seed", range(40))
def test_cycles_and_control_edges_do_not_depend_on_names_or_order(seed):
    rng = random.Random(seed)
    size = rng.choice([4, 15, 60])
    edges = [[rng.randrange(size) for _ in range(3)] for _ in range(size)]
    ops = [rng.choice(["Add", "Sub"]) for _ in range(size)]

    def written(names, order):
        nodes = [
            (names[at], ops[at], [names[edges[at][0]], "c", f"^{names[edges[at][1]]}", f"^{names[edges[at][2]]}"])
            for at in order
        ]
        return graph(const("c", [1]), *nodes, ("y", "NoOp", [f"^{names[at]}" for at in order]))

    plain = written([f"n{at}" for at in range(size)], range(size))
    scrambled = written([f"n{at}" for at in rng.sample(range(size), size)], rng.sample(range(size), size))
    assert mltool.diff_models(plain, scrambled).changes == []
    ops[0] = "Mul"
    assert not mltool.diff_models(plain, written([f"n{at}" for at in range(size)], range(size))).ok
