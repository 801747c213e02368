"""The obvious scripts for language models: python benchmarks/torch_peers.py TASK ARGUMENTS. Each prints JSON lines."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors import safe_open


def tensors_in(folder: str) -> Iterator[tuple[str, torch.Tensor]]:
    """One at a time, so that the script can read a model that is larger than memory."""
    for path in sorted(Path(folder).glob("*.safetensors")):
        with safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118
                yield name, file.get_tensor(name).float()


def print_errors(name: str, expected: torch.Tensor, actual: torch.Tensor) -> None:
    error = actual - expected
    row = {"expected": name, "max_abs": error.abs().max().item(), "rel_l2": (error.norm() / expected.norm()).item()}
    print(json.dumps(row))


def diff(expected_folder: str, actual_folder: str) -> None:
    for (name, expected), (_, actual) in zip(tensors_in(expected_folder), tensors_in(actual_folder), strict=True):
        print_errors(name, expected, actual)


def diff_gguf(folder: str, path: str) -> None:
    import gguf

    config = json.loads(Path(folder, "config.json").read_text())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, expected in tensors_in(folder):
        tensor = stored[names.get_name(name, [".weight"])]
        actual = torch.from_numpy(gguf.dequantize(tensor.data, tensor.tensor_type))
        if count := heads.get(name.split(".")[-2]):
            expected = expected.reshape(count, 2, -1, expected.shape[1]).swapaxes(1, 2).reshape(expected.shape)
        print_errors(name, expected, actual)


if __name__ == "__main__":
    {task.__name__: task for task in (diff, diff_gguf)}[sys.argv[1]](*sys.argv[2:])
