"""Build the inputs, and time mltool beside its peers: python benchmarks/run.py FOLDER [SECTION...]

The inputs take 14 GiB in FOLDER and are kept for the next run. Needs the `oracles` and `benchmarks` extras, and Linux.
"""

import argparse
import compileall
import importlib.util
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import growth_inputs
from processes import Timing, alternately, require_agreement

HERE = Path(__file__).resolve().parent
EXAMPLES = shlex.quote(str(HERE.parent / "examples"))
PATTERN = "'Relu(Add(MatMul(_, Const), _))'"
IMPORTS = [sys.executable, "-c", "import click, numpy, rich.console, google.protobuf.descriptor_pool"]

Row = tuple[str, ...]


def mltool(arguments: str) -> list[str]:
    return [str(Path(sys.executable).with_name("mltool")), *shlex.split(arguments)]


def script(arguments: str) -> list[str]:
    return [sys.executable, str(HERE / "peers.py"), *arguments.split()]


def figures(timing: Timing) -> str:
    return f"{timing.seconds:.2f} s, {timing.mebibytes:,.0f} MiB"


def peers(folder: Path, runs: int) -> Iterator[Row]:
    """Work, our command, the peer, the least speed-up that is the goal, and the most memory."""
    small = (
        f"match Relu {EXAMPLES}/net.onnx",
        f"inspect-tensor {EXAMPLES}/net.onnx --stats",
        f"diff-const {EXAMPLES}/net.safetensors {EXAMPLES}/net_int8.onnx --allow-converted",
        f"show {EXAMPLES}/net.onnx /head/MatMul",
        f"summary {EXAMPLES}/net.onnx",
        f"check {EXAMPLES}/net.onnx",
        f"readers {EXAMPLES}/pipeline.pb",
    )
    cases = [
        *((f"`{each.split()[0]}`, small model", each, "imports", IMPORTS, 1 / 1.5, 60) for each in small),
        ("One tensor", "inspect-tensor heavy.onnx w40 --json", "script", script("one_tensor heavy.onnx w40"), 10, 100),
        (
            "`show`, one node",
            "show heavy.onnx w40_product",
            "`inspect-tensor`",
            mltool("inspect-tensor heavy.onnx w40"),
            1,
            60,
        ),
        (
            "`show --infer-shapes`",
            "show heavy.onnx w40_product --infer-shapes --shape x=1x2048",
            "importing onnx",
            [sys.executable, "-c", "import onnx"],
            1 / 2,
            100,
        ),
        (
            "`--stats` of all",
            "inspect-tensor heavy.onnx --stats --json",
            "script",
            script("statistics heavy.onnx"),
            5,
            200,
        ),
        (
            "`diff-const`, a copy",
            "diff-const heavy.onnx copy.onnx",
            "`cmp`",
            ["cmp", "heavy.onnx", "copy.onnx"],
            1,
            200,
        ),
        (
            "`diff-const`, all changed",
            "diff-const heavy.onnx changed.onnx --json",
            "script",
            script("diff heavy.onnx changed.onnx"),
            8,
            200,
        ),
        ("`match`, wide model", f"match {PATTERN} wide.onnx --count", "loop", script("loop wide.onnx"), 1 / 1.5, 300),
        (
            "`match`, wide model",
            f"match {PATTERN} wide.onnx --count",
            "onnxscript",
            script("onnxscript_matcher wide.onnx"),
            10,
            300,
        ),
    ]
    yield "Work", "mltool", "Peer", "Speed-up", "Goal", "Met"
    for work, arguments, peer, command, speed_up, memory in cases:
        ours, theirs = alternately([mltool(arguments), command], folder, 5 * runs if peer == "imports" else runs)
        if peer in ("`cmp`", "imports", "`inspect-tensor`", "importing onnx"):
            if ours.status != theirs.status:
                raise SystemExit(f"mltool {arguments} ended with status {ours.status}")
        else:
            require_agreement(ours, theirs)
        ratio = theirs.seconds / ours.seconds
        met = "yes" if ratio >= speed_up and ours.mebibytes <= memory else "no"
        yield work, figures(ours), f"{peer}: {figures(theirs)}", f"{ratio:.2f}", f"{speed_up:.2g}, {memory} MiB", met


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
    sections = {section.__name__: section for section in (peers, formats, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*", metavar="section", help=", ".join(sections))
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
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
