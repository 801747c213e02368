"""llama.cpp's converter and programs, from the folders that the environment names."""

import importlib
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from unittest import mock


def named_folder(variable: str, member: str) -> Path:
    folder = os.environ.get(variable)
    if not folder or not Path(folder, member).exists():
        raise SystemExit(f"set {variable} to the folder that has llama.cpp's {member}")
    return Path(folder).resolve()


SOURCES = named_folder("LLAMA_CPP_SOURCES", "convert_hf_to_gguf.py")
PROGRAMS = named_folder("LLAMA_CPP_PROGRAMS", "llama-quantize")
sys.path.insert(0, str(SOURCES))
converter = importlib.import_module("convert_hf_to_gguf")
gguf = converter.gguf  # The converter's own copy.
load_config = converter.ModelBase.load_hparams


def library(name: str) -> Path:
    """A build leaves its libraries beside the programs, and an installation in `lib`."""
    for folder in (PROGRAMS, PROGRAMS.parent / "lib"):
        if (path := folder / f"lib{name}.so").exists():
            return path
    raise SystemExit(f"lib{name}.so is neither in {PROGRAMS} nor in {PROGRAMS.parent / 'lib'}")


def load_whole_config(folder: Path, is_mistral_format: bool) -> dict:
    """The converter reads a config through transformers, which since version 5 drops or rewrites keys that it needs."""
    return load_config(folder, is_mistral_format) | json.loads((folder / "config.json").read_text())


def convert(source: Path, options: Sequence[str], path: Path) -> None:
    """The converter knows pre-tokenizers by a list of hashes, so it is told the name of the made-up one."""
    arguments = [converter.__file__, str(source), "--outfile", str(path), *options]
    with (
        mock.patch.object(sys, "argv", arguments),
        mock.patch("conversion.base.TextModel.get_vocab_base_pre", return_value="gpt-2"),
        mock.patch.object(converter.ModelBase, "load_hparams", staticmethod(load_whole_config)),
    ):
        try:
            converter.main()
        except SystemExit as stop:
            raise RuntimeError(f"the converter ended with status {stop.code}") from stop


def can_fuse_experts(architecture: str) -> bool:
    member = next(member for member, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    return gguf.MODEL_TENSOR.FFN_GATE_UP_EXP in gguf.MODEL_TENSORS[member]


def run_program(name: str, *arguments: object) -> None:
    if status := subprocess.run([PROGRAMS / name, *map(str, arguments)], stdin=subprocess.DEVNULL).returncode:
        raise RuntimeError(f"{name} ended with status {status}")


def measure_importance(model: Path, text: Path, path: Path) -> None:
    run_program("llama-imatrix", "-m", model, "-f", text, "-o", path, "-c", 128, "-b", 128, "--chunks", 4, "-t", 1)


def quantize(model: Path, kind: str, importance: Path | None, path: Path) -> None:
    options = ("--imatrix", importance) if importance else ()
    run_program("llama-quantize", *options, model, path, kind, 1)
