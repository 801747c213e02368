"""From a torch model to ONNX, by both exporters, and from there through a seeded choice of tools."""

import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxscript  # noqa: F401  The exporter would import it anew for each architecture.
import torch
from torch import nn

from verdict_cases import torch_weights
from verdict_cases.architectures import Architecture
from verdict_cases.onnx_file import OnnxFile
from verdict_cases.onnx_tools import FLOAT_TOOLS, QUANTIZERS, TRANSFORMER_OPTIMIZER, Export, Tool
from verdict_cases.recording import FLOAT32, Recorder, Source
from verdict_cases.torch_models import Wrapper, make_inputs, make_model

BATCH = 2
TOOLS_OF_EACH_KIND = 2


def export_torchscript(model: nn.Module, inputs: dict[str, torch.Tensor], free_sizes: bool, path: Path) -> None:
    axes = {}
    if free_sizes:
        for name, tensor in inputs.items():
            axes[name] = {0: "batch"}
            if not tensor.is_floating_point():
                axes[name][1] = f"{name}_length"
    torch.onnx.export(model, tuple(inputs.values()), path, input_names=list(inputs), dynamic_axes=axes, dynamo=False)


def export_dynamo(model: nn.Module, inputs: dict[str, torch.Tensor], free_sizes: bool, path: Path) -> None:
    arguments = tuple(inputs.values())
    shapes = None
    if free_sizes:
        collection = torch.export.ShapesCollection()
        for tensor in arguments:
            collection[tensor] = {0: torch.export.Dim.AUTO}
        shapes = collection.dynamic_shapes(model, arguments)
    torch.onnx.export(model, arguments, path, input_names=list(inputs), dynamic_shapes=shapes, dynamo=True)


# Each with the share of its exports that have free sizes.
EXPORTERS = {"torchscript": (export_torchscript, 0.5), "dynamo": (export_dynamo, 0.25)}


def as_arrays(inputs: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in inputs.items()}


def save_source(model: nn.Module, inputs: dict[str, torch.Tensor], folder: Path) -> Source:
    arguments = tuple(inputs.values())
    output = model(*arguments).detach().numpy()
    if not np.isfinite(output).all() or not output.any():
        raise ValueError("the framework's output is not finite, or is all zeros")
    return Source(
        torch_weights.save(model, folder),
        as_arrays(inputs),
        output,
        has_graph=False,
        exclude=torch_weights.dropped_weights(model, arguments),
        single_weights=[each.item() for each in torch_weights.float_weights(model) if each.numel() == 1],
    )


def convert(architecture: Architecture, manifest: Path) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(architecture.random("weights").getrandbits(32))
    model = make_model(architecture).eval()
    if not architecture.untrained:
        torch_weights.randomize(model, tuple(make_inputs(architecture, 16).values()))
    inputs = make_inputs(architecture, BATCH)
    examples = [as_arrays(inputs), *(as_arrays(make_inputs(architecture, BATCH)) for _ in range(3))]
    recorder = Recorder(architecture, manifest, save_source(model, inputs, manifest.parent), OnnxFile)

    choices = architecture.random("exports")
    if architecture.family == "transformers" and choices.random() < 0.5:
        model = Wrapper(model).eval()
    exports = []
    for name, (export, share_of_free_sizes) in EXPORTERS.items():
        path = manifest.parent / f"{name}.onnx"
        write = partial(export, model, inputs, choices.random() < share_of_free_sizes)
        if recorder.record(name, path, write, FLOAT32, export=None):
            exports.append(Export(path, examples, architecture.fusions))
    if not exports:
        return
    if architecture.fusions:
        apply_tools([TRANSFORMER_OPTIMIZER], exports, recorder, choices)
    apply_tools(FLOAT_TOOLS, exports, recorder, architecture.random("float tools"))
    apply_tools(QUANTIZERS, exports, recorder, architecture.random("quantizers"))


def apply_tools(tools: Sequence[Tool], exports: list[Export], recorder: Recorder, choices: random.Random) -> None:
    """Where a tool fails, the next one takes its place."""
    faithful = 0
    for tool in choices.sample(tools, len(tools)):
        export = choices.choice(exports)
        path = export.path.with_stem(f"{export.path.stem}.{tool.name}")
        if recorder.record(tool.name, path, partial(tool.write, export), tool.precision, export.path):
            faithful += 1
        if faithful == TOOLS_OF_EACH_KIND:
            return
