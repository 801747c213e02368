"""The faults. Each changes a file and returns the constants that it touched, or raises `NoPlace`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from verdict_cases.model_files import Constant, ModelFile

T = TypeVar("T")
SINGLE_NUMBER = "single number"


class NoPlace(Exception):
    """The file has no constant that suits the fault."""


def pick(candidates: Sequence[T], rng: Generator) -> T:
    if not candidates:
        raise NoPlace
    return candidates[rng.integers(len(candidates))]


def tensors(file: ModelFile) -> list[Constant]:
    return [constant for constant in file.constants if constant.values.size > 1]


def store_rounded(constant: Constant, values: np.ndarray) -> None:
    dtype = constant.values.dtype
    if dtype.kind in "iu":
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    constant.store(np.asarray(values).astype(dtype).reshape(constant.values.shape))


def magnitude(values: np.ndarray) -> float:
    """The size of a usual element. The median ignores the huge numbers of a mask."""
    usual = np.median(np.abs(values))
    if 0 < usual < 1e9:
        return usual
    return 1.0


# Changes to the values of one tensor, which come as float64.


def one_element(values: np.ndarray, rng: Generator) -> np.ndarray:
    index = rng.integers(values.size)
    change = rng.uniform(3, 10) * magnitude(values)
    # Towards the other end, where an integer type has room.
    values.flat[index] -= np.copysign(change, values.flat[index] - values.mean())
    return values


def zeroed(values: np.ndarray, rng: Generator) -> np.ndarray:
    return np.zeros_like(values)


def noise(values: np.ndarray, rng: Generator) -> np.ndarray:
    return values + rng.normal(size=values.shape) * magnitude(values) * rng.choice([0.1, 0.3, 1.5])


def scaled(values: np.ndarray, rng: Generator) -> np.ndarray:
    """Some of these factors are ones that a converter may rightly fold in elsewhere."""
    return values * rng.choice([-1, 8**-0.5, 0.5, 0.9, 1.1, 2])


def offset(values: np.ndarray, rng: Generator) -> np.ndarray:
    return values + rng.choice([1, -1, 0.25 * magnitude(values), -magnitude(values)])


def transposed(values: np.ndarray, rng: Generator) -> np.ndarray:
    return values.squeeze().T


def rows_permuted(values: np.ndarray, rng: Generator) -> np.ndarray:
    axis = pick([axis for axis, size in enumerate(values.shape) if size > 1], rng)
    return values.take(rng.permutation(values.shape[axis]), axis)


def parts_exchanged(counts: Sequence[int], values: np.ndarray, rng: Generator) -> np.ndarray:
    """Cut an axis into one of these numbers of parts, and exchange two of them."""
    cuts = [(axis, count) for axis, size in enumerate(values.shape) for count in counts if size % count == 0]
    axis, count = pick(cuts, rng)
    parts = np.split(values, count, axis)
    first, second = rng.choice(count, 2, replace=False)
    parts[first], parts[second] = parts[second], parts[first]
    return np.concatenate(parts, axis)


def not_a_number(values: np.ndarray, rng: Generator) -> np.ndarray:
    values.flat[rng.integers(values.size)] = np.nan
    return values


def is_float(values: np.ndarray) -> bool:
    return values.dtype.kind == "f"


def is_square(values: np.ndarray) -> bool:
    shape = values.squeeze().shape
    return len(shape) == 2 and shape[0] == shape[1]


def has_thirds(values: np.ndarray) -> bool:
    """An axis that could hold query, key and value, or three gates, unlike a kernel's width."""
    return any(size > 3 and size % 3 == 0 for size in values.shape)


def in_one_tensor(change: Callable, suits: Callable[[np.ndarray], bool] = lambda values: True) -> Callable:
    def plant(file: ModelFile, rng: Generator) -> list[Constant]:
        constant = pick([each for each in tensors(file) if suits(each.values)], rng)
        store_rounded(constant, change(constant.values.astype(np.float64), rng))
        return [constant]

    return plant


# Faults in two tensors, which take their scales and zero points with them.


def layout(constant: Constant) -> list[tuple]:
    return [(part.values.shape, part.values.dtype) for part in constant.with_quantization()]


def pick_two(file: ModelFile, rng: Generator) -> tuple[Constant, Constant]:
    """Two of one layout. Half of the time they are neighbours among those, as a key and a value are."""
    groups: dict[tuple, list[Constant]] = {}
    for constant in tensors(file):
        groups.setdefault(tuple(layout(constant)), []).append(constant)
    neighbours = rng.random() < 0.5
    pairs = []
    for group in groups.values():
        for first, second in combinations(range(len(group)), 2):
            if second == first + 1 or not neighbours:
                pairs.append((group[first], group[second]))
    return pick(pairs, rng)


def copy_into(target: Constant, source: Constant) -> None:
    for target_part, source_part in zip(target.with_quantization(), source.with_quantization(), strict=True):
        target_part.store(source_part.values)


def contents_exchanged(file: ModelFile, rng: Generator) -> list[Constant]:
    first, second = pick_two(file, rng)
    copy_into(first, second)
    copy_into(second, first)
    return [first, second]


def readers_exchanged(file: ModelFile, rng: Generator) -> list[Constant]:
    first, second = pick_two(file, rng)
    file.exchange_readers(first, second)
    return [first, second]


def replaced_by_copy(file: ModelFile, rng: Generator) -> list[Constant]:
    target, source = pick_two(file, rng)
    if rng.random() < 0.5:
        target, source = source, target
    copy_into(target, source)
    return [target]


# The others.


def bias_unwired(file: ModelFile, rng: Generator) -> list[Constant]:
    bias = pick(file.bias_inputs(), rng)
    bias.unwire()
    return [bias.constant]


def scale_changed(file: ModelFile, rng: Generator) -> list[Constant]:
    constant = pick([each for each in tensors(file) if each.scale], rng)
    store_rounded(constant.scale, constant.scale.values * rng.choice([0.5, 0.9, 1.1, 2]))
    return [constant, constant.scale]


def zero_point_changed(file: ModelFile, rng: Generator) -> list[Constant]:
    constant = pick([each for each in tensors(file) if each.zero_point], rng)
    store_rounded(constant.zero_point, constant.zero_point.values.astype(np.float64) + rng.choice([-16, -3, 3, 16]))
    return [constant, constant.zero_point]


def single_number(file: ModelFile, rng: Generator) -> list[Constant]:
    constant = pick([each for each in file.constants if each.values.size == 1 and is_float(each.values)], rng)
    store_rounded(constant, constant.values.astype(np.float64) * rng.choice([0.5, 2]) + rng.choice([0, 0.1]))
    return [constant]


FAULTS: dict[str, Callable[[ModelFile, Generator], list[Constant]]] = {
    "one element": in_one_tensor(one_element),
    "zeroed": in_one_tensor(zeroed),
    "noise": in_one_tensor(noise),
    "scaled": in_one_tensor(scaled),
    "offset": in_one_tensor(offset),
    "transposed": in_one_tensor(transposed, is_square),
    "rows permuted": in_one_tensor(rows_permuted),
    "blocks exchanged": in_one_tensor(partial(parts_exchanged, (4, 8))),
    "halves exchanged": in_one_tensor(partial(parts_exchanged, (2,))),
    "thirds exchanged": in_one_tensor(partial(parts_exchanged, (3,)), has_thirds),
    "NaN": in_one_tensor(not_a_number, is_float),
    "contents exchanged": contents_exchanged,
    "readers exchanged": readers_exchanged,
    "replaced by a copy": replaced_by_copy,
    "bias unwired": bias_unwired,
    "scale changed": scale_changed,
    "zero point changed": zero_point_changed,
    SINGLE_NUMBER: single_number,
}
# Few files have a place for these, so they are tried earlier than the others.
RARE = ("scale changed", "zero point changed", "thirds exchanged")


@dataclass(frozen=True)
class Catalogue:
    """The faults that suit a format, by name, and those of them that are tried earlier."""

    faults: dict[str, Callable[..., list[Constant]]]
    rare: Sequence[str]

    def shuffled(self, rng: Generator) -> list[str]:
        places = {fault: rng.random() for fault in self.faults}
        for fault in self.rare:
            places[fault] /= 2
        return sorted(self.faults, key=places.get)


GRAPH_FAULTS = Catalogue(FAULTS, RARE)
