"""Choosing constants by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from mltool.model.graph import Constant
from mltool.model.model import Model
from mltool.support.regex import full_matcher


def selected_by(model: Model, name: str, *, regex: bool = False) -> Sequence[Constant]:
    """The constants of this exact name, else of this alias, else those that it matches as a glob."""
    if regex:
        return _matching(model, full_matcher(name))
    return model.constants_named(name) or _matching(model, lambda text: fnmatchcase(text, name))


def _matching(model: Model, matches: Callable[[str], bool]) -> list[Constant]:
    return [tensor for tensor in model.constants if matches(tensor.name) or any(map(matches, tensor.aliases))]


def select(models: Sequence[Model], names: Sequence[str], *, regex: bool = False) -> list[Constant]:
    """Each selected constant once. A name that selects nothing in any of the models is an error."""
    chosen: dict[Constant, None] = {}
    for name in names:
        found = [tensor for model in models for tensor in selected_by(model, name, regex=regex)]
        if not found:
            raise models[0].no_such_constant(name)
        chosen.update(dict.fromkeys(found))
    return list(chosen)
