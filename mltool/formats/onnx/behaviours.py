"""What ONNX ops do with the weights that they read."""

from __future__ import annotations

from mltool.formats.operands import batch_norm, matrix_product, transpose
from mltool.model.behaviours import Addition, Behaviour, Passthrough, Product, Scaling, Sizing
from mltool.model.graph import Node

_FIXED: dict[str, Behaviour] = {
    **dict.fromkeys(("Shape", "Size"), Sizing()),
    **dict.fromkeys(("Identity", "Cast", "CastLike", "QuantizeLinear", "DequantizeLinear"), Passthrough()),
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze", "Flatten"), Passthrough(reshapes=True)),
    **dict.fromkeys(("MatMul", "MatMulInteger"), matrix_product(False, False)),
    "Add": Addition(),
    "Mul": Scaling(),
    "Conv": Product({1: "OIS"}, (2,)),
    "FusedConv": Product({1: "OIS"}, (2,)),
    "ConvInteger": Product({1: "OIS"}),
    "ConvTranspose": Product({1: "IOS"}, (2,)),
    "QLinearConv": Product({3: "OIS"}, (8,)),
    "QLinearMatMul": Product({3: "SIO"}),
    "DynamicQuantizeMatMul": Product({1: "SIO"}, (4,)),
    "MatMulIntegerToFloat": Product({1: "SIO"}, (6,)),
    "MatMulNBits": Product({1: "OI"}, (5,)),
    "Gather": Product({0: "IO"}),
    "GatherBlockQuantized": Product({0: "IO"}),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), Product({1: "SOI", 2: "SOI"}, (3,))),
    "DynamicQuantizeLSTM": Product({1: "SIO", 2: "SIO"}, (3,)),
}


def plain_op(node: Node) -> str:
    """onnxruntime has its own variants of some ops, and more of their kind."""
    return node.op.removeprefix("com.microsoft.")


def behaviour(node: Node) -> Behaviour | None:
    match plain_op(node):
        case "Gemm" | "FusedGemm" | "FusedMatMul":
            return matrix_product(node.attributes.get("transA"), node.attributes.get("transB"), (2,))
        case "QGemm":
            return Product({3: "OI" if node.attributes.get("transB") else "IO"}, (6,))
        case "Transpose":
            return transpose(node.attributes.get("perm", (1, 0)))
        case "BatchNormalization":
            return batch_norm(node, 1e-5)
    return _FIXED.get(plain_op(node))
