"""Small model files written from their formats' layouts, for the tests that need no framework."""

import io
import json
import struct

import numpy as np

from mltool.formats.protobuf.schema import message_class
from mltool.testing import make_graph_def, make_node_def

_ONNX_TYPES = {
    "float64": 11,
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "int32": 6,
    "int64": 7,
    "float16": 10,
    "bool": 9,
    "bfloat16": 16,
    "float8_e4m3fn": 17,
}
_SAFETENSORS_TYPES = {
    "bfloat16": "BF16",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    "int32": "I32",
    "float32": "F32",
    "float16": "F16",
    "int64": "I64",
    "uint8": "U8",
}


def graph(*nodes):
    """A GraphDef from (name, op, inputs, attributes), of which the last two may be left out."""
    return make_graph_def([make_node_def(*node) for node in nodes])


def const(name, values, dtype=np.float32):
    return name, "Const", (), {"value": np.array(values, dtype)}


def text_const(name, tensor):
    return f'node {{ name: "{name}" op: "Const" attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }} }}\n'


def onnx_tensor(name, array):
    return {"name": name, "dims": array.shape, "data_type": _ONNX_TYPES[array.dtype.name], "raw_data": array.tobytes()}


def onnx_node(op, inputs, output, name=None, **attributes):
    fields = {int: ("i", 2), float: ("f", 1), list: ("ints", 7), bytes: ("s", 3), dict: ("g", 5)}
    listed = [
        {"name": key, fields[type(value)][0]: value, "type": fields[type(value)][1]}
        for key, value in attributes.items()
    ]
    return {
        "op_type": op,
        "input": inputs,
        "output": output if isinstance(output, list) else [output],
        "name": name or "",
        "attribute": listed,
    }


def onnx_model(nodes, weights=None, outputs=(), opset=21, **more):
    """A weight is an array, or the fields of a tensor. The graph's one input is x. `more` are fields of the model."""
    tensors = [each if isinstance(each, dict) else onnx_tensor(name, each) for name, each in (weights or {}).items()]
    content = {
        "node": nodes,
        "initializer": tensors,
        "input": [{"name": "x"}],
        "output": [{"name": name} for name in outputs],
    }
    return message_class("onnx.Model")(
        ir_version=10, opset_import=[{"version": opset}], graph=content, **more
    ).SerializeToString()


def safetensors_file(arrays, metadata=None):
    header, data = {"__metadata__": metadata} if metadata else {}, b""
    for name, array in arrays.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": _SAFETENSORS_TYPES[array.dtype.name], "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    return with_header(json.dumps(header), data)


def with_header(text, data=b""):
    return struct.pack("<Q", len(text.encode())) + text.encode() + data


def gguf_file(tensors, metadata=()):
    """Tensors are (name, shape, type code, bytes); metadata is (key, type code, bytes)."""
    head, data = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata)), b""
    for key, kind, value in metadata:
        head += gguf_text(key) + struct.pack("<I", kind) + value
    for name, shape, kind, values in tensors:
        head += gguf_text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], kind, len(data))
        data += values + bytes(-len(values) % 32)
    return head + bytes(-len(head) % 32) + data


def gguf_text(text):
    return struct.pack("<Q", len(text)) + text.encode()


def saved_by(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)
