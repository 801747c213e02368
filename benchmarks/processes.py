"""Timing whole processes. This one stays small, since a child's peak memory starts from its parent's."""

import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Timing:
    seconds: float
    mebibytes: float
    status: int
    output: Path
    cpu_seconds: float


def run_once(command: Sequence[str], folder: Path) -> Timing:
    descriptor, output = tempfile.mkstemp(dir=folder / "outputs")
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=descriptor, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    os.close(descriptor)
    if process.returncode not in (0, 1):
        raise SystemExit(f"{' '.join(command)} ended with status {process.returncode}")
    return Timing(seconds, usage.ru_maxrss / 1024, process.returncode, Path(output), usage.ru_utime + usage.ru_stime)


def shared_peak(command: Sequence[str], folder: Path) -> float:
    """The most MiB that a process and its children held together. A page that they share counts once."""
    peak = 0
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(FileNotFoundError, ProcessLookupError):  # One has just ended.
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                if children:
                    peak = max(peak, sum(map(_kibibytes_of, [process.pid, *children])))
            time.sleep(0.02)
    return peak / 1024


def _kibibytes_of(process: int | str) -> int:
    shares = re.findall(r"^Pss: +(\d+)", Path(f"/proc/{process}/smaps_rollup").read_text(), re.MULTILINE)
    return sum(map(int, shares))


def alternately(commands: Sequence[Sequence[str]], folder: Path, runs: int) -> list[Timing]:
    """The median time and the highest peak of each. A first round is not timed: it warms the cache, and is watched."""
    shared_peaks = [shared_peak(command, folder) for command in commands]
    rounds = [[run_once(command, folder) for command in commands] for _ in range(runs)]
    return [
        Timing(
            statistics.median(each.seconds for each in own),
            max(shared, *(each.mebibytes for each in own)),
            own[0].status,
            own[0].output,
            statistics.median(each.cpu_seconds for each in own),
        )
        for shared, *own in zip(shared_peaks, *rounds, strict=True)
    ]


def require_agreement(ours: Timing, theirs: Timing, precision: float) -> None:
    """Each of our JSON lines has all that the peer's line has."""
    subprocess.run([sys.executable, __file__, ours.output, theirs.output, str(precision)], check=True)


def _compare(ours: str, theirs: str, precision: str) -> None:
    """In a process of its own, since the answers may be large."""
    mine, wanted = (sorted(map(json.loads, Path(each).read_text().splitlines()), key=_name) for each in (ours, theirs))
    if not wanted or not _agrees(mine, wanted, float(precision)):
        raise SystemExit(f"the answers differ: see {ours} and {theirs}")


def _name(row: object) -> str:
    return str(row.get("name", row.get("expected"))) if isinstance(row, dict) else ""


def _agrees(found: object, wanted: object, precision: float) -> bool:
    if isinstance(wanted, dict) and isinstance(found, dict):
        return all(_agrees(found.get(key), value, precision) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(found, list):
        return len(found) == len(wanted) and all(_agrees(*pair, precision) for pair in zip(found, wanted, strict=True))
    if isinstance(wanted, float) and isinstance(found, float):
        return math.isclose(found, wanted, rel_tol=precision, abs_tol=1e-12)
    return found == wanted


if __name__ == "__main__":
    _compare(*sys.argv[1:])
