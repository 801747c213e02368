"""Ask mltool about each case."""

import multiprocessing
import traceback
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import mltool
from verdict_cases.manifest import Case


@dataclass(frozen=True)
class Line:
    """What is kept of one of mltool's pairs."""

    expected: str | None
    actual: str | None
    ok: bool
    doubt: str | None


@dataclass(frozen=True)
class Verdict:
    """mltool's answer for one case. If it raised, there are no lines and `ok` is false."""

    case: Case
    ok: bool
    lines: Sequence[Line] = ()
    error: str | None = None  # An MltoolError.
    crash: str | None = None  # Any other exception.

    @property
    def strict_ok(self) -> bool:
        return self.ok and all(line.doubt is None for line in self.lines)


def select(cases: Sequence[Case], text: str) -> list[Case]:
    """The cases with this text in their id, and the conversions that their faults were planted in."""
    chosen = {case.id for case in cases if text in case.id}
    chosen |= {case.unfaulted for case in cases if case.id in chosen}
    return [case for case in cases if case.id in chosen]


def judge_case(folder: Path, case: Case) -> Verdict:
    try:
        paths = folder / case.expected, folder / case.actual
        result = mltool.diff(*paths, allow_converted=True, exclude=case.exclude, rel_l2=case.rel_l2)
        lines = [Line(pair.expected, pair.actual, pair.ok, pair.doubt) for pair in result.pairs]
    except mltool.MltoolError as error:
        return Verdict(case, ok=False, error=str(error))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return Verdict(case, ok=False, crash=f"{error!r} at {Path(frame.filename).name}:{frame.lineno}")
    return Verdict(case, result.ok, lines)


def exclusions_needed(folder: Path, case: Case) -> list[str]:
    """Of the weights that a conversion may drop, those that it did drop. The others must be verified like any."""
    lines = judge_case(folder, replace(case, exclude=[])).lines
    missing = [line.expected for line in lines if line.actual is None and not line.ok]
    return [glob for glob in case.exclude if any(fnmatchcase(name, glob) for name in missing)]


def judge_cases(folder: Path, cases: Sequence[Case], jobs: int) -> list[Verdict]:
    judged = [case for case in cases if case.truth != "skipped"]
    dropping = [case for case in judged if case.exclude and not case.unfaulted]
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        found = pool.map(partial(exclusions_needed, folder), dropping)
        needed = {case.id: globs for case, globs in zip(dropping, found, strict=True)}
        judged = [replace(case, exclude=needed.get(case.unfaulted or case.id, case.exclude)) for case in judged]
        return list(pool.map(partial(judge_case, folder), judged, chunksize=4))


def doubt_names_fault(broken: Verdict, unfaulted: Verdict) -> bool:
    """Whether a doubt is on a touched tensor, or on the tensor of EXPECTED that it came from."""
    touched = set(broken.case.touched)
    origins = {line.expected for line in unfaulted.lines if line.actual in touched} - {None}
    origins.update(broken.case.touched_sources)
    doubted = [line for line in broken.lines if line.doubt is not None]
    return any(line.actual in touched or line.expected in origins for line in doubted)
