"""One edit is found as that edit. Two texts of `net` share no inner name."""

import numpy as np
import pytest

import mltool
from mltool.formats.protobuf.schema import message_class
from tests.commands import FIXTURES
from tests.compare.scenarios import drawn, exchanged, net
from tests.files import const, graph, onnx_model, onnx_node

W = drawn({"a": (4, 4), "b": (4, 4), "c": (4,), "d": (4,)})
BLOCKS = "MatMul x a >p; Relu _ >q; Add _ x >r; MatMul _ b @second; Relu _ >s; Add _ r @sum; Softmax _ >y"


def changes(expected, actual, **options):
    found = mltool.diff_models(expected, actual, **options).changes
    return [(each.kind, each.key, each.before, each.after) for each in found]


def edited(old, new, weights=W):
    assert old in BLOCKS
    return changes(net(BLOCKS, W), net(BLOCKS.replace(old, new), weights))


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("Softmax _", "Softmax _ axis=-1", []),
        ("Softmax _", "Softmax _ axis=0", [("attribute", "axis", -1, 0)]),
        ("Add _ r", "Add _ x", [("wire", 1, "r", "x")]),
        ("Add _ r", "Add r _", [("wire", 0, "s", "r"), ("wire", 1, "r", "s")]),
        ("Add _ r", "Add _ c", [("wire", 1, "r", "c")]),
        ("Add _ r", "Add _ lost", [("nodes", None, [], ["undefined lost"])]),
        ("Relu _ >s", "Tanh _ >s", [("nodes", None, ["Relu"], ["Tanh"])]),
        ("Relu _ >s; ", "", [("nodes", None, ["Relu"], [])]),
        ("Add _ x >r", "Add x _ >r", [("wire", 0, "q", "x"), ("wire", 1, "x", "q")]),
        ("Relu _ >s", "Relu _; Mul _ 0.5; Neg _", [("nodes", None, [], ["Mul", "Neg"])]),
        (
            "MatMul _ b @second; Relu _",
            "com.microsoft.Fused _ b",
            [("nodes", None, ["MatMul", "Relu"], ["com.microsoft.Fused"])],
        ),
        (">y", ">z", [("signature", "name", "y", "z")]),
        (">y", ">y; Neg r >z", [("signature", "name", None, "z"), ("nodes", None, [], ["Neg"])]),
    ],
)
def test_one_edit(old, new, found):
    assert edited(old, new) == found


def test_layers_that_read_each_others_weights_differ():
    diff = mltool.diff_models(net(BLOCKS, W), net(BLOCKS, exchanged(W, "a", "b")))
    assert [(each.label, each.expected, each.pair.cause) for each in diff.changes] == [
        ("constant: MatMul 1", ("a",), "swapped"),
        ("constant: MatMul 1", ("b",), "swapped"),
    ]


def test_parallel_layers_with_exchanged_weights_are_read_as_that():
    text = "MatMul x a; Add _ c >p; MatMul x b; Add _ d >q; Sub p q >y"
    assert [kind for kind, *_ in changes(net(text, W), net(text, exchanged(W, "a", "b")))] == ["constant"] * 2


def test_a_change_past_the_first_elements_of_a_constant_is_seen():
    long = np.zeros(5000, np.float32)
    other = np.where(np.arange(5000) == 4000, 1, long).astype(np.float32)
    (change,) = mltool.diff_models(net("Add x w >y", {"w": long}), net("Add x v >y", {"v": other})).changes
    assert (change.expected, change.actual, change.pair.first.index) == (("w",), ("v",), (4000,))


def test_tolerances_exclusions_and_casts():
    before, noisy = net(BLOCKS, W), net(BLOCKS, W | {"b": W["b"] + np.float32(1e-4)})
    assert not mltool.diff_models(before, noisy).ok
    assert mltool.diff_models(before, noisy, atol=2e-4).ok
    assert mltool.diff_models(before, noisy, exclude="b").ok
    with pytest.raises(mltool.MltoolError, match="fits no constant and no metadata key"):
        mltool.diff_models(before, noisy, exclude="e")
    cast = net(BLOCKS, W | {"b": W["b"].astype(np.float16)})
    assert not mltool.diff_models(before, cast).ok
    assert mltool.diff_models(before, cast, allow_converted=True).ok
    assert not mltool.diff_models(before, net(BLOCKS, W | {"b": W["b"].T.copy()}), allow_converted=True).ok


def test_a_map_says_what_a_constant_became(write):
    path = write("map.toml", "[[map]]\nactual = 'b'\nexpected = '\"b\" * 2'\n")
    doubled = net(BLOCKS, W | {"b": W["b"] * 2})
    assert mltool.diff_models(net(BLOCKS, W), doubled, map=path, allow_converted=True).ok
    assert not mltool.diff_models(net(BLOCKS, W), net(BLOCKS, W), map=path, allow_converted=True).ok


def test_a_constant_that_nothing_reads_counts_unless_it_is_a_copy():
    assert changes(net(BLOCKS, W), net(BLOCKS, W, unread=["c"])) == [("constant", None, None, None)]
    assert changes(net(BLOCKS, W), net(BLOCKS, W | {"e": W["a"]}, unread=["e"])) == []
    assert changes(net(BLOCKS, W, unread=["c"]), net(BLOCKS, W | {"e": W["c"]}, unread=["e"])) == []
    assert len(changes(net(BLOCKS, W, unread=["c"]), net(BLOCKS, W | {"c": W["d"]}, unread=["c"]))) == 1


def test_a_norm_that_was_folded_is_one_replacement():
    weights = drawn({"k": (4, 3, 1, 1), "folded": (4, 3, 1, 1), **dict.fromkeys("stmvb", (4,))})
    before = net("Conv x k @conv; BatchNormalization _ s t m v; Relu _ >y", weights)
    after = net("Conv x folded b @conv; Relu _ >y", weights)
    assert changes(before, after) == [("nodes", None, ["BatchNormalization", "Conv"], ["Conv"])]


def test_the_alignment_goes_on_past_other_ops_when_all_weights_changed():
    trained = {name: values + 1 for name, values in W.items()}
    before = net("Neg x; MatMul _ a; Relu _; MatMul _ b; Neg _ >y", W)
    after = net("Abs x; MatMul _ a; Relu _; MatMul _ b; Abs _ >y", trained)
    assert [kind for kind, *_ in changes(before, after)] == ["constant", "constant", "nodes", "nodes"]


def test_the_order_of_outputs_and_the_number_of_results_count():
    nodes = [onnx_node("Relu", ["x"], "p"), onnx_node("Neg", ["x"], "q")]
    assert changes(onnx_model(nodes, outputs="pq"), onnx_model(nodes, outputs="qp")) == [
        ("signature", "position", 0, 1),
        ("signature", "position", 1, 0),
    ]
    halves, thirds = (onnx_model([onnx_node("Split", ["x"], list(names))], outputs="p") for names in ("pq", "pqr"))
    assert changes(halves, thirds) == [("attribute", "<outputs>", [0, 1], [0, 1, 2])]


def branching(then, otherwise, hoisted=()):
    def branch(nodes, name):
        return {"name": name, "node": nodes, "output": [{"name": nodes[-1]["output"][0]}]}

    holder = onnx_node("If", ["x"], "y", then_branch=branch(then, "one"), else_branch=branch(otherwise, "other"))
    return onnx_model([onnx_node("Abs", ["x"], "p"), *hoisted, holder], outputs=["y", "p"])


def test_edits_within_a_subgraph():
    relu, neg = onnx_node("Relu", ["x"], "r"), onnx_node("Neg", ["r"], "n")
    other = [onnx_node("Exp", ["p"], "e")]
    before = branching([relu, neg], other)
    assert changes(before, branching([relu, neg], [onnx_node("Exp", ["p"], "renamed")])) == []
    assert changes(before, branching([relu, neg], [onnx_node("Exp", ["x"], "e")])) == [("wire", 0, "p", "x")]
    assert changes(before, branching([neg], other, [relu])) == [("nodes", None, ["Relu"], ["Relu"])]
    assert changes(before, branching(other, [relu, neg]))


def test_a_function_counts_once_with_its_defaults_and_its_opset():
    def calling(axis=0, opset=21, default=1):
        function = {"name": "F", "domain": "own", "input": ["i"], "output": ["o"], "opset_import": [{"version": opset}]}
        function |= {
            "node": [onnx_node("Softmax", ["i"], "o", axis=axis)],
            "attribute_proto": [{"name": "n", "i": default, "type": 2}],
        }
        calls = [onnx_node("F", [source], result) | {"domain": "own"} for source, result in ("xp", "py")]
        return onnx_model(calls, outputs="y", functions=[function])

    assert changes(calling(), calling(axis=1)) == [("attribute", "axis", 0, 1)]
    assert changes(calling(), calling(opset=12)) == [("attribute", "opset.ai.onnx", 21, 12)]
    assert changes(calling(), calling(default=2)) == [("attribute", "n", 1, 2)] * 2


def test_the_type_of_an_input_counts_also_where_it_is_no_tensor():
    def typed(content):
        model = message_class("onnx.Model").FromString(net("Identity x >y", {}))
        model.graph.input[0].type.MergeFromString(content)
        return model.SerializeToString()

    floats, integers = (b"\x0a\x02\x08" + bytes([code]) for code in (1, 7))
    assert changes(typed(floats), typed(integers)) == [("signature", "dtype", "float32", "int64")]
    sequences = [typed(b"\x22\x06\x0a\x04" + each) for each in (floats, integers)]
    assert [(kind, key) for kind, key, *_ in changes(*sequences)] == [("signature", "dtype")]


def test_provenance_is_a_note_and_other_metadata_a_change():
    nodes = [onnx_node("Relu", ["x"], "y")]
    diff = mltool.diff_models(onnx_model(nodes, outputs="y"), onnx_model(nodes, outputs="y", producer_name=b"other"))
    assert (diff.ok, diff.notes) == (True, ["producer_name differs, and does not count"])
    labelled = onnx_model(nodes, outputs="y", metadata_props=[{"key": b"labels", "value": b"cat"}])
    assert changes(onnx_model(nodes, outputs="y"), labelled) == [("metadata", "labels", None, "cat")]
    assert changes(onnx_model(nodes, outputs="y"), labelled, exclude="lab*") == []


def tensorflow(*more, last="y", inputs=("a", "b"), device=""):
    placeholders = [(name, "Placeholder") for name in inputs]
    result = graph(
        *placeholders,
        const("c", [1]),
        ("s", "Sub", ["a", "b"]),
        ("r", "Relu", ["b"]),
        (last, "AddN", ["s", "r", "c", *more]),
    )
    result.node[2].device = device
    return result


def test_what_counts_in_a_graph_def():
    assert changes(tensorflow(), tensorflow(inputs=("b", "a"))) == []
    assert changes(tensorflow(), tensorflow(last="z")) == [("signature", "name", "y", "z")]
    assert changes(tensorflow(), tensorflow("^a")) == [("wire", "control", None, "a")]
    assert changes(tensorflow("^a", "^b"), tensorflow("^b", "^a")) == []
    assert changes(tensorflow(device="/cpu:0"), tensorflow(device="/gpu:0")) == [
        ("attribute", "<device>", "/cpu:0", "/gpu:0")
    ]


def test_a_lone_change_comes_before_what_repeats():
    before = net("Relu x; Neg _; Relu _; Abs _; Relu _; Exp _; Softmax _ >y", {})
    after = net("Tanh x; Neg _; Tanh _; Abs _; Tanh _; Exp _; Softmax _ axis=0 >y", {})
    found = mltool.diff_models(before, after).changes
    assert [(each.label, each.group) for each in found] == [
        ("attribute: Softmax axis", 1),
        *[("nodes: Relu -> Tanh", 2)] * 3,
    ]


def test_a_node_that_went_or_came_hides_no_wrong_wire():
    start = "Relu x; Tanh _ >b; "
    with_it = net(start + "Dropout b >c; Add c b >y", {})
    assert changes(with_it, net(start + "Add b b >y", {})) == [("nodes", None, ["Dropout"], [])]
    wrong = net(start + "Add x b >y", {})
    assert changes(with_it, wrong) == [("wire", 0, "c", "x"), ("nodes", None, ["Dropout"], [])]
    assert changes(wrong, with_it) == [("wire", 0, "x", "c"), ("nodes", None, [], ["Dropout"])]


def test_an_operand_that_changed_places_with_a_constant():
    found = changes(net("Relu x; Pow _ c; Neg _ >y", W), net("Relu x; Pow c _; Neg _ >y", W))
    assert [(kind, key) for kind, key, *_ in found] == [("wire", 0), ("wire", 1)]


def test_repeated_arithmetic_on_shapes_is_told_apart_by_its_users():
    def layers(order, softmax):
        sizes = [f"Shape x; Gather _ 0; Unsqueeze _ [0]; Concat _ [1] _ [2] >{name}" for name in order]
        uses = "MatMul x a; Reshape _ p >k; MatMul x b; Reshape _ q >v; Add k v"
        return net(f"{'; '.join(sizes)}; {uses}; Softmax _ axis={softmax} >y", W)

    assert changes(layers("pq", 1), layers("qp", 0)) == [("attribute", "axis", 1, 0)]


def test_small_things_that_change_what_an_onnx_op_does():
    assert changes(net("LeakyRelu x alpha=0.0 >y", {}), net("LeakyRelu x alpha=-0.0 >y", {}))
    halves, thirds = (onnx_model([onnx_node("Split", ["x"], ["p", "q", *more])], outputs="p") for more in ([], [""]))
    assert changes(halves, thirds) == [("attribute", "<parts>", None, 3)]


def test_a_recorded_shape_does_not_change_a_default():
    plain = net("Relu x >r; Transpose r >y", {})
    recorded = message_class("onnx.Model").FromString(plain)
    recorded.graph.value_info.add(name="r", type={"tensor_type": {"shape": {"dim": [{"dim_value": 2}] * 2}}})
    assert mltool.load(recorded.SerializeToString()).graphs[0].nodes[-1].defaults == {"perm": (1, 0)}
    assert changes(plain, recorded.SerializeToString()) == []


def test_what_a_caller_fetches_from_a_graph_def_counts_by_name():
    def limits(least, most, clock="now"):
        return graph(const("least", least), const("most", most), (clock, "Timestamp"))

    assert [kind for kind, *_ in changes(limits(0.1, 0.9), limits(0.9, 0.1))] == ["constant"] * 2
    assert changes(limits(0, 1), limits(0, 1, "then")) == [("signature", "name", "now", "then")]


def test_an_edit_in_a_paddle_program(write):
    folder = FIXTURES / "paddle" / "pir"
    text = (folder / "net.json").read_text()
    write("net.pdiparams", (folder / "net.pdiparams").read_bytes())
    assert changes(folder / "net.json", write("net.json", text)) == []
    edited = write("net.json", text.replace('"1.relu"', '"1.tanh"', 1))
    assert changes(folder / "net.json", edited) == [("nodes", None, ["pd_op.relu"], ["pd_op.tanh"])]
