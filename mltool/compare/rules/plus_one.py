"""1 + weight, for the norms of architectures that store their scale less 1."""

from __future__ import annotations

from collections.abc import Iterator

from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.formulas.arithmetic import combine
from mltool.weights.inventory import Weight

_GEMMAS = "gemma gemma2 gemma3 gemma3_text paligemma recurrent_gemma t5gemma vaultgemma"
_QWENS = "qwen3_next qwen3_5 qwen3_5_text qwen3_5_moe qwen3_5_moe_text"
# By `model_type` in config.json: the end of the names of those norms that are plain all the same.
_PLAIN_NORMS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys([*_GEMMAS.split(), "nemotron"], ()),
    **dict.fromkeys(_QWENS.split(), ("linear_attn.norm.weight",)),
}


def forms(plan: Plan) -> Iterator[Form]:
    model_type = plan.expected.model.metadata.get("config.model_type")
    if not isinstance(model_type, str) or model_type not in _PLAIN_NORMS:
        return
    for weight in plan.expected.weights:
        is_norm = len(weight.shape) == 1 and weight.name.endswith(".weight") and "norm" in "".join(weight.scope[-1:])
        if not is_norm or weight.uses or not weight.stored.dtype.is_real:
            continue
        if weight.name.endswith(_PLAIN_NORMS[model_type]):
            continue
        # The layer norms of a vision tower have a bias, and no 1.
        if model_type == "nemotron" or plan.expected.bias_for(weight) is None:
            note = f"1 is added, as {model_type} does"
            yield Form(combine("+", 1, weight.stored), weight, note=note, allows_target=_multiplies, is_required=True)


def _multiplies(target: Weight) -> bool:
    """Whether the graph scales by the target directly. If it computes with it first, it may add the 1 there."""
    return target.stated_part == "scale"
