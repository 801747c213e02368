"""Which tensors of a checkpoint belong to the training, and not to the model."""

from __future__ import annotations

import re
from collections.abc import Collection

from mltool.arrays.tensor import Tensor

OPTIMIZER_STATE = "optimizer state"
MAIN_KEYS = re.compile(r"epoch|(global_)?step|iter(ation)?|arch|best_\w+|pytorch-lightning_version|__class__")

_RANDOM_STATE = re.compile(r"(\w+_)?(rng|random)(_\w+)?", re.IGNORECASE)
# The keys of a checkpoint under which a single number is a record of the training.
_RECORDS = re.compile(
    r"(\w+_)?(loss(es)?|acc(uracy)?\d*|score|metrics?|history|fitness|lr|schedulers?|scaler)"
    r"|best_\w+|callbacks|loops|epoch|(global_)?step",
    re.IGNORECASE,
)


def is_optimizer(keys: Collection[str]) -> bool:
    """By the keys of a dict or an object. What it is called says nothing: a model may have a module of any name."""
    return "state" in keys and "param_groups" in keys


def record_kind(path: tuple[str, ...], tensor: Tensor) -> str | None:
    """For a tensor that lies beside the model, in a checkpoint that has the model under a key."""
    if tensor.dtype.kind == "int" and _RANDOM_STATE.fullmatch(path[0]):
        return "a random generator's state"
    if tensor.elements == 1 and _RECORDS.fullmatch(path[0]):
        return "a record of the training"
    return None
