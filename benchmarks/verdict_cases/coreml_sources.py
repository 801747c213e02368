"""A torch model as the files that `torch.save` writes. Each function gives the prefix that its weights have there."""

import copy
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn


def save_state_dict(model: nn.Module, inputs: Sequence[torch.Tensor], path: Path) -> str:
    torch.save(model.state_dict(), path)
    return ""


def save_checkpoint(model: nn.Module, inputs: Sequence[torch.Tensor], path: Path) -> str:
    """As a trainer leaves it: compiled, in a data-parallel wrapper, and with the optimizer's moments."""
    trained = copy.deepcopy(model)
    optimizer = torch.optim.AdamW(trained.parameters(), lr=0)  # A step fills its state, and moves no weight.
    loss = trained(*inputs).square().mean()
    loss.backward()
    optimizer.step()
    checkpoint = {
        "epoch": 3,
        "state_dict": nn.DataParallel(torch.compile(trained, backend="eager")).state_dict(),
        "optimizer": optimizer.state_dict(),
        "loss": loss.detach(),
        "rng_state": torch.get_rng_state(),
    }
    torch.save(checkpoint, path)
    return "state_dict.module._orig_mod."


PICKLES = {"state dict": save_state_dict, "checkpoint": save_checkpoint}
