"""What a Hugging Face folder says of its tokenizer's special tokens and chat template."""

from __future__ import annotations

from mltool.errors import ModelError
from mltool.formats.configs import parsed_config
from mltool.formats.origin import Origin
from mltool.model.model import Model

_CONFIG, _TEMPLATE = "tokenizer_config.json", "chat_template.jinja"


def tokenizer_settings(model: Model) -> dict[str, str]:
    """Only those that are one text."""

    def beside(name: str) -> Origin:
        return Origin(model.path, model.folder, name, model.folder.open(name))

    found = {}
    try:
        config = parsed_config(beside(_CONFIG)) if model.folder.exists(_CONFIG) else {}
    except ModelError as error:
        raise ModelError(f"{_CONFIG}: {error.cause}", model.path) from None
    for key in ("bos_token", "eos_token", "chat_template"):
        match config.get(key):
            case str(text) | {"content": str(text)}:
                found[key] = text
    if model.folder.exists(_TEMPLATE):
        found["chat_template"] = beside(_TEMPLATE).whole_text()
    return found
