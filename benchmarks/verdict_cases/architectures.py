"""What a row of `batches` is, and a way to write one for each family."""

import random
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Architecture:
    """How to make one small model. It names its class, so that the table can be read without any framework."""

    name: str
    family: Literal["transformers", "timm", "torch", "keras", "gguf", "keras_file", "openvino", "coreml"]
    maker: str
    # For transformers a key of `torch_models.INPUTS`, for gguf one of `gguf_tokenizers.TOKENIZERS`, else the shape of
    # one example.
    inputs: Any
    settings: dict[str, Any]
    untrained: bool = False  # Keep the initial weights, many of which are equal.
    fusions: str | None = None  # Its model type in onnxruntime's transformer optimizer.
    dtype: str = "float32"  # What a source for gguf is saved as.
    # Keys of published configs that llama.cpp's converter needs, and that transformers no longer writes.
    published: dict[str, Any] | None = None
    flags: tuple[str, ...] = ()  # For that converter.

    def random(self, purpose: str) -> random.Random:
        """Choices that stay the same when other rows, or other choices, are added."""
        return random.Random(f"{self.name}/{purpose}")


def transformer(name, model_class, inputs="text", *, untrained=False, fusions=None, **config) -> Architecture:
    """`config` goes on top of `torch_models.SMALL_CONFIG`."""
    return Architecture(name, "transformers", model_class, inputs, config, untrained, fusions)


def timm(name, maker, *, size=32, untrained=False, **arguments) -> Architecture:
    """`maker` is a registered model, or a class of `timm.models`. A `*_layer` is given by its name within timm.

    For `ByobNet` the arguments are those of its config, and each of its `blocks` is a dict.
    """
    return Architecture(name, "timm", maker, (3, size, size), arguments, untrained)


def torch(name, module_class, shape, *, untrained=False, **arguments) -> Architecture:
    """`module_class` is in `torch_modules`."""
    return Architecture(name, "torch", module_class, shape, arguments, untrained)


def keras(name, maker, shape=(32, 32, 3), *, untrained=False, **arguments) -> Architecture:
    """`maker` is a function of `keras_networks`, or `module.function` of Keras's applications.

    With a `vocabulary`, the input is token ids below that number.
    """
    return Architecture(name, "keras", maker, shape, arguments, untrained)


def gguf(name, model_class, dtype, tokenizer="bpe", *, published=None, flags=(), **config) -> Architecture:
    """A model of transformers for llama.cpp. `config` goes on top of `gguf_models.small_config`."""
    return Architecture(name, "gguf", model_class, tokenizer, config, dtype=dtype, published=published, flags=flags)
