"""Where config.json contradicts the tensors. A loader builds its layers from the config, and then fills them."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cached_property

from mltool.formats.quantized.compressed_tensors import METHOD, Scheme, fits, schemes_of
from mltool.formats.quantized.module_lists import ModuleList, names_in
from mltool.formats.quantized.parts import Parts
from mltool.formats.quantized.settings import NOT_STATED, Settings, quoted
from mltool.model.quantized_layers import Objection

_SKIPPED = ("llm_int8_skip_modules", "modules_to_not_convert")
_NUMBER = re.compile(r"(?<=\.)[0-9]+(?=\.)")


class Objections:
    """A config names modules as they are in memory, and a file may not. So only a module that it names is certain."""

    def __init__(self, settings: Settings, quantized_modules: Collection[str]) -> None:
        self._settings = settings
        self._quantized = quantized_modules
        self._ignored = ModuleList(settings.values.get("ignore"))
        self._skipped = {key: set(names_in(settings.values.get(key))) for key in _SKIPPED}

    def to_codes(self, module: str, parts: Parts) -> Objection | None:
        if self._settings.why_absent == NOT_STATED:
            return Objection(f"it is quantized, but {NOT_STATED}")
        if self._settings.method == METHOD:
            return self._to_compressed_tensors(module, parts)
        ends = _prefixes_and_suffixes(module)
        for key, skipped in self._skipped.items():
            if ends & skipped:
                return Objection(f"it is quantized, but the config has it in {key}")
        return None

    def _to_compressed_tensors(self, module: str, parts: Parts) -> Objection | None:
        if self._ignored.names_module(module):
            return Objection("it is quantized, but the config has it in ignore", is_certain=True)
        naming = [scheme for scheme in self._schemes if scheme.targets.names_module(module)]
        if naming and not any(fits(scheme, parts) for scheme in naming):
            return Objection("the config gives it another scheme than the one it is stored in", is_certain=True)
        if not naming and not any(self._may_mean_it(scheme, parts) for scheme in self._schemes):
            return Objection("no group of the config with its scheme has it among its targets")
        status = self._settings.values.get("quantization_status")
        if status not in (None, "compressed"):
            return Objection(f"it is stored compressed, but the config's quantization_status is {quoted(status)}")
        return None

    def _may_mean_it(self, scheme: Scheme, parts: Parts) -> bool:
        if scheme.targets.names and not scheme.targets.is_open:
            return False
        return len(self._schemes) == 1 or fits(scheme, parts)  # The layer was decoded, so a lone scheme fits.

    def to_floats(self, module: str) -> Objection | None:
        """A file does not say which matrices are of a Linear. The head is, and so are the likes of quantized ones."""
        if self._settings.method != METHOD or self._ignored.is_open or self._ignored.names_module(module):
            return None
        is_linear = module == "lm_head" or _NUMBER.sub("", module) in self._quantized_roles
        if not is_linear or _from_the_layer(module) in self._ignored_in_layers:
            return None
        if any("Linear" in each.targets.names or each.targets.names_module(module) for each in self._schemes):
            return Objection("it is not quantized, but the config does not have it in ignore")
        return None

    @cached_property
    def _schemes(self) -> list[Scheme]:
        return schemes_of(self._settings)

    @cached_property
    def _quantized_roles(self) -> set[str]:
        """The names of the quantized modules, without the numbers of their layers."""
        return {_NUMBER.sub("", module) for module in self._quantized}

    @cached_property
    def _ignored_in_layers(self) -> set[str]:
        return set(map(_from_the_layer, self._ignored.names))


def _prefixes_and_suffixes(module: str) -> set[str]:
    """In whole words. A config may skip a module by the name of a parent, or by the end of its own."""
    words = module.split(".")
    prefixes = {".".join(words[: cut + 1]) for cut in range(len(words))}
    suffixes = {".".join(words[cut:]) for cut in range(len(words))}
    return prefixes | suffixes


def _from_the_layer(module: str) -> str:
    """Its name from the number of its layer on, which is the same in memory and in a file."""
    found = _NUMBER.search(module)
    if found is None:
        return module
    return module[found.start() :]
