"""The list of cases, which is all that building and judging share."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

MANIFEST = "cases.jsonl"


@dataclass(frozen=True)
class Case:
    """Two files and what the runtime says of the second. Paths are relative to the batch's folder."""

    id: str
    architecture: str
    conversion: str
    truth: Literal["faithful", "broken", "skipped"]
    against: Literal["source", "export"] = "source"
    expected: str | None = None
    actual: str | None = None
    exclude: list[str] = field(default_factory=list)  # Globs for the weights that the outputs do not depend on.
    rel_l2: float = 0.0  # What the user allows, for a palette.
    # The outputs' relative L2 error: from the framework's if faithful, from the unfaulted result's if broken.
    # None if it is not finite.
    error: float | None = None
    reason: str | None = None  # Why it was skipped.
    unfaulted: str | None = None  # The id of the case that the fault was planted in.
    fault: str | None = None
    touched: list[str] = field(default_factory=list)  # Names in ACTUAL.
    touched_sources: list[str] = field(default_factory=list)  # Names in EXPECTED, if it was planted before converting.
    graph_only: bool = False  # The fault is in a single number of the graph, and EXPECTED has no graph.


def read_cases(path: Path) -> list[Case]:
    return [Case(**json.loads(line)) for line in path.read_text().splitlines()]


def append_case(path: Path, case: Case) -> None:
    with path.open("a") as file:
        print(json.dumps(asdict(case)), file=file)
