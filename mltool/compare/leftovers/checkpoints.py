"""What a training checkpoint has beside the model that was released."""

from __future__ import annotations

from functools import cached_property

from mltool.compare.averages import Averages, Versions
from mltool.compare.leftovers.kinds import Leftover
from mltool.compare.planner import Planner
from mltool.weights.inventory import Weight


class CheckpointLosses:
    """Judges training state and moving averages that ACTUAL lacks. The plan must be complete."""

    def __init__(self, planner: Planner) -> None:
        self._planner, self._plan = planner, planner.plan
        self._released: dict[Versions, set[str]] = {}

    @cached_property
    def _averages(self) -> Averages:
        return Averages(self._plan.expected)

    def missing(self, weight: Weight) -> Leftover | None:
        """For a weight with no claim. None if it belongs to the model itself."""
        model = self._plan.expected.model
        if kind := model.training_state.get(weight.name):
            return Leftover(True, kind)
        # A graph would need the buffer. A weights file is loaded into code that makes it anew.
        if weight.name in model.unsaved_buffers and not self._plan.actual.has_a_graph:
            return Leftover(True, "a buffer that the state dict leaves out")
        if weight in self._averages.settings:
            return Leftover(True, "a setting of the moving average")
        if weight in self._averages.row_of and weight.is_parameter:
            return self._other_version(weight)
        return None

    def _other_version(self, weight: Weight) -> Leftover | None:
        versions, row = self._averages.row_of[weight]
        kept = [label for label, twin in row.items() if self._plan.claims_on(twin)]
        if not kept:
            return None
        if self._are_equal(row[kept[0]], weight):
            return Leftover(True, f"a copy of {row[kept[0]].name}")
        released = self._released_versions(versions)
        if not released:
            return Leftover(False, f"ACTUAL mixes the versions under {' and '.join(row)}")
        own = next(label for label, twin in row.items() if twin is weight)
        # Nothing in the files says which was meant, and an average may be stale.
        doubt = f"ACTUAL has the weights under {min(released)}, and those under {own} differ"
        return Leftover(True, "another version of the model", doubt)

    def _released_versions(self, versions: Versions) -> set[str]:
        """The labels of the versions that ACTUAL may be: each of their weights equals the one that ACTUAL has kept."""
        if versions not in self._released:
            released = {label for row in versions.rows.values() for label in row}
            for row in versions.rows.values():
                kept = [twin for twin in row.values() if self._plan.claims_on(twin) and twin.is_parameter]
                if kept:
                    others = {label: twin for label, twin in row.items() if twin not in kept and label in released}
                    released -= {label for label, twin in others.items() if not self._are_equal(kept[0], twin)}
            self._released[versions] = released
        return self._released[versions]

    def _are_equal(self, one: Weight, other: Weight) -> bool:
        return self._planner.verifier.holds(self._planner.plain(one), other)
