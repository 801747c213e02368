"""The extremes of floats are found by their bits."""

import itertools

import numpy as np
import pytest

from mltool.arrays.floats import extremes, extremes_finder


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_extremes_of_any_mix_of_signs(dtype):
    least = np.finfo(dtype).smallest_subnormal
    numbers = [-np.inf, -3, -0.5, -least, -0.0, 0.0, least, 0.5, 3, np.inf]
    for values in itertools.product(numbers, repeat=3):
        assert extremes(np.array(values, dtype)) == (min(values), max(values))


def test_a_finder_sees_what_the_array_holds_now():
    values = np.zeros(1000, np.float32)
    find = extremes_finder(values)
    values[[3, 999]] = 7, -2
    assert find() == (-2, 7)
