"""A model's config as a tree of layers. It is data: a class is only ever a name."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mltool import limits
from mltool.errors import ModelError

WIRING_KEYS = ("layers", "input_layers", "output_layers")
_LIBRARIES = ("keras", "tf_keras", "tensorflow")


@dataclass(eq=False)
class Layer:
    """An entry of a config: a layer, an operator, or a model."""

    class_name: str
    name: str
    config: dict[str, Any]
    entry: dict[str, Any]  # What holds the config: also the module, the calls and the shapes that it was built for.
    layers: list[Layer] = field(default_factory=list)  # Of a functional or a sequential model.

    @property
    def is_sequential(self) -> bool:
        return bool(self.layers) and "output_layers" not in self.config

    @property
    def is_operator(self) -> bool:
        """Such as the `Add` that `a + b` gives, which is no layer and has no group of weights."""
        return str(self.entry.get("module")).startswith(("keras.src.ops", "keras.ops"))

    @property
    def is_a_users_class(self) -> bool:
        """Such a class may have the name of one of Keras's, and do something else. Legacy files do not always tell."""
        if ">" in self.entry.get("class_name", ""):
            return True
        return "module" in self.entry and str(self.entry["module"]).partition(".")[0] not in _LIBRARIES

    def wrapped(self, key: str) -> Layer | None:
        """The layer that the config holds under this key, as a wrapper's `layer` or an RNN's `cell`."""
        entry: Any = self.config.get(key)
        if not _is_an_entry(entry):
            return None
        return layer_of(entry)

    def descendants(self) -> Iterator[Layer]:
        for layer in self.layers:
            yield layer
            yield from layer.descendants()


def _is_an_entry(entry: object) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("class_name"), str)


def model_of(config: Any) -> Layer:
    _require_shallow(config)
    if not _is_an_entry(config):
        raise ModelError("its config has no class_name, so it describes no Keras model")
    return layer_of(config)


def _require_shallow(config: Any) -> None:
    """With the depth bounded here, everything else that walks a config may recurse."""
    level = [config]
    for _ in range(limits.NESTING):
        containers = [each.values() if isinstance(each, dict) else each for each in level]
        level = [child for children in containers for child in children if isinstance(child, dict | list)]
        if not level:
            return
    raise ModelError(f"its config is nested more than {limits.NESTING} deep")


def layer_of(entry: dict[str, Any]) -> Layer:
    class_name = entry["class_name"].rpartition(">")[2]  # Keras 2 puts the package of a registered class in front.
    config = entry.get("config")
    if isinstance(config, list):  # A Sequential from before Keras 2.2.3.
        config = {"layers": config}
    if not isinstance(config, dict):
        config = {}
    name = entry.get("name") or config.get("name") or snake_case(class_name)
    layer = Layer(class_name, str(name), config, entry)
    entries = config.get("layers")
    # A user's class may have a setting that is called `layers`.
    if isinstance(entries, list) and (class_name == "Sequential" or "output_layers" in config):
        for index, inner in enumerate(entries):
            if not _is_an_entry(inner):
                raise ModelError(f"layer {index} of {layer.name} has no class_name in the config")
            layer.layers.append(layer_of(inner))
    return layer


def snake_case(class_name: str) -> str:
    """As Keras makes it for the names of groups and layers: `PReLU` is `p_re_lu`, and `Conv2D` is `conv2d`."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", re.sub(r"\W", "", class_name)).lower()


def without_number(name: str) -> str:
    """Keras numbers the second and later layers of a class."""
    stem, _, number = name.rpartition("_")
    if stem and number.isdigit():
        return stem
    return name
