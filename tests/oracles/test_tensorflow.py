from collections import Counter

import cramjam
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from hypothesis import given, settings
from tensorflow.core.protobuf import saved_model_pb2

import mltool
from mltool.files.sources import Memory
from mltool.formats.protobuf.wire import varint
from mltool.formats.tensorflow import table
from mltool.formats.tensorflow.tensors import TYPES
from mltool.testing import make_graph_def, make_node_def, make_tensor
from tests.commands import run
from tests.files import normal
from tests.oracles.values import SEEDS, SHAPES, assert_holds, random_values

v1 = tf.compat.v1
QUANTIZED = {11: np.int8, 12: np.uint8, 13: np.int32, 15: np.int16, 16: np.uint16}
CODES = [code for code in TYPES if code not in (20, 21)]


def numpy_type(code):
    return QUANTIZED.get(code) or tf.as_dtype(code).as_numpy_dtype


def listed(code, values):
    """A TensorProto whose list has these values, in the field and the form that TensorFlow gives each one."""
    proto = tf.make_tensor_proto([], code, [0])
    for value in values.reshape(-1):
        single = tf.make_tensor_proto(np.array([value], numpy_type(code)).view(tf.as_dtype(code).as_numpy_dtype), code)
        single.ClearField("tensor_shape")
        eights = proto.float8_val + single.float8_val
        proto.MergeFrom(single)
        proto.float8_val = eights
    return proto


@pytest.mark.parametrize("code", CODES)
@settings(max_examples=8)
@given(shape=SHAPES, seed=SEEDS)
def test_every_dtype_in_every_form(code, shape, seed):
    values = random_values(numpy_type(code), shape, seed)
    usual = tf.make_tensor_proto(values.view(tf.as_dtype(code).as_numpy_dtype), code)
    as_list = listed(code, values)
    as_list.tensor_shape.CopyFrom(usual.tensor_shape)
    for proto in (usual, as_list):
        for content in (proto.SerializeToString(), text_format.MessageToBytes(proto)):
            assert_holds(mltool.load(content).constants[0], values)


@pytest.mark.parametrize(
    "lists", ["float_val: [1, 2]", "", "float_val: [1, 2, 3, 4, 5]", 'float_val: 7 tensor_content: "0123456789abcdef"']
)
def test_short_empty_and_long_lists_read_as_the_runtime_reads_them(lists):
    proto = text_format.Parse(
        f"dtype: DT_FLOAT tensor_shape {{ dim {{ size: 4 }} }} {lists}", tf.make_tensor_proto(0).__class__()
    )
    assert_holds(mltool.load(proto).constants[0], tf.io.parse_tensor(proto.SerializeToString(), tf.float32))


def test_strings_in_tensor_content():
    strings = random_values(object, (900,), 0)
    assert_holds(mltool.load(tf.io.serialize_tensor(strings).numpy()).constants[0], strings)


@pytest.mark.parametrize("code", [code for code in CODES if code < 26 and code not in QUANTIZED])
@settings(max_examples=5)
@given(shape=SHAPES, seed=SEEDS)
def test_every_dtype_in_a_checkpoint(tmp_path, code, shape, seed):
    values = random_values(numpy_type(code), shape, seed)
    tf.raw_ops.SaveV2(
        prefix=str(tmp_path / "c"),
        tensor_names=["t"],
        shape_and_slices=[""],
        tensors=[tf.constant(values, tf.as_dtype(code))],
    )
    assert_holds(mltool.load(tmp_path / "c").constant("t"), values)


def test_a_variable_in_slices_over_shards(tmp_path):
    values = normal(9000, 6)
    pieces = {"0,70:-": values[:70], "70,8930:0,2": values[70:, :2], "70,8930:2,4": values[70:, 2:]}
    for shard, (place, piece) in enumerate(pieces.items()):
        tf.raw_ops.SaveV2(
            prefix=str(tmp_path / f"part/{shard}"),
            tensor_names=["v"],
            shape_and_slices=[f"9000 6 {place}"],
            tensors=[piece],
        )
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=[str(tmp_path / f"part/{shard}") for shard in range(3)],
        destination_prefix=str(tmp_path / "c"),
    )
    (tensor,) = mltool.load(tmp_path / "c.data-00001-of-00003").constants
    assert_holds(tensor, values)


def test_an_index_of_several_snappy_blocks(tmp_path):
    """TensorFlow's own builds write plain blocks, so these are packed here, and TensorFlow confirms the result."""
    tf.raw_ops.SaveV2(prefix=str(tmp_path / "c"), tensor_names=["a", "b"], shape_and_slices=["", ""], tensors=[1, 2])
    index, data = tmp_path / "c.index", bytearray()

    def block(entries):
        plain = b"".join(b"\0" + varint(len(key)) + varint(len(value)) + key + value for key, value in entries)
        stored = bytes(cramjam.snappy.compress_raw(plain + bytes(4) + b"\1\0\0\0")) + b"\1"
        handle = varint(len(data)) + varint(len(stored) - 1)
        data.extend(stored + table.masked_crc([stored]).to_bytes(4, "little"))
        return handle

    handles = [(key, block([(key, value)])) for key, value in table.entries(Memory(index.read_bytes()))]
    footer = (block([]) + block(handles)).ljust(40, b"\0") + index.read_bytes()[-8:]
    index.write_bytes(data + footer)
    assert tf.train.load_variable(str(tmp_path / "c"), "b") == 2
    assert [tensor.numpy() for tensor in mltool.load(index).constants] == [1, 2]


def test_a_one_file_checkpoint_is_named(tmp_path):
    tf.raw_ops.Save(filename=str(tmp_path / "old.ckpt"), tensor_names=["a"], data=[1.0])
    assert "one-file checkpoint" in run("summary", tmp_path / "old.ckpt").err


class Net(tf.Module):
    def __init__(self):
        self.weights = tf.Variable(normal(3, 3), name="dense/kernel")

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def __call__(self, x):
        return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.math.top_k(x @ self.weights).values, lambda: x[:, :1] * 0.5)


@pytest.mark.parametrize("as_text", [False, True])
def test_a_saved_model(tmp_path, as_text):
    tf.saved_model.save(Net(), str(tmp_path))
    proto = saved_model_pb2.SavedModel()
    proto.ParseFromString((tmp_path / "saved_model.pb").read_bytes())
    if as_text:
        (tmp_path / "saved_model.pb").unlink()
        (tmp_path / "saved_model.pbtxt").write_text(text_format.MessageToString(proto))
    graph = proto.meta_graphs[0].graph_def
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    model = mltool.load(tmp_path)
    assert (model.warnings, mltool.summarize(model).ops) == ([], Counter(node.op for node in nodes))
    assert_holds(model.constant("dense/kernel"), normal(3, 3))
    assert len(mltool.match("TopKV2(MatMul(Input, ReadVariableOp(Input)), 1)", model)) == 1
    assert mltool.check(model) == []
    for source in (
        graph,
        proto.meta_graphs[0],
        text_format.MessageToBytes(graph),
        text_format.MessageToBytes(proto.meta_graphs[0]),
    ):
        assert (mltool.load(source).warnings, len(mltool.match("Mul(_, 0.5)", source))) == ([], 1)
    (tmp_path / "variables/variables.index").write_bytes(b"damaged")
    assert [run(*command, tmp_path).status for command in (["match", "TopKV2"], ["inspect-tensor"])] == [0, 2]
    (tmp_path / "variables/variables.index").unlink()
    assert run("diff-const", tmp_path, tmp_path).status == 2


def test_tensorflow_runs_what_the_builders_make():
    nodes = [
        make_node_def("x", "Placeholder", attrs={"dtype": np.float32, "shape": [None, 2]}),
        make_node_def("w", "Const", attrs={"value": make_tensor([1.0, 2, 3, 4], [2, 2])}),
        make_node_def("words", "Const", attrs={"value": make_tensor(["a", "bc"], [2])}),
        make_node_def("y", "MatMul", ["x", "w"], {"T": "float32", "transpose_b": True}),
        make_node_def("z", "LeakyRelu", ["y"], {"T": tf.float32, "alpha": 0.5}),
        make_node_def("flat", "Squeeze", ["z"], {"T": "float32", "squeeze_dims": [0]}),
    ]
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(v1.GraphDef.FromString(make_graph_def(nodes).SerializeToString()), name="")
        assert [each.tolist() for each in session.run(["flat:0", "words:0"], {"x:0": [[1, -1]]})] == [
            [-0.5, -0.5],
            [b"a", b"bc"],
        ]


@pytest.mark.parametrize("version", [21, 22])
def test_a_placeholder_with_no_dimensions_is_what_tensorflow_takes_it_for(version):
    proto = v1.GraphDef(versions={"producer": version})
    proto.node.add(name="x", op="Placeholder", attr={"shape": {"shape": {}}, "dtype": {"type": 1}})
    with tf.Graph().as_default():
        (imported,) = tf.import_graph_def(proto, return_elements=["x:0"])
    assert mltool.summarize(proto).inputs[0].shape == (None if imported.shape.rank is None else ())
