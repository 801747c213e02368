"""What OpenVINO's ops do with the weights that they read."""

from __future__ import annotations

from collections.abc import Sequence

from mltool.formats.openvino.layer_names import label_of, module_label_of
from mltool.formats.openvino.networks import Network
from mltool.formats.openvino.roles import EARLY_BATCH_NORM
from mltool.formats.operands import batch_norm, each_of, einsum, matrix_product, transpose_by_input
from mltool.model.graph import Node
from mltool.model.identity import Identity
from mltool.model.semantics import (
    Arithmetic,
    Behaviour,
    Computation,
    Linear,
    Padding,
    Passthrough,
    Plain,
    Scope,
    Semantics,
    scope_of,
)


def _recurrent(first_kernel: int, layout: str, gates: str) -> Linear:
    """The kernels for the input and for the state, and then the bias. A sequence has an axis for its directions."""
    return Linear({first_kernel: layout, first_kernel + 1: layout}, (first_kernel + 2,), "recurrent", gates=gates)


_FIXED: dict[str, Behaviour] = {
    **each_of("Identity ConvertLike", Passthrough()),
    **each_of("Reshape Squeeze Unsqueeze", Passthrough(reshapes=True)),
    **each_of("FakeQuantize FakeConvert", Passthrough(quantizes=True)),
    "Add": Arithmetic("+"),
    "Subtract": Arithmetic("-"),
    "Multiply": Arithmetic("*"),
    "Divide": Arithmetic("/"),
    # None of these has a bias: that is the next Add. A grouped kernel has the groups as an axis of its own.
    **each_of("Convolution BinaryConvolution", Linear({1: "OIS"}, (), "convolution")),
    "GroupConvolution": Linear({1: "OOIS"}, (), "convolution"),
    "DeformableConvolution": Linear({2: "OIS"}, (), "convolution"),
    "ConvolutionBackpropData": Linear({1: "IOS"}, (), "transposed"),
    "GroupConvolutionBackpropData": Linear({1: "IIOS"}, (), "transposed"),
    **each_of(
        "Gather EmbeddingBagOffsets EmbeddingBagOffsetsSum EmbeddingBagPacked EmbeddingBagPackedSum "
        "EmbeddingSegmentsSum",
        Linear({0: "IO"}, kind="lookup", data=1),
    ),
    "LSTMSequence": _recurrent(4, "SOI", "figo"),
    "GRUSequence": _recurrent(3, "SOI", "zrn"),
    "RNNSequence": _recurrent(3, "SOI", "h"),
    "LSTMCell": _recurrent(3, "OI", "figo"),
    "GRUCell": _recurrent(2, "OI", "zrn"),
    "RNNCell": _recurrent(2, "OI", "h"),
    "GroupNormalization": Plain({1: "scale", 2: "bias"}),
    "PReLU": Plain({1: "scale"}),
    **each_of("Pad SpaceToBatch", Plain(pads=True)),
    "BatchToSpace": Plain(moves_pixels=True),
    **each_of("Slice StridedSlice GatherND GatherElements", Plain(tables=(0,))),
    "ShapeOf": Plain(settings=(0,)),
    "Interpolate": Plain(settings=(1, 2, 3)),
    **each_of(
        "Result ReadValue Assign Concat Split VariadicSplit Broadcast Tile Select Power Minimum Maximum Clamp "
        "SquaredDifference Equal NotEqual Less LessEqual Greater GreaterEqual Negative Abs Exp Log Sqrt Sin Cos ReLU "
        "Sigmoid Tanh SoftMax LogSoftmax SoftPlus Erf Gelu Elu Selu Swish HSwish HSigmoid HardSigmoid Mish MVN "
        "NormalizeL2 MaxPool AvgPool ScatterUpdate ScatterNDUpdate ScatterElementsUpdate GridSample "
        "ScaledDotProductAttention",
        Plain(),
    ),
}
_USUAL_EPSILON = 1e-5


class OpenVinoSemantics(Semantics):
    """The ops of the standard opsets."""

    def identity(self) -> Identity:
        from mltool.formats.openvino.identity import OpenVinoIdentity

        return OpenVinoIdentity()

    def behaviour(self, node: Node) -> Behaviour | None:
        position = _decompresses(node)
        if position is not None:
            return Passthrough(position)
        match node.op:
            case "Convert":
                return Passthrough(rounds=_rounds(node))
            case "MatMul":
                return matrix_product(node.attributes.get("transpose_a"), node.attributes.get("transpose_b"))
            case "Einsum":
                return einsum(node.attributes.get("equation"))
            case "Transpose":
                return transpose_by_input(node)
            case "BatchNormInference" if tuple(node.roles) == EARLY_BATCH_NORM:
                return batch_norm(node, _USUAL_EPSILON, places=(2, 0, 1, 3, 4))
            case "BatchNormInference":
                return batch_norm(node, _USUAL_EPSILON)
        return _FIXED.get(node.op)

    def computation(self, node: Node) -> Computation | None:
        from mltool.formats.openvino.computations import COMPUTATIONS

        if _decompresses(node) is not None:
            return None  # The constant's real values already include it.
        return COMPUTATIONS.get(node.op)

    def padding(self, convolution: Node) -> Padding:
        attributes = convolution.attributes
        automatic = str(attributes.get("auto_pad"))
        if automatic.startswith("same"):
            return "same"
        pads = (attributes.get("pads_begin"), attributes.get("pads_end"))
        if automatic != "valid" and any(isinstance(each, tuple) and any(each) for each in pads):
            return "stated"
        return "none"

    def labels(self, node: Node) -> Sequence[str]:
        return [label_of(node)]

    def scope(self, node: Node) -> Scope:
        return scope_of(module_label_of(node))


def _decompresses(node: Node) -> int | None:
    """The position at which the node reads a compressed weight, if it is a step towards its real values."""
    if node.op in ("Subtract", "Multiply", "Gather", "Reshape") and isinstance(node.graph, Network):
        return node.graph.decompressions.steps.get(node)
    return None


def _rounds(convert: Node) -> bool:
    source = convert.input(0)
    is_an_integer = source and source.dtype and source.dtype.kind == "int"
    return "int" in str(convert.attributes.get("destination_type")) and not is_an_integer
