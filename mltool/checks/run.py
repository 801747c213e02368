"""All checks of one model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import can_be_quantized
from mltool.checks.attributes import attribute_findings
from mltool.checks.biases import bias_findings
from mltool.checks.blank_weights import blank_findings
from mltool.checks.catalogue import ADVICE
from mltool.checks.dequantizers import dequantizer_findings
from mltool.checks.duplicates import duplicate_findings
from mltool.checks.findings import Finding
from mltool.checks.metadata.rule import metadata_findings
from mltool.checks.pickles import pickle_findings
from mltool.checks.scales import activation_scale_findings, unreadable_scales, weight_scale_findings
from mltool.checks.stray_files import stray_findings
from mltool.checks.structure import structural_findings
from mltool.checks.types import type_findings
from mltool.checks.values import value_findings
from mltool.errors import ModelError, OptionError
from mltool.model.graph import Constant
from mltool.model.model import Model
from mltool.support import progress
from mltool.support.wording import did_you_mean
from mltool.tensors.read_ahead import will_read
from mltool.weights.inventory import Inventory

if TYPE_CHECKING:
    from mltool.checks.rules import Rule


def require_known(ignored: Collection[str], rules: Sequence[Rule]) -> None:
    known = [*ADVICE, *(rule.name for rule in rules)]
    for name in ignored:
        if name not in known:
            hint = did_you_mean(name, known, 1) or f"; the built-in ones are {', '.join(ADVICE)}"
            raise OptionError(f"no rule is named {name}{hint}")


def check_model(
    model: Model, rules: Sequence[Rule], fits: DType | None, ignored: Collection[str] = ()
) -> tuple[list[Finding], list[ModelError]]:
    """The findings, errors first, and the faults of the tensors that could not be checked."""
    errors: list[ModelError] = []
    if model.lost_weights:
        errors.append(model.lost_weights)
    findings = [
        *(finding for rule in rules if rule.name not in ignored for finding in rule.findings(model, errors)),
        *pickle_findings(model),
        *stray_findings(model),
        *structural_findings(model),
        *type_findings(model),
        *metadata_findings(model),
        *attribute_findings(model, errors),
        *activation_scale_findings(model, errors),
        *dequantizer_findings(model),
        *_findings_of_constants(model, fits, errors),
    ]
    kept = (finding for finding in findings if finding.rule not in ignored)
    return sorted(kept, key=lambda finding: finding.severity != "error"), errors


def _findings_of_constants(model: Model, fits: DType | None, errors: list[ModelError]) -> Iterator[Finding]:
    progress.listener().expect(sum(each.storage.stored_bytes for each in model.constants if each.dtype.is_inexact))
    will_read(model, model.constants)
    inventory = cache(lambda: Inventory(model))
    readable = []
    for constant in model.constants:
        try:
            yield from value_findings(constant, fits)
            readable.append(constant)
            yield from _findings_of_a_weight(constant, inventory)
        except ModelError as error:
            errors.append(error)
    yield from duplicate_findings(model, readable, errors)


def _findings_of_a_weight(constant: Constant, inventory: Callable[[], Inventory]) -> Iterator[Finding]:
    quantization = None
    try:
        if can_be_quantized(constant.dtype) or constant.layer:
            quantization = constant.require_quantization()
    except ModelError as error:
        yield unreadable_scales(constant.node.graph.path, constant.name, error)
    yield from blank_findings(constant, quantization, inventory)
    if quantization:
        yield from weight_scale_findings(constant, quantization)
        yield from bias_findings(constant, quantization, inventory)
