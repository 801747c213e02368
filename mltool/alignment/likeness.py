"""When two attributes are the same, and which constants look alike."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable

from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.model.attributes import Attribute
from mltool.model.graph import Constant
from mltool.tensors.digest import as_bytes, values_digest

SAMPLE = 64  # The first elements of a constant. The rest is read only if another of its model starts the same.


def comparable(value: Attribute) -> Hashable:
    """Equal for equal attributes, and only for those. Reading a tensor may fail."""
    if isinstance(value, tuple):
        return tuple(map(comparable, value))
    if isinstance(value, Tensor):
        return Tensor, value.dtype, value.shape, values_digest(value)
    if isinstance(value, float) and math.isnan(value):
        return float, "nan"
    if isinstance(value, float) and value == 0 and math.copysign(1, value) < 0:
        return float, "-0"  # 1 / x tells it from 0.
    return value


class Fingerprints:
    """A number for each constant. Different numbers mean different values; within a model, equal ones equal values."""

    def __init__(self, *models: Iterable[Constant]) -> None:
        self.errors: list[ModelError] = []
        self.is_exact: set[int] = set()  # Those that every element went into.
        self._numbers: dict[Constant, int] = {}
        by_sample: dict[Hashable, list[list[Constant]]] = defaultdict(lambda: [[] for _ in models])
        for side, constants in enumerate(models):
            for constant in constants:
                by_sample[self._key(constant, whole=False)][side].append(constant)
        numbers: dict[Hashable, int] = {}
        for sample, sides in by_sample.items():
            is_shared = any(len(side) > 1 for side in sides)
            for constant in (constant for side in sides for constant in side):
                is_small = constant.elements <= SAMPLE
                key = sample
                if is_shared and not is_small:
                    key = self._key(constant, whole=True)
                number = numbers.setdefault(key, len(numbers))
                self._numbers[constant] = number
                if is_small or is_shared:
                    self.is_exact.add(number)

    def __getitem__(self, constant: Constant) -> int:
        return self._numbers[constant]

    def _key(self, constant: Constant, *, whole: bool) -> Hashable:
        try:
            if whole:
                values = values_digest(constant)
            else:
                values = as_bytes(constant.as_bits().read(0, min(SAMPLE, constant.elements)))
        except ModelError as error:
            self.errors.append(error)
            return constant.dtype, constant.shape
        return constant.dtype, constant.shape, whole, values
