"""The arithmetic of folding scales and shifts into a kernel and its bias, which the rules of folds share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mltool.arrays.boxes import Shape
from mltool.compare.claims import Form
from mltool.formulas import moves
from mltool.formulas.arithmetic import Applied, along, combine, matmul, total
from mltool.formulas.expr import Expr, FormulaError
from mltool.weights.evaluation import Place
from mltool.weights.inventory import Weight
from mltool.weights.steps import Step, Term

# It stands in place of axes. A transposed convolution in groups has a kernel of [in, out / groups, ...], so its output
# channels run along the second axis and along the groups within the first.
_IN_GROUPS = (-1,)


def channel_axes(shape: Shape, channels: int, letters: str | None) -> list[Shape]:
    """The ways in which a kernel's output channels may lie. `letters` says what each axis is, if a consumer tells."""
    last = len(shape) - 1
    if channels == 1:
        return [()]
    if letters:
        options = [tuple(axis for axis, letter in enumerate(letters) if letter == "O")]
        may_have_groups = letters.startswith("IOS")
    else:
        options = [(0,), (last,), (1,), (last - 1,)]
        if last > 2:
            options.append((last - 1, last))  # A depthwise kernel of [..., channels, multiplier].
        may_have_groups = last > 1
    ways = [axes for axes in dict.fromkeys(options) if math.prod(shape[axis] for axis in axes) == channels]
    if may_have_groups and channels > shape[1] and channels % shape[1] == 0 and shape[0] * shape[1] % channels == 0:
        ways.append(_IN_GROUPS)
    return ways


def _scaled(kernel: Expr, term: Term, axes: Shape) -> Expr:
    if axes != _IN_GROUPS:
        return combine(term.symbol, kernel, along(term.expr, kernel.shape, axes))
    groups = moves.reshape(kernel, (term.expr.elements // kernel.shape[1], -1, *kernel.shape[1:]))
    return moves.reshape(combine(term.symbol, groups, along(term.expr, groups.shape, (0, 2))), kernel.shape)


def _vector(expr: Expr) -> Expr:
    if expr.elements > 1 or expr.shape:
        return moves.reshape(expr, (-1,))
    return moves.reshape(expr, ())


@dataclass(frozen=True)
class Layer:
    """A kernel and its bias, with the weights and the uses that have gone into each."""

    root: Form
    kernel: Expr
    bias: Expr | None
    kernel_weights: tuple[Weight, ...] = ()
    bias_weights: tuple[Weight, ...] = ()
    kernel_places: frozenset[Place] | None = None
    bias_places: frozenset[Place] = frozenset()
    output_axes: Shape = ()
    is_folded: bool = False  # It is more than the kernel and one bias as they are.

    def _with_scale(self, term: Term, kernel: Expr) -> Layer:
        places = self.kernel_places
        if places is not None:
            places |= term.places
        weights = self.kernel_weights + term.weights
        return replace(self, kernel=kernel, kernel_weights=weights, kernel_places=places, is_folded=True)

    def _with_shift(self, term: Term, shift: Expr) -> Layer:
        if self.bias is not None:
            bias = combine(term.symbol, self.bias, shift)
        elif term.symbol == "+":
            bias = shift
        else:
            bias = Applied("-", shift)
        return replace(
            self,
            bias=bias,
            bias_weights=self.bias_weights + term.weights,
            bias_places=self.bias_places | term.places,
            is_folded=self.is_folded or bias is not shift,
        )

    def after(self, term: Term, ways: Sequence[Shape]) -> Layer:
        """With a term that is applied to the result. A scale needs the way in which the channels lie."""
        if not term.is_scale:
            return self._with_shift(term, _vector(term.expr))
        if not ways:
            raise FormulaError("it does not run along the channels")
        axes = ways[0]
        scaled = self._with_scale(term, _scaled(self.kernel, term, axes))
        bias = self.bias and combine(term.symbol, self.bias, _vector(term.expr))
        if axes == _IN_GROUPS:
            return replace(scaled, bias=bias, output_axes=())
        return replace(scaled, bias=bias, output_axes=axes or self.output_axes)  # A single number has no axes.

    def before(self, step: Step, letters: str) -> Layer:
        """With a step that is applied to the input."""
        layer = replace(self, kernel_places=self.kernel_places and self.kernel_places | step.read_at)
        for term in reversed(step.terms):
            shape = layer.kernel.shape
            axes = _input_axes(shape, term.expr.elements, letters)
            if term.is_scale:
                layer = layer._with_scale(term, _scaled(layer.kernel, term, axes))
                continue
            if letters in ("IO", "OI") and term.expr.elements > 1:
                shift = matmul(_vector(term.expr), moves.transpose(layer.kernel, [letters.index(x) for x in "IO"]))
            else:
                summed = [axis for axis, letter in enumerate(letters) if letter != "O"]
                shift = _vector(
                    total(combine("*", layer.kernel, along(term.expr, shape, axes)), summed, keepdims=False)
                )
            layer = replace(layer._with_shift(term, shift), is_folded=True)
        return layer

    def form(self, note: str, allows_target: Callable[[Weight], bool]) -> Form:
        root = self.root
        others = [each for each in dict.fromkeys(root.others + self.kernel_weights) if each is not root.lead]
        kernel_note = root.note if self.kernel is root.expr else note
        kernel = replace(
            root,
            expr=self.kernel,
            others=tuple(others),
            note=kernel_note,
            places=self.kernel_places,
            allows_target=lambda target: root.allows_target(target) and allows_target(target),
            output_axes=self.output_axes,
            stated_axes=root.axes,
        )
        return replace(kernel, bias=self._bias_form(note, kernel))

    def _bias_form(self, note: str, kernel: Form) -> Form | None:
        weights = [each for each in dict.fromkeys(self.bias_weights) if each not in kernel.weights]
        if self.bias is None:
            return None
        lead = _lead_of_a_bias(weights) or kernel.lead
        places = None if self.kernel_places is None else self.bias_places
        others = tuple(each for each in weights if each is not lead)
        return Form(self.bias, lead, others, note, places, stated_part="bias")


def _lead_of_a_bias(weights: Sequence[Weight]) -> Weight | None:
    """The one that gives its name to a folded bias: the layer's own bias, else a norm's shift, else its mean."""
    for weight in weights:
        if weight.bias_of:
            return weight
    for weight in weights:
        if weight.part != "mean":
            return weight
    return next(iter(weights), None)


def _input_axes(shape: Shape, channels: int, letters: str) -> Shape:
    """Those along which the input's channels lie. In a depthwise kernel, that is the axis of the outputs."""
    if channels == 1:
        return ()
    inputs = tuple(axis for axis, letter in enumerate(letters) if letter == "I")
    size = math.prod(shape[axis] for axis in inputs)
    if size == channels:
        return inputs
    if size == 1 and "O" in letters and shape[letters.index("O")] == channels:
        return (letters.index("O"),)
    raise FormulaError("it does not run along the channels")
