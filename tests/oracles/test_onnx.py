import copy

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from onnx import helper, numpy_helper
from onnxruntime import quantization

import mltool
from mltool.arrays.dequantization import dequantized
from tests.commands import EXAMPLES
from tests.files import normal
from tests.oracles.values import SEEDS, SHAPES, assert_holds, random_values


def model_of(nodes, initializers=(), inputs=(), **more):
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names]
        for names in (inputs, ["y"])
    ]
    graph = helper.make_graph(nodes, "g", *ends, initializers, **more)
    return helper.make_model(
        graph, ir_version=11, opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    )


def output_of(model, **inputs):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]


def real_values(model, name):
    tensor = mltool.load(model).constant(name)
    return dequantized(tensor, tensor.find_quantization())


@pytest.mark.parametrize("code", sorted(helper.get_all_tensor_dtypes()))
@settings(max_examples=8)
@given(shape=SHAPES, seed=SEEDS)
def test_every_dtype_raw_and_typed(code, shape, seed):
    values = random_values(helper.tensor_dtype_to_np_dtype(code), shape, seed)
    for proto in (numpy_helper.from_array(values, "t"), helper.make_tensor("t", code, shape, values.reshape(-1))):
        wanted = values if values.dtype == object else numpy_helper.to_array(proto)
        assert_holds(mltool.load(proto.SerializeToString()).constant("t"), wanted)
        assert_holds(mltool.load(model_of([], [proto])).constant("t"), wanted)


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_in_more_files_than_stay_open(tmp_path, one_file):
    arrays = {f"w{index}": normal(5, seed=index) for index in range(80)}
    model = model_of([], [numpy_helper.from_array(array, name) for name, array in arrays.items()])
    onnx.save(
        model,
        tmp_path / "m.onnx",
        save_as_external_data=True,
        all_tensors_to_one_file=one_file,
        size_threshold=0,
        location="data",
    )
    assert {pair.status for pair in mltool.diff(arrays, tmp_path / "m.onnx").pairs} == {"equal"}


def sparse(indices):
    return helper.make_sparse_tensor(
        numpy_helper.from_array(np.float32([5, 7]), "s"), numpy_helper.from_array(np.int64(indices)), [2, 3]
    )


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors_read_as_dense(indices):
    model = model_of([helper.make_node("Identity", ["s"], ["y"])], sparse_initializer=[sparse(indices)])
    assert_holds(mltool.load(model).constant("s"), output_of(model))


@pytest.mark.parametrize(
    ("attribute", "wanted"),
    [
        ({"value_float": 1.5}, np.float32(1.5)),
        ({"value_ints": [1, 2]}, np.int64([1, 2])),
        ({"value_strings": ["a"]}, np.array([b"a"])),
        ({"sparse_value": sparse([0, 1])}, np.float32([[5, 7, 0], [0, 0, 0]])),
    ],
)
def test_a_constant_node_is_named_by_its_output(attribute, wanted):
    assert_holds(
        mltool.load(model_of([helper.make_node("Constant", [], ["y"], "node", **attribute)])).constant("y"), wanted
    )


def test_functions_and_subgraphs():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "local": 1]>
        main (float[N, 2] x, bool c) => (float[N, 2] y) {
            outer = local.Scale <by = 2.0> (x)
            y = If(c) <then_branch = yes () => (float[N, 2] a) { a = Neg(outer) },
                       else_branch = no () => (float16[N, 2] b) { b = Cast <to = 10> (x) }>
        }
        <domain: "local", opset_import: ["": 21]>
        Scale <by> (p) => (q) { k = Constant <value_float: float = @by> ()  q = Mul(p, k) }
    """)
    patterns = [
        'Neg(local.Scale(Input(shape=[None, 2])), graph="yes")',
        'Cast(to="float16") & _(to=10) & Output',
        "Mul(Input, Constant & ~Const)",
    ]
    assert [[match.name for match in mltool.match(pattern, model)] for pattern in patterns] == [["a"], ["b"], ["q"]]
    assert mltool.check(model) == []


@pytest.mark.parametrize(
    ("scales", "attributes"),
    [
        ((), {}),
        ((6,), {}),
        ((4,), {"axis": -3}),
        ((4, 2, 5), {"block_size": 4}),
        ((4, 6, 3), {"axis": 2, "block_size": 2}),
    ],
)
@pytest.mark.parametrize("code", [onnx.TensorProto.UINT8, onnx.TensorProto.INT4])
def test_dequantizing_equals_onnxruntime(scales, attributes, code):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    arrays = {
        "w": random_values(dtype, (4, 6, 5), 0),
        "s": np.asarray(normal(*scales)),
        "z": random_values(dtype, scales, 1),
    }
    model = model_of(
        [helper.make_node("DequantizeLinear", list(arrays), ["y"], **attributes)],
        [numpy_helper.from_array(a, n) for n, a in arrays.items()],
    )
    assert_holds(real_values(model, "w"), output_of(model))


@pytest.mark.parametrize("with_zero_points", [False, True])
def test_packed_blocks_equal_onnxruntime(with_zero_points):
    arrays = {"w": random_values(np.uint8, (3, 3, 8), 0), "s": normal(9), "z": random_values(np.uint8, (6,), 1)}
    names = list(arrays)[: 2 + with_zero_points]
    node = helper.make_node(
        "MatMulNBits", ["x", *names], ["y"], domain="com.microsoft", K=40, N=3, bits=4, block_size=16
    )
    model = model_of([node], [numpy_helper.from_array(arrays[name], name) for name in names], ["x"])
    np.testing.assert_allclose(
        real_values(model, "w").numpy(), output_of(model, x=np.eye(40, dtype=np.float32)).T, atol=1e-5
    )


class Images(quantization.CalibrationDataReader):
    def __init__(self):
        self.remaining = iter([{"image": normal(1, 3, 16, 16)}])

    def get_next(self):
        return next(self.remaining, None)


@pytest.mark.parametrize("form", quantization.QuantFormat)
@pytest.mark.parametrize("per_channel", [False, True])
def test_weights_survive_onnxruntimes_static_quantizer(tmp_path, form, per_channel):
    quantization.quantize_static(
        EXAMPLES / "net.onnx", tmp_path / "q.onnx", Images(), form, ["Conv", "MatMul"], per_channel
    )
    for source in ("net.onnx", "net.safetensors"):
        assert [
            pair
            for pair in mltool.diff(EXAMPLES / source, tmp_path / "q.onnx", allow_converted=True).pairs
            if not pair.ok
        ] == []


@pytest.mark.parametrize("per_channel", [False, True])
def test_an_embedding_and_an_lstm_survive_the_dynamic_quantizer(tmp_path, per_channel):
    shapes = {"table": (9, 6), "kernel": (6, 6), "w": (2, 16, 6), "r": (2, 16, 4)}
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        main (int64[3, 1] words) => (float[3, 2, 1, 4] y) {
            vectors = Gather(table, words)
            projected = MatMul(vectors, kernel)
            y = LSTM <hidden_size = 4, direction = "bidirectional"> (projected, w, r)
        }
    """)
    model.graph.initializer.extend(numpy_helper.from_array(normal(*shape), name) for name, shape in shapes.items())
    quantization.quantize_dynamic(copy.deepcopy(model), tmp_path / "q.onnx", per_channel=per_channel)
    result = mltool.diff(model, tmp_path / "q.onnx", allow_converted=True)
    assert {pair.expected: pair.status for pair in result.pairs if pair.expected} == dict.fromkeys(shapes, "converted")


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("with_zero_points", [False, True])
def test_gathered_blocks_equal_onnxruntime(bits, with_zero_points):
    arrays = {
        "w": random_values(np.uint8, (3, 6 * bits), 0),
        "rows": np.arange(3),
        "s": normal(3, 3),
        "z": random_values(np.uint8, (3, 1 + bits // 4), 1),
    }
    names = list(arrays)[: 3 + with_zero_points]
    node = helper.make_node("GatherBlockQuantized", names, ["y"], domain="com.microsoft", bits=bits, block_size=16)
    model = model_of([node], [numpy_helper.from_array(arrays[name], name) for name in names])
    assert_holds(real_values(model, "w"), output_of(model))
