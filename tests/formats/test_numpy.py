import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import mltool
from mltool.formats import inflation
from tests.files import normal, saved_by

NUMBERS = st.one_of(
    arrays.boolean_dtypes(),
    arrays.integer_dtypes(),
    arrays.unsigned_integer_dtypes(),
    arrays.floating_dtypes(),
    arrays.complex_number_dtypes(),
)


@given(
    arrays.arrays(NUMBERS, arrays.array_shapes(min_dims=0, min_side=0, max_side=4)),
    st.sampled_from("CF"),
    st.sampled_from([np.save, np.savez, np.savez_compressed]),
)
def test_what_numpy_writes_reads_back(array, order, save):
    (tensor,) = mltool.load(saved_by(save, array.copy(order))).constants
    assert (tensor.dtype, tensor.shape) == (array.dtype.name, array.shape)
    np.testing.assert_array_equal(tensor.numpy(), array)


@pytest.mark.parametrize("dtype", ["<U5", ">U5"])
def test_unicode_strings_become_utf8(dtype):
    (tensor,) = mltool.load(saved_by(np.save, np.array(["é", "", "abc"], dtype))).constants
    assert (tensor.dtype, tensor.numpy().tolist(), tensor.dense_bytes) == ("string", ["é".encode(), b"", b"abc"], 5)


def test_a_compressed_member_reads_in_any_order(monkeypatch, chunk_size):
    monkeypatch.setattr(inflation, "_BLOCK", 256)
    monkeypatch.setattr(inflation, "_CACHED_BLOCKS", 3)
    chunk_size(50)
    array = normal(30, 40)
    assert mltool.diff({"w": array}, saved_by(np.savez_compressed, w=array.T.copy()), allow_converted=True).ok
