"""A layer's settings as attributes. A nested one has a dotted name, and an object stands for its class."""

from __future__ import annotations

import json
from typing import Any

from mltool.formats.keras.config import WIRING_KEYS, Layer
from mltool.model.attributes import Attribute, undecoded

_POLICIES = ("DTypePolicy", "FloatDTypePolicy", "Policy")
_BYTECODE = "Python bytecode, which is never run"
_ADDRESS = "shared_object_id"  # Where an object lay in the memory of the process that saved it.


def attributes_of(layer: Layer) -> dict[str, Attribute]:
    found: dict[str, Attribute] = {}
    for key, value in layer.config.items():
        if key == "name" or (layer.layers and key in WIRING_KEYS):
            continue
        if key == "function" and layer.config.get("function_type") == "lambda":  # Keras 2
            found[key] = _bytecode(value)
        else:
            add_setting(found, key, value)
    return found


def add_setting(found: dict[str, Attribute], key: str, value: Any) -> None:
    value = unwrapped(value)
    if value is None:
        return  # To Keras, that is a setting that was not given, and versions differ in which they list.
    if _is_plain(value):
        found[key] = _plain(value)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            add_setting(found, f"{key}.{index}", item)
    elif isinstance(value.get("class_name"), str):
        _add_object(found, key, value["class_name"], value.get("config", value.get("value")))
    elif not value:
        found[key] = ()
    else:
        for name, item in value.items():
            if name != _ADDRESS:
                add_setting(found, f"{key}.{name}", item)


def _add_object(found: dict[str, Attribute], key: str, class_name: str, config: Any) -> None:
    if class_name == "__lambda__":
        found[key] = _bytecode(config)
    elif config is None:
        add_setting(found, key, class_name)
    elif not isinstance(config, dict):  # A function, which is stored by its name.
        add_setting(found, key, config)
    elif class_name in _POLICIES:
        add_setting(found, key, config.get("name"))
    else:
        found[key] = class_name
        if config:
            add_setting(found, key, config)


def _bytecode(stored: Any) -> Attribute:
    return undecoded([json.dumps(stored).encode()], _BYTECODE)


def unwrapped(value: Any) -> Any:
    """JSON has no tuples or arrays, so Keras wraps them."""
    if not isinstance(value, dict):
        return value
    class_name, config = value.get("class_name"), value.get("config")
    if class_name not in ("__tuple__", "__numpy__", "__tensor__"):
        return value
    if isinstance(config, dict):
        return config.get("value")
    return value.get("items", config)


def _is_plain(value: Any) -> bool:
    value = unwrapped(value)
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return not isinstance(value, dict)


def _plain(value: Any) -> Attribute:
    value = unwrapped(value)
    if isinstance(value, list):
        return tuple(map(_plain, value))
    scalar: Attribute = value
    return scalar
