"""Write the models that the benchmarks read: python benchmarks/inputs.py FOLDER. Existing ones are kept."""

import struct
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import growth_inputs
import language_inputs
import ml_dtypes
import numpy as np
import onnx
import safetensors.numpy
from onnx import helper, numpy_helper

from mltool.formats.protobuf.schema import message_class
from mltool.formats.protobuf.wire import varint
from mltool.testing import make_graph_def, make_node_def

SHAPE = (2048, 2048)  # 16 MiB of float32.
Weights = dict[str, np.ndarray]


def heavy_weights(count: int = 64, shape: tuple[int, int] = SHAPE) -> Weights:
    return {f"w{index:02d}": np.random.default_rng(index).standard_normal(shape, np.float32) for index in range(count)}


def field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(content)) + content


def write_onnx(path: Path, weights: Weights, nodes: list[onnx.NodeProto] | None = None) -> None:
    """Field by field, since protobuf refuses to write more than 2 GiB."""
    nodes = nodes or [helper.make_node("MatMul", ["x", name], [f"{name}_product"]) for name in weights]
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, None)]
    parts = [helper.make_graph(nodes, "graph", inputs, []).SerializeToString()]
    parts += [field(5, numpy_helper.from_array(array, name).SerializeToString()) for name, array in weights.items()]
    header = onnx.ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", 21)]).SerializeToString()
    with path.open("wb") as file:
        file.writelines([header, varint(7 << 3 | 2), varint(sum(map(len, parts))), *parts])


def write_wide(path: Path, layers: int, *, is_edited: bool = False) -> None:
    """Four nodes and two small constants a layer. Every second layer has the wanted Relu(Add(MatMul)).

    The edited one has other names for everything but its input, and one Tanh has become a Sigmoid.
    """
    random, nodes, weights, value = np.random.default_rng(0), [], {}, "x"
    for layer in range(layers):
        label = f"_{layers - layer}_new" if is_edited else layer
        weights[f"w{label}"], weights[f"b{label}"] = random.random((4, 4), np.float32), random.random(4, np.float32)
        activation = "Sigmoid" if is_edited and layer == layers // 2 + 1 else ("Relu", "Tanh")[layer % 2]
        for op, constants in [("MatMul", [f"w{label}"]), ("Add", [f"b{label}"]), (activation, []), ("Identity", [])]:
            nodes.append(helper.make_node(op, [value, *constants], [f"{op}_{label}_out"], f"/layer{label}/{op}"))
            value = nodes[-1].output[0]
    write_onnx(path, weights, nodes)


def write_quantized(path: Path) -> None:
    weights, nodes = {}, []
    for name, array in heavy_weights().items():
        scale = np.abs(array).max(axis=0) / np.float32(127)
        weights |= {f"{name}_quantized": np.rint(array / scale).astype(np.int8), f"{name}_scale": scale}
        nodes.append(helper.make_node("DequantizeLinear", [f"{name}_quantized", f"{name}_scale"], [name], axis=1))
        nodes.append(helper.make_node("MatMul", ["x", name], [f"{name}_product"]))
    write_onnx(path, weights, nodes)


def write_graph_def(path: Path) -> None:
    with path.open("wb") as file:
        for name, array in heavy_weights().items():
            file.write(make_graph_def([make_node_def(name, "Const", attrs={"value": array})]).SerializeToString())


def write_checkpoint(path: Path) -> None:
    import tensorflow as tf

    weights = heavy_weights()
    prefix, whole = str(path.with_suffix("")), [""] * len(weights)
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=list(weights), shape_and_slices=whole, tensors=list(weights.values()))


def write_tflite(path: Path) -> None:
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    weights = heavy_weights()
    tensors = [schema.TensorT(shape=list(SHAPE), buffer=at, name=name) for at, name in enumerate(weights, 1)]
    buffers = [schema.BufferT(), *(schema.BufferT(data=array.reshape(-1).view(np.uint8)) for array in weights.values())]
    builder = flatbuffers.Builder(sum(array.nbytes for array in weights.values()) + (1 << 20))
    model = schema.ModelT(version=3, subgraphs=[schema.SubGraphT(tensors=tensors)], buffers=buffers)
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())


def write_paddle(path: Path) -> None:
    weights, described = heavy_weights(), {"data_type": 5, "dims": SHAPE}
    kind = {"type": 7, "dense_tensor": {"tensor": described}}
    variables = [{"name": name, "persistable": True, "type": kind} for name in weights]
    block = message_class("paddle.Block")(parent_idx=-1, vars=variables).SerializeToString()
    description = message_class("paddle.TensorType")(**described).SerializeToString()
    with path.with_suffix(".pdiparams").open("wb") as file:
        for array in weights.values():
            file.writelines([struct.pack("<IQIi", 0, 0, 0, len(description)), description, array.data])
    path.write_bytes(field(1, b"\x08\x00" + block))  # Paddle writes the block's index even though it is 0.


def write_gguf(path: Path, blocks: bool) -> None:
    import gguf

    writer, kind = gguf.GGUFWriter(path, "llama"), gguf.GGMLQuantizationType.Q8_0 if blocks else None
    for name, array in heavy_weights().items():
        writer.add_tensor(name, gguf.quantize(array, kind) if blocks else array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_torch(path: Path) -> None:
    import torch

    torch.save({name: torch.from_numpy(array) for name, array in heavy_weights().items()}, path)


def write_safetensors(path: Path, change: Callable[[np.ndarray], np.ndarray] = np.asarray) -> None:
    safetensors.numpy.save_file({name: change(array) for name, array in heavy_weights().items()}, path)


def write_renamed(path: Path, count: int, prefix: str) -> None:
    arrays = np.random.default_rng(0).standard_normal((count, 16, 24), np.float32)
    order = np.random.default_rng(len(prefix)).permutation(count)
    safetensors.numpy.save_file({f"{prefix}{name}": arrays[index] for name, index in enumerate(order)}, path)


WRITERS: dict[str, Callable[[Path], object]] = {
    "heavy.onnx": lambda path: write_onnx(path, heavy_weights()),
    "copy.onnx": lambda path: write_onnx(path, heavy_weights()),
    "changed.onnx": lambda path: write_onnx(path, {name: array + 0.01 for name, array in heavy_weights().items()}),
    "tenth.onnx": lambda path: write_onnx(path, heavy_weights(shape=(205, 2048))),
    "tenth_changed.onnx": lambda path: write_onnx(
        path, {n: a + 0.01 for n, a in heavy_weights(shape=(205, 2048)).items()}
    ),
    "over_2_gib.onnx": lambda path: write_onnx(path, heavy_weights(136)),
    "quantized.onnx": write_quantized,
    "wide.onnx": partial(write_wide, layers=50_000),
    "wide_copy.onnx": partial(write_wide, layers=50_000),
    "wide_edited.onnx": partial(write_wide, layers=50_000, is_edited=True),
    "narrow.onnx": partial(write_wide, layers=5_000),
    "heavy.pb": write_graph_def,
    "checkpoint.index": write_checkpoint,
    "heavy.tflite": write_tflite,
    "heavy.pdmodel": write_paddle,
    "heavy.gguf": partial(write_gguf, blocks=False),
    "q8_0.gguf": partial(write_gguf, blocks=True),
    "heavy.safetensors": write_safetensors,
    "heavy.pt": write_torch,
    "bfloat16.safetensors": partial(write_safetensors, change=lambda array: array.astype(ml_dtypes.bfloat16)),
    "transposed.safetensors": partial(write_safetensors, change=lambda array: array.T.copy()),
    **{
        f"{prefix}_{count}.safetensors": partial(write_renamed, count=count, prefix=prefix)
        for count in (500, 5000)
        for prefix in ("old", "renamed")
    },
    **language_inputs.WRITERS,
    **growth_inputs.WRITERS,
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, write in WRITERS.items():
        if not (done := folder / f"{name}.done").exists():
            print(f"writing {name}", file=sys.stderr)
            write(folder / name)
            done.touch()
