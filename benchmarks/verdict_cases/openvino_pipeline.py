"""From a torch model to OpenVINO, directly and through ONNX, and from there through a seeded choice of NNCF's modes."""

import os

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

from dataclasses import replace
from functools import partial
from pathlib import Path

import nncf
import numpy as np
import openvino as ov
import torch
from torch import nn

from verdict_cases import torch_weights
from verdict_cases.architectures import Architecture
from verdict_cases.openvino_file import OpenVinoFile
from verdict_cases.recording import FLOAT16, FLOAT32, INT4_WEIGHTS, INT8, INT8_WEIGHTS, Recorder
from verdict_cases.torch_models import make_inputs, make_model
from verdict_cases.torch_pipeline import BATCH, as_arrays, export_torchscript, save_source

COMPRESSIONS_FOR_EACH = 3
GROUP_SIZE = 16


class OpenVinoRecorder(Recorder):
    """A model is two files."""

    def save(self, file: OpenVinoFile, path: Path) -> None:
        file.save(path)


def from_torch(model: nn.Module, inputs: dict[str, torch.Tensor], to_float16: bool, path: Path) -> None:
    ov.save_model(ov.convert_model(model, example_input=tuple(inputs.values())), path, to_float16)


def from_onnx(model: nn.Module, inputs: dict[str, torch.Tensor], to_float16: bool, path: Path) -> None:
    export = path.with_name("export.onnx")
    export_torchscript(model, inputs, False, export)
    ov.save_model(ov.convert_model(export), path, to_float16)


def compress_weights(mode: str, model: ov.Model, examples: list[list[np.ndarray]]) -> ov.Model:
    if mode.startswith("int8"):
        return nncf.compress_weights(model, mode=nncf.CompressWeightsMode(mode))
    # A layer whose width is no multiple of the group's is left as it is.
    advanced = nncf.AdvancedCompressionParameters(group_size_fallback_mode=nncf.GroupSizeFallbackMode.IGNORE)
    return nncf.compress_weights(
        model, mode=nncf.CompressWeightsMode(mode), group_size=GROUP_SIZE, advanced_parameters=advanced
    )


def quantize(model: ov.Model, examples: list[list[np.ndarray]]) -> ov.Model:
    """Without the correction of biases, which moves them on purpose."""
    advanced = nncf.AdvancedQuantizationParameters(disable_bias_correction=True)
    return nncf.quantize(model, nncf.Dataset(examples), subset_size=len(examples), advanced_parameters=advanced)


COMPRESSIONS = {
    **{mode: (partial(compress_weights, mode), INT8_WEIGHTS) for mode in ("int8_asym", "int8_sym")},
    **{mode: (partial(compress_weights, mode), INT4_WEIGHTS) for mode in ("int4_asym", "int4_sym", "nf4")},
    "fake_quantize": (quantize, INT8),
}


def write_compressed(name: str, export: Path, examples: list[list[np.ndarray]], path: Path) -> None:
    compress, _ = COMPRESSIONS[name]
    ov.save_model(compress(ov.Core().read_model(export), examples), path)


def convert(row: Architecture, manifest: Path) -> None:
    architecture, folder = row.settings["source"], manifest.parent
    torch.set_num_threads(1)
    torch.manual_seed(row.random("weights").getrandbits(32))
    model = make_model(architecture).eval()
    torch_weights.randomize(model, tuple(make_inputs(architecture, 16).values()))
    inputs = make_inputs(architecture, BATCH)
    source = save_source(model, inputs, folder)
    if row.settings["pickled"]:
        torch.save(model.state_dict(), folder / "source.pt")
        source = replace(source, path=folder / "source.pt")
    recorder = OpenVinoRecorder(row, manifest, source, OpenVinoFile)

    exports = []
    for name, write in {"torch": from_torch, "onnx": from_onnx}.items():
        to_float16 = row.random(f"{name}/float16").random() < 0.5
        conversion = f"openvino_{name}_{'float16' if to_float16 else 'float32'}"
        path = folder / f"{conversion}.xml"
        export = folder / "export.onnx" if name == "onnx" else None
        precision = FLOAT16 if to_float16 else FLOAT32
        if recorder.record(conversion, path, partial(write, model, inputs, to_float16), precision, export):
            exports.append(path)
    if not exports:
        return
    examples = [inputs, *(make_inputs(architecture, BATCH) for _ in range(3))]
    arrays = [list(as_arrays(each).values()) for each in examples]
    choices = row.random("compressions")
    for name in choices.sample(list(COMPRESSIONS), COMPRESSIONS_FOR_EACH):
        export = choices.choice(exports)
        write = partial(write_compressed, name, export, arrays)
        recorder.record(f"nncf_{name}", export.with_stem(f"{export.stem}.{name}"), write, COMPRESSIONS[name][1], export)
