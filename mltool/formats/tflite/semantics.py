"""What TFLite's ops do with the weights that they read."""

from __future__ import annotations

from mltool.formats.operands import matrix_product, transpose_by_input
from mltool.model.graph import Node
from mltool.model.semantics import Addition, Behaviour, Linear, Passthrough, Scaling, Semantics, Sizing

_FIXED: dict[str, Behaviour] = {
    **dict.fromkeys(("SHAPE", "RANK"), Sizing()),
    **dict.fromkeys(("QUANTIZE", "DEQUANTIZE", "CAST", "DENSIFY"), Passthrough()),
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), Passthrough(reshapes=True)),
    "ADD": Addition(),
    "MUL": Scaling(),
    "FULLY_CONNECTED": Linear({1: "OI"}, (2,)),
    "CONV_2D": Linear({1: "OSI"}, (2,), "convolution"),
    "DEPTHWISE_CONV_2D": Linear({1: "ISO"}, (2,), "convolution"),
    "TRANSPOSE_CONV": Linear({1: "OSI"}, (3,), "transposed", 2),
    "CONV_3D": Linear({1: "SIO"}, (2,), "convolution"),
    "CONV_3D_TRANSPOSE": Linear({1: "SOI"}, (3,), "transposed", 2),
    "GATHER": Linear({0: "IO"}, (), "lookup", 1),
    "EMBEDDING_LOOKUP": Linear({1: "IO"}, (), "lookup"),
    **dict.fromkeys(
        ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"),
        Linear(dict.fromkeys(range(1, 9), "OI"), (12, 13, 14, 15), "recurrent"),
    ),
}


class TfliteSemantics(Semantics):
    """The builtin ops."""

    def behaviour(self, node: Node) -> Behaviour | None:
        match node.op:
            case "BATCH_MATMUL":
                return matrix_product(node.attributes.get("adj_x"), node.attributes.get("adj_y"))
            case "TRANSPOSE":
                return transpose_by_input(node)
        return _FIXED.get(node.op)
