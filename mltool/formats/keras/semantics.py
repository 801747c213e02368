"""What Keras's layers do with their variables."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from mltool.formats.keras.config import Layer
from mltool.formats.keras.config_numbers import symbol_of
from mltool.formats.keras.graphs import LayerGraph
from mltool.formats.operands import each_of, einsum, transpose
from mltool.model.graph import Graph, Node, Value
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

_WITHOUT_VARIABLES: dict[str, Behaviour] = {
    **each_of("Identity Dropout AlphaDropout GaussianDropout GaussianNoise ActivityRegularization", Passthrough()),
    **each_of("SpatialDropout1D SpatialDropout2D SpatialDropout3D Cast StopGradient", Passthrough()),
    **each_of("Reshape Flatten Squeeze ExpandDims", Passthrough(reshapes=True)),
    **each_of("ZeroPadding1D ZeroPadding2D ZeroPadding3D", Plain(pads=True)),
    **each_of("ReLU LeakyReLU ELU Softmax Concatenate Maximum Minimum Average", Plain()),
    **each_of("MaxPooling1D MaxPooling2D MaxPooling3D AveragePooling1D AveragePooling2D AveragePooling3D", Plain()),
}
_PROJECTIONS = {"query/kernel": "IOO", "key/kernel": "IOO", "value/kernel": "IOO", "attention_output/kernel": "IIO"}
# The kind of op, and the layout of each kernel by the end of its role.
_LINEAR: dict[str, tuple[LinearKind, Mapping[str, str]]] = {
    "Dense": ("matrix", {"kernel": "IO"}),
    "Embedding": ("lookup", {"embeddings": "IO"}),
    **dict.fromkeys(("Conv1D", "Conv2D", "Conv3D"), ("convolution", {"kernel": "SIO"})),
    **dict.fromkeys(("Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose"), ("transposed", {"kernel": "SOI"})),
    **dict.fromkeys(("DepthwiseConv1D", "DepthwiseConv2D"), ("convolution", {"kernel": "SOO"})),
    **dict.fromkeys(
        ("SeparableConv1D", "SeparableConv2D"), ("convolution", {"depthwise_kernel": "SOO", "pointwise_kernel": "SIO"})
    ),
    **dict.fromkeys(("MultiHeadAttention", "GroupedQueryAttention", "GroupQueryAttention"), ("matrix", _PROJECTIONS)),
    **dict.fromkeys(("SimpleRNN", "LSTM", "GRU", "RNN"), ("recurrent", {"kernel": "IO", "recurrent_kernel": "IO"})),
}
_PARTS: dict[str, Part] = {
    **dict.fromkeys(("gamma", "scale", "alpha"), "scale"),
    "beta": "bias",
    **dict.fromkeys(("moving_mean", "mean"), "mean"),
    **dict.fromkeys(("moving_variance", "variance"), "variance"),
}
_WITH_VECTORS = ("LayerNormalization", "GroupNormalization", "RMSNormalization", "PReLU")
_WRAPPERS = ("TimeDistributed", "Bidirectional")
_USUAL_EPSILON = 1e-3
_PADDINGS: dict[str, Padding] = {"valid": "none", "same": "same"}


class KerasSemantics(Semantics):
    """Keras's own layers. What a user's class does with its weights is code, which no file holds."""

    def identity(self) -> Identity:
        from mltool.formats.keras.identity import KerasIdentity

        return KerasIdentity()

    def behaviour(self, node: Node) -> Behaviour | None:
        layer = _layer_of(node)
        if layer is None or layer.is_a_users_class:
            return None
        roles = [role or "" for role in node.roles]
        if symbol := symbol_of(layer):
            if len(roles) == 2:
                return Arithmetic(symbol)
            return Plain()
        match layer.class_name:
            case "BatchNormalization" | "SyncBatchNormalization":
                return BatchNorm(_epsilon(layer), _parts(roles))
            case "Normalization" if not layer.config.get("invert"):
                return BatchNorm(0.0, _parts(roles))
            case "LayerScale" if len(roles) == 2:
                return Arithmetic("*")
            case "Rescaling":
                return _rescaling(layer, roles)
            case "Activation" if _has_activation(layer):
                return Plain()
            case "Activation":
                return Passthrough()
            case "Flatten" if layer.config.get("data_format") == "channels_first":
                return None  # It moves the channels to the end first.
            case "Permute":
                return _permute(node)
            case "EinsumDense":
                return _einsum_dense(layer, roles)
        if layer.class_name in _LINEAR:
            return _linear(layer, roles, *_LINEAR[layer.class_name])
        if layer.class_name in _WITH_VECTORS:
            return Plain(_parts(roles), ends_with_its_parts=_is_a_norm_of_the_last_axis(node, layer))
        return _WITHOUT_VARIABLES.get(layer.class_name)

    def hides_its_uses(self, node: Node) -> bool:
        return self.behaviour(node) is None

    def padding(self, convolution: Node) -> Padding:
        layer = _layer_of(convolution)
        if layer is None:
            return "stated"
        return _PADDINGS.get(str(layer.config.get("padding")), "stated")

    def first_argument(self, node: Node, attribute: str) -> int | None:
        return 0

    def links(self, graphs: Sequence[Graph]) -> Iterator[tuple[Node, Value]]:
        for graph in graphs:
            if isinstance(graph, LayerGraph):
                for call, nested in graph.sole_calls():
                    yield from _links(call, nested)

    def labels(self, node: Node) -> Sequence[str]:
        """Other formats name an op after its layer and then after itself."""
        if node.kind == "constant":
            return [node.name]
        return ["/".join((*self.scope(node), node.op))]

    def scope(self, node: Node) -> Scope:
        if isinstance(node.graph, LayerGraph) and (layer := node.graph.layer_of(node)):
            return tuple(re.split("[/.]", layer.name))
        return super().scope(node)


def _links(call: Node, nested: Graph) -> Iterator[tuple[Node, Value]]:
    if len(call.inputs) != len(nested.inputs):
        return  # It is also given a mask or the like.
    for argument, given in zip(nested.inputs, call.inputs, strict=True):
        if given:
            yield argument.node, given
    if len(nested.outputs) == 1:
        yield call, nested.outputs[0]


def _layer_of(node: Node) -> Layer | None:
    """For a wrapper, the layer that it wraps."""
    if not isinstance(node.graph, LayerGraph):
        return None
    layer = node.graph.layer_of(node)
    while layer and layer.class_name in _WRAPPERS:
        layer = layer.wrapped("layer")
    return layer


def _epsilon(norm: Layer) -> float:
    match norm.config.get("epsilon"):
        case float(epsilon):
            return epsilon
        case int(epsilon) if epsilon.bit_length() < 64:  # JSON has integers that no float can hold.
            return float(epsilon)
    return _USUAL_EPSILON


def _has_activation(layer: Layer) -> bool:
    return layer.config.get("activation") not in (None, "linear")


def _is_a_norm_of_the_last_axis(node: Node, layer: Layer) -> bool:
    axis = layer.config.get("axis", -1)
    data = node.input(0)
    last = -1
    if data and data.shape:
        last = len(data.shape) - 1
    return layer.class_name != "PReLU" and axis in (-1, last, [-1], [last])


def _parts(roles: Sequence[str]) -> dict[int, Part]:
    words = (role.rpartition("/")[2] for role in roles)
    return {position: _PARTS[word] for position, word in enumerate(words) if word in _PARTS}


def _permute(node: Node) -> Passthrough:
    dims = node.attributes.get("dims")
    if not isinstance(dims, tuple):
        return Passthrough(reshapes=True)
    return transpose((0, *dims))  # Keras leaves the batch axis out.


def _einsum_dense(layer: Layer, roles: Sequence[str]) -> Linear | None:
    linear = einsum(layer.config.get("equation"))
    if linear is None or 1 not in linear.kernels:  # The kernel is the equation's second operand.
        return None
    return _linear(layer, roles, "matrix", {"kernel": linear.kernels[1]})


def _linear(layer: Layer, roles: Sequence[str], kind: LinearKind, layouts: Mapping[str, str]) -> Linear | None:
    kernels = {
        position: layout
        for position, role in enumerate(roles)
        for ending, layout in layouts.items()
        if f"/{role}".endswith(f"/{ending}")
    }
    if not kernels:
        return None
    biases = tuple(position for position, role in enumerate(roles) if role.rpartition("/")[2] == "bias")
    channels_last = layer.config.get("data_format") != "channels_first"
    whole = Linear(kernels, biases, kind, channels_last=channels_last, activated=_has_activation(layer))
    return whole._replace(sublayers=_sublayers(whole, roles))


def _sublayers(whole: Linear, roles: Sequence[str]) -> dict[int, Linear]:
    """The projections of an attention, the directions of a recurrent layer, or the halves of a separable one."""
    positions: dict[str, list[int]] = {}
    for position in (*whole.kernels, *whole.biases):
        positions.setdefault(_sublayer_name(whole.kind, roles[position]), []).append(position)
    if len(positions) < 2:
        return {}
    data = _data_positions(roles)
    sublayers = {}
    for name, own in positions.items():
        sublayer = whole._replace(
            kernels={at: whole.kernels[at] for at in own if at in whole.kernels},
            biases=tuple(at for at in own if at in whole.biases),
            data=data.get(name, len(roles)),  # What the op computes for itself is none of its inputs.
            activated=whole.activated or name in data,  # Their results stay within the op.
            name=name,
        )
        sublayers.update(dict.fromkeys(own, sublayer))
    return sublayers


def _sublayer_name(kind: LinearKind, role: str) -> str:
    module, _, word = role.rpartition("/")
    if kind == "convolution":
        if word == "depthwise_kernel":
            return "depthwise"
        return "pointwise"  # The bias is added after this half.
    if kind == "matrix":
        return module.rpartition("/")[2]  # Without a wrapper's word for what it wraps.
    return module


def _data_positions(roles: Sequence[str]) -> dict[str, int]:
    """Of the sublayers that read an input of the op. An attention takes query, value and key, in this order."""
    given = {role: position for position, role in enumerate(roles)}
    given.update(zip(("query", "value", "key"), range(roles.count("inputs")), strict=False))
    value = given.get("value", 0)
    return {"depthwise": 0, "query": given.get("query", 0), "value": value, "key": given.get("key", value)}


def _rescaling(layer: Layer, roles: Sequence[str]) -> Behaviour:
    """x * scale + offset"""
    if roles[1:] != ["scale", "offset"]:
        return Plain()
    if layer.config.get("offset") == 0:
        return Arithmetic("*", (0, 1))
    if layer.config.get("scale") == 1:
        return Arithmetic("+", (0, 2))
    return Plain({1: "scale", 2: "bias"}, ends_with_its_parts=True, is_only_its_parts=True)
