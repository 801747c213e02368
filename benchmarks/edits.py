"""Plant single edits in real ONNX exports, and count those that `mltool diff` reports as exactly that edit.

    python benchmarks/verdicts.py build FOLDER --batch first
    python benchmarks/edits.py FOLDER/{roberta,seresnet,conv_bilstm}/torchscript.onnx

Those three are a transformer, a CNN and a recurrent network. Any other export will do, such as onnx/model.onnx of
Xenova/all-MiniLM-L6-v2 on Hugging Face. The edits are shared evenly among the files and the kinds, and lie in the main
graph. Each edited copy gets new inner names and a new order of nodes.

An answer is exact if it has the lines of the edit, with their kinds, nodes and keys, and no other line. Only one other
reading counts: where a node was put into, or taken from, a row of identical nodes, any node of the row may be named.
Edits that change nothing, such as exchanging two operands that are computed alike, are not planted.

This needs the `onnx` package, and ends with status 1 if fewer than 98% are exact.
"""

import argparse
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnx
from edit_cases.exports import Export
from edit_cases.planting import KINDS, Line, plant
from edit_cases.scrambling import scramble

import mltool

GOAL = 0.98


class Outcome(NamedTuple):
    """One edit and the answer to it, both in the names from before the scrambling."""

    path: Path
    kind: str
    planted: list[Line]
    reported: list[Line]
    is_exact: bool


def reported_lines(original: Path, edited: Path, old_names: dict[str, str]) -> list[Line]:
    lines = []
    for change in mltool.diff_models(original, edited).changes:
        actual = tuple(old_names.get(name, name) for name in change.actual)
        lines.append(Line(change.kind, change.expected, actual, change.key))
    return lines


def try_edits(path: Path, numbers: range, seed: int) -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory() as folder:
        original, edited = Path(folder, "original.onnx"), Path(folder, "edited.onnx")
        export = Export.prepared(path, original)
        for number in numbers:
            chance = random.Random(f"{seed} {number}")
            copy = export.copy()
            kind, readings = plant(copy, number % len(KINDS), chance)
            old_names = scramble(copy.model, chance)
            onnx.save(copy.model, edited)
            reported = reported_lines(original, edited, old_names)
            is_exact = any(Counter(reported) == Counter(reading) for reading in readings)
            yield Outcome(path, kind, readings[0], reported, is_exact)


def print_miss(outcome: Outcome) -> None:
    print(f"missed: {outcome.kind} in {outcome.path}")
    for word, lines in (("planted", outcome.planted), ("reported", outcome.reported)):
        for line in lines[:6]:
            print(f"  {word:8}  {line.kind} {list(line.expected)} -> {list(line.actual)} {line.key}")


def print_share(title: str, outcomes: list[Outcome]) -> float:
    exact = sum(outcome.is_exact for outcome in outcomes)
    share = exact / max(1, len(outcomes))
    print(f"{exact:5} of {len(outcomes):<5} {share:6.1%}  {title}")
    return share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", type=Path, nargs="+", metavar="EXPORT")
    parser.add_argument("--edits", type=int, default=200, help="in all files together")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    outcomes: list[Outcome] = []
    for index, path in enumerate(options.paths):
        first, end = (options.edits * at // len(options.paths) for at in (index, index + 1))
        outcomes += try_edits(path, range(first, end), options.seed)

    for outcome in outcomes:
        if not outcome.is_exact:
            print_miss(outcome)
    for path in options.paths:
        print_share(str(path), [outcome for outcome in outcomes if outcome.path == path])
    print()
    for kind in KINDS:
        print_share(kind, [outcome for outcome in outcomes if outcome.kind == kind])
    if print_share("in all", outcomes) < GOAL:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
