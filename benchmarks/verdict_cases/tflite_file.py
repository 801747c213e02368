"""A TFLite model as a `ModelFile`."""

from functools import partial
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from verdict_cases.model_files import BiasInput, Constant

DTYPES = {
    schema.TensorType.FLOAT32: np.float32,
    schema.TensorType.FLOAT16: np.float16,
    schema.TensorType.INT8: np.int8,
    schema.TensorType.INT32: np.int32,
}
# The optional input that holds the bias. The interpreter refuses a plain or depthwise convolution without one.
BIAS_INPUTS = {
    schema.BuiltinOperator.FULLY_CONNECTED: 2,
    schema.BuiltinOperator.TRANSPOSE_CONV: 3,
}
NO_INPUT = -1


class TfliteFile:
    """Scales and zero points are fields of a tensor, so they go by that tensor's name."""

    def __init__(self, path: Path) -> None:
        self.model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
        self.places: dict[Constant, tuple[schema.SubGraphT, int]] = {}
        for graph in self.model.subgraphs:
            for operator in graph.operators:
                operator.inputs = list(operator.inputs)
            for index, tensor in enumerate(graph.tensors):
                if constant := self.as_constant(tensor):
                    self.places[constant] = (graph, index)
        self.constants = list(self.places)

    def as_constant(self, tensor: schema.TensorT) -> Constant | None:
        data = self.model.buffers[tensor.buffer].data
        if data is None or len(data) == 0 or tensor.type not in DTYPES:
            return None
        name = tensor.name.decode()
        values = np.frombuffer(bytes(data), DTYPES[tensor.type])
        if tensor.shape is not None:
            values = values.reshape(tensor.shape)
        constant = Constant(name, values, partial(self.store, tensor))
        if values.dtype.kind == "f":
            return constant
        quantization = tensor.quantization
        if quantization is None or quantization.scale is None:
            return None  # A shape or an index.
        constant.scale = Constant(name, quantization.scale, partial(setattr, quantization, "scale"))
        constant.zero_point = Constant(name, quantization.zeroPoint, partial(setattr, quantization, "zeroPoint"))
        return constant

    def store(self, tensor: schema.TensorT, values: np.ndarray) -> None:
        """Equal tensors share a buffer, and the others must keep their values."""
        users = [each for graph in self.model.subgraphs for each in graph.tensors if each.buffer == tensor.buffer]
        if len(users) > 1:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
        self.model.buffers[tensor.buffer].data = np.frombuffer(values.tobytes(), np.uint8)

    def bias_inputs(self) -> list[BiasInput]:
        found = []
        for graph in self.model.subgraphs:
            by_index = {index: constant for constant, (owner, index) in self.places.items() if owner is graph}
            for operator in graph.operators:
                code = self.model.operatorCodes[operator.opcodeIndex].builtinCode
                if code == schema.BuiltinOperator.DEQUANTIZE and operator.inputs[0] in by_index:
                    by_index[operator.outputs[0]] = by_index[operator.inputs[0]]
                for position, index in enumerate(operator.inputs):
                    if BIAS_INPUTS.get(code) == position and index in by_index:
                        unwire = partial(operator.inputs.__setitem__, position, NO_INPUT)
                        found.append(BiasInput(by_index[index], unwire))
        return found

    def exchange_readers(self, first: Constant, second: Constant) -> None:
        """An op reads a place in its graph's list of tensors, so the two change places."""
        first_graph, first_index = self.places[first]
        second_graph, second_index = self.places[second]
        first_tensor = first_graph.tensors[first_index]
        first_graph.tensors[first_index] = second_graph.tensors[second_index]
        second_graph.tensors[second_index] = first_tensor

    def serialize(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def run(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        interpreter = Interpreter(
            model_content=self.serialize(),
            num_threads=1,
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        interpreter.allocate_tensors()
        for details, values in zip(interpreter.get_input_details(), inputs.values(), strict=True):
            interpreter.set_tensor(details["index"], values)
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
