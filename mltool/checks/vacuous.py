"""The rule `vacuous-rule`: why a user's rule that passed could not have failed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from mltool.formats.op_names import WITH_SCHEMAS, ops_of
from mltool.model.graph import Value
from mltool.model.model import Model
from mltool.patterns.base import Mismatch, Search
from mltool.patterns.fields import Attr, Field
from mltool.patterns.logic import Either, Pattern
from mltool.patterns.node_tests import Op
from mltool.patterns.search import attempts, candidates
from mltool.support.wording import closest, counted, did_you_mean

_MAY_BE_UNRECORDED = ("dtype", "shape", "ndim")


def why_vacuous(pattern: Pattern, model: Model) -> list[str]:
    return list(dict.fromkeys([*_unknown_ops(pattern, model), *_untested_fields(pattern, model)]))


def _unknown_ops(pattern: Pattern, model: Model) -> Iterator[str]:
    wanted = [part for part in pattern.walk() if isinstance(part, Op) and part.ops]
    used = model.op_counts()
    if wanted and not used:
        yield "this file has no ops"
        return
    schemas = ops_of(model.format)
    if schemas is None:
        return
    known = {*schemas, *used, "Const", "Input"}
    domains = {_domain(op) for op in known}
    alternatives = _alternatives_to(known, pattern)
    for op in (part.wanted for part in wanted):
        is_custom = _domain(op) not in domains or op.startswith(("Flex", "TFLite_"))
        if op in known or is_custom:
            continue
        if op in alternatives and _is_in_some_format(op):
            continue  # A rule may list the names that several formats have for one op.
        yield f"{model.format} has no op {op}{did_you_mean(op, sorted(known), 1)}"


def _alternatives_to(known: set[str], pattern: Pattern) -> set[str]:
    """The ops of each choice in the pattern that also has a known one."""
    alternatives: set[str] = set()
    for part in pattern.walk():
        if isinstance(part, Either) and part.ops and not known.isdisjoint(part.ops):
            alternatives.update(part.ops)
    return alternatives


def _is_in_some_format(op: str) -> bool:
    return any(op in (ops_of(format) or ()) for format in WITH_SCHEMAS)


def _domain(op: str) -> str:
    return op.rpartition(".")[0]


def _untested_fields(pattern: Pattern, model: Model) -> Iterator[str]:
    """Of the nodes at which the search ended for want of a field."""
    search = Search(model.node_count)
    untested = Counter[str]()
    for _, outcome in attempts(pattern, model, candidates(pattern, model), errors=[]):
        if not isinstance(outcome, Mismatch) or not isinstance(outcome.part, Field):
            continue
        field = outcome.part
        node = outcome.node
        if isinstance(field, Attr):
            settings = [*node.attributes, *node.defaults]
            if field.name not in settings and (close := closest(field.name, settings, 1)):
                yield from _misspelt(field.name, close[0], model)
                return
        elif field.name in _MAY_BE_UNRECORDED and field.found(Value(node, None), search) is None:
            untested[field.name] += 1
    for name, count in untested.items():
        cause = f"the file does not record the {name} of {counted(count, 'node')}"
        if model.format == "onnx":
            cause += "; --infer-shapes may add it"
        yield cause


def _misspelt(name: str, close: str, model: Model) -> Iterator[str]:
    if not any(name in node.attributes or name in node.defaults for node in model.nodes):
        yield f"no node has the attribute {name}; did you mean {close}?"
