"""The variables of the legacy forms. There each layer has a group of its own name, which lists its weights."""

from __future__ import annotations

from mltool.arrays.tensor import absent_tensor
from mltool.formats.keras.config import Layer, snake_case, without_number
from mltool.formats.keras.hdf5 import Tree, joined
from mltool.formats.keras.variables import NAMES, OPTIMIZER_STATE, Binding, Variable, link_scales, names_by_position

_MODEL, _OPTIMIZER = "model_weights", "optimizer_weights"
_OF_THE_MODEL_ITSELF = "top_level_model_weights"


def is_legacy(tree: Tree) -> bool:
    return _MODEL in tree.groups or any(name.startswith("layer_names") for name in tree.groups.get("", ()))


def bind(tree: Tree, model: Layer | None) -> Binding:
    root = _MODEL if _MODEL in tree.groups else ""
    binding = Binding()
    unlisted = dict(tree.datasets)
    layers = {}
    if model:
        layers = {layer.name: layer for layer in reversed(model.layers)}  # The first of each name.
    for layer_name in dict.fromkeys([*tree.texts(root, "layer_names"), _OF_THE_MODEL_ITSELF]):
        group = joined(root, layer_name)
        variables = []
        for name in dict.fromkeys(tree.texts(group, "weight_names")):
            path = joined(group, name)
            tensor = unlisted.pop(path, None) or absent_tensor(path, "its layer lists it, but there is no such dataset")
            variables.append(Variable(tensor, _paths(name, layer_name)))
        binding.variables += variables
        if layer := layers.get(layer_name):
            _give(binding, layer, variables)
    for path, tensor in unlisted.items():
        group, _, name = path.removesuffix(":0").partition("/")
        if group == _OPTIMIZER:
            binding.variables.append(
                Variable(tensor, [joined("optimizer", name), name], training_state=OPTIMIZER_STATE)
            )
        else:
            binding.variables.append(Variable(tensor))
    for layer, variables in binding.by_layer.items():
        _name_roles(layer, variables)
    return binding


def _paths(stored_name: str, layer_name: str) -> list[str]:
    path = stored_name.removesuffix(":0")
    if layer_name == _OF_THE_MODEL_ITSELF:
        return [path]
    if "/" not in path:  # Its name alone does not tell it from those of other layers.
        return [joined(layer_name, path)]
    # Keras 3 puts the name of a Sequential first, and no version that of a nested functional model.
    _, is_within, rest = f"/{path}".partition(f"/{layer_name}/")
    if is_within:
        return [path, joined(layer_name, rest)]
    return [path, joined(layer_name, path)]


def _give(binding: Binding, layer: Layer, variables: list[Variable]) -> None:
    """A nested model lists the weights of all its layers together, so their paths must tell whose they are."""
    if not layer.layers:
        binding.by_layer[layer] = variables
        return
    by_name: dict[str, list[Layer]] = {}
    for inner in layer.descendants():
        if not inner.layers:
            by_name.setdefault(inner.name, []).append(inner)
    for variable in variables:
        *steps, _ = variable.paths[0].split("/")
        # A layer's name may have slashes in it. TensorFlow 1 numbers a scope whose name is taken.
        candidates = ["/".join(steps), *steps, *map(without_number, steps)]
        for owner in next((by_name[name] for name in candidates if name in by_name), ()):
            binding.by_layer.setdefault(owner, []).append(variable)


def _name_roles(layer: Layer, variables: list[Variable]) -> None:
    if not variables:
        return
    for variable in variables:
        path = variable.paths[0]
        _, is_within, rest = f"/{path}".partition(f"/{layer.name}/")
        if is_within:
            variable.role = rest
        else:  # The first step is some other name for the layer.
            variable.role = path.split("/", 1)[-1]
    kind = snake_case(layer.class_name)
    # Old versions and unnamed weights have other words, such as `W`, `depthwise_kernel` and `variable_3`.
    if variables[0].role not in NAMES.get(kind, ()):
        names = names_by_position(kind, layer.config, [variable.tensor for variable in variables])
        for variable, name in zip(variables, names or (), strict=False):
            variable.role = name
            variable.paths.append(joined(layer.name, name))
    link_scales(variables, layer.config)
