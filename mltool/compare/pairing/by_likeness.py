"""Near misses: a leftover that is much like one other leftover is that tensor, gone wrong."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict

from mltool.arrays.boxes import Shape, read_runs
from mltool.compare.inventory import Entry
from mltool.compare.layouts import Layout, distinct, possible_layouts
from mltool.compare.pairing.ledger import Ledger
from mltool.lazy import Array, np
from mltool.tensors.arithmetic import widened

_SAMPLES = 256
_FEWEST_ELEMENTS = 16  # Fewer correlate by chance.
_LEAST_CORRELATION = 0.9
_MOST_PAIRS = 10**8  # Of two shapes. Past it they stay missing and extra.
_ROWS_AT_ONCE = 256


def pair_by_likeness(ledger: Ledger) -> None:
    expected = _by_shape(ledger, ledger.unpaired_expected())
    actual = _by_shape(ledger, ledger.unpaired_actual()) if expected else {}
    likes: set[tuple[Entry, Entry]] = set()
    for count in expected.keys() & actual.keys():
        for (shape, lefts), (other_shape, rights) in itertools.product(expected[count].items(), actual[count].items()):
            layouts = distinct(possible_layouts(shape, other_shape)) if len(lefts) * len(rights) <= _MOST_PAIRS else []
            for layout in layouts:
                likes |= _alike(ledger, lefts, rights, layout, count)
    seen = Counter(entry for pair in likes for entry in pair)
    for left, right in likes:
        if seen[left] == seen[right] == 1:
            ledger.link(left, right, "value")


def _by_shape(ledger: Ledger, entries: list[Entry]) -> dict[int, dict[Shape, list[Entry]]]:
    groups: dict[int, dict[Shape, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        if entry.coded.elements >= _FEWEST_ELEMENTS and entry not in ledger.errors and entry.is_weight:
            groups[entry.coded.elements][entry.shape].append(entry)
    return groups


def _alike(
    ledger: Ledger, lefts: list[Entry], rights: list[Entry], layout: Layout, count: int
) -> set[tuple[Entry, Entry]]:
    # Steps of the golden ratio spread over all rows and columns, whatever the shape.
    spread = (np.arange(_SAMPLES) * 0.6180339887498949 % 1 * count).astype(np.int64)
    positions = np.arange(count) if count <= _SAMPLES else np.unique(spread)
    coordinates = np.unravel_index(positions, layout.expected)
    moved = np.ravel_multi_index([coordinates[axis] for axis in layout.order], layout.transposed_shape)
    left = np.array([_sample(ledger, entry, positions) for entry in lefts])
    right = np.array([_sample(ledger, entry, moved) for entry in rights])
    likes = set()
    for start in range(0, len(lefts), _ROWS_AT_ONCE):
        for row, alike in enumerate(left[start : start + _ROWS_AT_ONCE] @ right.T > _LEAST_CORRELATION, start):
            likes |= {(lefts[row], rights[column]) for column in np.flatnonzero(alike)[:8]}
    return likes


def _sample(ledger: Ledger, entry: Entry, positions: Array) -> Array:
    """The values at these positions, centred and of length 1; zeros if they do not vary."""
    values = np.zeros(len(positions))
    with ledger.reading(entry), np.errstate(all="ignore"):
        reals, order = entry.operand.reals, np.argsort(positions)
        reals.read(0, 0)
        values[order] = widened(read_runs(reals.storage, positions[order], 1), reals.dtype).real.reshape(-1)
        values[~np.isfinite(values)] = 0
        values -= values.mean()
        values /= np.linalg.norm(values)
    return np.nan_to_num(values, posinf=0, neginf=0).astype(np.float32)
