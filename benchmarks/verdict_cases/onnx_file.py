"""An ONNX model as a `ModelFile`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from verdict_cases.model_files import BiasInput, Constant

# The optional input that holds the bias.
BIAS_INPUTS = {
    "Attention": 2,
    "Conv": 2,
    "ConvTranspose": 2,
    "DynamicQuantizeLSTM": 3,
    "FusedConv": 2,
    "FusedGemm": 2,
    "Gemm": 2,
    "GRU": 3,
    "LayerNormalization": 2,
    "LSTM": 3,
    "SkipLayerNormalization": 4,
}
# Their floats are sizes, positions, or the quantization of activations.
NO_WEIGHTS = {"Range", "Resize", "QuantizeLinear"}


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def one_thread(level: onnxruntime.GraphOptimizationLevel) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.graph_optimization_level = level
    return options


def store(tensor: onnx.TensorProto, values: np.ndarray) -> None:
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def become_identity(node: onnx.NodeProto, dropped_input: int) -> None:
    node.op_type = "Identity"
    del node.input[dropped_input]


def clear_input(node: onnx.NodeProto, index: int) -> None:
    if index == len(node.input) - 1:
        del node.input[index]
    else:
        node.input[index] = ""


class OnnxFile:
    """Its constants are initializers and `Constant` nodes, named as the nodes that read them know them."""

    def __init__(self, path: Path) -> None:
        self.model = onnx.load(path)
        self.nodes = [node for graph in graphs(self.model.graph) for node in graph.node]
        self.constants = self.find_constants()

    def stored_tensors(self) -> dict[str, Constant]:
        protos = {tensor.name: tensor for graph in graphs(self.model.graph) for tensor in graph.initializer}
        for node in self.nodes:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                protos[node.output[0]] = node.attribute[0].t
        return {
            name: Constant(name, numpy_helper.to_array(each), partial(store, each)) for name, each in protos.items()
        }

    def find_constants(self) -> list[Constant]:
        stored = self.stored_tensors()
        for name, constant in stored.items():
            if name.endswith("_quantized"):
                stem = name.removesuffix("_quantized")
                constant.scale = stored.get(f"{stem}_scale")
                constant.zero_point = stored.get(f"{stem}_zero_point")

        read = set()
        left_out = {each.scale.name for each in stored.values() if each.scale}
        for node in self.nodes:
            read.update(node.input)
            if node.op_type in NO_WEIGHTS:
                left_out.update(node.input)
            elif node.op_type == "MatMulNBits":
                stored[node.input[1]].scale = stored[node.input[2]]
                left_out.add(node.input[2])
            elif node.op_type == "DequantizeLinear" and node.input[0] in stored:
                codes = stored[node.input[0]]
                codes.scale = stored.get(node.input[1])
                if len(node.input) > 2:
                    codes.zero_point = stored.get(node.input[2])
                left_out.add(node.input[1])

        candidates = [constant for name, constant in stored.items() if name in read and name not in left_out]
        return [each for each in candidates if each.values.dtype.kind == "f" or each.scale]

    def bias_inputs(self) -> list[BiasInput]:
        by_value = {constant.name: constant for constant in self.constants if constant.values.size > 1}
        for node in self.nodes:
            if node.op_type in ("Cast", "DequantizeLinear", "Identity") and node.input[0] in by_value:
                by_value[node.output[0]] = by_value[node.input[0]]
        found = []
        for node in self.nodes:
            for index, name in enumerate(node.input):
                if name not in by_value:
                    continue
                if BIAS_INPUTS.get(node.op_type) == index:
                    found.append(BiasInput(by_value[name], partial(clear_input, node, index)))
                elif node.op_type == "Add" and by_value[name].values.squeeze().ndim == 1:
                    found.append(BiasInput(by_value[name], partial(become_identity, node, index)))
        return found

    def exchange_readers(self, first: Constant, second: Constant) -> None:
        other = {}
        for left, right in zip(first.with_quantization(), second.with_quantization(), strict=True):
            other[left.name] = right.name
            other[right.name] = left.name
        for node in self.nodes:
            node.input[:] = [other.get(name, name) for name in node.input]
        self.define_before_use(set(other))

    def define_before_use(self, names: set[str]) -> None:
        """A `Constant` node may have gained a reader that comes before it."""
        nodes = self.model.graph.node
        nodes.sort(key=lambda node: node.op_type != "Constant" or node.output[0] not in names)

    def serialize(self) -> bytes:
        return self.model.SerializeToString()

    def run(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        options = one_thread(onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL)
        session = onnxruntime.InferenceSession(self.serialize(), options)
        feeds = {}
        for declared in self.model.graph.input:
            if declared.name in inputs:
                dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
                feeds[declared.name] = inputs[declared.name].astype(dtype)
        return session.run(None, feeds)[0]
