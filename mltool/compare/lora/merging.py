"""Reading a PEFT adapter, and putting its changes into the weights of EXPECTED."""

from __future__ import annotations

import dataclasses
import math
import re
from collections import defaultdict
from collections.abc import Mapping

from mltool.arrays.dtypes import DType
from mltool.arrays.tensor import Tensor
from mltool.compare.lora.merged import Merged
from mltool.compare.lora.names import PREFIX, stored_names
from mltool.errors import MltoolError, ModelError
from mltool.formulas import moves
from mltool.formulas.arithmetic import Applied, combine, matmul, total
from mltool.formulas.expr import Expr, FormulaError, Stored
from mltool.model.model import Model
from mltool.model.weights_graph import Weights
from mltool.support.regex import full_matcher
from mltool.support.wording import did_you_mean
from mltool.weights.inventory import Inventory, Weight

_PART = re.compile(r"(.+)\.(lora_(?:embedding_)?[AB]|lora_magnitude_vector)(?:\.weight)?")
# Settings under which a merge is not W + s * (B @ A), or is not possible.
_VARIANTS = (
    *("use_qalora", "target_parameters", "layer_replication", "trainable_token_indices"),
    *("alora_invocation_tokens", "arrow_config", "kasa_config", "use_bdlora"),
)
# These starts take a part out of the base model's weights each time that the adapter is loaded.
_STARTS_THAT_CHANGE_THE_BASE = ("pissa", "olora", "corda", "astra", "loftq", "lora_ga")
_WITH_CONV1D = ("gpt2", "openai-gpt", "imagegpt", "decision_transformer")


def with_new_modules(base: Model, adapter: Model) -> Model:
    """With those of the adapter's whole modules that the base model lacks, such as a classifier for a new task."""
    listed = adapter.metadata.get("config.modules_to_save")
    endings: tuple[str, ...] = ()
    if isinstance(listed, list):
        endings = tuple(map(str, listed))
    new = []
    for constant in adapter.constants:
        name = constant.name.removeprefix(PREFIX)
        is_saved_whole = any(module.endswith(endings) for module in name.split(".")[:-1])
        if is_saved_whole and not _PART.fullmatch(name) and not any(map(base.constants_named, stored_names(name))):
            new.append(Tensor(name, constant.dtype, constant.shape, constant.storage))
    if not new:
        return base
    return dataclasses.replace(base, graphs=[*base.graphs, Weights.of(new)])


def merge_into(base: Inventory, adapter: Model, actual: Model) -> None:
    """Replaces `stored` in each weight that the adapter changes. That must happen before anything is planned."""
    if "config.peft_type" in actual.metadata:
        raise ModelError(
            "its folder still has an adapter_config.json, so transformers would apply the adapter on top of the merge",
            actual.path,
        )
    try:
        _Merger(base, adapter, actual).merge()
    except FormulaError as error:
        raise ModelError(str(error), adapter.path) from None
    except ModelError as error:
        raise error.at(adapter.path) from None


class _Merger:
    """Whatever in an adapter is not understood is an error, since it would change the merge."""

    def __init__(self, base: Inventory, adapter: Model, actual: Model) -> None:
        self._base, self._adapter, self._actual = base, adapter, actual
        self._config = adapter.metadata

    def merge(self) -> None:
        self._require_plain_lora()
        modules: dict[str, dict[str, Expr]] = defaultdict(dict)
        for constant in self._adapter.constants:
            name = constant.name.removeprefix(PREFIX)
            if found := _PART.fullmatch(name):
                modules[found[1]][found[2]] = Stored(constant)
            else:
                self._replace(name.replace(".base_layer.", "."), Stored(constant))
        if not modules:
            raise ModelError("it has no lora_A or lora_B tensors")
        for module, parts in modules.items():
            weight = self._weight(f"{module}.weight")
            try:
                merged = self._merged(module, weight.stored, parts)
            except FormulaError as error:
                raise ModelError(f"{module} does not fit the weight in EXPECTED: {error}") from None
            weight.stored = Merged(weight.stored, merged, self._result_type(weight.name, f"{module}.weight"))

    def _require_plain_lora(self) -> None:
        kind = self._config.get("config.peft_type")
        if kind is None and self._adapter.folder.uses("adapter_config.json"):
            raise ModelError("its adapter_config.json cannot be read, or gives no peft_type")
        if kind is None:
            raise ModelError("it has no adapter_config.json; --lora takes the folder that PEFT saved")
        if kind != "LORA":
            raise ModelError(f"only LoRA and DoRA can be merged, and its peft_type is {kind!r}")
        in_use = {key.split(".")[1] for key, value in self._config.items() if key.startswith("config.") and value}
        for setting in _VARIANTS:
            if setting in in_use:
                raise ModelError(f"only LoRA and DoRA on whole layers can be merged, and its config sets {setting}")
        start = str(self._config.get("config.init_lora_weights"))
        if start.lower().startswith(_STARTS_THAT_CHANGE_THE_BASE):
            raise ModelError(
                f"its init_lora_weights is {start}, with which PEFT changes the base model before it merges; "
                "mltool cannot repeat that"
            )

    def _weight(self, name: str) -> Weight:
        for stored_name in stored_names(name):
            if found := self._base.named(stored_name):
                return found
        known = (weight.name for weight in self._base.weights)
        raise ModelError(f"it changes {name}, which EXPECTED does not have{did_you_mean(name, known, 1)}")

    def _result_type(self, *names: str) -> DType | None:
        """None if ACTUAL has none of these names."""
        found = [constant for name in names for constant in self._actual.constants_named(name)]
        if not found:
            return None
        return found[0].dtype

    def _replace(self, name: str, saved: Stored) -> None:
        """An adapter holds the biases and the whole modules that were trained beside it."""
        if ".lora_" in name:
            raise ModelError(f"mltool does not know how {name} is merged")
        weight = self._weight(name)
        if saved.shape != weight.shape:
            shapes = f"in the shape {list(saved.shape)}, and EXPECTED in {list(weight.shape)}"
            raise ModelError(f"it holds {name} {shapes}; give the base model that it was trained on")
        weight.stored = Merged(weight.stored, combine("*", saved, 1), is_replaced=True)

    def _merged(self, module: str, base: Stored, parts: Mapping[str, Expr]) -> Expr:
        is_a_table = "lora_embedding_A" in parts
        if is_a_table:
            down, up = parts.get("lora_embedding_A"), parts.get("lora_embedding_B")
        else:
            down, up = parts.get("lora_A"), parts.get("lora_B")
        if down is None or up is None or not down.shape or not up.shape or not down.elements:
            raise FormulaError("it lacks its lora_A or its lora_B")
        rank = down.shape[0]
        product = matmul(moves.reshape(up, (up.shape[0], -1)), moves.reshape(down, (rank, -1)))
        is_transposed = is_a_table or self._is_transposed(product, base)
        if is_transposed:
            product = moves.transpose(product)
        if not base.shape or product.shape != (base.shape[0], math.prod(base.shape[1:])):
            raise FormulaError(f"B @ A has the shape {list(product.shape)}, and the weight {list(base.shape)}")
        merged = combine("+", base, combine("*", moves.reshape(product, base.shape), self._scale(module, rank)))
        if magnitude := parts.get("lora_magnitude_vector"):
            # DoRA scales the weights of each output to a learned norm.
            inputs = range(1, len(base.shape))
            if is_transposed:
                inputs = range(1)
            norms = Applied("sqrt", total(combine("**", merged, 2), inputs, keepdims=True))
            merged = combine("*", merged, combine("/", moves.reshape(magnitude, norms.shape), norms))
        return merged

    def _is_transposed(self, product: Expr, base: Stored) -> bool:
        """Whether the weight is stored as [in, out]. PEFT corrects a wrong `fan_in_fan_out`, so that is asked last."""
        if len(base.shape) != 2 or base.shape[0] != base.shape[1]:
            return product.shape[::-1] == base.shape
        if self._base.model.metadata.get("config.model_type") in _WITH_CONV1D:
            return ".c_" in base.constant.name
        return bool(self._config.get("config.fan_in_fan_out"))

    def _scale(self, module: str, rank: int) -> float:
        alpha = self._config.get("config.lora_alpha")
        for key in (key for key in self._config if key.startswith("config.alpha_pattern.")):
            if _fits(key.removeprefix("config.alpha_pattern."), module):
                alpha = self._config[key]
                break
        if isinstance(alpha, bool) or not isinstance(alpha, int | float) or not abs(alpha) < 1e30:
            raise ModelError("its adapter_config.json gives no number for lora_alpha")
        if self._config.get("config.use_rslora"):
            return alpha / math.sqrt(rank)
        return alpha / rank


def _fits(pattern: str, module: str) -> bool:
    try:
        return full_matcher(rf"(.*\.)?({pattern})")(module)
    except MltoolError as error:
        raise ModelError(f"a key of its alpha_pattern cannot be read: {error}") from None
