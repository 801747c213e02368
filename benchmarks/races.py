"""What is timed beside a peer, and how much faster mltool should be."""

import shlex
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
EXAMPLES = shlex.quote(str(HERE.parent / "examples"))
PATTERN = "'Relu(Add(MatMul(_, Const), _))'"


class Peer(NamedTuple):
    """If its answer is comparable with ours, the two must agree to within `precision`."""

    name: str
    command: list[str]
    precision: float | None = None


class Race(NamedTuple):
    """The goal is a least speed-up and a most memory. A race without one is only measured."""

    work: str
    arguments: str
    peer: Peer
    speed_up: float | None = None
    mebibytes: int | None = None


def mltool(arguments: str) -> list[str]:
    return [str(Path(sys.executable).with_name("mltool")), *shlex.split(arguments)]


def onnx_script(arguments: str, name: str = "onnx script", precision: float | None = 1e-9) -> Peer:
    return Peer(name, [sys.executable, str(HERE / "peers.py"), *arguments.split()], precision)


def torch_script(arguments: str) -> Peer:
    """It sums in float32, which over a large tensor costs it digits."""
    return Peer("torch script", [sys.executable, str(HERE / "torch_peers.py"), *arguments.split()], 2e-2)


def fine_tune(work: str, folder: str, other: str, *goal: float) -> Race:
    return Race(work, f"diff-const {folder} {other} --json", torch_script(f"diff {folder} {other}"), *goal)


IMPORTS = Peer("imports", [sys.executable, "-c", "import click, numpy, rich.console, google.protobuf.descriptor_pool"])
ON_SMALL_MODELS = (
    f"match Relu {EXAMPLES}/net.onnx",
    f"inspect-tensor {EXAMPLES}/net.onnx --stats",
    f"diff-const {EXAMPLES}/net.safetensors {EXAMPLES}/net_int8.onnx --allow-converted",
    f"show {EXAMPLES}/net.onnx /head/MatMul",
    f"summary {EXAMPLES}/net.onnx",
    f"check {EXAMPLES}/net.onnx",
    f"readers {EXAMPLES}/pipeline.pb",
)
RACES = (
    *(Race(f"`{each.split()[0]}`, small model", each, IMPORTS, 1 / 1.5, 60) for each in ON_SMALL_MODELS),
    Race(
        "Llama: one tensor, with `--stats`",
        "inspect-tensor llama model.layers.4.self_attn.q_proj.weight --stats",
        IMPORTS,
        1 / 1.5,
        60,
    ),
    fine_tune("Llama: `diff-const`, all changed", "llama", "llama_tuned", 8, 200),
    fine_tune("Llama: the same in float16", "llama_float16", "llama_float16_tuned"),
    fine_tune("Llama: the same in float8", "llama_float8", "llama_float8_tuned"),
    Race(
        "Llama: `diff-const` with its Q4_0 GGUF",
        "diff-const llama llama_q4_0.gguf --allow-converted --json",
        torch_script("diff_gguf llama llama_q4_0.gguf"),
        5,
        200,
    ),
    fine_tune("Experts: `diff-const`, a copy", "experts", "experts_copy"),
    fine_tune("Experts: `diff-const`, all changed", "experts", "experts_tuned"),
    Race(
        "Heavy: one tensor", "inspect-tensor heavy.onnx w40 --json", onnx_script("one_tensor heavy.onnx w40"), 10, 100
    ),
    Race(
        "Heavy: `show`, one node",
        "show heavy.onnx w40_product",
        Peer("`inspect-tensor`", mltool("inspect-tensor heavy.onnx w40")),
        1,
        60,
    ),
    Race(
        "Heavy: `show --infer-shapes`",
        "show heavy.onnx w40_product --infer-shapes --shape x=1x2048",
        Peer("importing onnx", [sys.executable, "-c", "import onnx"]),
        1 / 2,
        100,
    ),
    Race("Heavy: `--stats`", "inspect-tensor heavy.onnx --stats --json", onnx_script("statistics heavy.onnx"), 5, 200),
    Race(
        "Heavy: `diff-const`, a copy",
        "diff-const heavy.onnx copy.onnx",
        Peer("`cmp`", ["cmp", "heavy.onnx", "copy.onnx"]),
        1,
        200,
    ),
    Race(
        "Heavy: `diff-const`, all changed",
        "diff-const heavy.onnx changed.onnx --json",
        onnx_script("diff heavy.onnx changed.onnx"),
        12,
        200,
    ),
    Race(
        "Wide: `diff-const`, a copy",
        "diff-const wide.onnx wide_copy.onnx --json",
        onnx_script("diff wide.onnx wide_copy.onnx"),
        2,
        300,
    ),
    Race(
        "Wide: `--stats` as a table",
        "inspect-tensor wide.onnx --stats",
        onnx_script("statistics wide.onnx", precision=None),
        2,
        300,
    ),
    # No goal: this also writes the values, twice, which the script does not. It shows that the statistics agree.
    Race("Wide: `--stats` as JSON", "inspect-tensor wide.onnx --stats --json", onnx_script("statistics wide.onnx")),
    Race("Wide: `match`", f"match {PATTERN} wide.onnx --count", onnx_script("loop wide.onnx", "loop"), 2.5, 300),
    Race(
        "Wide: `match`",
        f"match {PATTERN} wide.onnx --count",
        onnx_script("onnxscript_matcher wide.onnx", "onnxscript"),
        10,
        300,
    ),
    Race(
        "Wide: `diff` with a renamed, edited copy",
        "diff wide.onnx wide_edited.onnx",
        onnx_script("diff wide.onnx wide_copy.onnx", "onnx script, on a plain copy", None),
        1 / 3,
        800,
    ),
)
