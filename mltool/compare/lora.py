"""W + s * (B @ A): the weights of EXPECTED with a PEFT adapter merged in, as they are read.

Every rule then sees the merged weight, so a merge may also have been converted or quantized.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Mapping

from mltool.arrays import dtypes
from mltool.arrays.arithmetic import spacing
from mltool.arrays.boxes import Box
from mltool.compare.elements.pieces import Piece, visit
from mltool.compare.elements.rounding import FLOAT32_ERROR
from mltool.errors import MltoolError, ModelError
from mltool.formulas import moves
from mltool.formulas.arithmetic import Applied, combine, matmul, total
from mltool.formulas.expr import Expr, FormulaError, Numbers, Stored
from mltool.lazy import np
from mltool.model.model import Model
from mltool.regex import full_matcher
from mltool.weights.inventory import Inventory, Weight
from mltool.wording import did_you_mean

_PREFIX = "base_model.model."
_PART = re.compile(r"(.+)\.(lora_(?:embedding_)?[AB]|lora_magnitude_vector)(?:\.weight)?")


class Merged(Stored):
    """It stands in a weight's place, and is written as that weight's name."""

    holds_its_cast = True

    def __init__(self, base: Stored, merged: Expr, *, is_replaced: bool = False) -> None:
        super().__init__(base.constant, base.quantization)
        is_float = base.quantization is None and base.dtype.kind == "float"
        self.quantization, self.dtype = None, base.dtype if is_float else dtypes.FLOAT32
        self.is_computed = self.is_in_float32 = True
        self.base, self._merged, self._is_replaced = base, merged, is_replaced

    def numbers(self, box: Box) -> Numbers:
        values, terms, *_ = self._merged.numbers(box)
        assert terms is not None
        if self.dtype.bits < 32:
            # PEFT rounds the sum to the weight's type, and may have rounded the change to it before.
            steps = spacing(np.abs(values), self.dtype)
            if not self._is_replaced:
                steps = steps + spacing(np.abs(values - self.base.numbers(box).values), self.dtype)
            terms = terms + steps / (2 * FLOAT32_ERROR)
        return Numbers(values, terms)

    def times(self, factor: float) -> Merged:
        """With a change that is so many times as large."""
        change = combine("-", self._merged, self.base)
        return Merged(self.base, combine("+", self.base, combine("*", change, factor)))

    def factor_in(self, actual: Expr) -> float:
        """The multiple of the change that comes closest to it."""

        def products(piece: Piece) -> tuple[float, float]:
            merged, base, found = (side.values.astype(np.float64).reshape(-1) for side in piece.sides)
            return float((found - base) @ (merged - base)), float((merged - base) @ (merged - base))

        shared, own = map(sum, zip(*visit([self._merged, self.base, actual], products), strict=True))
        return shared / own if own and math.isfinite(shared / own) else 0.0


def merge_into(base: Inventory, adapter: Model) -> None:
    """Before anything is planned."""
    try:
        _Merger(base, adapter).merge()
    except FormulaError as error:
        raise ModelError(str(error), adapter.path) from None
    except ModelError as error:
        raise error.at(adapter.path) from None


class _Merger:
    """Whatever in an adapter is not understood is an error, since it would change the merge."""

    def __init__(self, base: Inventory, adapter: Model) -> None:
        self._base, self._adapter, self._config = base, adapter, adapter.metadata

    def merge(self) -> None:
        kind = self._config.get("config.peft_type")
        if kind is None:
            raise ModelError("it has no adapter_config.json; --lora takes the folder that PEFT saved")
        if kind != "LORA" or self._config.get("config.use_qalora") or self._config.get("config.target_parameters"):
            raise ModelError(f"only LoRA and DoRA on whole layers can be merged, and this is another kind of {kind}")
        modules: dict[str, dict[str, Expr]] = defaultdict(dict)
        for constant in self._adapter.constants:
            name = constant.name.removeprefix(_PREFIX)
            if found := _PART.fullmatch(name):
                modules[found[1]][found[2]] = Stored(constant)
            else:
                self._replace(name.replace(".base_layer.", "."), Stored(constant))
        if not modules:
            raise ModelError("it has no lora_A or lora_B tensors")
        for module, parts in modules.items():
            weight = self._weight(f"{module}.weight")
            try:
                weight.stored = Merged(weight.stored, self._merged(module, weight.stored, parts))
            except FormulaError as error:
                raise ModelError(f"{module} does not fit the weight in EXPECTED: {error}") from None

    def _weight(self, name: str) -> Weight:
        """A base model may have been saved without the module that holds its layers."""
        if found := self._base.named(name) or self._base.named(name.partition(".")[2]):
            return found
        known = (weight.name for weight in self._base.weights)
        raise ModelError(f"it changes {name}, which EXPECTED does not have{did_you_mean(name, known, 1)}")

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
        down, up = (parts.get(f"lora_{'embedding_' * is_a_table}{letter}") for letter in "AB")
        if down is None or up is None or not down.shape or not up.shape or not down.elements:
            raise FormulaError("it lacks its lora_A or its lora_B")
        rank = down.shape[0]
        product = matmul(moves.reshape(up, (up.shape[0], -1)), moves.reshape(down, (rank, -1)))
        is_transposed = is_a_table or self._is_transposed(product, base)
        product = moves.transpose(product) if is_transposed else product
        if not base.shape or product.shape != (base.shape[0], math.prod(base.shape[1:])):
            raise FormulaError(f"B @ A has the shape {list(product.shape)}, and the weight {list(base.shape)}")
        merged = combine("+", base, combine("*", moves.reshape(product, base.shape), self._scale(module, rank)))
        if magnitude := parts.get("lora_magnitude_vector"):
            inputs = [0] if is_transposed else range(1, len(base.shape))
            norms = Applied("sqrt", total(combine("**", merged, 2), inputs, keepdims=True))
            merged = combine("*", merged, combine("/", moves.reshape(magnitude, norms.shape), norms))
        return merged

    def _is_transposed(self, product: Expr, base: Stored) -> bool:
        """PEFT corrects the setting for each layer, so it only settles a square one."""
        if len(base.shape) != 2 or base.shape[0] != base.shape[1]:
            return product.shape[::-1] == base.shape
        return bool(self._config.get("config.fan_in_fan_out"))

    def _scale(self, module: str, rank: int) -> float:
        alpha = self._config.get("config.lora_alpha")
        for key in (key for key in self._config if key.startswith("config.alpha_pattern.")):
            if _fits(key.removeprefix("config.alpha_pattern."), module):
                alpha = self._config[key]
                break
        if isinstance(alpha, bool) or not isinstance(alpha, int | float) or not abs(alpha) < 1e30:
            raise ModelError("its adapter_config.json gives no number for lora_alpha")
        return alpha / (math.sqrt(rank) if self._config.get("config.use_rslora") else rank)


def _fits(pattern: str, module: str) -> bool:
    try:
        return full_matcher(rf"(.*\.)?({pattern})")(module)
    except MltoolError as error:
        raise ModelError(f"a key of its alpha_pattern cannot be read: {error}") from None
