"""What ONNX ops do with the weights that they read."""

from __future__ import annotations

import re
from collections.abc import Sequence

from mltool.formats.onnx.graphs import OnnxGraph
from mltool.formats.onnx.schemas import plain_op
from mltool.formats.operands import batch_norm, matrix_product, transpose
from mltool.model.graph import Node
from mltool.model.semantics import Addition, Behaviour, Passthrough, Product, Scaling, Semantics, Sizing
from mltool.wording import decode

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


_QUOTED = re.compile(r"'([^']*)'")


class OnnxSemantics(Semantics):
    """The standard ops, and those of onnxruntime."""

    def behaviour(self, node: Node) -> Behaviour | None:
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

    def labels(self, node: Node) -> Sequence[str]:
        labels = list(super().labels(node))
        if not node.stored or not isinstance(node.graph, OnnxGraph):
            return labels
        message = node.graph.message_of(node)
        if node.op == "Identity":
            labels += message.output  # torch keeps the name of a merged tensor here.
        for entry in message.metadata_props:
            if entry.key == b"pkg.torch.onnx.name_scopes":
                # The list has the modules from the outside in, and then the op.
                labels.append("/".join(_QUOTED.findall(decode(entry.value))[-2:]))
        return labels
