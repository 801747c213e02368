"""What a format may say about its ops, so that a weight can be followed through a graph.

A layout names a kernel's axes in order: I for input channels, O for output channels, and S for a run of spatial or
batch axes, which may be empty.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from mltool.model.graph import Constant, Graph, Node, Value
from mltool.model.identity import Identity

if TYPE_CHECKING:
    from mltool.formulas.expr import Expr

Part: TypeAlias = Literal["scale", "bias", "mean", "variance"]  # What a weight is in its layer. A kernel is a scale.
LinearKind: TypeAlias = Literal["matrix", "convolution", "transposed", "lookup", "recurrent"]
Padding: TypeAlias = Literal["none", "same", "stated"]  # With `same`, as much as keeps the size.
Scope: TypeAlias = tuple[str, ...]

_MULTIPLYING = re.compile(r"einsum|attention|matmul|gemm|conv|lstm|gru|rnn|moe|dot|^fc$|call", re.IGNORECASE)


class Passthrough(NamedTuple):
    """Gives the input at `source` again: as it is, cast, quantized, dequantized or rearranged."""

    source: int = 0
    permutation: tuple[int, ...] | None = None
    reshapes: bool = False  # The axes change in another way.
    quantizes: bool = False
    rounds: bool = False  # It casts to integers.


TO_INTEGERS = Passthrough(rounds=True)


class Linear(NamedTuple):
    """A matrix product, a convolution, a look-up or a recurrent layer."""

    kernels: Mapping[int, str]  # The layout of each input that may be a kernel.
    biases: tuple[int, ...] = ()
    kind: LinearKind = "matrix"
    data: int = 0  # The position of the input that the kernel is applied to.
    channels_last: bool = False  # Of a convolution's result.
    gates: str = ""  # Of a recurrent layer: a letter for each, in the order in which they are stored.
    blocked: bool = False  # Its channels are padded, and stored in blocks.
    alpha: float = 1.0  # The op itself multiplies the product by this, and the bias by beta.
    beta: float = 1.0
    joins: tuple[str, ...] = ()  # The roles of the kernels that it holds side by side.
    activated: bool = False  # It applies an activation of its own, so nothing after it can be folded in.
    # Where one node is several layers, as Keras's attention is: the layer of each kernel and bias, by position.
    sublayers: Mapping[int, Linear] = MappingProxyType({})
    name: str = ""  # Of such a sublayer, within its node.


class Arithmetic(NamedTuple):
    """Joins two inputs element by element."""

    symbol: Literal["+", "-", "*", "/"]
    operands: tuple[int, int] = (0, 1)
    broadcasts: bool = True  # As numpy does. Otherwise the op itself knows the axis of the channels.


class BatchNorm(NamedTuple):
    """With the positions of its vectors and of its data."""

    epsilon: float
    parts: Mapping[int, Part]
    data: int = 0


class Plain(NamedTuple):
    """Any other op that is known to hold no kernel: an activation, a norm, a join."""

    parts: Mapping[int, Part] = MappingProxyType({})
    biases: tuple[int, ...] = ()  # Inputs that are the bias of the product before it.
    tables: tuple[int, ...] = ()  # Inputs whose rows it picks.
    settings: tuple[int, ...] = ()  # Inputs that are sizes, or of which it reads only the shape.
    moves_pixels: bool = False  # It does nothing else, so a scale or a shift may change places with it.
    pads: bool = False  # So a scale before it does what one after it would, and a shift does not.
    ends_with_its_parts: bool = False  # Its last steps are `* scale + bias`, so the next kernel may take them in.
    is_only_its_parts: bool = False  # It does nothing before those steps, so the kernel before it may do so too.


Behaviour: TypeAlias = Passthrough | Linear | Arithmetic | BatchNorm | Plain
# The result of a node at one slot, from the formulas of its inputs. An omitted input is None.
Computation: TypeAlias = "Callable[[Value, Sequence[Expr | None]], Expr]"


def letters_of(layout: str, rank: int) -> str | None:
    """A letter for each axis, or None if the layout does not suit this rank."""
    letters = layout.replace("S", "S" * (rank - len(layout) + 1))
    if len(letters) != rank:
        return None
    return letters


def scope_of(name: str) -> Scope:
    """All but the last word. torch names a child of `blocks` as `blocks/blocks.0`, which is `blocks 0`."""
    steps = [step for step in name.partition("/ReadVariableOp")[0].split("/") if step]
    if len(steps) == 1 and not name.startswith("/"):
        return tuple(word for word in steps[0].split(".")[:-1] if word != "parametrizations")
    steps = steps[:-1]
    kept = [step for step, child in zip(steps, [*steps[1:], ""], strict=False) if not child.startswith(f"{step}.")]
    return tuple(word for step in kept for word in step.split("."))


class Semantics:
    """What a format may add for following weights. This base knows no op, which is all that a weights file needs."""

    def identity(self) -> Identity:
        """What counts when two models are compared."""
        return Identity()

    def behaviour(self, node: Node) -> Behaviour | None:
        return None

    def computation(self, node: Node) -> Computation | None:
        """How to work the node out, where all its inputs are constants."""
        return None

    def padding(self, convolution: Node) -> Padding:
        return "stated"

    def first_argument(self, node: Node, attribute: str) -> int | None:
        """The position from which a node's inputs are handed to the graphs in this attribute, if they are."""
        return None

    def variables(self, graphs: Sequence[Graph]) -> Iterable[tuple[Node, Constant]]:
        """The nodes that stand for a variable whose values are stored apart, each with those values."""
        return ()

    def links(self, graphs: Sequence[Graph]) -> Iterable[tuple[Node, Value]]:
        """Where a converter puts a subgraph in place of its one call: each end of it, with the value that it is."""
        return ()

    def hides_its_uses(self, node: Node) -> bool:
        """Whether the op is code that the file does not hold, so that only their names say what its weights are."""
        return False

    def labels(self, node: Node) -> Sequence[str]:
        """Names that may tell which layer a node came from."""
        return node.name.split(";")

    def scope(self, node: Node) -> Scope:
        """The path of the module that a node belongs to, if its name has one."""
        return scope_of(node.name.partition(";")[0])

    def may_multiply(self, node: Node) -> bool:
        """Whether an op with no known behaviour may hold a matrix product, as an Einsum or an attention does."""
        return self.behaviour(node) is None and bool(_MULTIPLYING.search(node.op))

    def hands_on(self, node: Node) -> int | None:
        """For the walks: the input that a cast, a transpose or the like gives again."""
        behaviour = self.behaviour(node)
        if isinstance(behaviour, Passthrough):
            return behaviour.source
        return None
