"""Give a torch model weights that look trained, save them, and find those that its output does not depend on."""

import glob
import tempfile
from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

KERNEL_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d)
BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


@torch.no_grad()
def randomize(model: nn.Module, inputs: Sequence[torch.Tensor]) -> None:
    """Leave no weight constant, and none so small that its layer has no effect."""
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if parameter.requires_grad:  # The others are fixed tables, such as sinusoids.
                randomize_parameter(module, name, parameter)
    set_batch_statistics(model, inputs)


def randomize_parameter(module: nn.Module, name: str, parameter: torch.Tensor) -> None:
    is_constant = parameter.min() == parameter.max()
    if isinstance(module, KERNEL_LAYERS) and name == "weight":
        parameter.normal_(0, parameter[0].numel() ** -0.5)
    elif isinstance(module, BATCH_NORMS) and name == "weight":
        parameter.uniform_(0.6, 1.4)  # MobileViT and RepVGG start these random and small.
    elif is_constant and (parameter.any() or name == "weight"):
        parameter.uniform_(0.6, 1.4)  # A norm's weight or a layer scale.
    elif is_constant or parameter.std() < 0.05:
        parameter.normal_(0, 0.2)
    elif name == "original0":
        parameter.mul_(torch.empty_like(parameter).uniform_(0.6, 1.4))  # Weight norm starts by changing nothing.


def set_batch_statistics(model: nn.Module, inputs: Sequence[torch.Tensor]) -> None:
    """Statistics near the true ones keep the signal alive in a deep network."""

    def measure(norm: nn.Module, arguments: tuple[torch.Tensor, ...]) -> None:
        channels = arguments[0].transpose(0, 1).flatten(1)
        variance = (channels.var(dim=1) + 0.1) * torch.empty_like(norm.running_var).uniform_(1, 2)
        norm.running_var.copy_(variance)
        norm.running_mean.copy_(channels.mean(dim=1) + 0.2 * variance.sqrt() * torch.randn_like(variance))

    hooks = [each.register_forward_pre_hook(measure) for each in model.modules() if isinstance(each, BATCH_NORMS)]
    model(*inputs)
    for hook in hooks:
        hook.remove()


def save(model: nn.Module, folder: Path) -> Path:
    if hasattr(model, "save_pretrained"):
        model.save_pretrained(folder / "source")
        return folder / "source"
    safetensors.torch.save_file(model.state_dict(), folder / "source.safetensors")
    return folder / "source.safetensors"


def float_weights(model: nn.Module) -> list[torch.Tensor]:
    """Parameters and saved buffers. One that is tied comes once."""
    weights = {id(tensor): tensor for tensor in model.state_dict(keep_vars=True).values()}
    return [tensor for tensor in weights.values() if tensor.is_floating_point()]


def clear_caches(model: nn.Module) -> None:
    """In eval mode, LeViT and its kin keep what they derive from their attention biases, until the mode changes."""
    model.train()
    model.eval()


@torch.no_grad()
def dropped_weights(model: nn.Module, inputs: Sequence[torch.Tensor]) -> list[str]:
    """Globs for the saved weights that can be NaN without changing the output.

    A NaN spreads from a weight that is computed with, even if its value cancels or is multiplied by zero.
    """
    output = model(*inputs)
    dropped = []
    for weight in float_weights(model):
        values = weight.clone()
        weight.fill_(torch.nan)
        clear_caches(model)
        if torch.equal(model(*inputs), output):
            dropped.append((weight, values))
        else:
            weight.copy_(values)
    # transformers may save a weight under another name than it holds it by, so the NaNs are looked for in a file.
    with tempfile.TemporaryDirectory() as folder:
        save(model, Path(folder))
        saved = safetensors.torch.load_file(next(Path(folder).rglob("*.safetensors")))
        names = [name for name, tensor in saved.items() if tensor.isnan().all()]
    for weight, values in dropped:
        weight.copy_(values)
    clear_caches(model)
    return sorted(map(glob.escape, names))
