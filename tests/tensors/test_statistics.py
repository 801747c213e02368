import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mltool.tensors.plots import heat_map, histogram
from mltool.tensors.statistics import statistics
from mltool.testing import make_tensor
from tests.files import normal


def of(values):
    return make_tensor(values, values.shape)


@given(arrays(st.sampled_from(["float16", "float32", "int8", "uint64"]), st.integers(1, 60)), st.integers(1, 70))
def test_statistics_equal_numpys_at_any_chunk_size(chunk_size, values, size):
    chunk_size(size)
    found, finite = statistics(of(values)), values[np.isfinite(values)]
    assert (found.nan, found.inf, found.zeros) == (np.isnan(values).sum(), np.isinf(values).sum(), (values == 0).sum())
    if not finite.size:
        assert (found.min, found.max, found.mean, found.std) == (None,) * 4
        return
    wide = finite.astype(np.float64)
    assert (found.min, found.max) == (finite.min().item(), finite.max().item())
    assert [found.mean, found.std] == pytest.approx(
        [wide.mean(), wide.std()], rel=1e-12, abs=1e-12 * np.abs(wide).max()
    )


@pytest.mark.parametrize("size", [1e308, 1e-300])
@pytest.mark.parametrize("chunk", [1, 4])
def test_sums_neither_overflow_nor_vanish(chunk_size, size, chunk):
    chunk_size(chunk)
    found = statistics(of(np.array([size, size, size, -size])))
    assert [found.mean / size, found.std / size] == pytest.approx([0.5, math.sqrt(3) / 2])


def test_a_large_mean_does_not_drown_the_spread():
    assert statistics(of(np.array([1e9 - 1, 1e9 + 1] * 500))).std == 1


def test_narrow_floats_are_widened_before_they_are_summed():
    assert statistics(make_tensor([1.0] * 999 + [2.0], [1000], "bfloat16")).mean == pytest.approx(1.001)


def test_a_histogram_counts_outliers_apart(chunk_size):
    chunk_size(64)
    values = np.append(normal(1000), [500, np.nan])
    found = histogram(of(values))
    assert list(found.counts) == np.histogram(values[:1000], [*found.edges, found.end])[0].tolist()
    assert (found.below, found.above) == (0, 1)


def test_a_heat_map_keeps_the_largest_magnitude_of_each_cell(chunk_size):
    chunk_size(100)
    values = normal(24, 128)
    assert heat_map(of(values)).cells.tolist() == np.abs(values).reshape(12, 2, 64, 2).max(axis=(1, 3)).tolist()
