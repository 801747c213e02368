"""All the changes between two models, the likeliest mistakes first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import get_args

from mltool.alignment.aligner import align
from mltool.alignment.pairing import Pairing
from mltool.changes.constants import ConstantsOfGraphs, constant_change
from mltool.changes.found import Found
from mltool.changes.graphs import changes_of_pairs
from mltool.changes.metadata import metadata_change, metadata_changes
from mltool.changes.replacements import replacements
from mltool.changes.results import Kind, ModelDiff
from mltool.changes.settings import shared_settings
from mltool.changes.signatures import signature_changes
from mltool.compare.diff import diff_constants
from mltool.compare.options import Options
from mltool.compare.results import Pair
from mltool.errors import MltoolError, ModelError
from mltool.model.graph import Constant
from mltool.model.model import Model
from mltool.model.weights_graph import Weights
from mltool.support.wording import counted, listed
from mltool.tensors.selection import select

MOST_LONE = 2  # Exchanged operands or weights are two changes.


@dataclass
class Survey:
    """All that a run found. Users get its `diff`; reports read the rest, while the models are open."""

    expected: Model
    actual: Model
    options: Options
    found: list[Found] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[MltoolError] = field(default_factory=list)
    pairing: Pairing | None = None  # None where no graphs were compared.
    same_constants: int = 0
    tolerated_constants: int = 0
    same_settings: int = 0  # Across formats.

    @cached_property
    def diff(self) -> ModelDiff:
        return ModelDiff([each.change for each in self.found], self.notes, self.warnings)


def survey(expected: Model, actual: Model, options: Options) -> Survey:
    result = Survey(expected, actual, options)
    models = [expected, actual]
    globs = [glob for glob in options.exclude if _selects_constants(models, glob)]
    has_graphs = any(not isinstance(graph, Weights) for model in models for graph in model.graphs)
    if expected.format != actual.format:
        _across_formats(result)
    else:
        result.found, incidental = metadata_changes(expected, actual)
        if incidental:
            verb = "differs, and does" if len(incidental) == 1 else "differ, and do"
            result.notes.append(f"{listed(incidental, 3)} {verb} not count")
    _require_known(result, [glob for glob in options.exclude if glob not in globs])
    result.found = [each for each in result.found if not _is_excluded(str(each.change.key), options.exclude)]
    if has_graphs and expected.format == actual.format:
        _of_graphs(result, {each for each in select(models, globs) if isinstance(each, Constant)})
    else:
        _of_weights(result, replace(options, exclude=globs))
    result.found = _in_order(result.found)
    return result


def _selects_constants(models: Sequence[Model], glob: str) -> bool:
    try:
        return bool(select(models, [glob]))
    except MltoolError:
        return False


def _is_excluded(key: str, globs: Sequence[str]) -> bool:
    return any(key == glob or fnmatchcase(key, glob) for glob in globs)


def _require_known(result: Survey, globs: Sequence[str]) -> None:
    keys = [*result.expected.metadata, *result.actual.metadata, *(str(each.change.key) for each in result.found)]
    for glob in globs:
        if not any(_is_excluded(key, [glob]) for key in keys):
            raise MltoolError(f"--exclude {glob} fits no constant and no metadata key of either model")


def _across_formats(result: Survey) -> None:
    expected, actual = result.expected, result.actual
    if not result.options.allow_converted:
        result.found.append(metadata_change("format", expected.format, actual.format))
    if "gguf" not in (expected.format, actual.format):
        return
    is_forwards = actual.format == "gguf"
    if is_forwards:
        settings = shared_settings(checkpoint=expected, gguf=actual)
    else:
        settings = shared_settings(checkpoint=actual, gguf=expected)
    for setting in settings:
        if setting.agrees:
            result.same_settings += 1
        elif is_forwards:
            result.found.append(metadata_change(setting.gguf_key, setting.in_checkpoint, setting.in_gguf))
        else:
            result.found.append(metadata_change(setting.checkpoint_key, setting.in_gguf, setting.in_checkpoint))


def _of_graphs(result: Survey, excluded: set[Constant]) -> None:
    result.pairing = pairing = align(result.expected, result.actual)
    constants = ConstantsOfGraphs(pairing, result.options, excluded)
    result.found += [
        *signature_changes(pairing),
        *changes_of_pairs(pairing),
        *constants.changes(),
        *replacements(pairing),
    ]
    lost = [model.lost_weights for model in (result.expected, result.actual) if model.lost_weights]
    result.errors += lost or constants.errors
    result.same_constants = len(constants.same)
    result.tolerated_constants = len(constants.tolerated)


def _of_weights(result: Survey, options: Options) -> None:
    outcome = diff_constants(result.expected, result.actual, options)
    is_one_format = result.expected.format == result.actual.format
    # Two files of one format may well have nothing but metadata.
    result.errors += (each for each in outcome.errors if isinstance(each, ModelError) or not is_one_format)
    result.warnings += outcome.diff.warnings
    pairs = outcome.diff.pairs
    if outcome.plan.is_one_to_one and result.expected.format != "npy" and not options.allow_converted:
        pairs = [_with_its_name_counted(pair) for pair in pairs]
    result.found += (constant_change(pair, pair.cause or pair.status) for pair in pairs if not pair.ok)
    result.same_constants = sum(pair.status == "equal" for pair in pairs)
    result.tolerated_constants = sum(pair.ok and pair.status in ("close", "converted") for pair in pairs)
    doubts = sum(pair.ok and bool(pair.doubt) for pair in pairs)
    if doubts:
        result.warnings.append(
            f"{counted(doubts, 'constant passes', 'constants pass')} with a doubt, which diff-const names"
        )


def _with_its_name_counted(pair: Pair) -> Pair:
    """diff-const pairs two lone tensors whatever they are called."""
    if pair.ok and pair.expected != pair.actual:
        return replace(pair, status="converted", ok=False, transforms=("renamed",))
    return pair


def _in_order(found: list[Found]) -> list[Found]:
    """Metadata and the signature; then what happened once, and so may be a slip; then what repeats."""
    counts = Counter(each.change.label for each in found)
    first_seen = {label: at for at, label in enumerate(counts)}

    def rank(each: Found) -> tuple[bool, int, int, int]:
        kind, label = each.change.kind, each.change.label
        repeats = counts[label] > MOST_LONE and kind not in ("metadata", "signature")
        most_first = -counts[label] if repeats else 0
        return repeats, most_first, get_args(Kind).index(kind), first_seen[label]

    ordered = sorted(found, key=rank)
    groups = {label: at for at, label in enumerate(dict.fromkeys(each.change.label for each in ordered), 1)}
    return [replace(each, change=replace(each.change, group=groups[each.change.label])) for each in ordered]
