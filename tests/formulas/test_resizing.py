"""`resize`, against what PyTorch's `interpolate` gives."""

import numpy as np
import pytest

from mltool.errors import PatternError
from tests.formulas.test_against_numpy import built

POINTS = np.float32([1, 4, -2, 0, 8, 3, 5])
OF_PYTORCH = [
    ("", [3.0, 0.0, 3.66667]),
    ("", [1.0, 3.0, 1.33333, -1.55556, 0.0, 6.22222, 5.22222, 3.66667, 5.0]),
    ("antialias=True", [1.64286, 1.82353, 4.78571]),
    ("align_corners=True", [1.0, 3.25, 1.0, -1.5, 0.0, 6.0, 5.5, 3.5, 5.0]),
    ("cubic=-0.75", [3.72222, 0.0, 3.07407]),
    ("cubic=-0.75", [0.80247, 3.72222, 1.51852, -2.43896, 0.0, 6.97599, 5.6406, 3.07407, 5.13169]),
    ("cubic=-0.75, align_corners=True", [1.0, 3.95312, 1.09375, -2.46094, 0.0, 6.78516, 6.0625, 2.92578, 5.0]),
    ("cubic=-0.5, antialias=True", [1.44355, 1.78877, 4.99194]),
    ("cubic=-0.5, antialias=True", [0.85799, 3.46429, 1.51166, -2.2085, 0.0, 6.9808, 5.45542, 3.28571, 5.09467]),
]


@pytest.mark.parametrize(("options", "expected"), OF_PYTORCH)
def test_it_interpolates_as_pytorch_does_and_reads_back(options, expected):
    tensors = {"a": np.outer(POINTS, np.float32([1, -2]))}
    expr = built(f'resize("a", {len(expected)}, axis=0, {options})', tensors)
    for each in (expr, built(expr.formula(), tensors)):
        np.testing.assert_allclose(each.array(), np.outer(expected, [1, -2]), atol=2e-5)
    last = expr.numbers((range(len(expected))[-1:], range(1))).values
    np.testing.assert_allclose(last, [expected[-1:]], atol=2e-5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('resize("a", 0, axis=0)', "a length of 7 cannot become 0"),
        ('resize("a", 3)', "resize is used as in"),
        ('resize("a", 3, axis=0, mode=1)', "resize is used as in"),
        ('resize("a", 3, axis=0, antialias=1)', "expected True or False"),
    ],
)
def test_mistakes(text, cause):
    with pytest.raises(PatternError, match=cause):
        built(text, {"a": POINTS})
