"""Let the runtime say which results are faithful and which faults break them, and write that down as cases."""

import multiprocessing
import re
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from verdict_cases.architectures import Architecture
from verdict_cases.faults import GRAPH_FAULTS, SINGLE_NUMBER, Catalogue, NoPlace
from verdict_cases.manifest import Case, append_case
from verdict_cases.model_files import Constant, ModelFile

FAULTS_FOR_EACH = 3
COLOURS = re.compile(r"\x1b\[[0-9;]*m")


@dataclass(frozen=True)
class Precision:
    """Bounds on the relative L2 error of a model's output."""

    faithful: float  # The most that a result may differ from the framework.
    broken: float  # The least that a fault must move the result's own output.


FLOAT32 = Precision(faithful=1e-3, broken=1e-3)
# Here a difference in the last bit can flip the rounding of an activation, so a fault must do more.
FLOAT16 = Precision(faithful=0.02, broken=0.01)
INT8_WEIGHTS = Precision(faithful=0.15, broken=0.01)
INT8 = Precision(faithful=0.25, broken=0.02)
INT4_WEIGHTS = Precision(faithful=0.35, broken=0.01)


class NotApplicable(Exception):
    """The tool had nothing to do in this model."""


@dataclass(frozen=True)
class Source:
    """The model as its user has it, and what the framework computes with it."""

    path: Path
    inputs: dict[str, np.ndarray]
    output: np.ndarray
    has_graph: bool
    exclude: list[str] = field(default_factory=list)
    single_weights: list[float] = field(default_factory=list)  # The values of its weights that have one element.


def relative_error(output: np.ndarray, reference: np.ndarray) -> float:
    if output.shape != reference.shape or not np.isfinite(output).all():
        return np.inf
    reference = reference.astype(np.float64)
    return float(np.linalg.norm(output - reference) / np.linalg.norm(reference))


def first_line(error: Exception) -> str:
    line = COLOURS.sub("", str(error)).strip().partition("\n")[0]
    return f"{type(error).__name__}: {line[:200]}"


_running: tuple[ModelFile, dict[str, np.ndarray]]


def _run_inherited() -> np.ndarray:
    file, inputs = _running
    return file.run(inputs)


def run_apart(file: ModelFile, inputs: dict[str, np.ndarray]) -> np.ndarray:
    """A runtime may abort on a faulty model, so it runs in a fork. That inherits the file, which cannot be pickled."""
    global _running
    _running = (file, inputs)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_run_inherited).result()


@dataclass
class Recorder:
    """Writes the cases of one architecture. The models lie beside the manifest."""

    architecture: Architecture
    manifest: Path
    source: Source
    open_file: Callable[[Path], ModelFile]
    catalogue: Catalogue = GRAPH_FAULTS
    share_against_export: float = 0.5  # Of the results that are judged against the export as well.

    def record(
        self, conversion: str, path: Path, write: Callable[[Path], None], precision: Precision, export: Path | None
    ) -> bool:
        """Convert, and say whether the result is faithful. `export` is a plain conversion to the same format."""
        name = self.architecture.name
        case = Case(f"{name}/{path.stem}", name, conversion, "skipped")
        try:
            write(path)
            output = run_apart(self.open_file(path), self.source.inputs)
        except Exception as failure:
            traceback.print_exc()
            append_case(self.manifest, replace(case, reason=first_line(failure)))
            return False
        error = relative_error(output, self.source.output)
        if error > precision.faithful:
            reason = f"not faithful: the output's error is {error:.2g}, over {precision.faithful}"
            append_case(self.manifest, replace(case, reason=reason))
            return False

        case = replace(case, truth="faithful", actual=self.relative(path), error=error)
        cases = [replace(case, expected=self.relative(self.source.path), exclude=self.source.exclude)]
        if export and self.architecture.random(f"{path.stem}/against").random() < self.share_against_export:
            cases.append(replace(case, id=f"{case.id}@export", against="export", expected=self.relative(export)))
        for each in cases:
            append_case(self.manifest, each)
        self.plant_faults(path, output, precision, cases)
        return True

    def plant_faults(self, path: Path, output: np.ndarray, precision: Precision, cases: list[Case]) -> None:
        """Try the kinds of fault in a seeded order, until enough of them have broken the model."""
        rng = np.random.default_rng(self.architecture.random(f"{path.stem}/faults").getrandbits(64))
        planted = 0
        for fault in self.catalogue.shuffled(rng):
            file = self.open_file(path)
            try:
                touched = self.catalogue.faults[fault](file, rng)
            except NoPlace:
                continue
            try:
                error = relative_error(run_apart(file, self.source.inputs), output)
            except Exception as failure:
                print(f"{path.name}, {fault}: dropped, since it does not run: {first_line(failure)}", flush=True)
                continue
            if error < precision.broken:
                print(f"{path.name}, {fault}: dropped, since the output moves by {error:.2g}", flush=True)
                continue
            faulty = path.with_stem(f"{path.stem}.{fault.replace(' ', '_')}")
            faulty.write_bytes(file.serialize())
            for case in cases:
                append_case(self.manifest, self.broken_case(case, faulty, fault, touched, error))
            planted += 1
            if planted == FAULTS_FOR_EACH:
                return

    def broken_case(self, case: Case, path: Path, fault: str, touched: list[Constant], error: float) -> Case:
        graph_only = False
        if fault == SINGLE_NUMBER and case.against == "source" and not self.source.has_graph:
            graph_only = not np.isclose(touched[0].values.item(), self.source.single_weights, rtol=1e-3).any()
        return replace(
            case,
            id=f"{case.id}:{fault.replace(' ', '_')}",
            truth="broken",
            actual=self.relative(path),
            error=error if np.isfinite(error) else None,
            unfaulted=case.id,
            fault=fault,
            touched=list(dict.fromkeys(constant.name for constant in touched)),
            graph_only=graph_only,
        )

    def relative(self, path: Path) -> str:
        return str(path.relative_to(self.manifest.parent.parent))
