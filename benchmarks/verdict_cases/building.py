"""Build each architecture in a process of its own, so that a tool that crashes or hangs costs only that one."""

import importlib
import multiprocessing
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from verdict_cases.architectures import Architecture
from verdict_cases.manifest import MANIFEST, Case, append_case, read_cases

PIPELINES = {
    "torch_pipeline": ("transformers", "timm", "torch"),
    "keras_pipeline": ("keras",),
    "gguf_pipeline": ("gguf",),
    "keras_file_pipeline": ("keras_file",),
    "openvino_pipeline": ("openvino",),
    "coreml_pipeline": ("coreml",),
}
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "KERAS_BACKEND": "tensorflow",
    "HF_HUB_OFFLINE": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
}
SECONDS_FOR_ONE = 300
UNFINISHED = "cases.unfinished"
FORK = multiprocessing.get_context("fork")


def build(folder: Path, architectures: Sequence[Architecture]) -> None:
    os.environ.update(ENVIRONMENT)
    folder.mkdir(parents=True, exist_ok=True)
    pending = [each for each in architectures if not (folder / each.name / MANIFEST).exists()]
    for pipeline, families in PIPELINES.items():
        chosen = [each for each in pending if each.family in families]
        if not chosen:
            continue
        # torch and TensorFlow are kept apart. Each is imported once, and the architectures fork from there.
        process = FORK.Process(target=build_with, args=(pipeline, folder, chosen))
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"{pipeline} ended with status {process.exitcode}; is the `verdicts` extra installed?")
    write_manifest(folder)


def build_with(pipeline: str, folder: Path, architectures: Sequence[Architecture]) -> None:
    convert = importlib.import_module(f"verdict_cases.{pipeline}").convert
    for architecture in architectures:
        start = time.monotonic()
        own_folder = folder / architecture.name
        build_one(convert, architecture, own_folder)
        write_manifest(folder)
        counts = Counter(case.truth for case in read_cases(own_folder / MANIFEST))
        summary = ", ".join(f"{count} {truth}" for truth, count in counts.items())
        print(f"{architecture.name}: {summary} ({time.monotonic() - start:.0f} s)", flush=True)


def build_one(convert: Callable, architecture: Architecture, folder: Path) -> None:
    """The folder has a manifest only once it is finished. The cases from before a crash are kept."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    process = FORK.Process(target=convert_with_log, args=(convert, architecture, folder))
    process.start()
    process.join(SECONDS_FOR_ONE)
    if process.is_alive():
        process.kill()
        process.join()
    if process.exitcode:
        name = architecture.name
        reason = f"the build ended with status {process.exitcode}; see {name}/build.log"
        append_case(folder / UNFINISHED, Case(f"{name}/rest", name, "the rest", "skipped", reason=reason))
    (folder / UNFINISHED).rename(folder / MANIFEST)


def convert_with_log(convert: Callable, architecture: Architecture, folder: Path) -> None:
    """The tools print a lot, also from C++, and some write temporary files where they run."""
    os.chdir(folder)
    with open("build.log", "w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    convert(architecture, folder / UNFINISHED)


def write_manifest(folder: Path) -> None:
    """Replace it at once, so that a batch can be judged while it grows."""
    parts = sorted(folder.glob(f"*/{MANIFEST}"))
    (folder / UNFINISHED).write_text("".join(part.read_text() for part in parts))
    (folder / UNFINISHED).replace(folder / MANIFEST)
