"""Build the inputs, and time mltool beside its peers: python benchmarks/run.py FOLDER [SECTION...]

The inputs take 23 GiB in FOLDER and are kept for the next run.
Needs the `oracles`, `remote` and `benchmarks` extras, and Linux.
"""

import argparse
import compileall
import importlib.util
import math
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import growth_inputs
from processes import Timing, alternately, require_agreement, run_once
from races import HERE, IMPORTS, PATTERN, RACES, mltool

DELAY = 0.05  # Of each request to the server, in seconds.
LINES = {"2 Gbit/s": 250e6, "Unlimited": math.inf}  # In bytes a second.

Row = tuple[str, ...]


def figures(timing: Timing) -> str:
    return f"{timing.seconds:.2f} s, {timing.mebibytes:,.0f} MiB"


def peers(folder: Path, runs: int, text: str = "") -> Iterator[Row]:
    yield "Work", "mltool", "Peer", "Speed-up", "Goal", "Met"
    for race in (each for each in RACES if text in each.work):
        is_short = race.peer is IMPORTS
        ours, theirs = alternately([mltool(race.arguments), race.peer.command], folder, 5 * runs if is_short else runs)
        if race.peer.precision:
            require_agreement(ours, theirs, race.peer.precision)
        elif ours.status != ("edited" in race.arguments):
            raise SystemExit(f"mltool {race.arguments} ended with status {ours.status}")
        ratio = theirs.seconds / ours.seconds
        goal = met = ""
        if race.speed_up:
            goal = f"{race.speed_up:.2g}, {race.mebibytes} MiB"
            met = "yes" if ratio >= race.speed_up and ours.mebibytes <= race.mebibytes else "no"
        yield race.work, figures(ours), f"{race.peer.name}: {figures(theirs)}", f"{ratio:.2f}", goal, met


def server(folder: Path, runs: int) -> Iterator[Row]:
    """The peer fetches the same file with one request, and keeps nothing of it."""
    cases = (
        ("llama/model.safetensors", "summary {0}"),
        ("llama/model.safetensors", "inspect-tensor {0} --stats"),
        ("llama/model.safetensors", "diff-const llama_tuned {0}"),
        ("llama_q4_0.gguf", "diff-const llama {0} --allow-converted"),
        ("heavy.pt", "check {0}"),
        ("heavy.onnx", "check {0}"),
    )
    yield "Line", "File", "Command", "mltool", "Plain download", "Share of its speed"
    for line, rate in LINES.items():
        with serving(folder, rate) as root:
            for name, template in cases:
                url = f"{root}/{name}"
                remote, plain = alternately([mltool(template.format(url)), download(url)], folder, runs)
                local = run_once(mltool(template.format(name)), folder)
                if local.output.read_text().replace(name, url) != remote.output.read_text():
                    raise SystemExit(f"the answers differ: see {local.output} and {remote.output}")
                shown = " ".join(word for word in template.split() if "{" not in word and "llama" not in word)
                share = f"{plain.seconds / remote.seconds:.2f}"
                yield line, f"`{name}`", f"`{shown}`", figures(remote), f"{plain.seconds:.2f} s", share


@contextmanager
def serving(folder: Path, rate: float) -> Iterator[str]:
    """The URL of a server for the folder."""
    command = [sys.executable, "-m", "tests.remote.server", str(folder.resolve()), str(DELAY), str(rate)]
    with subprocess.Popen(command, cwd=HERE.parent, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def download(url: str) -> list[str]:
    fetch = "for _ in requests.get(sys.argv[1], stream=True).iter_content(1 << 20): pass"
    return [sys.executable, "-c", f"import requests, sys\n{fetch}", url]


def formats(folder: Path, runs: int) -> Iterator[Row]:
    """Each holds the heavy model's values, or what they round to."""
    names = (
        "heavy.onnx",
        "heavy.pb",
        "checkpoint.index",
        "heavy.tflite",
        "heavy.pdmodel",
        "heavy.safetensors",
        "heavy.gguf",
        "heavy.pt",
    )
    flags = {"q8_0.gguf": "--atol 0.03", "over_2_gib.onnx": "--common"}
    yield "File", "One tensor", "`--stats` of all", "`diff-const` from `heavy.onnx`"
    for name in (
        *names,
        "bfloat16.safetensors",
        "q8_0.gguf",
        "transposed.safetensors",
        "quantized.onnx",
        "over_2_gib.onnx",
    ):
        commands = (
            f"inspect-tensor {name} 'w40*'",
            f"inspect-tensor {name} --stats",
            f"diff-const heavy.onnx {name} --allow-converted {flags.get(name, '')}",
        )
        timings = alternately([mltool(each) for each in commands], folder, runs)
        if any(timing.status for timing in timings):
            raise SystemExit(f"{name} does not hold the values of heavy.onnx")
        yield f"`{name}`", *map(figures, timings)


def scaling(folder: Path, runs: int) -> Iterator[Row]:
    graphs = (
        f"match {PATTERN} {{0}}",
        "match 'Upstream(Tanh)' {0}",
        "inspect-tensor {0} --stats",
        "diff-const {0} {0}",
    )
    values = (
        "inspect-tensor {0}.onnx --stats",
        "diff-const {0}.onnx {1}.onnx",
        "summary {0}.onnx --full",
        "check {0}.onnx",
    )
    cases = [
        *(
            ("nodes", each, ["narrow.onnx"], ["wide.onnx"])
            for each in (*graphs, "summary {0} --full", "check {0}", "readers {0}")
        ),
        ("tensors", "diff-const old_{0}.safetensors renamed_{0}.safetensors --allow-converted", [500], [5000]),
        *(("bytes", each, ["tenth", "tenth_changed"], ["heavy", "changed"]) for each in values),
    ]
    yield "Ten times the", "Command", "Before", "After", "Time grows by"
    for grown, template, *sizes in cases:
        small, large = alternately([mltool(template.format(*size)) for size in sizes], folder, runs)
        shown = " ".join(word for word in template.split() if "{" not in word)
        yield grown, f"`{shown}`", figures(small), figures(large), f"{large.seconds / small.seconds:.1f}"
    yield from awkward_scaling(folder, runs)


def awkward_scaling(folder: Path, runs: int) -> Iterator[Row]:
    """In CPU time, which other load disturbs less."""
    for case in growth_inputs.CASES:
        small, large = alternately([command_of(case, size) for size in case.sizes], folder, runs)
        shown = shlex.join(word for word in shlex.split(case.command) if "{0}" not in word).format()
        both = (f"{each.cpu_seconds:.2f} s of CPU, {each.mebibytes:,.0f} MiB" for each in (small, large))
        yield case.grown, f"`{shown}`", *both, f"{large.cpu_seconds / small.cpu_seconds:.1f}"


def command_of(case: growth_inputs.Case, size: int) -> list[str]:
    command = mltool(case.command.format(size))
    if not case.is_piped:
        return command
    (name,) = case.inputs
    return ["sh", "-c", f"cat {name.format(size)} | {shlex.join(command)}"]


def main() -> None:
    sections = {section.__name__: section for section in (peers, server, formats, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*", metavar="section", help=", ".join(sections))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("-k", dest="text", default="", help="of `peers`, only work with this text in its name")
    options = parser.parse_args()
    sections["peers"] = partial(peers, text=options.text)
    subprocess.run([sys.executable, HERE / "inputs.py", options.folder], check=True)
    compileall.compile_dir(Path(importlib.util.find_spec("mltool").origin).parent, quiet=1)
    (options.folder / "outputs").mkdir(exist_ok=True)
    for name in options.sections or sections:
        for index, row in enumerate(sections[name](options.folder, options.runs)):
            print(f"| {' | '.join(row)} |" + (f"\n{'|---' * len(row)}|" if not index else ""), flush=True)
        print()
    shutil.rmtree(options.folder / "outputs")


if __name__ == "__main__":
    main()
