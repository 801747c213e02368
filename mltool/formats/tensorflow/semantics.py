"""What TensorFlow's ops do with the weights that they read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mltool.formats.operands import (
    batch_norm,
    cast,
    each_of,
    einsum,
    matrix_product,
    padding_by_name,
    transpose_by_input,
)
from mltool.model.graph import Constant, Graph, Node
from mltool.model.identity import Identity
from mltool.model.semantics import Arithmetic, Behaviour, Computation, Linear, Padding, Passthrough, Plain, Semantics

_FIXED: dict[str, Behaviour] = {
    **each_of("Identity ReadVariableOp StopGradient Enter Dequantize EnsureShape", Passthrough()),
    **each_of("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel", Passthrough()),
    "QuantizeAndDequantizeV4": Passthrough(),
    **each_of("Reshape Squeeze ExpandDims", Passthrough(reshapes=True)),
    **each_of("Add AddV2", Arithmetic("+")),
    "BiasAdd": Arithmetic("+", broadcasts=False),
    **each_of("Pad MirrorPad SpaceToBatchND", Plain(pads=True)),
    "BatchToSpaceND": Plain(moves_pixels=True),
    "Sub": Arithmetic("-"),
    "Mul": Arithmetic("*"),
    "RealDiv": Arithmetic("/"),
    **each_of(
        "Conv2DBackpropInput Conv3DBackpropInputV2", Linear({1: "SOI"}, (), "transposed", data=2, channels_last=True)
    ),
    **each_of("Gather GatherV2 ResourceGather", Linear({0: "IO"}, (), "lookup", data=1)),
    **each_of("Slice StridedSlice GatherNd", Plain(tables=(0,))),
    **each_of("Shape ShapeN Size Rank VariableShape", Plain(settings=(0,))),
    **each_of(
        "ConcatV2 Pack Split Unpack Tile BroadcastTo Select SelectV2 Pow Minimum Maximum SquaredDifference Neg Abs "
        "Exp Log Sqrt Rsqrt Relu Relu6 Elu Selu LeakyRelu Sigmoid Tanh Softmax MaxPool AvgPool",
        Plain(),
    ),
}
_CONVOLUTIONS = {"Conv2D": "SIO", "Conv3D": "SIO", "DepthwiseConv2dNative": "SOO"}
_CONDITIONS = ("If", "StatelessIf", "Case", "StatelessCase")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall", "While", "StatelessWhile")


class TensorFlowSemantics(Semantics):
    """TensorFlow's own ops."""

    def identity(self) -> Identity:
        from mltool.formats.tensorflow.identity import TensorFlowIdentity

        return TensorFlowIdentity()

    def behaviour(self, node: Node) -> Behaviour | None:
        if layout := _CONVOLUTIONS.get(node.op):
            channels_last = str(node.setting("data_format")).endswith("C")
            return Linear({1: layout}, (), "convolution", channels_last=channels_last)
        match node.op:
            case "MatMul":
                return matrix_product(node.attributes.get("transpose_a"), node.attributes.get("transpose_b"))
            case "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3":
                return matrix_product(node.attributes.get("adj_x"), node.attributes.get("adj_y"))
            case "Cast":
                return cast(node.attributes.get("DstT"))
            case "Einsum":
                return einsum(node.attributes.get("equation"))
            case "Transpose":
                return transpose_by_input(node)
            case "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3":
                return batch_norm(node, 1e-4)
        return _FIXED.get(node.op)

    def computation(self, node: Node) -> Computation | None:
        from mltool.formats.tensorflow.computations import COMPUTATIONS

        return COMPUTATIONS.get(node.op)

    def padding(self, convolution: Node) -> Padding:
        return padding_by_name(convolution)

    def first_argument(self, node: Node, attribute: str) -> int | None:
        if node.op in _CONDITIONS:
            return 1
        if attribute == "op" or node.op in _CALLS:
            return 0
        return None

    def variables(self, graphs: Sequence[Graph]) -> Iterable[tuple[Node, Constant]]:
        from mltool.formats.tensorflow.variables import stored_variables

        return stored_variables(graphs)
