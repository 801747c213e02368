"""The number of layers, against the numbers in the names of tensors."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mltool.checks.metadata.settings import Contradiction, Settings, Stack
from mltool.model.model import Model
from mltool.support.wording import counted

_OF_DRAFT_LAYER = re.compile(r"\.(eh_proj|enorm|hnorm|nextn|mtp\w*)\.")


def layer_contradictions(model: Model, settings: Settings) -> Iterator[Contradiction]:
    names = [name for tensor in model.constants for name in (tensor.name, *tensor.aliases)]
    for stack in settings.stacks:
        layers = _layers(names, stack)
        if layers and (cause := _mismatch(layers, stack.length.value, settings)):
            yield Contradiction(stack.length.key, f"is {stack.length.value}, but {cause}")


def _layers(names: list[str], stack: Stack) -> dict[int, list[str]]:
    """The names of each layer's tensors, by its number."""
    numbered = re.compile(rf"({stack.prefix})\.(?P<number>[0-9]{{1,9}})\.")
    layers: dict[int, list[str]] = {}
    for name in names:
        if found := numbered.match(name):
            layers.setdefault(int(found["number"]), []).append(name)
    return layers


def _mismatch(layers: dict[int, list[str]], count: int, settings: Settings) -> str | None:
    required = count
    if settings.counts_draft_layers:
        required -= settings.draft_layers
    allowed = required + settings.draft_layers
    held = f"the tensors are of {counted(len(layers), 'layer')}"
    for number in sorted(layers, reverse=True):
        # A checkpoint may keep a draft layer that its settings turn off.
        if number >= allowed and not any(map(_OF_DRAFT_LAYER.search, layers[number])):
            return f"{held}, up to {layers[number][0]}"
    has_only_draft_layers = min(layers) >= required
    if not settings.is_plain or has_only_draft_layers:
        return None
    for number in range(required):
        if number not in layers:
            return f"{held}, and none is of layer {number}"
    return None
