"""Random formulas in the language of maps, each with what numpy makes of it."""

import math
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

from mltool.arrays.tensor import tensor_of
from mltool.formulas.expr import Stored
from mltool.formulas.language import Formula
from tests.files import normal

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
FUNCTIONS = {
    "-{}": np.negative,
    "{} ** 2": np.square,
    "abs({})": np.abs,
    "exp(sin({}))": lambda x: np.exp(np.sin(x)),
    "log(2 + cos({}))": lambda x: np.log(2 + np.cos(x)),
    "sqrt(1 + relu({}))": lambda x: np.sqrt(1 + np.maximum(x, 0)),
    "sigmoid({})": lambda x: (1 + np.tanh(x / 2)) / 2,
    "2 ** -tanh({})": lambda x: 2 ** -np.tanh(x),
    "(-2) ** 2 - (1 - {})": lambda x: 4 - (1 - x),
    "clip({}, -0.5, inf)": lambda x: np.maximum(x, -0.5),
}


def index_text(item):
    if isinstance(item, slice):
        return ":".join("" if each is None else str(each) for each in (item.start, item.stop, item.step))
    return "..." if item is ... else str(item)


class Writer:
    """Each step takes a formula's text and its values, and gives those of a longer one."""

    def __init__(self, draw):
        self.draw, self.tensors = draw, {}

    def tensor(self, shape):
        name = f"t{len(self.tensors)}"
        self.tensors[name] = normal(*shape, seed=len(self.tensors))
        return f'"{name}"', self.tensors[name].astype(np.float64)

    def axis(self, rank):
        return self.draw(st.integers(-rank, rank - 1))

    def function(self, text, values):
        template = self.draw(st.sampled_from(list(FUNCTIONS)))
        return template.format(text), FUNCTIONS[template](values)

    def arithmetic(self, text, values):
        shape = [self.draw(st.sampled_from([size, 1])) for size in values.shape[self.axis(values.ndim) :]]
        (other, operand), symbol = self.tensor(shape), self.draw(st.sampled_from(list(OPERATORS)))
        if symbol != "/" and self.draw(st.booleans()):
            return f"{other} {symbol} {text}", OPERATORS[symbol](operand, values)
        return f"{text} {symbol} {other}", OPERATORS[symbol](values, operand)

    def product(self, text, values):
        other, operand = self.tensor((values.shape[-1], *self.draw(st.sampled_from([(), (1,), (3,)]))))
        return f"{text} @ {other}", values @ operand

    def total(self, text, values):
        axis, keepdims = self.axis(values.ndim), self.draw(st.booleans())
        return f"sum({text}, axis={axis}, keepdims={keepdims})", values.sum(axis, keepdims=keepdims)

    def transpose(self, text, values):
        if self.draw(st.booleans()):
            return f"{text}.T", values.T
        order = self.draw(st.permutations(range(values.ndim)))
        return f"transpose({text}, {order})", values.transpose(order)

    def reshape(self, text, values):
        sizes = []
        for _ in range(self.draw(st.integers(0, 2))):
            rest = values.size // math.prod(sizes)
            sizes.append(self.draw(st.sampled_from([n for n in range(1, rest + 1) if rest % n == 0])))
        sizes = self.draw(st.permutations([*sizes, -1]))
        return f"reshape({text}, {tuple(sizes)})", values.reshape(sizes)

    def slice(self, text, values):
        index = np.index_exp[self.draw(basic_indices(values.shape, allow_newaxis=True, max_dims=4))]
        if not index or not values[index].size:
            index = np.index_exp[..., ::-2]
        return f"{text}[{', '.join(map(index_text, index))}]", values[index]

    def take(self, text, values):
        axis = self.axis(values.ndim)
        indices = self.draw(st.lists(st.integers(-values.shape[axis], values.shape[axis] - 1), min_size=1, max_size=5))
        return f"take({text}, {indices}, axis={axis})", values.take(indices, axis)

    def concat(self, text, values):
        axis = self.axis(values.ndim)
        other, operand = self.tensor(values.take([0, 0], axis).shape)
        joined = np.concatenate([operand, values, 0 * operand], axis)
        return f"concat({other}, {text}, zeros({operand.shape}), axis={axis})", joined

    def stack(self, text, values):
        (other, operand), axis = self.tensor(values.shape), self.axis(values.ndim + 1)
        return f"stack([{text}, {other}], axis={axis})", np.stack([values, operand], axis)


MOVES = [Writer.transpose, Writer.reshape, Writer.slice, Writer.take, Writer.concat, Writer.stack]
STEPS = [*MOVES, Writer.function, Writer.arithmetic, Writer.product, Writer.total]


def built(text, tensors):
    return Formula(text).build(lambda name: Stored(tensor_of(name, tensors[name])))


@pytest.mark.parametrize("steps", [MOVES, STEPS], ids=["moves", "all"])
@settings(max_examples=120)
@given(data=st.data(), chunk=st.sampled_from([1, 5, 1000]))
def test_a_formula_means_what_it_does_in_numpy_and_reads_back(chunk_size, steps, data, chunk):
    chunk_size(chunk)
    writer = Writer(data.draw)
    text, values = writer.tensor(data.draw(array_shapes(max_dims=3, min_side=2, max_side=4)))
    for step in data.draw(st.lists(st.sampled_from(steps), min_size=2, max_size=5)):
        if values.ndim:
            text, values = step(writer, f"({text})", values)
    expr = built(text, writer.tensors)
    for each in (expr, built(expr.formula(), writer.tensors)):
        assert each.shape == values.shape
        np.testing.assert_allclose(each.array(), values, rtol=1e-9, atol=1e-9)
    starts = [data.draw(st.integers(0, size - 1)) for size in values.shape]
    box = tuple(range(at, data.draw(st.integers(at + 1, size))) for at, size in zip(starts, values.shape, strict=True))
    found = expr.numbers(box).values
    assert found.shape == tuple(map(len, box))
    np.testing.assert_allclose(found, values[np.ix_(*box)], rtol=1e-9, atol=1e-9)
    if steps is MOVES and (place := expr.locate(tuple(starts))):
        assert writer.tensors[place[0].name][place[1]] == values[tuple(starts)]


def test_a_thin_box_of_a_reshaped_transpose(chunk_size):
    chunk_size(1)
    values = normal(6, 35)
    expr = built('reshape("a".T, (10, 21))', {"a": values})
    np.testing.assert_array_equal(expr.numbers((range(10), range(4, 6))).values, values.T.reshape(10, 21)[:, 4:6])
