"""An adapter names modules as transformers has them in memory. A checkpoint may still have their older names."""

from __future__ import annotations

import re

PREFIX = "base_model.model."

# Each is one way to rename, as steps from the name in memory to the stored one.
_OUTER_NAMES = (
    (),
    ((r"\A[^.]*\.", ""),),  # The base model was saved without the module that holds its layers.
    # Models of text and images.
    ((r"\Amodel\.language_model\.", "language_model.model."),),
    ((r"\Amodel\.language_model\.", "model."),),
    ((r"\Alm_head\.", "language_model.lm_head."),),
    ((r"\Amodel\.vision_tower\.", "vision_tower.vision_model."),),
)
_INNER_NAMES = (
    (),
    # ViT and its kin.
    (
        (r"(?<![^.])layers\.(?=\d)", "encoder.layer."),
        (r"\.mlp\.fc1\.", ".intermediate.dense."),
        (r"\.mlp\.fc2\.", ".output.dense."),
    ),
)
_IN_ATTENTION = {
    ".attention.q_proj.": ".attention.attention.query.",
    ".attention.k_proj.": ".attention.attention.key.",
    ".attention.v_proj.": ".attention.attention.value.",
    ".attention.o_proj.": ".attention.output.dense.",
}


def stored_names(name: str) -> list[str]:
    """What a checkpoint may call it, the likeliest first."""
    spellings = [name, *(name.replace(new, old) for new, old in _IN_ATTENTION.items() if new in name)]
    steps = [(*inner, *outer) for inner in _INNER_NAMES for outer in _OUTER_NAMES]
    return list(dict.fromkeys(_renamed(spelling, each) for each in steps for spelling in spellings))


def _renamed(name: str, steps: tuple[tuple[str, str], ...]) -> str:
    for pattern, replacement in steps:
        name = re.sub(pattern, replacement, name, count=1)
    return name
