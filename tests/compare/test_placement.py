"""Which tensor of ACTUAL is held against which of EXPECTED."""

import numpy as np
import pytest

from tests.compare.scenarios import by_name, changed, compared, drawn, exchanged, explained, failures, net
from tests.files import normal

MODULE = drawn({"fc1.weight": (4, 6), "fc2.weight": (4, 6), "fc1.bias": (4,), "fc2.bias": (4,)})
ANCHOR = drawn({"anchor": (3, 7)})
BY_VALUE = "placed by value alone"
ROWS_BY_VALUE = "only its values say which rows of the table were looked up"


def prefixed(prefix, weights):
    return {prefix + name: values for name, values in weights.items()}


def partners(expected, actual, **options):
    pairs = compared(expected, actual, **options).pairs
    return {pair.expected: pair.actual for pair in pairs if pair.paired_by}


@pytest.mark.parametrize(("before", "after"), [("", "module."), ("model.", ""), ("bert.", "backbone/")])
def test_a_prefix_may_come_go_or_change(before, after):
    source = prefixed(before, MODULE)
    assert {pair.paired_by for pair in explained(source, prefixed(after, MODULE)).values()} == {"name"}
    if not before or not after:
        swapped = prefixed(after, exchanged(MODULE, "fc1.weight", "fc2.weight"))
        assert failures(source, swapped) == {f"{before}fc1.weight": "swapped", f"{before}fc2.weight": "swapped"}


def test_a_new_prefix_pairs_weights_that_were_all_trained():
    trained = {f"module.{name}": normal(*values.shape) for name, values in MODULE.items()}
    assert partners(MODULE, trained) == {name: f"module.{name}" for name in MODULE}


def test_a_layer_number_is_no_prefix():
    found = failures(prefixed("layers.3.", MODULE), prefixed("blk.17.", MODULE))
    assert found.items() >= {"layers.3.fc1.weight": "swapped", "layers.3.fc2.weight": "swapped"}.items()


@pytest.mark.parametrize(("kept", "gone"), [("encoder.", "decoder."), ("decoder.", "encoder.")])
def test_the_other_weights_say_whether_a_name_is_the_encoders_or_the_decoders(kept, gone):
    source = drawn({side + name: values.shape for side in ("encoder.", "decoder.") for name, values in MODULE.items()})
    half = {name: source[kept + name] for name in MODULE}
    assert failures(source, half, exclude=f"{gone}*") == {}
    mixed = half | {"fc2.weight": source[f"{gone}fc2.weight"]}
    assert failures(source, mixed, exclude=f"{gone}*") == {f"{kept}fc2.weight": "swapped"}


def test_so_they_do_for_the_name_of_a_node():
    source = drawn({side + name: values.shape for side in ("encoder.", "decoder.") for name, values in MODULE.items()})
    text = "MatMul x val_1 @/fc1/MatMul; MatMul _ val_2 @/fc2/MatMul"
    actual = net(text, {"val_1": source["decoder.fc1.weight"].T, "val_2": normal(6, 4)})
    assert partners(source, actual) == {"decoder.fc1.weight": "val_1", "decoder.fc2.weight": "val_2"}


@pytest.mark.parametrize(("kept", "renamed"), [("bias", "weight"), ("weight", "bias")])
def test_the_other_weight_of_a_layer_places_one_whose_values_are_wrong(kept, renamed):
    names = {kept: f"fc1.{kept}", renamed: "val_1"}
    source = {name: values for name, values in MODULE.items() if name.startswith("fc1")}
    text = f"Gemm x {names['weight']} {names['bias']} transB=1"
    explained(source, net(text, source | {"val_1": source[f"fc1.{renamed}"]}))
    wrong = by_name(compared(source, net(text, source | {"val_1": MODULE[f"fc2.{renamed}"]})))[f"fc1.{renamed}"]
    assert (wrong.actual, wrong.status, wrong.paired_by) == ("val_1", "different", "context")


def test_a_tied_embedding_may_be_stored_again():
    source = drawn({"embed.weight": (9, 4)})
    text, head = "Gather embed.weight x; MatMul _ val_1", source["embed.weight"].T
    explained(source, net(text, source | {"val_1": head}))
    assert failures(source, net(text, source | {"val_1": changed(head, (2, 3), 0)})) == {"val_1": "extra"}


@pytest.mark.parametrize(
    ("second", "doubt"), [("fc_1", None), ("other", "it is stored again, and nothing says that it is used twice")]
)
def test_any_other_copy_needs_a_second_call_of_its_module(second, doubt):
    kernel = normal(4, 6)
    text = f"MatMul x val_1 @/fc/MatMul; MatMul _ val_2 @/{second}/MatMul"
    explained({"fc.weight": kernel}, net(text, {"val_1": kernel.T, "val_2": kernel.T}), doubt)


@pytest.mark.usefixtures("each_chunk_size")
@pytest.mark.parametrize("axis", [0, 1])
def test_a_weight_may_be_cut_if_every_part_is_there(axis):
    source = {"w": normal(6, 9)} | ANCHOR
    parts = dict(zip("abc", np.split(source["w"], 3, axis), strict=True)) | ANCHOR
    explained(source, parts, BY_VALUE)
    assert failures(source, parts | {"b": parts["b"] + 1}) == {"w": "offset"}
    del parts["b"]
    lost = by_name(compared(source, parts))["w"]
    assert (lost.status, lost.ok, lost.reason) == ("missing", False, "18 of its 54 elements are nowhere")


@pytest.mark.usefixtures("each_chunk_size")
@pytest.mark.parametrize(
    ("name", "model_type", "rows", "doubt"),
    [
        ("position_embeddings", "bert", [0, 1, 2], None),
        ("position_embeddings", "bert", [0, 1, 0, 1], None),
        ("position_embeddings", "bert", [1, 2, 3], ROWS_BY_VALUE),
        ("position_embeddings", "roberta", [2, 3, 4], None),
        ("position_embeddings", "roberta", [0, 1, 2], ROWS_BY_VALUE),
        ("token_type_embeddings", "bert", [0, 0, 0], None),
        ("token_type_embeddings", "bert", [1, 1, 1], ROWS_BY_VALUE),
        ("word_embeddings", "bert", [0, 1, 2], ROWS_BY_VALUE),
    ],
)
def test_rows_may_be_looked_up_ahead(with_config, name, model_type, rows, doubt):
    source = drawn({f"{name}.weight": (8, 5)}) | ANCHOR
    expected, taken = with_config(source, model_type=model_type), source[f"{name}.weight"][None, rows]
    text = "Add x val_1; MatMul _ anchor"
    explained(expected, net(text, ANCHOR | {"val_1": taken}), doubt)
    assert f"{name}.weight" in failures(expected, net(text, ANCHOR | {"val_1": changed(taken, (0, 1, 2), 9)}))


def test_single_elements_of_a_table_may_be_looked_up_ahead():
    source = drawn({"relative_position_bias_table": (8, 5)}) | ANCHOR
    taken = source["relative_position_bias_table"].take([[3, 17, 4], [39, 3, 22]])
    text = "Add x val_1; MatMul _ anchor"
    explained(source, net(text, ANCHOR | {"val_1": taken}), ROWS_BY_VALUE)
    assert failures(source, net(text, ANCHOR | {"val_1": changed(taken, (1, 1), 9)}))


def test_a_table_that_is_still_looked_up_needs_all_its_rows():
    source = drawn({"position_embeddings.weight": (8, 5)}) | ANCHOR
    actual = net("Gather val_1 x; MatMul _ anchor", ANCHOR | {"val_1": source["position_embeddings.weight"][:3]})
    assert failures(source, actual) == {"position_embeddings.weight": "missing"}


def test_a_token_may_be_repeated_for_a_batch():
    source = drawn({"cls_token": (1, 1, 5)}) | ANCHOR
    text, batch = "Concat val_1 x axis=1; MatMul _ anchor", source["cls_token"].repeat(3, axis=0)
    explained(source, net(text, ANCHOR | {"val_1": batch}))
    assert failures(source, net(text, ANCHOR | {"val_1": changed(batch, (1, 0, 2), 9)})) == {"cls_token": "missing"}


def test_a_weak_hint_pairs_two_leftovers():
    source = drawn({"block.norm.alpha": (5,)}) | ANCHOR
    weights = ANCHOR | {"val_1": normal(5)}
    assert failures(source, net("Pow x val_1 @/block/norm/Pow; MatMul _ anchor", weights)) == {
        "block.norm.alpha": "different"
    }
    assert failures(source, net("Pow x val_1; MatMul _ anchor", weights)) == {"block.norm.alpha": "missing"}


def test_a_dropped_weight_is_not_taken_for_the_ones_of_a_norm():
    source = drawn({"block.mask_embedding": (5,)}) | ANCHOR
    weights = ANCHOR | {"val_1": np.ones(5, np.float32)}
    exported = net("LayerNormalization x val_1 @/block/LayerNormalization; MatMul _ anchor", weights)
    assert failures(source, exported) == {"block.mask_embedding": "missing"}


def test_only_a_sole_lookalike_is_paired():
    weight = normal(6, 8)
    near, source = weight + normal(6, 8, seed=1) / 20, {"w": weight} | ANCHOR
    assert failures(source, {"a": near} | ANCHOR) == {"w": "different"}
    assert failures(source, {"a": near, "b": near + 1} | ANCHOR) == {"w": "missing", "a": "extra", "b": "extra"}
    assert failures(source, {"a": normal(6, 8, seed=1)} | ANCHOR) == {"w": "missing", "a": "extra"}


@pytest.mark.parametrize(
    ("steps", "lost"),
    [
        ("Mul _ 0.5; Tanh _; Mul _ 3.0", []),
        ("Mul _ 0.5; Tanh _; Mul _ 4.0", ["late"]),
        ("Mul _ 3.0; Tanh _; Mul _ 0.5", ["early", "late"]),
        ("Gelu _", []),
    ],
)
def test_single_numbers_in_the_same_place_are_compared(steps, lost):
    weights = ANCHOR | {"early": np.float32(0.5), "late": np.float32(3)}
    expected = net("MatMul x anchor; Relu _; Mul _ early; Tanh _; Mul _ late", weights)
    actual = net(f"MatMul x anchor; Relu _; {steps}", ANCHOR)
    assert failures(expected, actual) == dict.fromkeys(lost, "different")


def test_a_node_that_kept_its_name_is_the_same_place():
    text = "MatMul x anchor @first; {} _ @second; Mul _ {} @third"
    expected = net(text.format("Relu", "factor"), ANCHOR | {"factor": np.float32(0.5)})
    assert failures(expected, net(text.format("Tanh", 0.5), ANCHOR)) == {}
    assert failures(expected, net(text.format("Tanh", 0.25), ANCHOR)) == {"factor": "different"}


def test_generated_names_that_agree_by_chance_do_not_pair():
    weights = drawn({"val_1": (4, 6), "val_2": (4, 6)})
    text, swapped = "MatMul x {} @/a/MatMul; MatMul _ {} @/b/MatMul", exchanged(weights, "val_1", "val_2")
    expected, renumbered = net(text.format("val_1", "val_2"), weights), net(text.format("val_2", "val_1"), swapped)
    assert explained(expected, renumbered)["val_1"].actual == "val_2"
    assert partners(expected, renumbered, allow_converted=False) == {"val_1": "val_1", "val_2": "val_2"}
    assert failures(expected, net(text.format("val_1", "val_2"), swapped)) == dict.fromkeys(weights, "swapped")


def test_indices_may_be_renumbered_only_by_a_converter():
    shapes = ANCHOR | {"shape1": np.int64([1, 7]), "shape2": np.int64([7, 1])}
    text, swapped = "MatMul x anchor; Reshape _ shape1; Reshape _ shape2", exchanged(shapes, "shape1", "shape2")
    expected = net(text, shapes)
    assert failures(expected, net("MatMul x anchor; Reshape _ shape2; Reshape _ shape1; Relu _", swapped)) == {}
    assert failures(expected, net(text, swapped)).keys() == {"shape1", "shape2"}


def test_an_index_with_a_name_of_its_own_may_not_change():
    text = "MatMul x anchor; Reshape _ shape"
    expected = net(text, ANCHOR | {"shape": np.int64([1, 7])})
    assert failures(expected, net(f"{text}; Relu _", ANCHOR | {"shape": np.int64([7, 1])})).keys() == {"shape"}


@pytest.mark.parametrize(("lying", "shape"), [((1, 1, 5), (3, 1, 5)), ((1, 5, 1, 1), (2, 5, 3, 1))])
def test_a_vector_may_be_repeated_along_any_axes(lying, shape):
    source = drawn({"class_embedding": (5,)}) | ANCHOR
    text, batch = (
        "Concat val_1 x axis=1; MatMul _ anchor",
        source["class_embedding"].reshape(lying) + np.zeros(shape, "f"),
    )
    explained(source, net(text, ANCHOR | {"val_1": batch}))
    assert "class_embedding" in failures(source, net(text, ANCHOR | {"val_1": changed(batch, (1, 0, 2), 9)}))
