"""What Core ML's ops and layers do with the weights that they read."""

from __future__ import annotations

from collections.abc import Sequence

from mltool import limits
from mltool.formats.coreml.program_values import single_value
from mltool.formats.operands import cast, each_of, matrix_product, transpose
from mltool.model.attributes import Attribute
from mltool.model.graph import Node
from mltool.model.identity import Identity
from mltool.model.semantics import (
    Arithmetic,
    BatchNorm,
    Behaviour,
    Linear,
    LinearKind,
    Padding,
    Part,
    Passthrough,
    Plain,
    Scope,
    Semantics,
)

# An ML program's ops are in snake case and a network's layers in camel case. Those with one name do the same.
_FIXED: dict[str, Behaviour] = {
    **each_of("identity copy dequantize", Passthrough()),
    "quantize": Passthrough(quantizes=True),
    **each_of(
        "reshape reshape_like squeeze expand_dims flatten2d "
        "reshapeStatic reshapeDynamic reshapeLike rankPreservingReshape expandDims flatten flattenTo2D",
        Passthrough(reshapes=True),
    ),
    **each_of("add addBroadcastable", Arithmetic("+")),
    **each_of("sub subtractBroadcastable", Arithmetic("-")),
    **each_of("mul multiply multiplyBroadcastable", Arithmetic("*")),
    **each_of("real_div divideBroadcastable", Arithmetic("/")),
    **each_of("slice_by_index slice_by_size", Plain(tables=(0,))),
    # coremltools narrows indices to 16 bits, at which they would pass for packed weights.
    **each_of("gather_nd gather_along_axis", Plain(tables=(0,), settings=(1,))),
    **each_of("sliceStatic sliceDynamic sliceBySize gatherND gatherAlongAxis", Plain(tables=(0,))),
    **each_of("shape getShape", Plain(settings=(0,))),
    **each_of("pad padding constantPad", Plain(pads=True)),
    **each_of(
        "concat stack split tile select pow maximum minimum clip equal less greater less_equal greater_equal abs exp "
        "log sqrt rsqrt sin cos relu relu6 sigmoid sigmoid_hard silu tanh softmax softplus erf gelu leaky_relu elu "
        "scatter scatter_nd scaled_dot_product_attention max_pool avg_pool "
        "concatND splitND whereBroadcastable powBroadcastable maxBroadcastable minBroadcastable softmaxND pooling",
        Plain(),
    ),
}
# The input that holds the kernel, and its layout.
_KERNELS: dict[str, tuple[str, str, LinearKind]] = {
    "linear": ("weight", "OI", "matrix"),
    "conv": ("weight", "OIS", "convolution"),
    "conv_transpose": ("weight", "IOS", "transposed"),
    **dict.fromkeys(("innerProduct", "batchedMatmul"), ("weights", "OI", "matrix")),
    **dict.fromkeys(("convolution", "convolution3d"), ("weights", "OIS", "convolution")),
    **dict.fromkeys(("embedding", "embeddingND"), ("weights", "OI", "lookup")),
}
_NORMS = ("layer_norm", "instance_norm", "layerNormalization", "batch_norm", "batchnorm", "scale")
_PARTS: dict[str, Part] = {
    **dict.fromkeys(("gamma", "scale", "alpha", "PReLU.alpha"), "scale"),
    **dict.fromkeys(("beta", "bias"), "bias"),
    "mean": "mean",
    "variance": "variance",
}
_RECURRENT_GATES = {"lstm": "ifog", "rnn": "h"}
_USUAL_EPSILON = 1e-5


class CoreMlSemantics(Semantics):
    """The ops of ML programs, and the layers of neural networks."""

    def identity(self) -> Identity:
        from mltool.formats.coreml.identity import CoreMlIdentity

        return CoreMlIdentity()

    def behaviour(self, node: Node) -> Behaviour | None:
        if not node.stored:
            return None
        return _behaviour(node)

    def padding(self, convolution: Node) -> Padding:
        kind = _setting(convolution, "pad_type") or convolution.attributes.get("ConvolutionPaddingType")
        if str(kind).startswith("same") or convolution.attributes.get("paddingType") == "SAME":
            return "same"
        amounts = _setting(convolution, "pad")
        if kind == "custom" and (not isinstance(amounts, tuple) or any(amounts)):
            return "stated"
        # A layer stores only the amounts that are not 0.
        if any(name.startswith(("valid.", "customPadding")) for name in convolution.attributes):
            return "stated"
        return "none"

    def first_argument(self, node: Node, attribute: str) -> int | None:
        if node.op == "while_loop":
            return 0
        return None

    def labels(self, node: Node) -> Sequence[str]:
        return [node.name]

    def scope(self, node: Node) -> Scope:
        return ()  # Nodes are named after traced values, such as `input.3`, and not after modules.


def _setting(node: Node, name: str) -> Attribute:
    """In a program a setting is a constant input, and in a network an attribute."""
    given = node.graph.input_slots_of(node).get(name)
    if not given:
        return node.setting(name)
    if given[0] is None:
        return None
    constant = given[0].node.constant
    if not constant or constant.storage.fault or constant.elements > limits.RANK:
        return None
    if constant.shape:
        return tuple(constant.read(0, constant.elements).tolist())
    return single_value(constant)


def _positions(node: Node, *roles: str) -> tuple[int, ...]:
    """In the order in which the roles are asked for."""
    return tuple(position for role in roles for position, found in enumerate(node.roles) if found == role)


def _parts(node: Node) -> dict[int, Part]:
    return {position: _PARTS[role] for position, role in enumerate(node.roles) if role in _PARTS}


def _behaviour(node: Node) -> Behaviour | None:
    op = node.op
    if op.startswith("constexpr_"):
        return Plain(settings=tuple(range(len(node.inputs))))
    if op in _KERNELS and (linear := _linear(node)):
        return linear
    if op in _NORMS:
        return _norm(node)
    if op in _RECURRENT_GATES:
        kernels = _positions(node, "weight_ih", "weight_hh", "weight_ih_back", "weight_hh_back")
        biases = _positions(node, "bias", "bias_back")
        return Linear(dict.fromkeys(kernels, "OI"), biases, "recurrent", gates=_RECURRENT_GATES[op])
    match op:
        case "matmul":
            return matrix_product(_setting(node, "transpose_x"), _setting(node, "transpose_y"))
        case "batchedMatmul":
            return matrix_product(node.setting("transposeA"), node.setting("transposeB"))
        case "gather":
            if _setting(node, "axis") in (None, 0):  # It picks rows, as an embedding does.
                return Linear({0: "IO"}, kind="lookup", data=1)
            return Plain(tables=(0,))
        case "cast":
            return cast(_setting(node, "dtype"))
        case "transpose":
            return transpose(_setting(node, "perm") or node.setting("axes"))
        case "prelu" | "activation":
            return Plain(_parts(node))
        case "bias":
            return Arithmetic("+", broadcasts=False)
        case "add" | "multiply" if len(node.inputs) != 2:
            return Plain()  # A layer takes any number of inputs, or one and a number.
    return _FIXED.get(op)


def _linear(node: Node) -> Linear | None:
    role, layout, kind = _KERNELS[node.op]
    if node.attributes.get("isDeconvolution"):
        layout, kind = "IOS", "transposed"
    kernels = _positions(node, role)
    if not kernels and kind != "matrix":
        kernels = _positions(node, "input")[1:2]  # A convolution may take its kernel from another layer.
    if not kernels:
        return None
    return Linear(dict.fromkeys(kernels, layout), _positions(node, "bias"), kind)


def _norm(node: Node) -> Behaviour:
    parts = _parts(node)
    if "mean" not in parts.values() or node.attributes.get("computeMeanVar"):
        return Plain(parts)
    epsilon = _setting(node, "epsilon")
    if not isinstance(epsilon, float):
        epsilon = _USUAL_EPSILON
    return BatchNorm(float(epsilon), parts)
