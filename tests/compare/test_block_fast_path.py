"""The fast path for block types must decline the faults that are smaller than a block's bound, or than float32."""

import numpy as np
import pytest

from mltool.compare.elements.block_errors import BLOCK_TYPES, Blocked
from tests.compare.scenarios import changed
from tests.files import normal

COUNT = 8192
SOURCE = normal(COUNT)


def passes(dtype, expected, actual):
    kind = BLOCK_TYPES[dtype]
    blocks = Blocked(dtype, kind, kind.plain, axis=0, backwards=False)
    return blocks.measures_if_sound([(expected.copy(), actual)], COUNT) is not None


@pytest.mark.parametrize("dtype", ["q4_0", "iq1_s"])
def test_a_sound_row_passes(dtype):
    assert passes(dtype, SOURCE, SOURCE + normal(COUNT, seed=1) / 100)


def test_a_block_of_zeros_where_the_type_may_miss_a_block_by_more_than_its_norm():
    assert not passes("iq1_s", SOURCE, changed(SOURCE, np.s_[:256], 0))


def test_a_wrong_block_whose_squares_vanish():
    expected = changed(SOURCE, np.s_[:32], 1e-30)
    assert not passes("q4_0", expected, changed(SOURCE * 1.01, np.s_[:32], -1e-27))
