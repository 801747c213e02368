"""What TFLite's ops do with the weights that they read."""

from __future__ import annotations

from mltool.formats.operands import matrix_product, transpose_by_input
from mltool.model.graph import Node
from mltool.model.semantics import Addition, Behaviour, Passthrough, Product, Scaling, Semantics, Sizing

_FIXED: dict[str, Behaviour] = {
    **dict.fromkeys(("SHAPE", "RANK"), Sizing()),
    **dict.fromkeys(("QUANTIZE", "DEQUANTIZE", "CAST", "DENSIFY"), Passthrough()),
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), Passthrough(reshapes=True)),
    "ADD": Addition(),
    "MUL": Scaling(),
    "FULLY_CONNECTED": Product({1: "OI"}, (2,)),
    "CONV_2D": Product({1: "OSI"}, (2,)),
    "DEPTHWISE_CONV_2D": Product({1: "ISO"}, (2,)),
    "TRANSPOSE_CONV": Product({1: "OSI"}, (3,)),
    "CONV_3D": Product({1: "SIO"}, (2,)),
    "CONV_3D_TRANSPOSE": Product({1: "SOI"}, (3,)),
    "GATHER": Product({0: "IO"}),
    "EMBEDDING_LOOKUP": Product({1: "IO"}),
    **dict.fromkeys(
        ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"), Product(dict.fromkeys(range(1, 9), "OI"), (12, 13, 14, 15))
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
