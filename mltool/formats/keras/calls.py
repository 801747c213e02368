"""What each layer of a model is called with, from `inbound_nodes` as Keras 2 or Keras 3 writes them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mltool.errors import ModelError
from mltool.formats.keras.attributes import unwrapped
from mltool.formats.keras.config import Layer

_KERAS_2_CONSTANT = "_CONSTANT_VALUE"


class Reference(NamedTuple):
    """An output of one call of a layer, with its type where the config records that."""

    layer: str
    call: int
    output: int
    dtype: Any = None
    shape: Any = None


class Argument(NamedTuple):
    """A reference, or any other JSON value. A list or dict with tensors in it gives one argument for each item."""

    value: Any
    keyword: str | None = None


@dataclass(eq=False)
class Call:
    """One application of a layer. `number` counts the calls of this layer within its model."""

    layer: Layer
    number: int = 0
    arguments: list[Argument] = field(default_factory=list)


class Wiring(NamedTuple):
    """The calls of a model in stored order, and its ends."""

    calls: list[Call]
    inputs: list[Reference]
    outputs: list[Reference]


def wiring_of(model: Layer) -> Wiring:
    if model.is_sequential:
        return _chain(model)
    names = {layer.name for layer in model.layers}
    calls = []
    for layer in model.layers:
        stored = layer.entry.get("inbound_nodes") or []
        if not isinstance(stored, list):
            raise ModelError(f"the inbound_nodes of {layer.name} are no list")
        if not stored:  # An input, which is called with nothing.
            calls.append(Call(layer))
        calls += [Call(layer, number, _arguments(each, layer, names)) for number, each in enumerate(stored)]
    inputs = list(_ends(model.config.get("input_layers")))
    outputs = list(_ends(model.config.get("output_layers")))
    return _counted_from_zero(model, Wiring(calls, inputs, outputs))


def _chain(model: Layer) -> Wiring:
    """Each layer of a Sequential feeds the next. A layer that is there twice is called twice."""
    layers = model.layers
    if layers[0].class_name != "InputLayer":
        shape = layers[0].config.get("batch_input_shape")
        layers = [Layer("InputLayer", f"{layers[0].name}_input", {"batch_shape": shape}, {}), *layers]
    calls = [Call(layers[0])]
    counts = {layers[0].name: 1}
    for layer in layers[1:]:
        built_for = layer.entry.get("build_config")
        shape = None
        if isinstance(built_for, dict):
            shape = built_for.get("input_shape")
        previous = Reference(calls[-1].layer.name, calls[-1].number, 0, shape=shape)
        calls.append(Call(layer, counts.get(layer.name, 0), [Argument(previous)]))
        counts[layer.name] = calls[-1].number + 1
    return Wiring(calls, [Reference(layers[0].name, 0, 0)], [Reference(calls[-1].layer.name, calls[-1].number, 0)])


def _reference(stored: Any) -> Reference | None:
    match unwrapped(stored):
        case [str(layer), int(call), int(output), *_]:
            return Reference(layer, call, output)
    return None


def _children(stored: Any) -> list[Any]:
    stored = unwrapped(stored)
    if isinstance(stored, dict):
        return [stored[key] for key in sorted(stored)]  # The order in which Keras flattens a dict.
    if isinstance(stored, list):
        return stored
    return []


def _ends(stored: Any) -> Iterator[Reference]:
    if reference := _reference(stored):
        yield reference
    else:
        for child in _children(stored):
            yield from _ends(child)


def keys_of_ends(stored: Any) -> list[str]:
    """Those of the dicts in a model's `input_layers` or `output_layers`, in the order of its ends."""
    if _reference(stored):
        return []
    stored = unwrapped(stored)
    if not isinstance(stored, dict):
        return [key for child in _children(stored) for key in keys_of_ends(child)]
    keys = []
    for key in sorted(stored):
        if inner_keys := keys_of_ends(stored[key]):
            keys += [f"{key}.{inner}" for inner in inner_keys]
        else:
            keys.append(key)
    return keys


def _arguments(stored: Any, layer: Layer, names: Collection[str]) -> list[Argument]:
    if isinstance(stored, dict) and ("args" in stored or "kwargs" in stored):
        positional = _children(stored.get("args"))
        keywords = stored.get("kwargs")
        names = ()  # Keras 3 marks its tensors, so a bare list is never one.
    else:
        positional, keywords = _keras_2_arguments(stored, layer)
    arguments = [each for value in positional for each in _items(Argument(value), names)]
    if not isinstance(keywords, dict):
        return arguments
    for keyword in sorted(keywords):
        arguments += _items(Argument(keywords[keyword], keyword), names)
    return arguments


def _keras_2_arguments(stored: Any, layer: Layer) -> tuple[list[Any], Any]:
    """Each tensor of the first argument is `[layer, call, output, keywords]`, and all have the same keywords."""
    positional: list[Any] = []
    keywords = None
    pending = [stored]
    while pending:
        match pending.pop():
            case [str(name), _, value, *rest] if name == _KERAS_2_CONSTANT:
                positional.append(value)
            case [str(name), int(call), int(output), *rest]:
                positional.append(Reference(name, call, output))
            case list() | dict() as container:
                pending += reversed(_children(container))
                continue
            case _:
                raise ModelError(f"the inbound_nodes of {layer.name} are in no form that Keras writes")
        if rest:
            keywords = rest[0]
    return positional, keywords


def _items(whole: Argument, names: Collection[str]) -> list[Argument]:
    """The tensors in a value, with what lies between them; or else the value as a whole."""
    value, keyword = whole
    if isinstance(value, Reference):
        return [whole]
    match value:
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history} as config}:
            if reference := _reference(history):
                return [Argument(reference._replace(dtype=config.get("dtype"), shape=config.get("shape")), keyword)]
        case [str(name), int(call), int(output)] if name in names:
            return [Argument(Reference(name, call, output), keyword)]
    stored = unwrapped(value)
    if not isinstance(stored, dict):
        children = [Argument(child, keyword) for child in _children(stored)]
    elif keyword:
        children = [Argument(stored[key], f"{keyword}.{key}") for key in sorted(stored)]
    else:
        children = [Argument(stored[key], key) for key in sorted(stored)]
    items = [item for child in children for item in _items(child, names)]
    if any(isinstance(item.value, Reference) for item in items):
        return items
    return [whole]


def _counted_from_zero(model: Layer, wiring: Wiring) -> Wiring:
    """A nested model's call 0 may be the one that defined it, which `inbound_nodes` leaves out.

    Keras 2 counts that call everywhere. Keras 3 does so only among the outputs, and only for a functional model.
    """
    nested = {layer.name: layer for layer in model.layers if layer.layers}
    used = [each.value for call in wiring.calls for each in call.arguments if isinstance(each.value, Reference)]
    counted_from_one = nested.keys() - {each.layer for each in (*used, *wiring.outputs) if each.call == 0}
    in_keras_3 = {name for name, layer in nested.items() if _has_keras_3_calls(layer)}
    in_calls = counted_from_one - in_keras_3
    in_outputs = in_calls | {name for name in in_keras_3 if not nested[name].is_sequential}

    def shifted(value: Any, names: Collection[str]) -> Any:
        if isinstance(value, Reference) and value.layer in names and value.call:
            return value._replace(call=value.call - 1)
        return value

    for call in wiring.calls:
        call.arguments = [each._replace(value=shifted(each.value, in_calls)) for each in call.arguments]
    return wiring._replace(outputs=[shifted(each, in_outputs) for each in wiring.outputs])


def _has_keras_3_calls(layer: Layer) -> bool:
    return any(isinstance(call, dict) and "args" in call for call in layer.entry.get("inbound_nodes") or ())
