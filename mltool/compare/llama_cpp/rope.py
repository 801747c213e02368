"""The factors of a scaled rope: tensors of a GGUF file that the converter works out from config.json."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mltool.compare.leftovers.kinds import Leftover
from mltool.compare.llama_cpp.settings import configured
from mltool.model.metadata import MetadataValue
from mltool.model.model import Model
from mltool.support.lazy import Array, np
from mltool.weights.inventory import Inventory, Weight

_LISTED = {"rope_factors_long.weight": "long_factor", "rope_factors_short.weight": "short_factor"}
_LLAMA3 = "rope_freqs.weight"
_KNOWN_TYPES = (None, "default", "linear", "llama3", "longrope", "su")
_LARGEST_SETTING = 1e30  # JSON may hold integers that no float can.
_FLOAT32_SLACK = 1e-4  # The converter's float32 error grows where a wavelength is near the end of its band.


def _setting(checkpoint: Model, *words: str) -> MetadataValue | None:
    groups = ("rope_parameters.full_attention.", "rope_parameters.", "rope_scaling.")
    return configured(checkpoint, *(group + word for group in groups for word in words))


def _number(checkpoint: Model, word: str, default: float) -> float:
    found = _setting(checkpoint, word) or configured(checkpoint, word)
    if isinstance(found, int | float) and 0 < found < _LARGEST_SETTING:
        return float(found)
    return default


def _called_for(checkpoint: Model) -> list[str]:
    """The names of the tensors that the converter writes for this config.json."""
    if _setting(checkpoint, "rope_type", "type") == "llama3":
        return [_LLAMA3]
    return [name for name, word in _LISTED.items() if isinstance(_setting(checkpoint, word), Sequence)]


def lost_factors(checkpoint: Inventory, gguf: Inventory) -> str | None:
    lost = [name for name in _called_for(checkpoint.model) if not gguf.named(name)]
    if not lost:
        return None
    return f"config.json scales its rope, but ACTUAL has no {lost[0]}"


def as_factors(weight: Weight, checkpoint: Model) -> Leftover | None:
    """None if it is no such tensor."""
    if weight.name not in (_LLAMA3, *_LISTED) or weight.inventory.model.format != "gguf" or checkpoint.format == "gguf":
        return None
    has_a_config = configured(checkpoint, "model_type") is not None
    if not has_a_config or _setting(checkpoint, "rope_type", "type") not in _KNOWN_TYPES:
        return Leftover(True, "factors of the rope", "mltool cannot work these factors out from a config.json")
    if weight.name not in _called_for(checkpoint):
        return Leftover(False, "factors of the rope, which config.json does not call for")
    if _agree(weight, checkpoint):
        return Leftover(True, "the factors of the rope that config.json gives")
    return Leftover(False, "other factors of the rope than config.json gives")


def _agree(weight: Weight, checkpoint: Model) -> bool:
    if len(weight.shape) != 1 or not weight.stored.dtype.is_real:
        return False
    if weight.name == _LLAMA3:
        wanted = _llama3_factors(checkpoint, weight.elements)
    else:
        listed = _setting(checkpoint, _LISTED[weight.name])
        assert isinstance(listed, Sequence)
        wanted = np.array([_number_or_nan(each) for each in listed])
    return wanted.shape == weight.shape and bool(np.allclose(weight.stored.array(), wanted, _FLOAT32_SLACK, 0))


def _number_or_nan(value: object) -> float:
    if isinstance(value, float | int) and value < _LARGEST_SETTING:
        return value
    return math.nan


def _llama3_factors(checkpoint: Model, count: int) -> Array:
    """Short waves stay, long ones are stretched by `factor`, and those between by a blend."""
    factor = _number(checkpoint, "factor", 8)
    low, high = _number(checkpoint, "low_freq_factor", 1), _number(checkpoint, "high_freq_factor", 4)
    frequencies = _number(checkpoint, "rope_theta", 10000) ** (-np.arange(count) / count)
    turns = _number(checkpoint, "original_max_position_embeddings", 8192) * frequencies / (2 * math.pi)
    kept: Array = turns > high
    if high != low:
        kept = np.clip((turns - low) / (high - low), 0, 1)
    factors: Array = 1 / ((1 - kept) / factor + kept)
    return factors
