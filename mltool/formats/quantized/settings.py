"""What config.json says about the quantization."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from mltool.errors import ModelError
from mltool.formats.configs import parsed_config
from mltool.formats.origin import Origin

NOT_STATED = "config.json has no quantization_config"
_LONGEST_QUOTE = 60
_SIZE_LIMIT = 1 << 48


class UnknownLayout(ModelError):
    """Nothing may be wrong with the model, but mltool cannot tell what its codes are worth."""


class Settings(NamedTuple):
    """The `quantization_config`. It comes from a file, so any value may have any type."""

    values: Mapping[str, Any]
    why_absent: str | None = None

    @property
    def method(self) -> str | None:
        """None if there are no settings."""
        if self.why_absent:
            return None
        method = self.values.get("quant_method")
        if method is None and (self.values.get("load_in_4bit") or self.values.get("load_in_8bit")):
            return "bitsandbytes"  # It was the only method before there was a key for that.
        if isinstance(method, str):
            return method.lower()
        return quoted(method)

    def require(self, key: str, *known: object) -> None:
        """Include None in `known` if the key may be left out."""
        value = self.values.get(key)
        is_known = value in known or (isinstance(value, str) and value.lower() in known)
        if not is_known:
            raise self.unknown(key, value)

    def unknown(self, key: str, value: object) -> UnknownLayout:
        return UnknownLayout(f"mltool cannot decode {self.method} weights whose {key} is {quoted(value)}")


def read_settings(origin: Origin) -> Settings:
    if not origin.folder.exists("config.json"):
        return Settings({}, "there is no config.json beside the file")
    try:
        config = parsed_config(origin.beside("config.json"))
    except ModelError as error:
        return Settings({}, f"config.json cannot be read ({error.cause})")
    # A model of text and images may state it for its language model alone.
    for holder in (config, table(config.get("text_config"))):
        for key in ("quantization_config", "compression_config"):
            if values := table(holder.get(key)):
                return Settings(values)
    return Settings({}, NOT_STATED)


def table(value: object) -> Mapping[str, Any]:
    """What is no JSON object counts as an empty one."""
    if isinstance(value, dict):
        return value
    return {}


def positive(value: object, what: str) -> int:
    if type(value) is not int or not 0 < value < _SIZE_LIMIT:
        raise ModelError(f"{what} should be a positive integer, but is {quoted(value)}")
    return value


def two_sizes(value: object, what: str) -> tuple[int, int]:
    if not isinstance(value, list) or len(value) != 2:
        raise ModelError(f"{what} should be two sizes, but is {quoted(value)}")
    return positive(value[0], what), positive(value[1], what)


def quoted(value: object) -> str:
    try:
        text = json.dumps(value)
    except RecursionError:
        return "nested too deeply"
    if len(text) > _LONGEST_QUOTE:
        return f"{text[:_LONGEST_QUOTE]}..."
    return text
