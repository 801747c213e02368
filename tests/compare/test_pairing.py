from unittest import mock

import numpy as np
import pytest

import mltool
from mltool.compare import verifier
from tests.commands import EXAMPLES
from tests.files import const, graph, normal, onnx_model, onnx_node

LAYERS = {"q": (6, 6), "k": (6, 6), "up": (9, 6)}
SOURCE = {
    f"layer.{name}.{part}": normal(*size, seed=seed + 10 * len(size))
    for seed, (name, shape) in enumerate(LAYERS.items())
    for part, size in (("weight", shape), ("bias", shape[:1]))
}


def exported(source, named=True):
    """As PyTorch does it: kernels are renamed and transposed, and biases keep their names."""
    nodes, weights = [], {}
    for number, name in enumerate(LAYERS):
        nodes.append(
            onnx_node("MatMul", ["x", f"val_{number}"], f"p{number}", f"/layer/{name}/MatMul" if named else None)
        )
        nodes.append(onnx_node("Add", [f"layer.{name}.bias", f"p{number}"], f"s{number}"))
        weights |= {
            f"val_{number}": source[f"layer.{name}.weight"].T,
            f"layer.{name}.bias": source[f"layer.{name}.bias"],
        }
    return onnx_model(nodes, weights)


def failures(expected, actual, **options):
    return {
        pair.expected or pair.actual: pair.status
        for pair in mltool.diff(expected, actual, allow_converted=True, **options).pairs
        if not pair.ok
    }


@pytest.mark.parametrize("named", [True, False])
def test_context_places_renamed_kernels_and_shows_a_swap(named):
    result = mltool.diff(SOURCE, exported(SOURCE, named), allow_converted=True)
    assert (result.ok, result.warnings) == (True, [])
    assert {pair.paired_by for pair in result.pairs if "weight" in pair.expected} == {"context"}
    swapped = SOURCE | {"layer.q.weight": SOURCE["layer.k.weight"], "layer.k.weight": SOURCE["layer.q.weight"]}
    worst = mltool.diff(SOURCE, exported(swapped, named), "layer.q.weight").pairs[0]
    assert (worst.status, worst.reason) == ("different", "it holds the values of layer.k.weight")


def test_converted_needs_its_flag_and_pair_name_stops_at_names():
    assert not mltool.diff(SOURCE, exported(SOURCE)).ok
    assert set(failures(SOURCE, exported(SOURCE), pair="name").values()) == {"missing", "extra"}


def test_values_place_what_nothing_else_does_with_a_warning():
    result = mltool.diff(
        {"a": normal(5, 8), "b": normal(5, 8, seed=1)},
        {"y": normal(5, 8, seed=1), "z": normal(5, 8).T},
        allow_converted=True,
    )
    assert {(pair.expected, pair.actual, pair.paired_by) for pair in result.pairs} == {
        ("a", "z", "value"),
        ("b", "y", "value"),
    }
    assert "2 weights were placed or oriented by value alone" in result.warnings[0]


def test_a_sample_proposes_but_only_every_element_accepts():
    expected, other = normal(50, 80), normal(3)
    actual = expected.copy()
    actual[20, 30] += 1e-6
    assert failures({"a": expected, "b": other}, {"z": actual.T, "b": other}) == {"a": "different"}


def test_single_numbers_and_integers_never_pair_by_value():
    shared = {"w": normal(3)}
    result = mltool.diff(shared | {"a": 1.5, "b": [1, 2, 3]}, shared | {"y": 1.5, "z": [1, 2, 3]}, allow_converted=True)
    assert {pair.expected: (pair.status, pair.ok) for pair in result.pairs if pair.expected} == {
        "w": ("equal", True),
        "a": ("missing", False),
        "b": ("missing", True),
    }


@pytest.mark.parametrize(("consumers", "lost"), [(2, {}), (1, {"b.weight": "missing"})])
def test_a_tensor_stored_once_needs_a_consumer_for_each_partner(consumers, lost):
    twos = np.full(4, 2, np.float32)
    actual = onnx_model(
        [onnx_node("Mul", ["x", "a.weight"], f"y{index}") for index in range(consumers)], {"a.weight": twos}
    )
    assert failures({"a.weight": twos, "b.weight": twos}, actual) == lost


def test_a_scale_is_not_its_offset():
    source = {"norm.weight": normal(4), "norm.bias": normal(4, seed=1)}
    nodes = [onnx_node("Mul", ["x", "m"], "y", "/norm/Mul"), onnx_node("Add", ["y", "a"], "z", "/norm/Add")]
    assert failures(source, onnx_model(nodes, {"m": source["norm.weight"], "a": source["norm.bias"]})) == {}
    assert failures(source, onnx_model(nodes, {"a": source["norm.weight"], "m": source["norm.bias"]})) == dict.fromkeys(
        source, "different"
    )


@pytest.mark.parametrize(
    ("op", "values", "lost"),
    [("Add", normal(6), {"new": "extra"}), ("Add", np.zeros(6, np.float32), {}), ("Pow", normal(6), {})],
)
def test_a_layer_may_not_gain_a_bias(op, values, lost):
    nodes = [onnx_node("MatMul", ["x", "w"], "y"), onnx_node(op, ["y", "new"], "z")]
    assert failures({"w": normal(4, 6)}, onnx_model(nodes, {"w": normal(4, 6), "new": values})) == lost


@pytest.mark.parametrize(
    ("actual", "cause"),
    [
        ({"z": normal(7)}, "nothing was compared"),
        ({"axes": [1], "z": normal(7)}, "no weights were compared"),
        ({}, "has no constants"),
    ],
)
def test_a_pass_must_rest_on_something(actual, cause):
    with pytest.raises(mltool.MltoolError, match=cause):
        mltool.diff({"w": normal(3), "axes": [1]}, actual, common=True)


def test_lone_tensors_pair_whatever_their_names():
    assert [pair.status for pair in mltool.diff({"a": normal(3)}, {"b": normal(3)}).pairs] == ["equal"]


def test_repeated_names_pair_in_order():
    result = mltool.diff(graph(const("c", [1, 2]), const("c", [3, 4])), graph(const("c", [1, 2]), const("c", [3, 5])))
    assert [(pair.status, pair.mismatches) for pair in result.pairs] == [("different", 1), ("equal", 0)]


def test_the_worst_tensor_comes_first():
    expected = {name: np.float32([3, 4]) for name in "abc"}
    result = mltool.diff(expected, {"a": [3, 4.5], "b": [3, 6.0], "c": [3, 5.0]})
    assert [(pair.expected, pair.rel_l2) for pair in result.pairs] == [("b", 0.4), ("c", 0.2), ("a", 0.1)]


@pytest.mark.parametrize("pruned", [False, True])
def test_renamed_tensors_take_one_comparison_each(pruned):
    values = normal(300, 4, 6)
    if pruned:
        values[:, 0, 0] = values[:, -1, -1] = 0
    with mock.patch.object(verifier, "compare", wraps=verifier.compare) as compare:
        assert (
            failures(
                {f"a{i}": each for i, each in enumerate(values)}, {f"b{i}": each for i, each in enumerate(values[::-1])}
            )
            == {}
        )
    assert compare.call_count == 300


@pytest.mark.parametrize("actual", ["net.onnx", "net_int8.onnx", "net.pb", "net_int8.tflite"])
def test_the_example_survives_its_real_conversions(actual):
    assert failures(EXAMPLES / "net.safetensors", EXAMPLES / actual) == {}


def test_reading_a_shape_is_no_use_of_the_values():
    twos = np.full(4, 2, np.float32)
    actual = onnx_model(
        [onnx_node("Mul", ["x", "a.weight"], "y"), onnx_node("Shape", ["a.weight"], "z")], {"a.weight": twos}
    )
    assert failures({"a.weight": twos, "b.weight": twos}, actual) == {"b.weight": "missing"}


def test_every_copy_of_a_tied_weight_is_compared():
    copies = {"w_quantized": normal(3, 5), "w_Transposed_quantized": normal(3, 5).T}
    assert failures({"w": normal(3, 5)}, copies) == {}
    assert failures({"w": normal(3, 5)}, copies | {"w_Transposed_quantized": normal(5, 3)}) == {"w": "different"}
