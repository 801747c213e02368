"""What Paddle's ops do with the weights that they read."""

from __future__ import annotations

from mltool.formats.operands import batch_norm, transpose
from mltool.model.graph import Node
from mltool.model.identity import Identity
from mltool.model.semantics import Arithmetic, Behaviour, Linear, LinearKind, Passthrough, Plain, Semantics

# The slot that holds the kernel, and its layout. PIR has no slots: there the kernel is the second input.
_KERNELS: dict[str, tuple[str, str, LinearKind]] = {
    **dict.fromkeys(("conv2d", "conv3d", "depthwise_conv2d"), ("Filter", "OIS", "convolution")),
    **dict.fromkeys(("conv2d_transpose", "conv3d_transpose"), ("Filter", "IOS", "transposed")),
    **dict.fromkeys(("lookup_table", "lookup_table_v2", "embedding"), ("W", "IO", "lookup")),
    "mul": ("Y", "IO", "matrix"),
}


class PaddleSemantics(Semantics):
    """The ops of both forms of a program."""

    def identity(self) -> Identity:
        from mltool.formats.paddle.identity import PaddleIdentity

        return PaddleIdentity()

    def behaviour(self, node: Node) -> Behaviour | None:
        if not node.stored:
            return None
        return _behaviour(node)


def _behaviour(node: Node) -> Behaviour | None:
    roles = node.roles

    def at(slot: str, in_pir: int) -> int:
        """The position of an input. PIR has no slots, but a fixed order."""
        if slot in roles:
            return roles.index(slot)
        return in_pir

    op = node.op.removeprefix("pd_op.").rstrip("_")
    attributes = node.attributes
    match op:
        case "matmul" | "matmul_v2":
            transposed = any(attributes.get(name) for name in ("transpose_Y", "trans_y", "transpose_y"))
            layout = "SOI" if transposed else "SIO"
            return Linear({at("Y", 1): layout})
        case "add" | "elementwise_add":
            return Arithmetic("+", broadcasts=not op.startswith("elementwise"))
        case "subtract" | "elementwise_sub":
            return Arithmetic("-", broadcasts=not op.startswith("elementwise"))
        case "multiply" | "elementwise_mul":
            return Arithmetic("*", broadcasts=not op.startswith("elementwise"))
        case "layer_norm" | "group_norm" | "instance_norm":
            return Plain({at("Scale", 1): "scale", at("Bias", 2): "bias"})
        case "assign" | "cast" | "quantize_linear" | "dequantize_linear":
            return Passthrough(at("X", 0))
        case "reshape" | "reshape2" | "squeeze" | "squeeze2" | "unsqueeze" | "unsqueeze2":
            return Passthrough(at("X", 0), reshapes=True)
        case "transpose" | "transpose2":
            return transpose(attributes.get("axis", attributes.get("perm")))
        case "batch_norm":
            places = at("X", 0), at("Scale", 3), at("Bias", 4), at("Mean", 1), at("Variance", 2)
            return batch_norm(node, 1e-5, places)
    if op not in _KERNELS:
        return None
    slot, layout, kind = _KERNELS[op]
    return Linear({at(slot, 1): layout}, (), kind, data=at("Input", at("X", 0)))
