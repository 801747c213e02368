import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mltool.arrays.boxes import Strides
from mltool.arrays.storage import InMemory
from mltool.arrays.views import Strided


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-9, 9)), max_size=4), st.data())
def test_any_strides_give_what_numpy_gives(axes, data):
    """Strides may be negative or zero, in any order, and may overlap."""
    stored = np.arange(300)
    shape, strides = tuple(size for size, _ in axes), tuple(stride for _, stride in axes)
    wanted = np.lib.stride_tricks.as_strided(stored[150:], shape, [stride * 8 for stride in strides]).ravel()
    start = data.draw(st.integers(0, wanted.size))
    stop = data.draw(st.integers(start, wanted.size))
    view = Strided(InMemory(stored), Strides(shape, strides, 150), is_whole=False)
    assert view.read(start, stop).tolist() == wanted[start:stop].tolist()
    assert view.read(0, wanted.size).tolist() == wanted.tolist()
