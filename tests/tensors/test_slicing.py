import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

from mltool import MltoolError
from mltool.tensors.slicing import parse_index, sliced
from mltool.testing import make_tensor


@given(array_shapes(max_dims=4, max_side=5), st.data())
def test_a_slice_equals_numpys(shape, data):
    values = np.arange(np.prod(shape)).reshape(shape)
    index = data.draw(basic_indices(shape))
    part = sliced(make_tensor(values, shape), index if isinstance(index, tuple) else (index,))
    assert (part.shape, part.numpy().tolist()) == (values[index].shape, values[index].tolist())
    assert (
        part.read(part.elements // 3, part.elements).tolist() == np.ravel(values[index])[part.elements // 3 :].tolist()
    )


def test_rows_that_lie_far_apart():
    values = np.arange(5 * 10_000).reshape(5, 10_000)
    assert (
        sliced(make_tensor(values, values.shape), parse_index("::2, 7:9")).numpy().tolist() == values[::2, 7:9].tolist()
    )


def test_the_text_of_a_slice():
    assert parse_index("[0, -2:, ..., ::-1]") == (0, slice(-2, None), ..., slice(None, None, -1))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a", "neither"), ("::0", "step"), ("0,0,0", "3 axes"), ("2", "outside axis 0"), ("...,...", "only one")],
)
def test_a_bad_slice(text, cause):
    with pytest.raises(MltoolError, match=cause):
        sliced(make_tensor([1, 2, 3, 4], [2, 2]), parse_index(text))
