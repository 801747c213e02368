import subprocess
import sys

import onnx
import pytest
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2, trackable_object_graph_pb2
from tensorflow.python.training import checkpoint_state_pb2

from mltool.formats.onnx import tensors as onnx_tensors
from mltool.formats.protobuf.schema import is_repeated, message_class
from protos import generate, generate_onnx, generate_tensorflow, generate_tflite
from tests.commands import ROOT

ROOTS = {
    "tensorflow.SavedModel": saved_model_pb2.SavedModel,
    "tensorflow.CheckpointState": checkpoint_state_pb2.CheckpointState,
    "tensorflow.CheckpointHeader": tensor_bundle_pb2.BundleHeaderProto,
    "tensorflow.CheckpointEntry": tensor_bundle_pb2.BundleEntryProto,
    "tensorflow.ObjectGraph": trackable_object_graph_pb2.TrackableObjectGraph,
    "onnx.Model": onnx.ModelProto,
}


def paired_messages(ours, theirs):
    pairs = [(ours, theirs)]
    for mine, other in pairs:
        inner = (
            (field.message_type, other.fields_by_name[field.name].message_type)
            for field in mine.fields
            if field.message_type
        )
        pairs += [pair for pair in dict.fromkeys(inner) if pair not in pairs]
    return pairs


def own_fields(message):
    return [field for field in message.fields if field.name != "cut_key"]


@pytest.mark.parametrize("root", ROOTS)
def test_each_of_our_fields_is_the_frameworks(root):
    for ours, theirs in paired_messages(message_class(root).DESCRIPTOR, ROOTS[root].DESCRIPTOR):
        for field in own_fields(ours):
            other = theirs.fields_by_name[field.name]
            # Only binary ONNX is read, where these are the same on the wire.
            alike = (
                {other.TYPE_STRING: other.TYPE_BYTES, other.TYPE_ENUM: other.TYPE_INT32} if root == "onnx.Model" else {}
            )
            assert (field.number, is_repeated(field)) == (other.number, is_repeated(other)), field.full_name
            assert field.type in (other.type, alike.get(other.type)), field.full_name
            if field.enum_type:
                assert {(v.name, v.number) for v in field.enum_type.values} == {
                    (v.name, v.number) for v in other.enum_type.values
                }


def test_all_of_a_graph_is_declared():
    graph = saved_model_pb2.SavedModel().meta_graphs.add().graph_def.DESCRIPTOR
    for ours, theirs in paired_messages(message_class("tensorflow.Graph").DESCRIPTOR, graph):
        assert {field.name for field in own_fields(ours)} == set(theirs.fields_by_name)


def test_onnx_type_names():
    assert {code: row[1] for code, row in onnx_tensors.TYPES.items()} == {
        code: name for name, code in onnx.TensorProto.DataType.items() if code
    }


@pytest.mark.parametrize("schema", sorted(generate.PROTOS.glob("*.proto")), ids=lambda path: path.name)
def test_the_descriptors_are_not_stale(schema):
    assert (generate.DESCRIPTORS / f"{schema.stem}.binpb").read_bytes() == generate.compiled(schema)


@pytest.mark.parametrize(
    "script", [generate_onnx, generate_tensorflow, generate_tflite], ids=lambda each: each.__name__
)
def test_a_table_is_that_of_the_installed_schemas(script):
    # In a process of its own, since TFLite's converter registers ops in the one that runs it.
    code = f"import {script.__name__} as script; print(script.generated(), end='')"
    fresh = subprocess.run([sys.executable, "-c", code], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    assert script.TARGET.read_text() == fresh.stdout
