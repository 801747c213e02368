"""The variables of the newer forms. There a group is named after a class or a Python attribute, not after its layer."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from mltool.arrays.tensor import Tensor
from mltool.formats.keras.config import Layer, snake_case, without_number
from mltool.formats.keras.hdf5 import Tree, joined
from mltool.formats.keras.variables import (
    METRIC_STATE,
    NAMES,
    OPTIMIZER_STATE,
    Binding,
    Variable,
    kind_by_shapes,
    link_scales,
    names_by_position,
)

_VARIABLES = "vars"
_LAYERS_OF_KERAS_2_13 = "_layer_checkpoint_dependencies"
_LISTS_OF_LAYERS = ("layers", "_layers", "_operations", _LAYERS_OF_KERAS_2_13)
_METRICS = ("metrics", "_metrics", "_compile_metrics", "compiled_metrics", "_loss_tracker")
# The names of an attention's inner layers, by the attributes that hold them.
_PROJECTIONS = {"query_dense": "query", "key_dense": "key", "value_dense": "value", "output_dense": "attention_output"}
_KEYS_IN_CONFIG = {"forward_layer": "layer"}  # Where the config does not use the name of the attribute.
_DIRECTIONS = ("forward_", "backward_")


@dataclass
class _Group:
    """An object that Keras saved, or a list of them."""

    name: str | None = None  # That of its layer, where the file has it.
    own: dict[str, Tensor] = field(default_factory=dict)  # Its variables, by their positions.
    children: dict[str, _Group] = field(default_factory=dict)
    is_an_object: bool = False  # It has a group of variables, even an empty one. A list has none.

    def at(self, steps: list[str]) -> _Group:
        group = self
        for step in steps:
            group = group.children.setdefault(step, _Group())
        return group


class _Place(NamedTuple):
    """Where a group is in the model."""

    path: str = ""  # As Keras joins it, which leaves functional models out.
    full_path: str = ""  # With every nested model, and without the outermost.
    reader: Layer | None = None  # The layer of the config that reads its variables.
    role: str = ""  # Its path within that layer.


def has_groups_of_variables(tree: Tree) -> bool:
    return any(_steps(path)[-1] == _VARIABLES for path in tree.groups)


def _steps(path: str) -> list[str]:
    return re.split(r"[/\\]", path)  # Some versions joined a path as Windows does.


def _in_natural_order(key: str) -> tuple[str, int, str]:
    """So that `dense` comes before `dense_2`, and that before `dense_10`."""
    stem = key.rstrip("0123456789")
    return stem.rstrip("_"), len(key), key


def bind(tree: Tree, model: Layer | None) -> Binding:
    root = _Group()
    strays = []  # Datasets that lie in no group of variables.
    for path in tree.groups:
        *steps, last = _steps(path)
        if last == _VARIABLES:
            group = root.at(steps)
            group.name = tree.text(path, "name")
            group.is_an_object = True
    for path, tensor in tree.datasets.items():
        *steps, position = _steps(path)
        if steps[-1:] == [_VARIABLES]:
            root.at(steps[:-1]).own[position] = tensor
        else:
            strays.append(Variable(tensor))
    binder = _Binder()
    binder.visit_model(root, model)
    binder.binding.variables += strays
    return binder.binding


class _Binder:
    """Walks the groups and the config side by side, and adds each dataset to `binding` once.

    A `kind` is the class of a layer in snake case, or empty if it is unknown. A `layer` is None where there is no
    config, or where the config does not tell of that group.
    """

    def __init__(self) -> None:
        self.binding = Binding()

    def visit_model(self, root: _Group, model: Layer | None) -> None:
        if _is_functional(root, model):
            path = ""
        elif model:
            path = model.name
        else:
            path = root.name or ""
        self._visit(root, "model", model, _Place(path))
        self.binding.variables.sort(key=lambda variable: bool(variable.training_state))
        if model:
            self._share(model)

    def _add_training_state(self, group: _Group, kind: str) -> None:
        for position in sorted(group.own, key=_in_natural_order):
            self.binding.variables.append(Variable(group.own[position], training_state=kind))
        for child in group.children.values():
            self._add_training_state(child, kind)

    def _visit(self, group: _Group, kind: str, layer: Layer | None, place: _Place) -> None:
        self._add_own(group, kind, layer, place)
        for key in sorted(group.children, key=_in_natural_order):
            child = group.children[key]
            if state := _training_state(key, child):
                self._add_training_state(child, state)
            elif child.is_an_object:
                self._visit_attribute(child, key, kind, layer, place)
            elif layer and layer.layers and key in _LISTS_OF_LAYERS:
                self._visit_layers(child, layer, place, is_numbered_with_gaps=key == _LAYERS_OF_KERAS_2_13)
            else:
                self._visit_list(child, place)

    def _visit_attribute(self, group: _Group, key: str, outer_kind: str, outer: Layer | None, place: _Place) -> None:
        key = key.lstrip("_")
        layer = _wrapped(outer, _KEYS_IN_CONFIG.get(key, key))
        kind, name = _kind_and_name(group, key, outer_kind, layer)
        # Keras 2 has only the wrapped layer in its config, and names the two directions after it.
        direction = key.removesuffix("layer")
        if direction in _DIRECTIONS and not group.name:
            layer = layer or _wrapped(outer, "layer")
            if layer:
                kind = snake_case(layer.class_name)
                name = direction + layer.name.removeprefix(direction)
            else:
                name = f"{direction}layer"
        if outer and outer.layers:  # An attribute of a model, which no layer of the config reads.
            place = place._replace(reader=None)
        self._visit(group, kind, layer, _within(place, name, _is_functional(group, layer)))

    def _visit_list(self, group: _Group, place: _Place) -> None:
        for key in sorted(group.children, key=_in_natural_order):
            self._visit_item(group.children[key], key, place)

    def _visit_item(self, group: _Group, key: str, place: _Place) -> None:
        if group.is_an_object or group.children.keys() & set(_LISTS_OF_LAYERS):
            inner = _within(place, group.name or key, _is_functional(group, None))
            self._visit(group, without_number(key), None, inner)
        else:
            self._visit_list(group, place)

    def _visit_layers(self, group: _Group, model: Layer, place: _Place, *, is_numbered_with_gaps: bool) -> None:
        keys = _keys_of_layers(group, model, is_numbered_with_gaps)
        for layer, key in keys.items():
            inner = _within(place, layer.name, _is_functional(group.children[key], layer))
            if place.reader is None:  # In a wrapped model, the wrapper reads all.
                reader = None if layer.layers else layer
                inner = inner._replace(reader=reader, role="")
            self._visit(group.children[key], snake_case(layer.class_name), layer, inner)
        for key in sorted(group.children.keys() - keys.values(), key=_in_natural_order):
            self._visit_item(group.children[key], key, place)

    def _add_own(self, group: _Group, kind: str, layer: Layer | None, place: _Place) -> None:
        if not group.own:
            return
        positions = sorted(group.own, key=_in_natural_order)
        tensors = [group.own[position] for position in positions]
        config = layer.config if layer else {}
        if not kind and not group.children:
            kind = kind_by_shapes(place.path.rpartition("/")[2], tensors)
        is_complete = positions == [str(number) for number in range(len(positions))]
        names = None
        if is_complete:  # With one missing, the positions of the others would mislead.
            names = names_by_position(kind, config, tensors)
        variables = []
        for tensor, name in zip(tensors, names or positions, strict=True):
            paths = [joined(place.path, name), joined(place.full_path, name)]
            if kind.startswith("depthwise_conv") and name == "kernel":
                paths.append(joined(place.path, "depthwise_kernel"))  # As Keras 2 calls it.
            variables.append(Variable(tensor, [path for path in paths if "/" in path], joined(place.role, name)))
        link_scales(variables, config)
        self.binding.variables += variables
        if place.reader:
            self.binding.by_layer.setdefault(place.reader, []).extend(variables)

    def _share(self, model: Layer) -> None:
        """A layer that is in two nested models is saved with the first."""
        by_layer = self.binding.by_layer
        saved = {(layer.class_name, layer.name): variables for layer, variables in by_layer.items()}
        for layer in model.descendants():
            if layer not in by_layer and (layer.class_name, layer.name) in saved:
                by_layer[layer] = saved[layer.class_name, layer.name]


def _wrapped(outer: Layer | None, key: str) -> Layer | None:
    if outer is None:
        return None
    return outer.wrapped(key)


def _kind_and_name(group: _Group, key: str, outer_kind: str, layer: Layer | None) -> tuple[str, str]:
    """Of the layer that is the attribute `key` of another. What the file does not state is guessed from the key."""
    if layer:
        return snake_case(layer.class_name), group.name or layer.name
    if key == "cell":
        return "lstm_cell", group.name or f"{outer_kind}_cell"  # All cells have the same variables.
    if key in _PROJECTIONS:
        return "einsum_dense", group.name or _PROJECTIONS[key]
    name = group.name or key
    kind = without_number(name)
    if kind in NAMES:
        return kind, name
    return "", name


def _training_state(key: str, group: _Group) -> str | None:
    """A user's model may call a layer `pose_optimizer`. An optimizer's first variable counts its steps."""
    if key in _METRICS:
        return METRIC_STATE
    first = group.own.get("0")
    counts_steps = first is not None and first.dtype.kind == "int" and not first.shape
    if counts_steps and "opt" in key:
        return OPTIMIZER_STATE
    return None


def _within(place: _Place, name: str, is_functional: bool) -> _Place:
    path = place.path
    if not is_functional:
        path = joined(path, name)
    return _Place(path, joined(place.full_path, name), place.reader, joined(place.role, name))


def _is_functional(group: _Group, layer: Layer | None) -> bool:
    """With no config: only a functional model has its InputLayer among its layers."""
    if layer:
        return "output_layers" in layer.config
    return "layers" in group.children and "input_layer" in group.children["layers"].children


def _keys_of_layers(group: _Group, model: Layer, is_numbered_with_gaps: bool) -> dict[Layer, str]:
    """Keras numbers the layers of each class in the config's order, and loads them by that, whatever their names."""
    stored: dict[str, list[str]] = {}
    for key in sorted(group.children, key=_in_natural_order):
        stored.setdefault(without_number(key), []).append(key)
    by_name = {child.name: key for key, child in group.children.items() if child.name}
    keys: dict[Layer, str] = {}
    counts: Counter[str] = Counter()
    distinct = {layer.name: layer for layer in reversed(model.layers) if not layer.is_operator}
    for layer in model.layers:
        if distinct.get(layer.name) is not layer:
            continue  # An operator has no group, and a layer that is listed twice has one.
        kind = snake_case(layer.class_name)
        number = counts[kind]
        counts[kind] += 1
        key = f"{kind}_{number}" if number else kind
        if is_numbered_with_gaps and number < len(stored.get(kind, ())):
            key = stored[kind][number]
        # A subclass of a model is saved under its own class, which its config need not name.
        if layer.layers and layer.name in by_name:
            key = by_name[layer.name]
        if key in group.children:
            keys[layer] = key
    # Where two layers lead to one group, the first has it.
    first_layers = {key: layer for layer, key in reversed(keys.items())}
    return {layer: key for layer, key in keys.items() if first_layers[key] is layer}
