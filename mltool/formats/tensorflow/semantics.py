"""What TensorFlow's ops do with the weights that they read."""

from __future__ import annotations

from mltool.formats.operands import batch_norm, matrix_product, transpose_by_input
from mltool.model.graph import Node, Value
from mltool.model.semantics import Addition, BatchNorm, Behaviour, Linear, Part, Passthrough, Semantics, Sizing

_FIXED: dict[str, Behaviour] = {
    **dict.fromkeys(("Shape", "ShapeN", "Size", "Rank"), Sizing()),
    **dict.fromkeys(("Identity", "Cast", "ReadVariableOp", "StopGradient", "Enter", "Dequantize"), Passthrough()),
    **dict.fromkeys(("FakeQuantWithMinMaxArgs", "QuantizeAndDequantizeV4"), Passthrough()),
    **dict.fromkeys(("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"), Passthrough()),
    **dict.fromkeys(("Reshape", "Squeeze", "ExpandDims"), Passthrough(reshapes=True)),
    **dict.fromkeys(("Add", "AddV2", "BiasAdd"), Addition()),
    **dict.fromkeys(("Conv2D", "Conv3D"), Linear({1: "SIO"}, (), "convolution")),
    **dict.fromkeys(("Conv2DBackpropInput", "Conv3DBackpropInputV2"), Linear({1: "SOI"}, (), "transposed", 2)),
    **dict.fromkeys(("Gather", "GatherV2", "ResourceGather"), Linear({0: "IO"}, (), "lookup", 1)),
    "DepthwiseConv2dNative": Linear({1: "SOO"}, (), "convolution"),
}


class TensorFlowSemantics(Semantics):
    """TensorFlow's own ops, and the arithmetic that Keras writes for a batch norm."""

    def behaviour(self, node: Node) -> Behaviour | None:
        match node.op:
            case "MatMul":
                return matrix_product(node.attributes.get("transpose_a"), node.attributes.get("transpose_b"))
            case "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3":
                return matrix_product(node.attributes.get("adj_x"), node.attributes.get("adj_y"))
            case "Transpose":
                return transpose_by_input(node)
            case "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3":
                return batch_norm(node, 1e-4)
            case "Rsqrt":
                return _spelt_out_norm(node)
        return _FIXED.get(node.op)


def _spelt_out_norm(root: Node) -> BatchNorm | None:
    """Keras writes x * factor + (offset - mean * factor), where factor = rsqrt(variance + epsilon) * scale."""
    total = root.input(0)
    variance, small = (total.node.input(0), total.node.input(1)) if total else (None, None)
    epsilon = small.node.constant if small else None
    if variance is None or epsilon is None or epsilon.elements != 1 or epsilon.dtype.kind != "float":
        return None
    vectors: dict[Part, Value] = {"variance": variance}
    products = _products_with(root)
    if len(products) == 1:
        ((factor, vectors["factor"]),) = products
        products = _products_with(factor)
    data = None
    for product, operand in products:
        offset = next((user.input(0) for user in product.consumers if user.op == "Sub"), None)
        negated = operand.node.input(0) if operand.node.op == "Neg" else None
        if offset:
            vectors["addend"], vectors["mean"] = offset, operand
        elif negated:
            vectors["mean"] = negated
        else:
            data = operand
    return BatchNorm(float(epsilon.read(0, 1)[0]), data, vectors) if data and "mean" in vectors else None


def _products_with(node: Node) -> list[tuple[Node, Value]]:
    """The nodes that multiply by this one, each with its other operand."""
    products = (user for user in node.consumers if user.op == "Mul")
    return [(product, value) for product in products for value in product.inputs if value and value.node is not node]
