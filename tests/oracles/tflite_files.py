"""TFLite files in forms that the converter rarely writes, made with the schema's own classes."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers


def tflite_file(tensors, buffers, operators=(), codes=(), **more):
    """Tensor n holds buffer n, if there is one."""
    for index, tensor in enumerate(tensors[: len(buffers)]):
        tensor.buffer = index + 1
    stored = [
        each if isinstance(each, schema.BufferT) else schema.BufferT(data=np.frombuffer(each, np.uint8))
        for each in buffers
    ]
    graph = schema.SubGraphT(tensors=tensors, operators=list(operators), inputs=[], outputs=[len(tensors) - 1])
    model = schema.ModelT(
        version=3, operatorCodes=list(codes), subgraphs=[graph], buffers=[schema.BufferT(), *stored], **more
    )
    return packed(model)


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def with_op(op, tensors, buffers, output_shape):
    result = schema.TensorT(shape=output_shape, name="result")
    code = schema.OperatorCodeT(deprecatedBuiltinCode=min(op, 127), builtinCode=op)
    return tflite_file([*tensors, result], buffers, [schema.OperatorT(inputs=[0], outputs=[len(tensors)])], [code])


def sparse_in_blocks():
    """A [4, 6] matrix of 2 x 3 blocks, three of which are stored."""

    def dense(size):
        return schema.DimensionMetadataT(format=0, denseSize=size)

    vectors = {"arraySegments": schema.Uint8VectorT([0, 1, 3]), "arrayIndices": schema.Uint16VectorT([1, 0, 1])}
    compressed = schema.DimensionMetadataT(format=1, arraySegmentsType=3, arrayIndicesType=2, **vectors)
    sparsity = schema.SparsityParametersT([0, 1, 2, 3], [0, 1], [dense(2), compressed, dense(2), dense(3)])
    tensor = schema.TensorT(shape=[4, 6], name="w", sparsity=sparsity)
    return with_op(schema.BuiltinOperator.DENSIFY, [tensor], [np.arange(1, 19, dtype=np.float32).tobytes()], [4, 6])


def blockwise():
    """Eight int4 values -8, -6, ... 6 in blocks of two, with the scales 1, 2, 3 and 4."""
    details = schema.BlockwiseQuantizationT(scales=1, zeroPoints=-1, blockSize=2)
    parameters = schema.QuantizationParametersT(detailsType=2, details=details)
    tensors = [
        schema.TensorT(shape=[2, 4], type=17, name="w", quantization=parameters),
        schema.TensorT(shape=[2, 2], type=1, name="s"),
    ]
    return tflite_file(tensors, [bytes([0xA8, 0xEC, 0x20, 0x64]), np.float16([1, 2, 3, 4]).tobytes()])


def strings_and_a_custom_op():
    options = np.frombuffer(flexbuffers.Dumps({"count": 3, "scale": 0.5, "mode": "fast", "sizes": [1, 2]}), np.uint8)
    operator = schema.OperatorT(inputs=[0, -1, 0], outputs=[1], customOptions=options)
    tensors = [schema.TensorT(shape=[2], type=5, name="words"), schema.TensorT()]
    code = schema.OperatorCodeT(deprecatedBuiltinCode=32, customCode="Mine")
    return tflite_file(tensors, [np.int32([2, 16, 18, 21]).tobytes() + b"abcde"], [operator], [code])
