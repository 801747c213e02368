"""Mutate valid files, patterns and maps under a cap on memory and time: python -m tests.fuzzing RUNS [SEED]

Every run must end in an answer or in mltool's own error. Each other ending is printed once, with the seed to repeat it.
A regular expression in FUZZ_ONLY chooses among the files, by their paths. On Windows there are no caps.
"""

import importlib
import json
import os
import pkgutil
import random
import re
import shutil
import signal
import struct
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
from google.protobuf import text_format

import mltool
from mltool.changes.finding import survey
from mltool.compare.diff import diff_constants
from mltool.compare.options import Options
from mltool.formats.protobuf.schema import message_class
from mltool.patterns.near_misses import diagnose
from mltool.patterns.parser import compile_pattern
from mltool.patterns.trees import matched_tree
from mltool.reports import (
    changes,
    changes_dot,
    diff_verdict,
    diffs,
    matches,
    metadata,
    nodes,
    pipelines,
    summaries,
    tensors,
)
from mltool.reports.dot import dot_lines
from mltool.reports.screen import as_text
from mltool.summaries.contents import Contents
from mltool.summaries.lookup import select
from mltool.summaries.modules import by_module
from mltool.summaries.summary import ops_in_use
from mltool.tensors.inspection import Inspector
from tests import files, fuzz_seeds
from tests.commands import EXAMPLES, FIXTURES
from tests.compare.scenarios import map_text

MEMORY, SECONDS = 3 << 30, 20
EDGES = [0, 1, 2, 0x7F, 0x80, 0xFF, 0x7FFF, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**63 - 1, 2**64 - 1]
JSON_VALUES = [b"null", b"-1", b"1e999", b"[]", b"{}", b'"x"', b"true", b"99999999999999999999", b"[[]]", b"0.5"]
PATTERNS = [
    'Relu(BiasAdd(Conv2D(_, w := Const(2 <= ndim <= 4, min < 0), padding="SAME" | re("V.*"), strides=[1, ...]), _))',
    "(x := _) & Feeds(_({x, ~Input[0], ...})) | Through(Relu | BiasAdd, Upstream(near(1.5) | [1, 2]))",
    'NodeWith(Op("Mean"), Name("pool"), Inputs(Out(0, _), ConstantValue([1, 2])), CtrlDeps(), Attr("T", "float32"))',
    '_(attr["keep_dims"] != True, None, Filter=[Const, ...], shape=[_, nan], device="") & ~Output # note',
]
PIECES = [
    *"()[]{},.=:|&~<>!\"'\\#\n -_1xé\0",
    "...",
    ":=",
    "None",
    "Const",
    "re(",
    "1e999",
    "2j",
    "lambda",
    "f'{",
    "b''",
    "value",
]
FORMULAS = [
    'transpose("conv.weight", (2, 3, 1, 0))[::-1, ..., None][..., 0] * sqrt("norm.running_var" + 1e-5) ** -1',
    'concat("{layer}.weight".T[1:], zeros((1, 1)) @ take("{layer}.weight".T, (0,), axis=0), axis=0)',
    'reshape(stack("head.bias", -"head.bias", axis=-1), (2, -1))[0] / sum(clip("head.weight", -1, inf), axis=1)',
]
FORMULA_PIECES = [*PIECES, "@", "**", "*", ".T", "0", "-1", "99999999999", "axis=", "[None]", "[::-1]", "nan"]


class _AnyChecksum(int):
    """Otherwise no mutation would get past a checkpoint's checksums."""

    def __eq__(self, other):
        return True

    def __ne__(self, other):
        return False

    __hash__ = None


def write_seeds(folder):
    for source in (EXAMPLES / "checkpoint", FIXTURES / "paddle"):
        shutil.copytree(source, folder / source.name)
    names = ("net.pb", "pipeline.pb", "net.onnx", "net_int8.onnx", "net_int8.tflite", "net.safetensors")
    lists = message_class("tensorflow.Graph")()
    for dtype, field in (
        ("INT32", "int_val: [1, -2]"),
        ("STRING", 'string_val: "ab"'),
        ("HALF", f"half_val: {[15360] * 600}"),
    ):
        text_format.Merge(
            files.text_const(
                dtype, f"dtype: DT_{dtype} tensor_shape {{ dim {{ size: 3 }} dim {{ size: 300 }} }} {field}"
            ),
            lists,
        )
    vocabulary = struct.pack("<IQ", 8, 2) + files.gguf_text("a") + files.gguf_text("bc")
    blocks = [("a", (2, 32), 8, bytes(range(68))), ("b", (256,), 12, bytes(range(144))), ("c", (3,), 0, bytes(12))]
    made = {
        **{name: (EXAMPLES / name).read_bytes() for name in names},
        **{path.name: path.read_bytes() for path in FIXTURES.glob("forms/*.*")},
        "lists.pb": lists.SerializeToString(),
        "text.pbtxt": text_format.MessageToString(
            files.graph(files.const("c", [1, 2]), ("r", "Relu", ["c:0", "^c"]))
        ).encode(),
        "blocks.gguf": files.gguf_file(
            blocks, [("general.alignment", 4, struct.pack("<I", 32)), ("tokens", 9, vocabulary)]
        ),
        "index.json": json.dumps({"weight_map": {"head.bias": "net.safetensors"}}).encode(),
        "array.npy": files.saved_by(np.save, np.asfortranarray([["ab", "c"], ["d", ""]])),
        "stored.npz": files.saved_by(np.savez, w=files.normal(2, 3)),
        "deflated.npz": files.saved_by(np.savez_compressed, w=files.normal(2, 3)),
    }
    for name, content in made.items():
        (folder / name).write_bytes(content)
    for module in pkgutil.iter_modules(fuzz_seeds.__path__):
        (folder / module.name).mkdir()
        importlib.import_module(f"tests.fuzz_seeds.{module.name}").write(folder / module.name)
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != "expected.json")
    return sorted(path for path in paths if re.search(os.environ.get("FUZZ_ONLY", ""), str(path.relative_to(folder))))


def model_of(path):
    """The weights of a Core ML package open only as a part of it."""
    return next((folder for folder in path.parents if folder.suffix == ".mlpackage"), path)


def mutated(rng, original):
    data = bytearray(original)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        at = rng.randrange(len(data) + 1) if rng.random() < 0.7 else rng.randrange(min(len(data), 200) + 1)
        match rng.randrange(8):
            case 0 | 1:
                data[at : at + 1] = [rng.randrange(256)]
            case 2 | 3:
                data[at : at + 1] = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
            case 4 | 5:
                width = rng.choice([1, 2, 4, 8])
                at -= at % width
                data[at : at + width] = (rng.choice(EDGES) % 256**width).to_bytes(width, "little")
            case 6:
                start = data.find(b":", at) + 1
                data[start : max(start, data.find(b",", start))] = rng.choice(JSON_VALUES)
            case _:
                other = rng.randrange(len(data) + 1)
                data[at : rng.choice([at, at + 4, at + 30, len(data)])] = data[other : other + rng.randrange(20)]
    return bytes(data)


def exercise_model(path, original):
    with mltool.load(path) as model:
        inspector, inspections = Inspector(30, None, True, True, True, False), []
        for tensor in model.constants:
            try:
                inspections.append(inspector.inspect(tensor))
            except mltool.MltoolError:
                continue  # The other tensors are still worth trying.
        summary, diff = mltool.summarize(model), diff_constants(model, original, Options(allow_converted=True))
        reports = [
            tensors.details(inspections, len(inspections)),
            *summaries.summary_report(summary),
            *diffs.diff_report(diff),
            diff_verdict.verdict(diff),
        ]
        reports += [block for chain in mltool.readers(model) for block in pipelines.chain_report(chain)]
        as_text([*reports, *summaries.contents_report(summary, Contents(model))], "")
        everything = select(model, ())
        shown = [metadata.metadata_table(model.metadata, 30, None), nodes.node_table(everything.nodes)]
        shown += [*nodes.nodes_on_screen(everything, show_all=True)]
        as_text([*shown, *summaries.modules_report(summary, by_module(model), "")], "")
        list(dot_lines(everything, model.metadata))
        ops_in_use(model)
        surveyed = survey(original, model, Options())
        as_text(changes.changes_report(surveyed), "")
        list(changes_dot.dot_lines(surveyed, show_all=False))
        mltool.match("_(ndim > 9) | _(_, Const(1)) | Output", model)
        mltool.check(model, fits="float16")


def mutated_text(rng, texts, pieces):
    text = rng.choice(texts)
    for _ in range(rng.choice([1, 1, 2, 3])):
        at, donor = rng.randrange(len(text) + 1), rng.choice(texts)
        piece = rng.choice(
            [rng.choice(pieces), "", donor[(start := rng.randrange(len(donor))) : start + rng.randrange(20)]]
        )
        text = text[:at] + piece + text[at + rng.choice([0, 1, 1, 5]) :]
    return text


def exercise_map(rng, path):
    """Most mutations go into a formula, since few would get past TOML otherwise."""
    if rng.random() < 0.3:
        path.write_bytes(mutated(rng, (EXAMPLES / "port.toml").read_bytes()))
    else:
        formula = mutated_text(rng, FORMULAS, FORMULA_PIECES)
        actual = "{layer}/w" if "{layer}" in formula else rng.choice(["conv/k", "head/b"])
        path.write_text(map_text({actual: formula}), "utf-8")
    with mltool.load(EXAMPLES / "net.safetensors") as source, mltool.load(EXAMPLES / "port.npz") as port:
        diff = diff_constants(source, port, Options(allow_converted=True, map=str(path)))
        as_text([*diffs.diff_report(diff, show_all=True), diff_verdict.verdict(diff)], "")


def exercise_pattern(rng, model):
    text = mutated_text(rng, PATTERNS, PIECES)
    query = compile_pattern(text)
    trees = [matches.match_tree(matched_tree(query.pattern, match)) for match in mltool.match(text, model)[:2]]
    as_text(trees or matches.no_match(query, diagnose(query, model)), "")


def time_is_up(*_):
    raise TimeoutError(f"no answer in {SECONDS} s")


def set_alarm(seconds):
    if sys.platform != "win32":
        signal.signal(signal.SIGALRM, time_is_up)
        signal.alarm(seconds)


def cap_memory():
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))


def fuzz(runs, first_seed, folder):
    seeds = write_seeds(folder / "mutated")
    originals = [mltool.load(model_of(path)) for path in write_seeds(folder / "original")]
    graph, endings, faults = mltool.load(EXAMPLES / "net.pb"), Counter(), set()
    for seed in range(first_seed, first_seed + runs):
        rng = random.Random(seed)
        index = rng.randrange(len(seeds) + (0 if "FUZZ_ONLY" in os.environ else 7))
        path = seeds[index] if index < len(seeds) else None
        content = path and path.read_bytes()
        set_alarm(SECONDS)
        try:
            if path:
                path.write_bytes(mutated(rng, content))
                exercise_model(model_of(path), originals[index])
            elif index < len(seeds) + 4:
                exercise_pattern(rng, graph)
            else:
                exercise_map(rng, folder / "map.toml")
            endings["answered"] += 1
        except mltool.MltoolError:
            endings["refused"] += 1
        except Exception as error:
            endings["faults"] += 1
            if (place := traceback.format_tb(error.__traceback__)[-1]) not in faults:
                faults.add(place)
                print(
                    f"seed {seed}, {path.name if path else 'pattern or map'}:",
                    *traceback.format_exception(error, limit=-3),
                    flush=True,
                )
        finally:
            set_alarm(0)
            if path:
                path.write_bytes(content)
    return endings


if __name__ == "__main__":
    cap_memory()
    warnings.simplefilter("error")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        mock.patch("mltool.formats.tensorflow.table.masked_crc", return_value=_AnyChecksum()),
    ):
        endings = fuzz(int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0, Path(scratch))
    print(json.dumps(endings))
    sys.exit(bool(endings["faults"]))
