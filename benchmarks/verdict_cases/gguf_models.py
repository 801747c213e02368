"""Make the Hugging Face folder of a language model, and find what transformers computes with it."""

import copy
import json
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from transformers.models.t5.modeling_t5 import T5Attention
from transformers.pytorch_utils import Conv1D

from verdict_cases import torch_weights
from verdict_cases.architectures import Architecture
from verdict_cases.gguf_tokenizers import TOKENIZERS, VOCABULARY
from verdict_cases.recording import Source

LENGTH = 48
# Each of these is set in the configs that have it.
SMALL_CONFIG = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "num_experts": 4,
    "num_local_experts": 4,
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 96,
    "n_group": 1,
    "topk_group": 1,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "cls_token_id": 1,
    "sep_token_id": 2,
}


def small_config(config_class: type, settings: dict[str, Any]) -> transformers.PreTrainedConfig:
    settings = copy.deepcopy(settings)
    if "text_config" in settings:
        text = small_config(config_class.sub_configs["text_config"], settings.pop("text_config"))
        return config_class(text_config=text, **settings)
    defaults = config_class()
    config = {key: value for key, value in SMALL_CONFIG.items() if hasattr(defaults, key)} | settings
    if "head_dim" in defaults.to_dict():
        config.setdefault("head_dim", config["hidden_size"] // SMALL_CONFIG["num_attention_heads"])
    return config_class(**{config_class.attribute_map.get(key, key): value for key, value in config.items()})


@torch.no_grad()
def randomize(model: transformers.PreTrainedModel) -> None:
    """Matrices keep the size of their input. The others move from where they start, which is 0 for Gemma's norms."""
    # Large embeddings keep the layers from amplifying errors. As a head too, they would only predict their own token.
    embedding_size = 0.1 if getattr(model.config, "tie_word_embeddings", False) else 0.7
    saved = {id(weight) for weight in torch_weights.float_weights(model)}
    for module in model.modules():
        for name, weight in (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)):
            if id(weight) not in saved:
                continue
            saved.remove(id(weight))
            if isinstance(module, nn.Embedding):
                weight.normal_(0, embedding_size)
            elif weight.ndim == 1 or name == "A_log" or name.endswith("bias"):
                weight.add_(torch.empty_like(weight).uniform_(-0.35, 0.35))
            else:
                weight.normal_(0, count_inputs(module, weight) ** -0.5)
    for module in model.modules():
        # T5 does not divide by the root of a head's size, so its attention would be all or nothing.
        if isinstance(module, T5Attention):
            module.q.weight.mul_(module.key_value_proj_dim**-0.5)


def count_inputs(module: nn.Module, weight: torch.Tensor) -> int:
    if isinstance(module, Conv1D):
        return weight.shape[0]
    if isinstance(module, nn.Conv1d | nn.Conv2d):
        return weight[0].numel()
    return weight.shape[-1]


def take_tokens(model: transformers.PreTrainedModel) -> None:
    """Make it a function from one sequence to its logits, or to its last states if it has no head."""
    forward_by_name = model.forward

    def forward(tokens: torch.Tensor) -> torch.Tensor:
        inputs = {"input_ids": tokens[None], "use_cache": False}
        if model.config.is_encoder_decoder:
            inputs["decoder_input_ids"] = tokens[None]
        return forward_by_name(**inputs)[0][0]

    model.forward = forward


def save_source(architecture: Architecture, folder: Path) -> Source:
    """The output is computed in float32, from the weights as they were saved."""
    model_class = getattr(transformers, architecture.maker)
    model = model_class(small_config(model_class.config_class, architecture.settings))
    randomize(model)
    path = torch_weights.save(model.to(getattr(torch, architecture.dtype)), folder)
    model = model_class.from_pretrained(path, dtype=torch.float32, attn_implementation="eager")
    TOKENIZERS[architecture.inputs](path)
    if architecture.published:
        config = path / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | architecture.published, indent=2))
    take_tokens(model)
    tokens = torch.randint(8, VOCABULARY, (LENGTH,))
    output = model(tokens).detach().numpy()
    exclude = torch_weights.dropped_weights(model, (tokens,))
    return Source(path, {"tokens": tokens.numpy()}, output, has_graph=False, exclude=exclude)
