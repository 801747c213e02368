"""All checks of one model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mltool.arrays.dtypes import DType
from mltool.checks.findings import Finding
from mltool.checks.metadata.rule import metadata_findings
from mltool.checks.pickles import pickle_findings
from mltool.checks.structure import structural_findings
from mltool.checks.values import value_findings
from mltool.errors import ModelError
from mltool.model.model import Model

if TYPE_CHECKING:
    from mltool.checks.rules import Rule


def check_model(model: Model, rules: Sequence[Rule], fits: DType | None) -> tuple[list[Finding], list[ModelError]]:
    """The findings, errors first, and the faults of the tensors that could not be checked."""
    errors = [model.lost_weights] if model.lost_weights else []
    findings = [
        *(finding for rule in rules for finding in rule.findings(model, errors)),
        *pickle_findings(model),
        *structural_findings(model),
        *metadata_findings(model),
        *value_findings(model, fits, errors),
    ]
    return sorted(findings, key=lambda finding: finding.severity != "error"), errors
