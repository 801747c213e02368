"""The size of the vocabulary and its special tokens, against the rows of the embedding."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mltool.checks.metadata.matrices import is_unpacked_matrix
from mltool.checks.metadata.settings import Contradiction, Settings
from mltool.model.graph import Constant
from mltool.model.model import Model
from mltool.support.wording import counted

_EMBEDDING = re.compile(
    r"(\A|\.)(token_embd|embed_tokens|word_embeddings|tok_embeddings|token_embedding|wte|embed_in|shared)\.weight\Z"
    r"|\Abackbone\.embeddings\.weight\Z"
)
# transformers saves its class's default ids, such as GPT-2's 50256, with any smaller vocabulary that never uses them.
# An id that lies just past the end is another matter: a token was added, and the embedding was not resized.
_MOST_ADDED_TOKENS = 32


def vocabulary_contradictions(model: Model, settings: Settings) -> Iterator[Contradiction]:
    embeddings = [tensor for tensor in model.constants if _EMBEDDING.search(tensor.name)]
    if not all(map(is_unpacked_matrix, embeddings)):
        embeddings = []  # The one that is packed, or lost, may be the one that fits.
    yield from _sizes(embeddings, settings)
    yield from _special_tokens(embeddings, settings)


def _sizes(embeddings: list[Constant], settings: Settings) -> Iterator[Contradiction]:
    size = settings.token_list or settings.vocabulary_size
    # An encoder, or a tower for sound, may have a table of its own. One that fits is enough.
    if not size or not embeddings or any(tensor.shape[0] == size.value for tensor in embeddings):
        return
    largest = max(embeddings, key=lambda tensor: tensor.shape[0])
    may_be_padded = largest.shape[0] > size.value and not settings.is_plain
    if may_be_padded:
        return
    stated = f"is {size.value}"
    if settings.token_list:
        stated = f"has {counted(size.value, 'token')}"
    yield Contradiction(size.key, f"{stated}, but {largest.name} has {counted(largest.shape[0], 'row')}")


def _special_tokens(embeddings: list[Constant], settings: Settings) -> Iterator[Contradiction]:
    rows = max((tensor.shape[0] for tensor in embeddings), default=0)
    for key, token in settings.special_tokens:
        if settings.token_list:
            if token >= settings.token_list.value:
                yield Contradiction(key, f"names token {token}, but the last is {settings.token_list.value - 1}")
        elif rows and rows <= token < rows + _MOST_ADDED_TOKENS:
            yield Contradiction(key, f"names token {token}, but the last row of the embedding is {rows - 1}")
