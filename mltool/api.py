"""The public functions. Each takes a model, or anything that `load` takes."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Integral
from typing import Literal, Protocol, TypeAlias

from mltool.arrays.dtypes import name_of
from mltool.arrays.tensor import Tensor
from mltool.changes.finding import Survey, survey
from mltool.changes.results import Change, ModelDiff
from mltool.checks.findings import Finding
from mltool.checks.rules import read_rules
from mltool.checks.run import check_model, require_known
from mltool.checks.values import float_type
from mltool.compare.diff import Outcome, diff_constants
from mltool.compare.options import Options
from mltool.compare.results import Diff, Pair
from mltool.errors import MltoolError, OptionError
from mltool.formats import loading
from mltool.model.graph import Graph, Node, Value
from mltool.model.model import Model
from mltool.patterns.logic import Pattern
from mltool.patterns.parser import compile_pattern
from mltool.patterns.search import Match, find
from mltool.summaries import summary
from mltool.summaries.modules import by_module
from mltool.summaries.reader_chains import ReaderChain, reader_chains
from mltool.summaries.summary import Summary

__all__ = [
    "Change",
    "Diff",
    "Finding",
    "Graph",
    "Match",
    "MltoolError",
    "Model",
    "ModelDiff",
    "Node",
    "Pair",
    "ReaderChain",
    "Summary",
    "Tensor",
    "Value",
]


class _Message(Protocol):
    """A protobuf message, such as an `onnx.ModelProto`. Like those below, it is known without an import."""

    def SerializeToString(self) -> bytes: ...


class _TorchModule(Protocol):
    """A `torch.nn.Module`, of which only the weights are read."""

    def state_dict(self) -> Mapping[str, object]: ...


class _OnnxIrModel(Protocol):
    """An `onnx_ir.Model`."""

    def graphs(self) -> Iterable[object]: ...


_InMemory: TypeAlias = bytes | bytearray | memoryview | Mapping[str, object] | _Message | _TorchModule | _OnnxIrModel
Source: TypeAlias = Model | str | os.PathLike[str] | _InMemory

_SIZE_LIMIT = 1 << 63  # ONNX stores a size as an int64.


def load(
    source: Source,
    *,
    format: str | None = None,
    infer_shapes: bool = False,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> Model:
    """Open a path, bytes, a dict of arrays, or a framework's message or model. Tensors are read when asked for."""
    if not infer_shapes:
        if shapes:
            raise OptionError("shapes fixes the sizes of inputs for inference, so it needs infer_shapes=True")
        return loading.load(source, format, None)
    fixed = {name: _sizes(name, sizes) for name, sizes in (shapes or {}).items()}
    return loading.load(source, format, fixed)


def _sizes(name: str, sizes: Sequence[int]) -> list[int]:
    if not isinstance(sizes, Iterable) or not all(
        isinstance(size, Integral) and 0 <= int(size) < _SIZE_LIMIT for size in sizes
    ):
        raise OptionError(f"the sizes of {name} must be whole numbers from 0 up, not {sizes!r}")
    return [int(size) for size in sizes]


@contextmanager
def opened(source: Source) -> Iterator[Model]:
    """A model that is closed afterwards, unless it is the caller's. Its tensors can still be read then."""
    model = loading.load(source, copy=False)
    try:
        yield model
    finally:
        if model is not source:
            model.close()


def match(pattern: str | Pattern, source: Source) -> list[Match]:
    """The nodes that match, in all graphs, each with its captures."""
    query = compile_pattern(pattern)
    with opened(source) as model:
        return list(find(query.pattern, model))


def diff(
    expected: Source,
    actual: Source,
    names: str | Sequence[str] = (),
    *,
    regex: bool = False,
    atol: float = 0.0,
    rtol: float = 0.0,
    ulps: int = 0,
    nan_equal: bool = True,
    allow_converted: bool = False,
    common: bool = False,
    pair: Literal["auto", "name"] = "auto",
    exclude: str | Sequence[str] = (),
    strict: bool = False,
    rel_l2: float = 0.0,
    map: str | os.PathLike[str] | None = None,
    sort: Literal["error", "name", "stored"] = "error",
    lora: str | os.PathLike[str] | None = None,
) -> Diff:
    """Compare the constants as diff-const does. Raises if a tensor cannot be read, or nothing was compared."""
    options = Options.of(
        names,
        regex=regex,
        atol=atol,
        rtol=rtol,
        ulps=ulps,
        nan_equal=nan_equal,
        allow_converted=allow_converted,
        common=common,
        pair=pair,
        exclude=exclude,
        strict=strict,
        rel_l2=rel_l2,
        map=map,
        sort=sort,
        lora=lora,
    )
    with compared(expected, actual, options) as outcome:
        about_files = _about_files(outcome.plan.expected.model, outcome.plan.actual.model)
        return dataclasses.replace(outcome.diff, warnings=[*about_files, *outcome.diff.warnings])


@contextmanager
def compared(expected: Source, actual: Source, options: Options) -> Iterator[Outcome]:
    with opened(expected) as left, opened(actual) as right, ExitStack() as stack:
        adapter = None
        if options.lora is not None:
            adapter = stack.enter_context(opened(options.lora))
        outcome = diff_constants(left, right, options, adapter)
        if outcome.errors:
            raise outcome.errors[0]
        yield outcome


def diff_models(
    expected: Source,
    actual: Source,
    *,
    atol: float = 0.0,
    rtol: float = 0.0,
    ulps: int = 0,
    rel_l2: float = 0.0,
    nan_equal: bool = True,
    allow_converted: bool = False,
    strict: bool = False,
    exclude: str | Sequence[str] = (),
    map: str | os.PathLike[str] | None = None,
) -> ModelDiff:
    """Compare metadata, signature, graphs and constants as `mltool diff` does. Raises if a tensor cannot be read."""
    options = Options.of(
        atol=atol,
        rtol=rtol,
        ulps=ulps,
        rel_l2=rel_l2,
        nan_equal=nan_equal,
        allow_converted=allow_converted,
        strict=strict,
        exclude=exclude,
        map=map,
    )
    with surveyed(expected, actual, options) as result:
        return dataclasses.replace(
            result.diff, warnings=[*_about_files(result.expected, result.actual), *result.warnings]
        )


@contextmanager
def surveyed(expected: Source, actual: Source, options: Options) -> Iterator[Survey]:
    with opened(expected) as left, opened(actual) as right:
        result = survey(left, right, options)
        if result.errors:
            raise result.errors[0]
        yield result


def _about_files(*models: Model) -> list[str]:
    return [f"{model.path}: {warning}" for model in models for warning in model.warnings]


def summarize(source: Source, *, by: Literal["module"] | None = None, depth: int | None = None) -> Summary:
    """The format, settings, signatures, graphs, op counts and sizes; with `by`, also those of each module."""
    if by not in (None, "module") or (by is None and depth is not None):
        raise OptionError('by must be "module" or None, and depth needs by="module"')
    if depth is not None and not isinstance(depth, Integral):
        raise OptionError(f"depth must be a whole number, not {depth!r}")
    with opened(source) as model:
        modules = None
        if by:
            modules = by_module(model, depth).modules
        return summary.summarize(model, modules)


def readers(source: Source) -> list[ReaderChain]:
    """The input pipelines, one for each root reader."""
    with opened(source) as model:
        return reader_chains(model)


def check(
    source: Source,
    *,
    rules: str | os.PathLike[str] | None = None,
    fits: str | None = None,
    ignore: str | Sequence[str] = (),
) -> list[Finding]:
    """The findings of the built-in checks and of a rule file, errors first. Raises if a tensor cannot be read."""
    own_rules = []
    if rules:
        own_rules = read_rules(rules)
    dtype = None
    if fits is not None:
        dtype = float_type(name_of(fits))
    ignored = [ignore] if isinstance(ignore, str) else ignore
    require_known(ignored, own_rules)
    with opened(source) as model:
        findings, errors = check_model(model, own_rules, dtype, ignored)
    if errors:
        raise errors[0]
    return findings
