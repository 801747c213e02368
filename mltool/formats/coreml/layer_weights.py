"""The weights of a NeuralNetwork. They have no shape of their own: it follows from the fields of their layer."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape
from mltool.arrays.dtypes import DType
from mltool.arrays.palettes import palettized
from mltool.arrays.quantization import quantization
from mltool.arrays.storage import Deferred, Mapped, Packed, Raw, Storage, Unreadable, dense
from mltool.arrays.tensor import Tensor, stored_tensor, tensor_of
from mltool.errors import ModelError
from mltool.formats.coreml.graphs import Weight
from mltool.formats.protobuf.document import Document
from mltool.formats.protobuf.schema import Message
from mltool.support.lazy import Array, np

# The fields of bytes whose dtype is fixed. That of `rawValue` follows from the weight's quantization.
_PAYLOADS = {"float16Value": dtypes.FLOAT16, "int8RawValue": dtypes.INT8}
# A constant channel has the scale 0 and its value as the bias. This scale gives the same, and allows a zero point.
_LEAST_SCALE = 2.0**-126
_DEFAULT_KERNEL_SIZE = (3, 3)


def _kernel(layer: Message, inputs: int, sizes: Shape) -> Shape:
    """`inputs` are the channels of one group or, for a transposed convolution, all of them."""
    if layer.isDeconvolution:
        return inputs, layer.outputChannels // max(1, layer.nGroups), *sizes
    return layer.outputChannels, inputs, *sizes


def _kernel_2d(layer: Message) -> Shape:
    return _kernel(layer, layer.kernelChannels, tuple(layer.kernelSize) or _DEFAULT_KERNEL_SIZE)


def _kernel_3d(layer: Message) -> Shape:
    inputs = layer.inputChannels
    if not layer.isDeconvolution:
        inputs //= max(1, layer.nGroups)
    return _kernel(layer, inputs, (layer.kernelDepth, layer.kernelHeight, layer.kernelWidth))


_RECURRENT: dict[str, Callable[[Message], Shape]] = {
    "weightmatrix": lambda layer: (layer.outputVectorSize, layer.inputVectorSize),
    "recursionmatrix": lambda layer: (layer.outputVectorSize, layer.outputVectorSize),
}
# By the kind of layer, and how the name of the weight ends in lower case. Any other weight is a vector.
_SHAPES: dict[str, dict[str, Callable[[Message], Shape]]] = {
    "convolution": {"weights": _kernel_2d},
    "convolution3d": {"weights": _kernel_3d},
    "innerProduct": {"weights": lambda layer: (layer.outputChannels, layer.inputChannels)},
    "batchedMatmul": {"weights": lambda layer: (layer.weightMatrixSecondDimension, layer.weightMatrixFirstDimension)},
    "embedding": {"weights": lambda layer: (layer.outputChannels, layer.inputDim)},
    "embeddingND": {"weights": lambda layer: (layer.embeddingSize, layer.vocabSize)},
    "scale": {"scale": lambda layer: tuple(layer.shapeScale), "bias": lambda layer: tuple(layer.shapeBias)},
    "bias": {"bias": lambda layer: tuple(layer.shape)},
    "layerNormalization": {"": lambda layer: tuple(layer.normalizedShape)},
    "batchnorm": {"": lambda layer: (layer.channels,)},
    **{kind: {"data": lambda layer: tuple(layer.shape)} for kind in ("loadConstant", "loadConstantND")},
    **dict.fromkeys(("simpleRecurrent", "gru", "uniDirectionalLSTM", "biDirectionalLSTM"), _RECURRENT),
}
# The fields in which a layer may state the length of its vectors.
_VECTOR_SIZES = ("outputChannels", "outputVectorSize", "embeddingSize", "weightMatrixSecondDimension")


def has_values(document: Document, message: Message) -> bool:
    if document.list_bytes(message, "float_data"):
        return True
    return any(_size(document, message, name) for name in (*_PAYLOADS, "rawValue"))


def _size(document: Document, message: Message, name: str) -> int:
    return document.payload(message, name)[2]


def layer_weight(document: Document, kind: str, layer: Message, name: str, message: Message) -> Weight:
    """`layer` is the message of this kind of layer, and `name` the path of `message` in it."""
    locate: Callable[[int], Storage]
    if size := document.list_bytes(message, "float_data"):
        dtype = dtypes.FLOAT32
        locate = partial(_floats, document, message)
    else:
        field, dtype = _payload(document, message)
        size = _size(document, message, field)
        locate = partial(_from_bytes, document, message, field, dtype)
    shape = _shape(kind, layer, name)
    if not shape:  # It is a vector of all that is stored.
        shape = (size * 8 // int(dtype.bits or 8),)
    tensor = stored_tensor(name, dtype, shape, locate)
    if dtype.kind != "int" or tensor.storage.fault:
        return Weight(tensor)
    output_axis = 1 if getattr(layer, "isDeconvolution", False) else 0
    try:
        return _quantized(tensor, message.quantization, output_axis)
    except ModelError as error:
        return Weight(Tensor(name, dtype, shape, Unreadable(error.cause)))


def _payload(document: Document, message: Message) -> tuple[str, DType]:
    """The field of bytes that holds the values, and their dtype."""
    for field, dtype in _PAYLOADS.items():
        if _size(document, message, field):
            return field, dtype
    bits = message.quantization.numberOfBits or 8  # A custom layer's bytes have no quantization.
    if bits > 8:
        return "rawValue", dtypes.unknown(bits)
    return "rawValue", dtypes.BY_NAME[f"uint{bits}"]


def _shape(kind: str, layer: Message, name: str) -> Shape | None:
    for ending, shape_of in _SHAPES.get(kind, {}).items():
        if name.lower().endswith(ending):
            return shape_of(layer)
    for field in _VECTOR_SIZES:
        if hasattr(layer, field):
            return (getattr(layer, field),)
    return None


def _floats(document: Document, message: Message, count: int) -> Storage:
    size = document.list_bytes(message, "float_data")
    if size != 4 * count:
        raise ModelError(f"its layer calls for {count} values, but {size // 4} are stored")
    return Deferred(lambda: document.elements(message, "float_data", dtypes.FLOAT32)[0], size)


def _from_bytes(document: Document, message: Message, field: str, dtype: DType, count: int) -> Storage:
    source, offset, size = document.payload(message, field)
    storage = dense(source, offset, size, count, dtype)
    if dtype.bits >= 8 or storage.fault:
        return storage
    # Here the highest bits come first. With each byte mirrored, the stream is the usual one with each code mirrored.
    stream = Mapped(Raw(source, offset, size, dtypes.UINT8), _mirrored)
    unused_bits = 8 - int(dtype.bits)
    return Mapped(Packed(stream, dtype), lambda codes: (_mirrored(codes) >> unused_bits).view(dtype.numpy))


def _mirrored(octets: Array) -> Array:
    return np.packbits(np.unpackbits(octets.view(np.uint8)), bitorder="little")


def _quantized(codes: Tensor, stated: Message, axis: int) -> Weight:
    """A linear weight is `code * scale + bias`, which is `(code - zero point) * scale` for a fractional zero point."""
    if stated.HasField("table"):
        entries = np.array(stated.table.entries, np.float32)
        return Weight(palettized(codes, tensor_of("table", entries.reshape(*[1] * len(codes.shape), -1, 1))))
    if not stated.HasField("linear"):
        return Weight(codes)
    scale = np.array(stated.linear.scale, np.float32)
    bias = np.array(stated.linear.bias, np.float32)
    if len(bias) not in (0, len(scale)):
        raise ModelError(f"it has {len(scale)} scales but {len(bias)} biases")
    zero_point = None
    if len(bias):
        scale[scale == 0] = _LEAST_SCALE
        with np.errstate(all="ignore"):
            zero_point = tensor_of("zero_point", -bias.astype(np.float64) / scale)
    return Weight(codes, quantization(codes, tensor_of("scale", scale), zero_point, axis))
