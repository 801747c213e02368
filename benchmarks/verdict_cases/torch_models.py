"""Make the torch model of an architecture, and inputs for it. Each takes tensors by position and returns one."""

import pkgutil

import timm
import torch
import transformers
from torch import nn

from verdict_cases import torch_modules
from verdict_cases.architectures import Architecture

VOCABULARY = 96
UNLIMITED = -1  # XLNet's number of positions, which cannot be set.
# Each of these is set in the configs that have it.
SMALL_CONFIG = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 40,
    "decoder_layers": 1,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 64,
    "decoder_ffn_dim": 64,
    "image_size": 32,
    "patch_size": 8,
    "pad_token_id": 1,
    "bos_token_id": 0,
    "eos_token_id": 2,
    "decoder_start_token_id": 0,
    "use_cache": False,
}


def tokens(batch: int, length: int) -> torch.Tensor:
    return torch.randint(3, VOCABULARY, (batch, length))


def text(batch: int) -> dict[str, torch.Tensor]:
    mask = torch.ones(batch, 12, dtype=torch.int64)
    mask[0, -2:] = 0  # With no padding, a trace may leave the mask out.
    return {"input_ids": tokens(batch, 12), "attention_mask": mask}


def document(batch: int) -> dict[str, torch.Tensor]:
    """Each token has a box, given by its upper left and lower right corners."""
    corners = torch.randint(12, (batch, 12, 2))
    boxes = torch.cat([corners, corners + torch.randint_like(corners, 12)], dim=2)
    return {**text(batch), "bbox": boxes, "pixel_values": torch.randn(batch, 3, 32, 32)}


INPUTS = {
    "text": text,
    "translation": lambda batch: {**text(batch), "decoder_input_ids": tokens(batch, 7)},
    "image": lambda batch: {"pixel_values": torch.randn(batch, 3, 32, 32)},
    "wave": lambda batch: {"input_values": torch.randn(batch, 240)},
    "spectrogram": lambda batch: {"input_values": torch.randn(batch, 48, 32)},
    "transcription": lambda batch: {"input_values": torch.randn(batch, 4000), "decoder_input_ids": tokens(batch, 7)},
    "features": lambda batch: {"input_features": torch.randn(batch, 48, 32)},
    "reading": lambda batch: {"pixel_values": torch.randn(batch, 3, 32, 32), "decoder_input_ids": tokens(batch, 7)},
    "captioning": lambda batch: {"pixel_values": torch.randn(batch, 3, 32, 32), **text(batch)},
    "mel_image": lambda batch: {"input_features": torch.randn(batch, 1, 64, 16)},
    "document": document,
    "dictation": lambda batch: {"input_features": torch.randn(batch, 48, 32), "decoder_input_ids": tokens(batch, 7)},
    "matting": lambda batch: {"pixel_values": torch.randn(batch, 4, 64, 64)},
    "video": lambda batch: {"pixel_values": torch.randn(batch, 4, 3, 32, 32)},
    "series": lambda batch: {"past_values": torch.randn(batch, 48, 3)},
}


class Wrapper(nn.Module):
    """What many users export in place of the model itself. It puts `model.` before every name."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(*inputs)


def make_inputs(architecture: Architecture, batch: int) -> dict[str, torch.Tensor]:
    if architecture.family == "transformers":
        return INPUTS[architecture.inputs](batch)
    return {"x": torch.randn(batch, *architecture.inputs)}


def make_model(architecture: Architecture) -> nn.Module:
    if architecture.family == "transformers":
        return make_transformer(architecture)
    if architecture.family == "torch":
        return getattr(torch_modules, architecture.maker)(**architecture.settings)
    if architecture.maker == "ByobNet":
        blocks = tuple(timm.models.ByoBlockCfg(**block) for block in architecture.settings["blocks"])
        config = timm.models.ByoModelCfg(**{**architecture.settings, "blocks": blocks})
        return timm.models.ByobNet(config, num_classes=10)
    settings = {"num_classes": 10, **architecture.settings}
    for key, value in architecture.settings.items():
        if key.endswith("_layer"):
            settings[key] = pkgutil.resolve_name(f"timm.{value}")
    if timm.is_model(architecture.maker):
        return timm.create_model(architecture.maker, **settings)
    return getattr(timm.models, architecture.maker)(**settings)


def make_transformer(architecture: Architecture) -> nn.Module:
    model_class = getattr(transformers, architecture.maker)
    # A config that joins an encoder and a decoder of any kind cannot be made without them.
    defaults = None if model_class is transformers.VisionEncoderDecoderModel else model_class.config_class()
    small = {key: value for key, value in SMALL_CONFIG.items() if getattr(defaults, key, UNLIMITED) != UNLIMITED}
    model = model_class(model_class.config_class(**{**small, **architecture.settings}))
    names = list(make_inputs(architecture, 1))
    forward_by_name = model.forward

    def forward(*inputs: torch.Tensor) -> torch.Tensor:
        output = forward_by_name(**dict(zip(names, inputs, strict=True)))[0]
        if isinstance(output, tuple):  # MGP-STR has three heads.
            return torch.cat(output, dim=-1)
        return output

    model.forward = forward
    return model
