"""A single value in a pattern is held against each element of a constant."""

import ml_dtypes
import numpy as np
import pytest

import mltool

NAN = float("nan")


@pytest.mark.parametrize("chunk", [2, 1024])
@pytest.mark.parametrize(
    ("test", "values", "matches"),
    [
        ("0 | 1", [0, 1, 0], True),
        ("0 | 1", [0, 0.5, 1], False),
        ("0 | 1", [0, 1, 1, NAN], False),
        ("0 | nan", [0, NAN, 0], True),
        ("near(1) | near(3)", [1.0001, 2.9999, 1], True),
        ("near(1) | near(3)", [1, 2, 3], False),
        ("0 | (1 | [5, 6])", [1, 0], True),
        ("0 | (1 | [5, 6])", [5, 6], True),
        ("0 | (1 | [5, 6])", [5, 0], False),
        ("0 | 1", np.array([True, False]), True),
        ('"a" | "b"', ["b", "a"], True),
        ('"a" | "b"', ["b", "c", "a"], False),
        ("0 | 1", [], False),
        ("value != 0", [-1, 2, 1], True),
        ("value != 0", [-1, 1, 0, 2], False),
        ("value != 0", [-1.0, -0.0, 1.0], False),
        ("value != 0", [1, NAN], True),
        ("value != nan", [1, 2, NAN], False),
        ("value != inf", [1, np.inf], False),
        ("value != 0", np.array([1j, 0, 2]), False),
        ("value != 0", [], False),
        ("value != 0 | 1", [-1, 1, 2], False),
        ("value != 0 | 1", [-1, 0.5, 2], True),
        ("value != near(2)", [1, 2.001, 3], False),
        ("value != near(2)", [1, 2.01, 3], True),
        ("value != 0.1", np.array([0, 0.1, 1], ml_dtypes.bfloat16), False),
        (f"value != {2**60 + 1}", [0, 2**60, 2**60 + 2], True),
        (f"value != {2**60 + 1}", [0, 2**60, 2**60 + 1, 2**61], False),
        ('value != "a"', ["b", "a"], False),
        ("value != [1, 2]", [1, 3], True),
        ("value != [1, 2]", [1, 2], False),
    ],
)
def test_each_element_must_pass(chunk_size, chunk, test, values, matches):
    chunk_size(chunk)
    assert bool(mltool.match(f"Const({test})", {"c": values})) == matches
