"""The faults for GGUF files: those of `faults` that need no graph, and the slips of a language model's converter."""

import re
from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
from numpy.random import Generator

from verdict_cases.faults import FAULTS, Catalogue, NoPlace, not_a_number, pick, store_rounded
from verdict_cases.gguf_file import GgufFile
from verdict_cases.model_files import Constant

SHARED = (
    "one element",
    "zeroed",
    "noise",
    "scaled",
    "transposed",
    "rows permuted",
    "blocks exchanged",
    "halves exchanged",
    "thirds exchanged",
    "contents exchanged",
    "replaced by a copy",
)
LAYER = re.compile(r"(.*blk\.\d+\.)(.*)")
NORM = r"norm(_2)?\.weight"


def named(file: GgufFile, pattern: str) -> list[Constant]:
    return [constant for constant in file.constants if re.search(pattern, constant.name)]


def in_named(pattern: str, change: Callable, *, everywhere: bool = False) -> Callable:
    """A converter's slip is in every tensor of a kind, and damage in one."""

    def plant(file: GgufFile, rng: Generator) -> list[Constant]:
        chosen = pick(named(file, pattern), rng)
        touched = named(file, pattern) if everywhere else [chosen]
        for constant in touched:
            store_rounded(constant, change(constant.values.astype(np.float64), rng))
        return touched

    return plant


def in_one_row(change: Callable[[np.ndarray, Generator], np.ndarray]) -> Callable:
    def plant(file: GgufFile, rng: Generator) -> list[Constant]:
        constant = pick([each for each in file.constants if each.values.ndim > 1], rng)
        rows = constant.values.reshape(-1, constant.values.shape[-1]).copy()
        index = rng.integers(len(rows))
        rows[index] = change(rows[index], rng)
        store_rounded(constant, rows)
        return [constant]

    return plant


def damaged(row: np.ndarray, rng: Generator) -> np.ndarray:
    return rng.normal(size=row.shape) * row.std() * rng.choice([1, 3])


def rotary_order(parts: tuple[int, int], file: GgufFile, rng: Generator) -> list[Constant]:
    """Cut each head's rows in these parts and exchange the two axes: the converter's permutation, or its inverse."""
    size = file.contents.head_size
    layer = pick([r"\d+", "0", "1"], rng)
    role = pick(["q", "k", "[qk]", "[qk]"], rng)
    touched = named(file, rf"blk\.{layer}\.attn_{role}\.")
    if not touched or any(len(constant.values) % size for constant in touched):
        raise NoPlace
    for constant in touched:
        heads = np.arange(len(constant.values)).reshape(-1, size)
        order = np.concatenate([head.reshape(parts).T.ravel() for head in heads])
        constant.store(constant.values[order])
    return touched


def layers_exchanged(file: GgufFile, rng: Generator) -> list[Constant]:
    layers: dict[str, dict[str, Constant]] = {}
    for constant in file.constants:
        if match := LAYER.fullmatch(constant.name):
            layers.setdefault(match[1], {})[match[2]] = constant
    alike = [pair for pair in combinations(layers.values(), 2) if shapes(pair[0]) == shapes(pair[1])]
    first, second = pick(alike, rng)
    for role in first:
        file.exchange(first[role].name, second[role].name)
    return [*first.values(), *second.values()]


def shapes(layer: dict[str, Constant]) -> dict[str, tuple[int, ...]]:
    return {role: constant.values.shape for role, constant in layer.items()}


def experts_exchanged(file: GgufFile, rng: Generator) -> list[Constant]:
    """In one stack, or in all of a layer's. The router stays as it is."""
    chosen = pick(named(file, r"_exps\.weight"), rng)
    stacks = re.escape(LAYER.fullmatch(chosen.name)[1]) + r".*_exps\."
    touched = pick([[chosen], named(file, stacks)], rng)
    order = np.arange(len(chosen.values))
    pair = rng.choice(order, 2, replace=False)
    order[pair] = pair[::-1]
    for constant in touched:
        constant.store(constant.values[order])
    return touched


def bias_dropped(file: GgufFile, rng: Generator) -> list[Constant]:
    bias = pick(named(file, r"\.bias$"), rng)
    file.drop(bias.name)
    return [bias]


GGUF_FAULTS = Catalogue(
    {
        **{fault: FAULTS[fault] for fault in SHARED},
        "NaN": in_named(NORM, not_a_number),  # Blocks cannot hold one.
        "row zeroed": in_one_row(lambda row, rng: np.zeros_like(row)),
        "row damaged": in_one_row(damaged),
        "permuted for rope": partial(rotary_order, (2, -1)),
        "unpermuted for rope": partial(rotary_order, (-1, 2)),
        "norm plus 1": in_named(NORM, lambda values, rng: values + 1),
        "norm minus 1": in_named(NORM, lambda values, rng: values - 1),
        "all norms plus 1": in_named(NORM, lambda values, rng: values + 1, everywhere=True),
        "all norms minus 1": in_named(NORM, lambda values, rng: values - 1, everywhere=True),
        "layers exchanged": layers_exchanged,
        "experts exchanged": experts_exchanged,
        "bias dropped": bias_dropped,
    },
    rare=("row zeroed", "row damaged", "permuted for rope", "unpermuted for rope", "experts exchanged", "bias dropped"),
)
