"""What TensorFlow's ops do with the weights that they read."""

from __future__ import annotations

from mltool.formats.operands import matrix_product, number, transpose_by_input
from mltool.model.behaviours import Addition, BatchNorm, Behaviour, Passthrough, Product
from mltool.model.graph import Node

_FIXED: dict[str, Behaviour] = {
    **dict.fromkeys(("Identity", "Cast", "ReadVariableOp", "StopGradient", "Enter", "Dequantize"), Passthrough()),
    **dict.fromkeys(("FakeQuantWithMinMaxArgs", "QuantizeAndDequantizeV4"), Passthrough()),
    **dict.fromkeys(("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"), Passthrough()),
    **dict.fromkeys(("Reshape", "Squeeze", "ExpandDims"), Passthrough(reshapes=True)),
    **dict.fromkeys(("Add", "AddV2", "BiasAdd"), Addition()),
    **dict.fromkeys(("Conv2D", "Conv3D"), Product({1: "SIO"})),
    **dict.fromkeys(("Conv2DBackpropInput", "Conv3DBackpropInputV2"), Product({1: "SOI"})),
    **dict.fromkeys(("Gather", "GatherV2", "ResourceGather"), Product({0: "IO"})),
    "DepthwiseConv2dNative": Product({1: "SOO"}),
}


def behaviour(node: Node) -> Behaviour | None:
    match node.op:
        case "MatMul":
            return matrix_product(node.attributes.get("transpose_a"), node.attributes.get("transpose_b"))
        case "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3":
            return matrix_product(node.attributes.get("adj_x"), node.attributes.get("adj_y"))
        case "Transpose":
            return transpose_by_input(node)
        case "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3":
            return BatchNorm(number(node, "epsilon", 1e-4))
    return _FIXED.get(node.op)
