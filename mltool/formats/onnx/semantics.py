"""What ONNX ops do with the weights that they read."""

from __future__ import annotations

import re
from collections.abc import Sequence

from mltool.formats.onnx.graphs import OnnxGraph
from mltool.formats.onnx.schemas import plain_op
from mltool.formats.operands import batch_norm, cast, each_of, einsum, matrix_product, transpose
from mltool.model.graph import Node
from mltool.model.identity import Identity
from mltool.model.semantics import (
    Arithmetic,
    Behaviour,
    Computation,
    Linear,
    Padding,
    Part,
    Passthrough,
    Plain,
    Scope,
    Semantics,
)
from mltool.support.wording import decode

_SCALE_AND_BIAS: dict[int, Part] = {1: "scale", 2: "bias"}
_QKV = ("query", "key", "value")
_FIXED: dict[str, Behaviour] = {
    **each_of("Identity CastLike DequantizeLinear Dropout nchwc.ReorderInput nchwc.ReorderOutput", Passthrough()),
    **each_of("Reshape Squeeze Unsqueeze Flatten", Passthrough(reshapes=True)),
    **each_of("QuantizeLinear DynamicQuantizeLinear", Passthrough(quantizes=True)),
    **each_of("MatMul MatMulInteger", matrix_product(False, False)),
    "Add": Arithmetic("+"),
    "Sub": Arithmetic("-"),
    "Mul": Arithmetic("*"),
    "Div": Arithmetic("/"),
    "QLinearAdd": Arithmetic("+", (0, 3)),
    "QLinearMul": Arithmetic("*", (0, 3)),
    **each_of("Conv FusedConv", Linear({1: "OIS"}, (2,), "convolution")),
    "nchwc.Conv": Linear({1: "OIS"}, (2,), "convolution", blocked=True),
    "ConvInteger": Linear({1: "OIS"}, (), "convolution"),
    "ConvTranspose": Linear({1: "IOS"}, (2,), "transposed"),
    "QLinearConv": Linear({3: "OIS"}, (8,), "convolution"),
    "QLinearMatMul": Linear({0: "SOI", 3: "SIO"}),
    "DynamicQuantizeMatMul": Linear({1: "SIO"}, (4,)),
    "MatMulIntegerToFloat": Linear({1: "SIO"}, (6,)),
    "MatMulNBits": Linear({1: "OI"}, (5,)),
    **each_of("Gather GatherBlockQuantized", Linear({0: "IO"}, (), "lookup", data=1)),
    "LSTM": Linear({1: "SOI", 2: "SOI"}, (3,), "recurrent", gates="iofg"),
    "GRU": Linear({1: "SOI", 2: "SOI"}, (3,), "recurrent", gates="zrn"),
    "RNN": Linear({1: "SOI", 2: "SOI"}, (3,), "recurrent", gates="h"),
    "DynamicQuantizeLSTM": Linear({1: "SIO", 2: "SIO"}, (3,), "recurrent", gates="iofg"),
    "QAttention": Linear({1: "IO"}, (2,), joins=_QKV),
    **each_of("LayerNormalization InstanceNormalization GroupNormalization GroupNorm", Plain(_SCALE_AND_BIAS)),
    **each_of("RMSNormalization SimplifiedLayerNormalization", Plain({1: "scale"})),
    "SkipLayerNormalization": Plain({2: "scale", 3: "bias"}, biases=(4,)),
    "SkipSimplifiedLayerNormalization": Plain({2: "scale"}, biases=(3,)),
    **each_of("EmbedLayerNormalization QEmbedLayerNormalization", Plain({5: "scale", 6: "bias"}, tables=(2, 3, 4))),
    **each_of("BiasGelu FastGelu BiasSplitGelu BiasAdd", Plain(biases=(1,))),
    "Pad": Plain(pads=True),
    "PRelu": Plain({1: "scale"}),
    **each_of("Slice GatherND GatherElements", Plain(tables=(0,))),
    **each_of("Shape Size", Plain(settings=(0,))),
    **each_of("Resize Upsample", Plain(settings=(1, 2, 3))),
    **each_of(
        "Concat Split Expand Tile Where Pow Min Max Sum Clip Equal Less Greater LessOrEqual GreaterOrEqual "
        "Neg Abs Exp Log Sqrt Sin Cos Relu Sigmoid Tanh Softmax Softplus Erf Gelu QuickGelu LeakyRelu Elu HardSigmoid "
        "HardSwish Trilu ScatterND ScatterElements RotaryEmbedding GridSample Attention MultiHeadAttention "
        "GroupQueryAttention QLinearConcat QLinearWhere MaxPool AveragePool nchwc.MaxPool nchwc.AveragePool",
        Plain(),
    ),
}
_QUOTED = re.compile(r"'([^']*)'")


class OnnxSemantics(Semantics):
    """The standard ops, and those of onnxruntime."""

    def identity(self) -> Identity:
        from mltool.formats.onnx.identity import OnnxIdentity

        return OnnxIdentity()

    def behaviour(self, node: Node) -> Behaviour | None:
        if node.op == "com.microsoft.Attention":  # The standard op of this name has no weights.
            return Linear({1: "IO"}, (2,), joins=_QKV)
        match plain_op(node):
            case "Gemm" | "FusedGemm" | "FusedMatMul":
                linear = matrix_product(node.attributes.get("transA"), node.attributes.get("transB"), (2,))
                return linear._replace(alpha=_multiplier(node, "alpha"), beta=_multiplier(node, "beta"))
            case "QGemm":
                linear = matrix_product(node.attributes.get("transA"), node.attributes.get("transB"))
                return Linear({0: linear.kernels[0], 3: linear.kernels[1]}, (6,))
            case "Cast":
                return cast(node.attributes.get("to"))
            case "Einsum":
                return einsum(node.attributes.get("equation"))
            case "Transpose":
                return transpose(node.attributes.get("perm", (1, 0)))
            case "nchwc.ReorderInput" if node.attributes.get("channels_last"):
                return transpose((0, 3, 1, 2))
            case "nchwc.ReorderOutput" if node.attributes.get("channels_last"):
                return transpose((0, 2, 3, 1))
            case "BatchNormalization":
                return batch_norm(node, 1e-5)
        return _FIXED.get(plain_op(node))

    def computation(self, node: Node) -> Computation | None:
        from mltool.formats.onnx.computations import COMPUTATIONS

        return COMPUTATIONS.get(node.op)

    def padding(self, convolution: Node) -> Padding:
        pads = convolution.setting("pads")
        if isinstance(pads, tuple) and any(pads):
            return "stated"
        if "SAME" in str(convolution.setting("auto_pad")):
            return "same"
        return "none"

    def first_argument(self, node: Node, attribute: str) -> int | None:
        if attribute == "op":  # A call of a function.
            return 0
        return None

    def labels(self, node: Node) -> Sequence[str]:
        labels = list(super().labels(node))
        if not node.stored or not isinstance(node.graph, OnnxGraph):
            return labels
        message = node.graph.message_of(node)
        labels += message.output[:1]  # A fused op keeps its result's name, and torch that of a merged tensor.
        if scopes := _name_scopes(node):
            labels.append("/".join(scopes[-2:]))
        return labels

    def scope(self, node: Node) -> Scope:
        scopes = _name_scopes(node)
        if len(scopes) < 2:
            return super().scope(node)
        innermost_module = scopes[-2]
        return tuple(filter(None, innermost_module.split(".")))


def _multiplier(node: Node, name: str) -> float:
    stated = node.attributes.get(name)
    if isinstance(stated, float):
        return stated
    return 1.0


def _name_scopes(node: Node) -> list[str]:
    """torch's newer exporter lists the modules from the outside in, and then the op."""
    if not node.stored or not isinstance(node.graph, OnnxGraph):
        return []
    for entry in node.graph.message_of(node).metadata_props:
        if entry.key == b"pkg.torch.onnx.name_scopes":
            return _QUOTED.findall(decode(entry.value))
    return []
