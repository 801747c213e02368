"""Made-up tokenizers of the kinds that llama.cpp's converter reads. Each is written into a model's folder."""

import json
import random
from functools import partial
from pathlib import Path

import sentencepiece
import tokenizers
import transformers

VOCABULARY = 384
SPECIAL = ["<pad>", "<s>", "</s>", "<unk>"]
# The converter looks these up for GLM.
CHAT = ["<|endoftext|>", "<|user|>", "<|observation|>", "[gMASK]"]


def sentences() -> list[str]:
    choices = random.Random(0)
    syllables = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
    words = ["".join(choices.choices(syllables, k=choices.randint(1, 4))) for _ in range(600)]
    return [" ".join(choices.choices(words, k=10)) for _ in range(300)]


def write_bpe(folder: Path) -> None:
    """It is shorter than the model's table, as many real ones are."""
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(sentences(), VOCABULARY - 8, show_progress=False, special_tokens=SPECIAL + CHAT)
    roles = dict(zip(("pad_token", "bos_token", "eos_token", "unk_token"), SPECIAL, strict=True))
    save(tokenizer.to_str(), roles, folder)


def write_words(folder: Path) -> None:
    roles = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "cls", "sep", "unk", "mask")}
    tokenizer = tokenizers.BertWordPieceTokenizer()
    tokenizer.train_from_iterator(sentences(), VOCABULARY, show_progress=False, special_tokens=list(roles.values()))
    save(tokenizer.to_str(), roles, folder)


def save(description: str, roles: dict[str, str], folder: Path) -> None:
    tokenizer = tokenizers.Tokenizer.from_str(description)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **roles).save_pretrained(folder)


def write_sentencepiece(name: str, tokenizer_class: str, folder: Path, **options: object) -> None:
    with (folder / name).open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences()), model_writer=file, num_threads=1, minloglevel=2, **options
        )
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": tokenizer_class}))


PIECES = {"vocab_size": VOCABULARY, "pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
TOKENIZERS = {
    "bpe": write_bpe,
    "words": write_words,
    "pieces": partial(
        write_sentencepiece,
        "tokenizer.model",
        "LlamaTokenizer",
        model_type="bpe",
        byte_fallback=True,
        normalization_rule_name="identity",
        **PIECES,
    ),
    "unigrams": partial(write_sentencepiece, "spiece.model", "T5Tokenizer", **PIECES),
    # XLM-RoBERTa adds a token for padding and one for masking.
    "roberta": partial(
        write_sentencepiece, "sentencepiece.bpe.model", "XLMRobertaTokenizer", vocab_size=VOCABULARY - 2
    ),
}
