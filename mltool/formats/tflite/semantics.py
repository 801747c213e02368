"""What TFLite's ops do with the weights that they read."""

from __future__ import annotations

from collections.abc import Sequence

from mltool.formats.operands import each_of, matrix_product, padding_by_name, transpose_by_input
from mltool.model.graph import Node
from mltool.model.identity import Identity
from mltool.model.semantics import Arithmetic, Behaviour, Linear, Padding, Passthrough, Plain, Semantics

_FIXED: dict[str, Behaviour] = {
    **each_of("DEQUANTIZE CAST DENSIFY", Passthrough()),
    "QUANTIZE": Passthrough(quantizes=True),
    **each_of("RESHAPE SQUEEZE EXPAND_DIMS", Passthrough(reshapes=True)),
    "ADD": Arithmetic("+"),
    "SUB": Arithmetic("-"),
    "MUL": Arithmetic("*"),
    "DIV": Arithmetic("/"),
    "FULLY_CONNECTED": Linear({1: "OI"}, (2,)),
    "CONV_2D": Linear({1: "OSI"}, (2,), "convolution", channels_last=True),
    "DEPTHWISE_CONV_2D": Linear({1: "ISO"}, (2,), "convolution", channels_last=True),
    "TRANSPOSE_CONV": Linear({1: "OSI"}, (3,), "transposed", data=2, channels_last=True),
    "CONV_3D": Linear({1: "SIO"}, (2,), "convolution", channels_last=True),
    "CONV_3D_TRANSPOSE": Linear({1: "SOI"}, (3,), "transposed", data=2, channels_last=True),
    "GATHER": Linear({0: "IO"}, (), "lookup", data=1),
    "EMBEDDING_LOOKUP": Linear({1: "IO"}, (), "lookup"),
    **each_of(
        "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", Linear(dict.fromkeys(range(1, 9), "OI"), (12, 13, 14, 15), "recurrent")
    ),
    **each_of("PAD MIRROR_PAD SPACE_TO_BATCH_ND", Plain(pads=True)),
    "BATCH_TO_SPACE_ND": Plain(moves_pixels=True),
    "PRELU": Plain({1: "scale"}),
    **each_of("SLICE STRIDED_SLICE GATHER_ND", Plain(tables=(0,))),
    **each_of("SHAPE RANK", Plain(settings=(0,))),
    **each_of(
        "CONCATENATION PACK SPLIT TILE BROADCAST_TO PADV2 SELECT SELECT_V2 POW MINIMUM MAXIMUM SQUARED_DIFFERENCE "
        "RELU RELU6 LEAKY_RELU ELU HARD_SWISH LOGISTIC TANH GELU MAX_POOL_2D AVERAGE_POOL_2D",
        Plain(),
    ),
}


class TfliteSemantics(Semantics):
    """The builtin ops."""

    def identity(self) -> Identity:
        from mltool.formats.tflite.identity import TfliteIdentity

        return TfliteIdentity()

    def behaviour(self, node: Node) -> Behaviour | None:
        match node.op:
            case "BATCH_MATMUL":
                return matrix_product(node.attributes.get("adj_x"), node.attributes.get("adj_y"))
            case "TRANSPOSE":
                return transpose_by_input(node)
        return _FIXED.get(node.op)

    def labels(self, node: Node) -> Sequence[str]:
        """The converter adds a digit to a name that is taken, as it is where a kernel has the name of its op."""
        name = node.name
        if name[-1:].isdigit() and node.graph.value_named(name[:-1]) is not None:
            name = name[:-1]
        return name.split(";")

    def padding(self, convolution: Node) -> Padding:
        return padding_by_name(convolution)

    def first_argument(self, node: Node, attribute: str) -> int | None:
        return {"WHILE": 0, "IF": 1, "STABLEHLO_COMPOSITE": 0}.get(node.op)
