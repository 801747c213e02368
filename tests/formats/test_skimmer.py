from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mltool.arrays import dtypes
from mltool.files.sources import Memory
from mltool.formats.protobuf import skimmer, varints
from mltool.formats.protobuf.document import parse_binary
from mltool.formats.protobuf.schema import message_class
from mltool.formats.protobuf.wire import varint

LISTS = {"float_val": dtypes.FLOAT32, "int_val": dtypes.INT32, "int64_val": dtypes.INT64, "bool_val": dtypes.BOOL}
TENSORS = st.fixed_dictionaries(
    {},
    optional={
        "tensor_content": st.binary(max_size=40),
        "float_val": st.lists(st.floats(width=32, allow_nan=False), max_size=9),
        "int_val": st.lists(st.integers(-(2**31), 2**31 - 1), max_size=20),
        "int64_val": st.lists(st.integers(-(2**63), 2**63 - 1), max_size=9),
        "bool_val": st.lists(st.booleans(), max_size=30),
        "string_val": st.lists(st.binary(max_size=30), max_size=3),
    },
)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def node_bytes(name, tensors):
    """Several tensors come in one field or in repeats of it. protobuf merges them either way."""
    parts = [message_class("tensorflow.Tensor")(**fields).SerializeToString() for fields in tensors]
    value = b"".join(field(8, part) for part in parts) if len(name) % 2 else field(8, b"".join(parts))
    return field(1, field(1, name.encode()) + field(5, field(1, b"value") + field(2, value)))


@given(
    st.lists(st.tuples(st.text(max_size=150), st.lists(TENSORS, min_size=1, max_size=2)), max_size=5),
    st.integers(1, 40),
)
def test_the_skimmer_equals_protobuf(nodes, large):
    data = b"".join(node_bytes(*node) for node in nodes)
    with mock.patch.multiple(skimmer, LARGE=large, _WINDOW=64), mock.patch.object(varints, "_BLOCK", 16):
        document = parse_binary(Memory(data), "tensorflow.Graph")
        for ours, theirs in zip(
            document.root.node, message_class("tensorflow.Graph").FromString(data).node, strict=True
        ):
            cut, whole = ours.attr["value"].tensor, theirs.attr["value"].tensor
            assert (ours.name, cut.string_val) == (theirs.name, whole.string_val)
            source, offset, size = document.payload(cut, "tensor_content")
            assert source.read(offset, size) == whole.tensor_content
            for name, dtype in LISTS.items():
                storage, count = document.elements(cut, name, dtype)
                assert storage.read(count // 3, count).tolist() == list(getattr(whole, name))[count // 3 :]
                assert count == len(getattr(whole, name))


def test_small_nodes_of_every_size_are_stepped_over():
    nodes = [{"name": "n" * size, "op": "A"} for size in range(0, 1200, 7)]
    graph = message_class("tensorflow.Graph")(node=nodes)
    graph.node.add().attr["value"].tensor.tensor_content = np.arange(999).tobytes()
    document = parse_binary(Memory(graph.SerializeToString()), "tensorflow.Graph")
    assert [len(node.name) for node in document.root.node] == [*range(0, 1200, 7), 0]
    assert len(document.cuts) == 1
