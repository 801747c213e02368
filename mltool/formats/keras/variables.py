"""What the variables of a layer are called. The newer forms store only their positions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mltool.arrays.tensor import Tensor
from mltool.formats.keras.config import Layer, snake_case

OPTIMIZER_STATE, METRIC_STATE = "optimizer state", "the state of a metric"

_CELL = "kernel recurrent_kernel bias"
# The variables of each class, in the order in which they are saved.
_IN_ORDER = {
    "Dense EinsumDense Conv1D Conv2D Conv3D Conv1DTranspose Conv2DTranspose Conv3DTranspose": "kernel bias",
    "DepthwiseConv1D DepthwiseConv2D": "kernel bias",
    "SeparableConv1D SeparableConv2D": "depthwise_kernel pointwise_kernel bias",
    "BatchNormalization SyncBatchNormalization": "gamma beta moving_mean moving_variance",
    "LayerNormalization GroupNormalization": "gamma beta",
    "RMSNormalization": "scale",
    "LayerScale": "gamma",  # Of ConvNeXt, among Keras's applications.
    "Normalization": "mean variance count",
    "Embedding": "embeddings",
    "ReversibleEmbedding": "embeddings reverse_embeddings",
    "PReLU": "alpha",
    "SimpleRNNCell LSTMCell GRUCell ConvLSTMCell": _CELL,
    "SeedGenerator": "seed_generator_state",
}
# By the class in snake case, which is all that a group's name tells.
NAMES = {snake_case(name): words.split() for classes, words in _IN_ORDER.items() for name in classes.split()}
_SWITCHES = {"bias": "use_bias", "gamma": "scale", "beta": "center"}  # The setting that turns each off.
_OPTIONAL_AT_THE_END = ("bias", "reverse_embeddings")
# What a layer that is trained in float8 saves after its own.
_FLOAT8 = (
    "inputs_scale inputs_amax_history kernel_scale kernel_amax_history outputs_grad_scale outputs_grad_amax_history"
)


@dataclass(eq=False)
class Variable:
    """A dataset, with what the file tells about it."""

    tensor: Tensor
    paths: list[str] = field(default_factory=list)  # Its Keras path, then other readings of that.
    role: str = ""  # Its path within the layer that reads it: `kernel`, or `query/bias`.
    scale: Variable | None = None  # Of quantized codes. It divides them.
    policy: str = ""  # The name of its layer's dtype policy, such as `int8_from_float32`.
    equation: str = ""  # Of an EinsumDense.
    training_state: str = ""  # What it is, if it is no part of the model.


@dataclass
class Binding:
    """All variables of a model in stored order, and those that each layer of its config reads."""

    variables: list[Variable] = field(default_factory=list)
    by_layer: dict[Layer, list[Variable]] = field(default_factory=dict)

    def read_by_layers(self) -> list[Variable]:
        read = {variable for variables in self.by_layer.values() for variable in variables}
        return [variable for variable in self.variables if variable in read]


def names_by_position(kind: str, config: Mapping[str, Any], tensors: Sequence[Tensor]) -> list[str] | None:
    """`kind` is a class in snake case. None where the class is not known, or its variables are not as expected."""
    if kind not in NAMES:
        return None
    names = [name for name in NAMES[kind] if config.get(_SWITCHES.get(name, ""), True)]
    if config.get("rms_scaling"):
        names = ["gamma"]
    if names and tensors[0].dtype.kind == "int" and names[0] in ("kernel", "embeddings"):
        return _of_quantized(names, tensors)
    if kind in ("dense", "einsum_dense") and len(tensors) > len(_FLOAT8.split()):
        names = names[: len(tensors) - len(_FLOAT8.split())] + _FLOAT8.split()
    if len(tensors) == len(names) - 1 and names[-1] in _OPTIONAL_AT_THE_END:
        names.pop()
    if len(tensors) == len(names):
        return names
    if kind.endswith("batch_normalization") and len(tensors) in (2, 3):
        # With no config, nothing tells a lone gamma from a lone beta.
        return ["0", "moving_mean", "moving_variance"][-len(tensors) :]
    return None


def has_a_kernel(layer: Layer) -> bool:
    """Whether its class always has variables, once it is built."""
    names = NAMES.get(snake_case(layer.class_name), [""])
    return not layer.is_a_users_class and names[0].endswith(("kernel", "embeddings"))


def _of_quantized(names: list[str], tensors: Sequence[Tensor]) -> list[str]:
    """The scale follows the bias. What methods other than int8 add keeps its number."""
    codes = names[0]
    known = [codes]
    if "bias" in names and len(tensors) in (3, 5):  # Without a bias, the count is even.
        known.append("bias")
    known.append(f"{codes}_scale")
    return [*known, *map(str, range(len(known), len(tensors)))][: len(tensors)]


def kind_by_shapes(name: str, tensors: Sequence[Tensor]) -> str:
    """For a layer that is an attribute of a user's class, whose own class no file records."""
    shapes = [tensor.shape for tensor in tensors]
    of_a_matrix = "embedding" if "embed" in name else "dense"
    is_quantized = tensors[0].dtype.kind == "int" and len(shapes) > 1 and len(shapes[0]) > 1
    if is_quantized:
        return of_a_matrix
    match shapes:
        case [(_, _)]:
            return of_a_matrix
        case [(_,), (_,)] if len(set(shapes)) == 1:
            return "layer_normalization"
        case [(_,), (_,), (_,), (_,)] if len(set(shapes)) == 1:
            return "batch_normalization"
        case [(_, gates), (_, same), *_] if gates == same and "cell" in name:
            return "lstm_cell"
        case [(_, _, _, _), (1, 1, _, _), *_]:
            return "separable_conv2d"
        case [kernel] if len(kernel) > 3:
            return "conv2d"
        case [kernel, bias] if len(kernel) > len(bias) > 0:
            return "dense"
    return ""


def link_scales(variables: Sequence[Variable], config: Mapping[str, Any]) -> None:
    """Give the quantized variables of one layer their scales, and what is needed to decode them."""
    by_role = {variable.role: variable for variable in variables}
    policy = config.get("dtype")
    if isinstance(policy, dict) and isinstance(policy.get("config"), dict):
        policy = policy["config"].get("mode") or policy["config"].get("name")
    if not isinstance(policy, str):
        policy = ""
    for variable in variables:
        if variable.tensor.dtype.kind == "int":
            variable.scale = by_role.get(f"{variable.role}_scale")
            variable.policy = policy
            variable.equation = str(config.get("equation", ""))
