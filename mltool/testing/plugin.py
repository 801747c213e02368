"""The pytest plugin. It loads in every pytest run of the environment, so it imports nothing of weight."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from mltool.testing.recording import ValueRecorder


@pytest.fixture
def recorded_values() -> Iterator[ValueRecorder]:
    """The process-wide recorder, enabled for this test and reset afterwards."""
    from mltool.testing.recording import recorder

    recorder.clear()
    recorder.enable()
    yield recorder
    recorder.disable()
    recorder.clear()


def pytest_assertrepr_compare(op: str, left: object, right: object) -> list[str] | None:
    if op != "==":
        return None
    for ours, other in ((right, left), (left, right)):
        if _is_instance(ours, "mltool.testing.float_arrays", "ArrayFloatNear"):
            return [f"values == {ours!r}", ours._explain(other)]  # type: ignore[attr-defined]
        if _is_instance(ours, "mltool.patterns.logic", "Pattern") and any(
            hasattr(other, name) for name in ("op", "op_type", "node_def")
        ):
            from mltool.patterns.search import explain
            from mltool.support.wording import printable

            lines = [f"node {getattr(other, 'name', '')} == {ours!r}", explain(other, ours)]  # type: ignore[arg-type]
            return list(map(printable, lines))
    return None


def _is_instance(value: object, module: str, name: str) -> bool:
    """If the module was never imported, nothing can be an instance of its class."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
