"""The numbers of heads, against the shapes of attention's value and output projections.

Those two are used since the query and the key may have more rows, for gates or for positions.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from mltool.checks.metadata.matrices import is_unpacked_matrix
from mltool.checks.metadata.settings import Contradiction, Setting, Settings
from mltool.model.graph import Constant
from mltool.model.model import Model
from mltool.support.wording import counted

_OUTPUT = r"(?P<output>attn_output|self_attn\.o_proj)\.weight"
_VALUES = {"attn_output": "attn_v", "self_attn.o_proj": "self_attn.v_proj"}
_FUSED = {"attn_output": "attn_qkv", "self_attn.o_proj": "self_attn.qkv_proj"}


def head_contradictions(model: Model, settings: Settings) -> Iterator[Contradiction]:
    if not settings.heads or not settings.stacks:
        return
    matrices = {tensor.name: tensor for tensor in model.constants if is_unpacked_matrix(tensor)}
    is_output = re.compile(rf"(?P<layer>({settings.stacks[0].prefix})\.[0-9]+\.){_OUTPUT}")
    mismatches = []
    for name, output in matrices.items():
        if found := is_output.fullmatch(name):
            values = matrices.get(f"{found['layer']}{_VALUES[found['output']]}.weight")
            fused = matrices.get(f"{found['layer']}{_FUSED[found['output']]}.weight")
            mismatches.append(_mismatch(settings, settings.heads, output, values, fused))
    # Some architectures state other heads for some layers, under keys of their own. One layer that fits is enough.
    if mismatches and mismatches[0] and all(mismatches):
        yield mismatches[0]


def _mismatch(
    settings: Settings, heads: Setting, output: Constant, values: Constant | None, fused: Constant | None
) -> Contradiction | None:
    columns = output.shape[1]
    found = f"is {heads.value}, but {output.name} has {counted(columns, 'column')}"
    head_size, rest = divmod(columns, heads.value)
    if settings.is_plain and rest:
        return Contradiction(heads.key, f"{found}, which that does not divide")
    if settings.is_plain and settings.head_size and settings.head_size.value != head_size and (values or fused):
        return Contradiction(heads.key, f"{found}, and {settings.head_size}")
    value_heads = settings.value_heads
    if value_heads is None or rest:
        return None
    if values:
        tensor = values
        rows = value_heads.value * head_size
    elif fused and settings.is_plain:
        tensor = fused
        rows = (heads.value + 2 * value_heads.value) * head_size  # Queries, keys and values.
    else:
        return None
    if tensor.shape[0] == rows:
        return None
    needs = f"{tensor.name} should have {counted(rows, 'row')}, and it has {tensor.shape[0]:,}"
    if value_heads == heads:
        return Contradiction(heads.key, f"is {heads.value}, with no other count for keys and values, so {needs}")
    return Contradiction(value_heads.key, f"is {value_heads.value} and {heads}, so {needs}")
