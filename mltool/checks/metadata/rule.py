"""All contradictions of one model, as findings."""

from __future__ import annotations

from collections.abc import Iterator

from mltool.checks.findings import Finding, Severity, about_constant
from mltool.checks.metadata.heads import head_contradictions
from mltool.checks.metadata.layer_count import layer_contradictions
from mltool.checks.metadata.settings import settings_in
from mltool.checks.metadata.vocabulary import vocabulary_contradictions
from mltool.model.model import Model


def metadata_findings(model: Model) -> Iterator[Finding]:
    if model.op_counts():
        return  # An export renames, transposes and drops weights, and may hold only a part of the model.
    for constant in model.constants:
        if objection := constant.node.graph.objection_to(constant):
            severity: Severity = "error" if objection.is_certain else "warning"
            yield about_constant(constant, "metadata", severity, objection.reason)
    settings = settings_in(model.metadata)
    if settings is None:
        return
    for contradictions in (layer_contradictions, vocabulary_contradictions, head_contradictions):
        for key, message in contradictions(model, settings):
            yield Finding(model.path, "metadata", "error", key, message)
