"""Pairing by value makes a few comparisons for each tensor, however alike they look."""

import sys

import numpy as np
import pytest

import mltool
from mltool.arrays.tensor import Tensor
from mltool.compare import verifier
from tests.files import normal, onnx_model, onnx_node

COUNT = 150


@pytest.fixture
def comparisons(monkeypatch):
    made, compare = [], verifier.compare
    monkeypatch.setattr(verifier, "compare", lambda *arguments: made.append(1) or compare(*arguments))
    return made


def ternary(seed):
    return np.random.default_rng(seed).integers(-1, 2, (COUNT, 8, 12)).astype(np.float32)


def named(prefix, arrays):
    """The names give no clue to the order."""
    order = np.random.default_rng(len(prefix)).permutation(len(arrays))
    return {f"{prefix}{name}": arrays[index] for name, index in enumerate(order)}


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("noise", [0, 0.4])
def test_lookalikes_are_paired_at_the_first_try(noise, is_transposed, comparisons):
    arrays = ternary(0)
    noisy = arrays + np.random.default_rng(1).uniform(-noise, noise, arrays.shape).astype(np.float32)
    actual = named("renamed", noisy.swapaxes(1, 2) if is_transposed else noisy)
    assert mltool.diff(named("old", arrays), actual, allow_converted=True, atol=1.1 * noise).ok
    assert len(comparisons) < 1.5 * COUNT


@pytest.mark.parametrize("atol", [0, 1])
def test_lookalikes_without_partners_are_not_all_tried(atol, comparisons):
    result = mltool.diff(named("old", ternary(0)), named("renamed", ternary(1)), allow_converted=True, atol=atol)
    assert {pair.status for pair in result.pairs} == {"missing", "extra"}
    assert len(comparisons) < 3 * COUNT


def test_a_mask_that_was_lowered_still_finds_its_partner_among_lookalikes():
    masks = np.where(ternary(0)[:40] > 0, np.finfo(np.float32).min, ternary(1)[:40])
    lowered = np.maximum(masks, -65504).astype(np.float16)
    assert mltool.diff(named("old", masks), named("renamed", lowered), allow_converted=True).ok


def test_lookalike_parts_of_fused_weights_are_paired_at_the_first_try(comparisons):
    arrays = ternary(0)
    fused = arrays.reshape(-1, 3 * 8, 12)
    assert mltool.diff(named("old", fused), named("renamed", arrays), allow_converted=True).ok
    assert len(comparisons) < 2 * COUNT


def test_ten_times_the_constants_into_one_node_take_ten_times_the_steps():
    def lines_run(count):
        def trace(frame, event, argument):
            events.append(event)
            return trace

        weights, events = {f"c{at}": np.int32([at]) for at in range(count)}, []
        model = onnx_model([onnx_node("Concat", list(weights), "y", axis=0)], weights, ["y"])
        earlier = sys.gettrace()
        sys.settrace(trace)
        try:
            assert mltool.diff(model, model).ok
        finally:
            sys.settrace(earlier)
        return len(events)

    _, few, many = map(lines_run, (2, 40, 400))  # The first does the imports.
    assert many < 11 * few


def test_the_roles_of_a_wide_node_are_not_listed_again_for_each_input():
    node = mltool.load(onnx_model([onnx_node("Concat", ["x"] * 3, "y", "join", axis=0)])).node("join")
    assert len(node.roles) == 3
    assert node.roles is node.roles


def test_a_long_vector_in_another_order_is_not_read_element_by_element(monkeypatch):
    values = normal(600_000)
    reads, read_box = [], Tensor.read_box
    monkeypatch.setattr(Tensor, "read_box", lambda *given: reads.append(1) or read_box(*given))
    (pair,) = mltool.diff({"w": values}, {"w": np.random.default_rng(0).permutation(values)}).pairs
    assert (pair.cause, len(reads) < 100) == ("permuted", True)
