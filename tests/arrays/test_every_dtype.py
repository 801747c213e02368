"""Reading parts of a tensor, in each type of number."""

import numpy as np
import pytest

from mltool.arrays import dtypes
from mltool.tensors.slicing import parse_index, sliced
from mltool.testing import make_tensor

NUMBERS = [dtype for dtype in dtypes.BY_NAME.values() if dtype.bits and dtype.numpy.name == dtype]


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize(("text", "index"), [(":, 3", np.s_[:, 3]), ("::-2, 1:3", np.s_[::-2, 1:3])])
def test_a_slice_is_numpys(dtype, text, index):
    values = (np.arange(30).reshape(6, 5) % 7 + 1).astype(dtype.numpy)
    part = sliced(make_tensor(values, values.shape), parse_index(text))
    assert part.numpy().tobytes() == values[index].tobytes()
