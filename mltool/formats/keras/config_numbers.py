"""The numbers in a config that a layer computes with. They are constants, since converters fold them into kernels."""

from __future__ import annotations

from typing import Literal, TypeAlias

from mltool.formats.keras.attributes import unwrapped
from mltool.formats.keras.calls import Argument, Call, Reference
from mltool.formats.keras.config import Layer
from mltool.support.lazy import Array, np

Symbol: TypeAlias = Literal["+", "-", "*", "/"]

# Keras 3's operators, and the functions of Keras 2's TFOpLambda.
_SYMBOLS: dict[str, Symbol] = {
    **dict.fromkeys(("Add", "__operators__.add", "math.add"), "+"),
    **dict.fromkeys(("Subtract", "math.subtract"), "-"),
    **dict.fromkeys(("Multiply", "math.multiply"), "*"),
    **dict.fromkeys(("Divide", "TrueDivide", "math.truediv", "math.divide"), "/"),
}
# The settings that are operands, by class.
_IN_CONFIG = {"Rescaling": ("scale", "offset"), "Normalization": ("mean", "variance")}


def symbol_of(layer: Layer) -> Symbol | None:
    """One of + - * /, if that is what the layer does."""
    if layer.class_name == "TFOpLambda":
        return _SYMBOLS.get(str(layer.config.get("function")))
    return _SYMBOLS.get(layer.class_name)


def with_literals(call: Call) -> list[Argument]:
    """The arguments of a call, and then the operands that its layer's config holds."""
    keys = _IN_CONFIG.get(call.layer.class_name, ())
    return [*call.arguments, *(Argument(call.layer.config.get(key), key) for key in keys)]


def literal_of(call: Call, argument: Argument) -> Array | None:
    """Its values, if the argument is an operand and holds numbers."""
    if symbol_of(call.layer) is None and argument.keyword not in _IN_CONFIG.get(call.layer.class_name, ()):
        return None
    value = unwrapped(argument.value)
    if not isinstance(value, int | float | list):
        return None
    try:
        values = np.asarray(value)
    except ValueError:  # Lists of unequal lengths.
        return None
    if values.dtype.kind not in "if":
        return None
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    if _computes_in_float64(call):
        return values
    if values.dtype.kind == "i" and (narrow != values).any():
        return values  # Integers that float32 cannot hold.
    return narrow


def _computes_in_float64(call: Call) -> bool:
    return any(isinstance(each.value, Reference) and each.value.dtype == "float64" for each in call.arguments)
