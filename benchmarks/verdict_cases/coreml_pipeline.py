"""From a torch model to Core ML: ML programs in float32 and float16, compressed ones, and the older NeuralNetwork.

Apple's runtime does not run on Linux, so no result is run here. What coremltools makes of the source is taken to be
faithful. A fault is planted in the torch model, torch says whether it moves the output, and that model is converted.
Where the source is a PyTorch file, its release as safetensors is one more conversion.
"""

import copy
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from unittest import mock

import coremltools as ct
import coremltools.optimize.coreml as compression
import numpy as np
import safetensors.torch
import torch
from coremltools.converters.mil import Builder, register_torch_op
from coremltools.converters.mil.frontend.torch import ops as torch_ops
from coremltools.models.neural_network.quantization_utils import quantize_weights
from torch import nn

from verdict_cases import torch_weights
from verdict_cases.architectures import Architecture
from verdict_cases.batches.coreml import source_of
from verdict_cases.coreml_sources import PICKLES
from verdict_cases.manifest import Case, append_case
from verdict_cases.recording import first_line, relative_error
from verdict_cases.torch_models import make_inputs, make_model

LEAST_BREAKAGE = 0.02  # The relative L2 error of the output, from which a fault counts.
LEAST_COMPRESSED = 256  # Elements. The default would leave most weights of these small models alone.
CONVERSIONS_FOR_EACH = 4
CONVERSIONS_FOR_A_PICKLE = 2
FAULTS_FOR_EACH = 2

Inputs = dict[str, torch.Tensor]


class AnyInt(int):
    """coremltools 9 calls `int` on an array of one element, which numpy no longer allows."""

    def __new__(cls, value: object) -> int:
        return int(np.asarray(value).item())


def cast_leniently(context: object, node: object, dtype: type, name: str, cast: Callable = torch_ops._cast) -> None:
    cast(context, node, AnyInt if dtype is int else dtype, name)


@register_torch_op
def new_ones(context: object, node: object) -> None:
    """transformers starts a mask from a single True, with an op that coremltools 9 lacks."""
    context.add(Builder.const(val=True, name=node.name))


@mock.patch.object(torch_ops, "_cast", cast_leniently)
def converted(model: nn.Module, inputs: Inputs, **options: object) -> ct.models.MLModel:
    traced = torch.jit.trace(model, tuple(inputs.values()), check_trace=False)
    types = [
        ct.TensorType(name, tensor.shape, dtype=np.float32 if tensor.is_floating_point() else np.int32)
        for name, tensor in inputs.items()
    ]
    return ct.convert(traced, inputs=types, skip_model_load=True, **options)


def linear(**settings: object) -> Callable:
    config = compression.OpLinearQuantizerConfig(weight_threshold=LEAST_COMPRESSED, **settings)
    return lambda model: compression.linear_quantize_weights(model, compression.OptimizationConfig(config))


def palette(bits: int) -> Callable:
    config = compression.OpPalettizerConfig("kmeans", bits, weight_threshold=LEAST_COMPRESSED)
    return lambda model: compression.palettize_weights(model, compression.OptimizationConfig(config))


@dataclass(frozen=True)
class Conversion:
    """The options of `ct.convert`, and what is done to its result."""

    name: str
    options: dict[str, object]
    compress: Callable = lambda model: model
    rel_l2: float = 0.0  # What the user has to allow.

    @property
    def ending(self) -> str:
        return ".mlmodel" if self.options.get("convert_to") == "neuralnetwork" else ".mlpackage"

    def write(self, model: nn.Module, inputs: Inputs, path: Path) -> None:
        result = self.compress(converted(model, inputs, **self.options))
        if isinstance(result, ct.models.MLModel):
            result.save(str(path))
        else:
            ct.utils.save_spec(result, str(path))  # Without a runtime, the older quantizer gives only the message.


class Release:
    """The weights alone, as a model is published."""

    name, ending, rel_l2 = "safetensors", ".safetensors", 0.0

    def write(self, model: nn.Module, inputs: Inputs, path: Path) -> None:
        safetensors.torch.save_file(model.state_dict(), path)


IOS16 = {"minimum_deployment_target": ct.target.iOS16}
IOS18 = {"minimum_deployment_target": ct.target.iOS18}
NETWORK = {"convert_to": "neuralnetwork"}
CONVERSIONS = (
    Conversion("float16", IOS16),
    Conversion("float32", {**IOS18, "compute_precision": ct.precision.FLOAT32}),
    Conversion("int8", IOS16, linear()),
    Conversion("uint8", IOS16, linear(mode="linear", dtype="uint8")),
    Conversion("int4_blocks", IOS18, linear(dtype="int4", granularity="per_block", block_size=16)),
    Conversion("palette6", IOS18, palette(6), rel_l2=0.05),
    Conversion("network", NETWORK),
    Conversion("network8", NETWORK, lambda model: quantize_weights(model, 8)),
)


def exchange(weights: list[torch.Tensor], choices: Random) -> None:
    pairs = [(a, b) for at, a in enumerate(weights) for b in weights[:at] if a.shape == b.shape and a.ndim > 1]
    first, second = choices.choice(pairs)
    values = first.clone()
    first.copy_(second)
    second.copy_(values)


def transpose(weights: list[torch.Tensor], choices: Random) -> None:
    weight = choices.choice([each for each in weights if each.ndim > 1 and each.shape[0] == each.shape[1]])
    weight.copy_(weight.transpose(0, 1).clone())


def rescale(weights: list[torch.Tensor], choices: Random) -> None:
    choices.choice(weights).mul_(1.5)


def zero_vector(weights: list[torch.Tensor], choices: Random) -> None:
    choices.choice([each for each in weights if each.ndim == 1]).zero_()


def roll_rows(weights: list[torch.Tensor], choices: Random) -> None:
    weight = choices.choice([each for each in weights if each.ndim > 1])
    weight.copy_(weight.roll(1, 0))


FAULTS = (exchange, transpose, rescale, zero_vector, roll_rows)


@torch.no_grad()
def plant_faults(model: nn.Module, inputs: Inputs, choices: Random) -> Iterator[tuple[str, list[str], float]]:
    """Each fault's name, the weights that it changed and the output's error. The model is mended after each."""
    output, sound = model(*inputs.values()).numpy(), copy.deepcopy(model.state_dict())
    found = 0
    for fault in choices.sample(FAULTS, len(FAULTS)):
        try:
            fault(list(model.parameters()), choices)
        except IndexError:
            continue  # No weight suits this fault.
        error = relative_error(model(*inputs.values()).numpy(), output)
        if error >= LEAST_BREAKAGE:
            found += 1
            touched = [name for name, values in model.state_dict().items() if not values.equal(sound[name])]
            yield fault.__name__, touched, error
        model.load_state_dict(sound)
        if found == FAULTS_FOR_EACH:
            return


def convert(architecture: Architecture, manifest: Path) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(architecture.random("weights").getrandbits(32))
    source, folder, name = source_of(architecture), manifest.parent, architecture.name
    model = make_model(source).eval()
    torch_weights.randomize(model, tuple(make_inputs(source, 16).values()))
    inputs = make_inputs(source, 1)
    exclude = torch_weights.dropped_weights(model, tuple(inputs.values()))
    conversions = architecture.random("conversions").sample(CONVERSIONS, CONVERSIONS_FOR_EACH)
    if saved_as := architecture.settings["saved_as"]:
        expected, origin = folder / "source.pt", f"PyTorch {saved_as} to "
        prefix = PICKLES[saved_as](model, tuple(inputs.values()), expected)
        exclude = [prefix + each for each in exclude]
        conversions = [Release(), *conversions[:CONVERSIONS_FOR_A_PICKLE]]
    else:
        expected, origin, prefix = torch_weights.save(model, folder), "", ""

    for conversion in conversions:
        case = Case(f"{name}/{conversion.name}", name, origin + conversion.name, "skipped")
        path = folder / f"{conversion.name}{conversion.ending}"
        try:
            conversion.write(model, inputs, path)
        except Exception as failure:
            traceback.print_exc()
            append_case(manifest, replace(case, reason=first_line(failure)))
            continue
        case = replace(case, expected=f"{name}/{expected.name}", exclude=exclude, rel_l2=conversion.rel_l2)
        append_case(manifest, replace(case, truth="faithful", actual=f"{name}/{path.name}"))
        for fault, touched, error in plant_faults(model, inputs, architecture.random(f"{conversion.name}/faults")):
            faulty = path.with_stem(f"{path.stem}.{fault}")
            conversion.write(model, inputs, faulty)
            sources = [prefix + each for each in touched]
            truth = replace(case, id=f"{case.id}:{fault}", truth="broken", unfaulted=case.id, fault=fault)
            append_case(manifest, replace(truth, actual=f"{name}/{faulty.name}", error=error, touched_sources=sources))
