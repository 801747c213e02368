"""What ONNX ops do with the weights that they read."""

from __future__ import annotations

import re
from collections.abc import Sequence

from mltool.formats.onnx.graphs import OnnxGraph
from mltool.formats.onnx.schemas import plain_op
from mltool.formats.operands import batch_norm, matrix_product, transpose
from mltool.model.graph import Node
from mltool.model.semantics import Addition, Behaviour, Linear, Passthrough, Scaling, Scope, Semantics, Sizing
from mltool.wording import decode

_FIXED: dict[str, Behaviour] = {
    **dict.fromkeys(("Shape", "Size"), Sizing()),
    **dict.fromkeys(("Identity", "Cast", "CastLike", "QuantizeLinear", "DequantizeLinear"), Passthrough()),
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze", "Flatten"), Passthrough(reshapes=True)),
    **dict.fromkeys(("MatMul", "MatMulInteger"), matrix_product(False, False)),
    "Add": Addition(),
    "Mul": Scaling(),
    "Conv": Linear({1: "OIS"}, (2,), "convolution"),
    "FusedConv": Linear({1: "OIS"}, (2,), "convolution"),
    "ConvInteger": Linear({1: "OIS"}, (), "convolution"),
    "ConvTranspose": Linear({1: "IOS"}, (2,), "transposed"),
    "QLinearConv": Linear({3: "OIS"}, (8,), "convolution"),
    "QLinearMatMul": Linear({3: "SIO"}),
    "DynamicQuantizeMatMul": Linear({1: "SIO"}, (4,)),
    "MatMulIntegerToFloat": Linear({1: "SIO"}, (6,)),
    "MatMulNBits": Linear({1: "OI"}, (5,)),
    "Gather": Linear({0: "IO"}, (), "lookup", 1),
    "GatherBlockQuantized": Linear({0: "IO"}, (), "lookup", 1),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), Linear({1: "SOI", 2: "SOI"}, (3,), "recurrent")),
    "DynamicQuantizeLSTM": Linear({1: "SIO", 2: "SIO"}, (3,), "recurrent"),
}


_QUOTED = re.compile(r"'([^']*)'")


class OnnxSemantics(Semantics):
    """The standard ops, and those of onnxruntime."""

    def behaviour(self, node: Node) -> Behaviour | None:
        match plain_op(node):
            case "Gemm" | "FusedGemm" | "FusedMatMul":
                return matrix_product(node.attributes.get("transA"), node.attributes.get("transB"), (2,))
            case "QGemm":
                return Linear({3: "OI" if node.attributes.get("transB") else "IO"}, (6,))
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
        if scopes := _name_scopes(node):
            labels.append("/".join(scopes[-2:]))
        return labels

    def scope(self, node: Node) -> Scope:
        scopes = _name_scopes(node)
        return tuple(filter(None, scopes[-2].split("."))) if len(scopes) > 1 else super().scope(node)


def _name_scopes(node: Node) -> list[str]:
    """torch's newer exporter lists the modules from the outside in, and then the op."""
    if not node.stored or not isinstance(node.graph, OnnxGraph):
        return []
    for entry in node.graph.message_of(node).metadata_props:
        if entry.key == b"pkg.torch.onnx.name_scopes":
            return _QUOTED.findall(decode(entry.value))
    return []
