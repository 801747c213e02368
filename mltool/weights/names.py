"""What the words of a name say about a weight."""

from __future__ import annotations

import itertools
import re

from mltool.model.semantics import Part, Scope

_PARTS: dict[str, Part] = {
    **dict.fromkeys(
        (
            "weight",
            "weights",
            "kernel",
            "depthwise_kernel",
            "pointwise_kernel",
            "recurrent_kernel",
            "depthwise_weights",
            "gamma",
            "scale",
        ),
        "scale",
    ),
    **dict.fromkeys(("bias", "biases", "beta", "offset"), "bias"),
    **dict.fromkeys(("running_mean", "moving_mean", "_mean", "mean"), "mean"),
    **dict.fromkeys(("running_var", "moving_variance", "_variance", "variance", "var"), "variance"),
}
_AFFIXES = r"(?:to_|w_?|linear_|attn_|ffn_|proj_)?(?:{})(?:_?proj|_lin|_linear|_dense|_net|_layer|_(layer)?norm)?"
_ROLES = {
    role: re.compile(_AFFIXES.format(words), re.IGNORECASE)
    for role, words in {"query": "q|query", "key": "k|key", "value": "v|value"}.items()
}
_ROLES |= {"gate": re.compile(r"gate_proj|ffn_gate|w1"), "up": re.compile(r"up_proj|ffn_up|w3")}
_LAYER_WORDS = {"layer", "layers", "blk", "block", "blocks", "h"}
# Exporters number these anew each time, so the same name in two files may well be chance.
_GENERATED = re.compile(
    r"(onnx::\w+_|val_|_v_|const_|arith\.constant|std\.constant|tfl\.\w+?|reorder(_token_)?|#|Const_?|Constant_?|/.*)\d*"
    r"|[a-z]+(_[a-z]+)*_\d+|\d+|.*Constant(_\d+)?(_output_0)?"
)
_CONVERTER_SUFFIX = re.compile(
    r"(_Transposed|_quant(ized)?|(_DQ)?_Q[248]|_nchwc|/ReadVariableOp/resource|:0"
    r"|_to_fp16|_cast_fp16|_palettized(_pcs)?|_sparsified)+$"
)
_MOST_WORDS = 24
_TABLE = re.compile(
    r"^(?!.*(proj|linear))(.*(emb|table|position|rel_pos|attention_bias)|(wte|wpe|shared|pe)$)", re.IGNORECASE
)
_POSITIONS = re.compile(r"pos(ition|itional)?_?emb", re.IGNORECASE)
_LEARNED_INPUT = re.compile(r"quer(y|ies)_(feat|emb|pos|token)|refpoint|rel_emb|^(queries|latents?|probe)$")


def last_word(name: str) -> str:
    return re.split(r"[/.]", name.removesuffix(":0"))[-1]


def part_in_name(name: str) -> Part | None:
    return _PARTS.get(last_word(name))


def role_in(scope: Scope) -> str | None:
    """Query, key or value; gate or up."""
    return next((role for role, words in _ROLES.items() if scope and words.fullmatch(scope[-1])), None)


def layer_numbers(scope: Scope) -> tuple[int, ...]:
    """Those that follow a word such as `layers`."""
    pairs = itertools.pairwise(scope)
    return tuple(int(word) for before, word in pairs if before in _LAYER_WORDS and _is_number(word))


def _is_number(word: str) -> bool:
    return word.isascii() and word.isdigit() and len(word) < 10


def is_generated(name: str) -> bool:
    return bool(_GENERATED.fullmatch(name[-300:]))


def names_a_table(name: str) -> bool:
    return bool(_TABLE.search(_telling_word(name)))


def names_positions(name: str) -> bool:
    return bool(_POSITIONS.search(_telling_word(name)))


def names_a_learned_input(name: str) -> bool:
    """Rows that layers read in place of data."""
    return bool(_LEARNED_INPUT.search(_telling_word(name)))


def _telling_word(name: str) -> str:
    """The word that says what it is: `wte` in `model.wte.weight`, and `pos_embed` in `model.pos_embed`."""
    words = words_of(name.removesuffix(":0"))
    if len(words) > 1 and words[-1] in ("weight", "weights", "w_0"):
        return words[-2]
    return words[-1]


def is_numbered_anew(name: str) -> bool:
    """Generated, and with no module in it."""
    return "/" not in name and is_generated(name)


def without_suffix(name: str) -> str:
    """Without what quantizers and converters add to the names of tensors and nodes."""
    return _CONVERTER_SUFFIX.sub("", name[-1000:])


def words_of(name: str) -> Scope:
    return tuple(re.split(r"[/.]", name))[-_MOST_WORDS:]


def is_flat(name: str) -> bool:
    """It has no separator but the underscore, as where a format allows only identifiers."""
    return "." not in name and "/" not in name


def flat_words_of(name: str) -> Scope:
    """Those of `blocks.0.fc_1.weight` and of `blocks_0_fc_1_weight` are the same."""
    words = re.findall(r"[A-Za-z0-9]+", name)
    if len(words) > 2 and words[0] == "var" and words[1].isdigit():
        del words[0]  # An identifier cannot start with a digit, so coremltools makes var_0_weight of 0.weight.
    return tuple(words[-_MOST_WORDS:])


def without_numbers(name: str) -> str:
    """What the same weight of every layer is called: `layers.3.fc.weight` gives `layers..fc.weight`."""
    return ".".join("" if word.isdigit() else word for word in words_of(name))
