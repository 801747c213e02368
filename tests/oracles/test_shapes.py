"""Inferred shapes against those that onnxruntime really computes, and ONNX's own messages as sources."""

import sys

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import mltool
from mltool.files.local import File
from mltool.testing import Attr, Inputs, Name, NodeWith, Op, assert_matches, explain
from tests.commands import run
from tests.files import normal

# Opset 11, in which onnx itself follows no sizes. It splits heads, cuts a table to length and expands a mask.
ATTENTION = """
<ir_version: 6, opset_import: ["": 11]>
main (float[batch, length, 8] x, float[batch, length] mask) => (float[?, ?] y)
<int64 zero = {0}, int64 one = {1}, int64[1] start = {0}, int64[1] axis = {1}, int64[2] heads = {2, 4},
 int64[1] free = {-1}, int64[1] width = {8}, int64 two = {2}> {
    shape = Shape(x)
    b = Gather(shape, zero)
    n = Gather(shape, one)
    bs = Unsqueeze<axes = [0]>(b)
    ns = Unsqueeze<axes = [0]>(n)
    target = Concat<axis = 0>(bs, ns, heads)
    q = MatMul(x, w)
    split = Reshape(q, target)
    joined_shape = Concat<axis = 0>(bs, free, width)
    joined = Reshape(split, joined_shape)
    positions = Slice(table, start, ns, axis)
    placed = Add(joined, positions)
    wanted = Concat<axis = 0>(ns, free, free)
    rank = Shape(wanted)
    ones = ConstantOfShape<value = int64[1] {1}>(rank)
    is_free = Equal(wanted, free)
    sizes = Where(is_free, ones, wanted)
    expanded = Expand(mask, sizes)
    half = Div(n, two)
    halves = Unsqueeze<axes = [0]>(half)
    filled = ConstantOfShape(halves)
    flat = Concat<axis = 0>(free, width)
    y = Reshape(placed, flat)
}"""


@pytest.fixture(params=["inside", "external"])
def attention(request, tmp_path):
    model = onnx.parser.parse_model(ATTENTION)
    small = [(each.name, onnx.numpy_helper.to_array(each)) for each in model.graph.initializer]
    del model.graph.initializer[:]
    for name, values in (*small, ("w", normal(8, 8)), ("table", normal(1, 20_000, 8))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=request.param == "external", size_threshold=0)
    return tmp_path / "m.onnx"


def real_shapes(model, inputs):
    names = [name for node in model.graph.node for name in node.output]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = onnxruntime.InferenceSession(model.SerializeToString()).run(names, inputs)
    return {name: value.shape for name, value in zip(names, values, strict=True)}


def shapes_in(model):
    return {
        value.name: value.shape for node in model.nodes if node.op not in ("Const", "Input") for value in node.outputs
    }


def test_fixed_sizes_give_every_shape(attention):
    wanted = real_shapes(onnx.load(attention), {"x": normal(3, 5, 8), "mask": normal(3, 5)})
    model = mltool.load(attention, infer_shapes=True, shapes={"x": (3, 5, 8)})
    assert (shapes_in(model), model.warnings) == (wanted, [])


def test_free_sizes_keep_their_names_and_no_name_is_made_up(attention):
    shapes = shapes_in(mltool.load(attention, infer_shapes=True))
    assert [shapes[name] for name in ("split", "joined", "positions", "expanded", "y")] == [
        ("batch", "length", 2, 4),
        ("batch", "length", 8),
        (1, None, 8),
        ("length", "batch", "length"),
        (None, 8),
    ]
    assert shapes_in(mltool.load(attention))["split"] is None


def test_weights_stay_in_the_file(attention, monkeypatch):
    sizes, read_into = [], File.read_into
    monkeypatch.setattr(File, "read_into", lambda *given: (sizes.append(len(given[2])), read_into(*given)))
    assert run("match", "Reshape(ndim == 4)", attention, "--infer-shapes", "--count").out == "1\n"
    assert sum(sizes) < 20_000 * 8 * 4 / 2


def test_sizes_that_cannot_work_are_said(attention):
    result = run("summary", attention, "--infer-shapes", "--shape", "x=1x5x7")
    assert (result.status, "not all shapes could be inferred" in result.err, "MatMul" in result.err) == (0, True, True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--shape x=1x2x8", "needs --infer-shapes"),
        ("--infer-shapes --shape masc=1x2", "did you mean mask"),
        ("--infer-shapes --shape x=1x2", "has 3 axes"),
        ("--infer-shapes --shape x=1x-2x8", "as in image="),
        ("--infer-shapes --shape x=1x2x8 --shape x=1x3x8", "twice"),
    ],
)
def test_a_wrong_shape_is_one_error(attention, flags, cause):
    result = run("show", attention, *flags.split())
    assert (result.status, result.err.count("\n"), cause in result.err) == (2, 1, True)


def test_without_onnx_the_error_says_what_to_install(attention, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    result = run("check", attention, "--infer-shapes")
    assert (result.status, "pip install onnx" in result.err) == (2, True)


def test_multiply_accumulates_are_the_products_that_onnxruntime_adds_up():
    """With ones everywhere and no padding, the sum of a linear op's output is the number of its products."""
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18]>
        main (float[2, 4, 6, 6] x, float[5, 7] rows) => (float a, float b, float c, float d) {
            a = Conv<group = 2, strides = [2, 1]>(x, wa)
            b = ConvTranspose<strides = [2, 2]>(x, wb)
            c = MatMul(x, wc)
            d = Gemm<transA = 1, transB = 1>(rows, wd)
        }""")
    shapes = {"wa": (6, 2, 3, 3), "wb": (4, 3, 2, 2), "wc": (4, 6, 9), "wd": (3, 5)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.ones(s, "f"), n) for n, s in shapes.items())
    for node, output in zip(model.graph.node, model.graph.output, strict=True):
        node.name = f"/{output.name}/op"
        output.type.tensor_type.ClearField("shape")
    inputs = {"x": np.ones((2, 4, 6, 6), "f"), "rows": np.ones((5, 7), "f")}
    wanted = [each.sum() for each in onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)]
    assert [
        each.macs for each in mltool.summarize(mltool.load(model, infer_shapes=True), by="module").modules
    ] == wanted


def test_a_node_and_a_graph_of_onnx_are_sources():
    node = onnx.helper.make_node("Gemm", ["a", "b"], ["c"], transB=1)
    assert node == NodeWith(Op("Gemm"), Attr("transA", 0), Inputs(Name("a"), Name("b")))
    assert explain(node, "Gemm(transB=0)") == "expected attribute transB 0 but found 1"
    assert len(assert_matches(onnx.parser.parse_model(ATTENTION).graph, "Reshape(_, Concat)")) == 3


def test_roles_and_defaults_of_onnxruntime_and_of_functions():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 13, "com.microsoft": 1, "local": 1]>
        main (float[2] x) => (float[2] y) {
            s = com.microsoft.SkipLayerNormalization(x, x, x)
            j = Concat<axis = 0>(s, s, s)
            y = local.Soft(j)
        }
        <domain: "local", opset_import: ["": 11]>
        Soft<gain: float = 2.5>(data) => (out) { out = Softmax(data) }""")
    loaded = mltool.load(model)
    assert (loaded.node("s").roles, loaded.node("j").roles) == (("input", "skip", "gamma"), ("inputs",) * 3)
    assert loaded.node("s").defaults["epsilon"] == np.float32(1e-12)
    call = loaded.node("y")
    (function,) = call.subgraphs["op"]
    assert (call.roles, call.defaults, function.outputs[0].node.defaults) == (("data",), {"gain": 2.5}, {"axis": 1})
    assert mltool.summarize(model).settings == {"opset.ai.onnx": 13, "opset.com.microsoft": 1, "opset.local": 1}


def with_free_sizes(text):
    """Exporters write a free size as -1, which onnx's parser does not take. 99 stands for it."""
    model = onnx.parser.parse_model(text)
    declared = onnx.TensorShapeProto.Dimension(dim_value=99)
    messages = [model]
    for message in messages:
        if message.DESCRIPTOR is declared.DESCRIPTOR and message == declared:
            message.dim_value = -1
        for field, value in message.ListFields():
            if field.message_type:
                messages += [value] if hasattr(value, "ListFields") else value
    return model


def test_a_size_of_minus_one_is_unknown():
    model = with_free_sizes("""
        <ir_version: 9, opset_import: ["": 18]>
        main (float[1, 3, 99, 99] x, seq(float[99, 99]) many, bool c) => (float[?, ?] y) <int64 zero = {0}> {
            strided = Conv<strides = [2, 2]>(x, w)
            flat = Flatten(x)
            first = SequenceAt(many, zero)
            doubled = Concat<axis = 0>(first, first)
            row = Flatten<axis = 0>(first)
            y = If(c) <then_branch = yes () => (float[?, ?] a) <float[1, 3, 99, 99] r> { r = Relu(x) a = Flatten(r) },
                       else_branch = no () => (float[1, 99] b) { b = Flatten(x) }>
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(4, 3, 3, 3), "w"))
    loaded = mltool.load(model, infer_shapes=True)
    shapes = shapes_in(loaded)
    assert (shapes["strided"], shapes["doubled"], loaded.warnings) == ((1, 4, None, None), (None, None), [])
    assert {shapes[name] for name in ("flat", "row", "a", "b", "y")} == {(1, None)}


def test_a_size_whose_name_is_not_utf8_keeps_it(write):
    content = onnx.parser.parse_model(ATTENTION.replace("MatMul(x, w)", "Relu(x)")).SerializeToString()
    path = write("m.onnx", content.replace(b"batch", b"b\xfftch"))
    model = mltool.load(path, infer_shapes=True)
    batch = model.node("x").outputs[0].shape[0]
    assert shapes_in(model)["split"] == (batch, "length", 2, 4)
    assert run("show", path, "--infer-shapes").status == 0


@pytest.mark.parametrize(("imported", "domain"), [("", "ai.onnx"), ("ai.onnx", ""), ("ai.onnx", "ai.onnx")])
def test_both_spellings_of_the_standard_domain(attention, imported, domain):
    wanted = real_shapes(onnx.load(attention), {"x": normal(3, 5, 8), "mask": normal(3, 5)})
    model = onnx.load(attention)
    model.opset_import[0].domain = imported
    for node in model.graph.node:
        node.domain = domain
    assert shapes_in(mltool.load(model, infer_shapes=True, shapes={"x": (3, 5, 8)})) == wanted


def test_inference_is_linear_in_the_number_of_functions():
    def calls_to_infer(count):
        nodes = "".join(f"y{n} = local.F{n}(x) " for n in range(count))
        functions = "".join(
            f'<domain: "local", opset_import: ["": 18]> F{n} (p) => (q) {{ q = Relu(p) }}' for n in range(count)
        )
        head = '<ir_version: 9, opset_import: ["": 18, "local": 1]> main (float[2] x) => (float[2] y0)'
        model, calls = onnx.parser.parse_model(f"{head} {{ {nodes} }} {functions}"), []
        sys.setprofile(lambda _, event, __: calls.append(event))
        try:
            assert mltool.load(model, infer_shapes=True).warnings == []
        finally:
            sys.setprofile(None)
        return len(calls)

    calls_to_infer(1)  # Imports and tables are not counted.
    assert calls_to_infer(400) < 5 * calls_to_infer(100)


@pytest.mark.parametrize(
    ("body", "own_macs"),
    [
        ('y = Einsum<equation = "bid,bjd->bij">(q, q)', 2 * 3 * 3 * 8),
        ("y = Attention<q_num_heads = 2, kv_num_heads = 2>(q, q, q)", 2 * 2 * 3 * 3 * 8),
    ],
)
def test_a_product_of_activations_is_counted_or_said(write, body, own_macs):
    model = onnx.parser.parse_model(f"""
        <ir_version: 11, opset_import: ["": 23]>
        main (float[2, 3, 4] x) => (float[?, ?, ?] y) {{ q = MatMul(x, w) {body} }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(4, 8), "w"))
    said = run("summary", write("m.onnx", model.SerializeToString()), "--by", "module", "--infer-shapes").err
    projection = 2 * 3 * 4 * 8
    if "No multiply-accumulates are counted for 1 op, such as y" in said:
        assert f"at least {projection} multiply-accumulates" in said
    else:
        assert f"parameters, {projection + own_macs} multiply-accumulates" in said


def test_a_choice_that_depends_on_a_free_size_is_left_open():
    model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 17]>
    main (float[batch] x) => (float[?] y) <int64[1] one = {1}, int64[1] five = {5}, int64[1] seven = {7}> {
        size = Shape(x)
        is_one = Equal(size, one)
        chosen = Where(is_one, five, seven)
        y = ConstantOfShape(chosen)
    }""")
    assert [real_shapes(model, {"x": normal(size)})["y"] for size in (1, 2)] == [(5,), (7,)]
    assert shapes_in(mltool.load(model, infer_shapes=True))["y"] not in [(5,), (7,)]
