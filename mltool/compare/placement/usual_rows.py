"""Which rows of a table its architecture looks up, as the table's name and size tell."""

from __future__ import annotations

import math
from collections.abc import Iterator

from mltool.support.lazy import Array, np
from mltool.weights.inventory import Weight

# By `model_type` in config.json: the row of the first position, where that is not row 0.
_FIRST_POSITION = dict.fromkeys(
    ("bart", "mbart", "plbart", "biogpt", "opt", "trocr", "roberta", "xlm-roberta", "camembert", "mpnet"), 2
)
_CLASS_TOKEN_ROWS = 3  # BEiT's: from the class token, to it, and to itself.
_USUAL_MAX_DISTANCE = 128


def are_usual(table: Weight, rows: int, indices: list[int]) -> bool:
    """Whether the architecture looks up just these rows. They may be repeated for each example of a batch."""
    patterns = (each.reshape(-1).tolist() for each in _patterns(table, rows, indices) if each.size <= len(indices))
    return any(indices == pattern * (len(indices) // len(pattern)) for pattern in patterns)


def causal_buckets(table: Weight, length: int) -> Array | None:
    """For each query and key, its row in the table of a decoder such as T5's. None for any other table."""
    name = table.own_names[0].lower()
    if "relative_attention_bias" not in name or "decoder" not in name:
        return None
    return next((each for each in _buckets(table, table.shape[0], length**2) if len(each) == length), None)


def buckets_by_offset(table: Weight, buckets: int, count: int) -> Array | None:
    """The bucket of each offset from -n to n, where config.json states n, as LayoutLMv3's does."""
    farthest = count // 2
    if count % 2 == 0 or farthest not in table.inventory.settings_named("max_rel_pos", "max_rel_2d_pos"):
        return None
    if not 0 < buckets // 4 < farthest:
        return None
    ahead = np.arange(-farthest, farthest + 1)
    return np.asarray(_bucket_of(abs(ahead), buckets // 2, farthest) + buckets // 2 * (ahead > 0))


def _patterns(table: Weight, rows: int, indices: list[int]) -> Iterator[Array]:
    name = table.own_names[0].lower()
    if "token_type" in name:
        yield np.zeros(1, int)
    elif "relative_attention_bias" in name or "rel_attn_embed" in name:
        yield from _buckets(table, rows, len(indices))
    elif "attention_biases" in name:
        yield from _distances_in_a_window(rows, len(indices))
    elif "rel" in name:
        yield from _offsets(rows, len(indices))
    elif "pos" in name or "wpe" in name:
        model_types = table.inventory.settings_named("model_type")
        first = max((_FIRST_POSITION.get(str(each), 0) for each in model_types), default=0)
        if max(indices) > first:
            yield np.arange(first, max(indices) + 1)


def _offsets_in_a_window(side: int) -> tuple[Array, Array]:
    """From each pixel of a square to each, down and across."""
    down, across = np.divmod(np.arange(side * side), side)
    return down[:, None] - down, across[:, None] - across


def _offsets(rows: int, count: int) -> Iterator[Array]:
    """A row for each offset between a query and a key: along a line as in SAM, or in a window as in Swin and BEiT."""
    length = (rows + 1) // 2
    if length**2 <= count:
        yield np.arange(length)[:, None] - np.arange(length) + length - 1
    span = math.isqrt(rows)
    side = (span + 1) // 2
    if side**4 > count:
        return
    down, across = _offsets_in_a_window(side)
    window = (down + side - 1) * span + across + side - 1
    if rows == span**2:
        yield window
    elif rows == span**2 + _CLASS_TOKEN_ROWS:
        with_token = np.pad(window, (1, 0))
        with_token[0], with_token[:, 0], with_token[0, 0] = range(span**2, rows)
        yield with_token


def _distances_in_a_window(rows: int, count: int) -> Iterator[Array]:
    """As in LeViT, where an offset and its opposite share a row."""
    side = math.isqrt(rows)
    if side**2 == rows and rows**2 <= count:
        down, across = _offsets_in_a_window(side)
        yield abs(down) * side + abs(across)


def _buckets(table: Weight, rows: int, count: int) -> Iterator[Array]:
    """As in T5: a bucket for each small distance, and then ever wider ones. A decoder only looks back."""
    stated = table.inventory.settings_named("relative_attention_max_distance", "max_bucket_distance")
    farthest = next((each for each in stated if isinstance(each, int)), _USUAL_MAX_DISTANCE)
    looks_ahead = "decoder" not in table.own_names[0]
    buckets = rows // 2 if looks_ahead else rows
    exact = buckets // 2
    if not 0 < exact < farthest:
        return
    for length in (each for each in range(2, math.isqrt(count) + 1) if count % each**2 == 0):
        ahead = np.arange(length) - np.arange(length)[:, None]
        if looks_ahead:
            # The second half of the rows is for the keys after the query.
            yield _bucket_of(abs(ahead), buckets, farthest) + buckets * (ahead > 0)
        else:
            yield _bucket_of(np.maximum(-ahead, 0), buckets, farthest)


def _bucket_of(distance: Array, buckets: int, farthest: int) -> Array:
    exact = buckets // 2
    wide = exact + np.log(np.maximum(distance, 1) / exact) / math.log(farthest / exact) * (buckets - exact)
    return np.where(distance < exact, distance, np.minimum(wide.astype(int), buckets - 1))
