"""Small tensors are inspected together, with the answers that each gets alone."""

import ml_dtypes
import numpy as np
import pytest

import mltool
from mltool.tensors import inspection
from tests.commands import run
from tests.files import normal, onnx_model, safetensors_file

ODD_ONES = [
    np.float32([1, np.nan, 3]),
    np.float32([1, np.inf, 3]),
    np.float32([0.1, 0.1, 0.1]),
    np.float32([0, -0.0, 3e38]),
    np.int64([2**62 + 1, 0, -5]),
    np.uint8([0, 255, 7]),
    normal(0),
    normal(1).reshape(()),
    normal(5000),
    *(normal(7, 9).astype(dtype) for dtype in (np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn)),
]
ORDINARY = [normal(1 + number % 7, 1 + number % 67, seed=number) for number in range(600)]


@pytest.mark.parametrize(
    "flags",
    [
        ["--stats", "--json"],
        ["--stats"],
        ["--json", "--max-values", "2"],
        ["--stats", "--json", "--max-values", "0"],
        [],
    ],
)
def test_the_answers_are_the_same(write, monkeypatch, flags):
    arrays = [*ORDINARY[:300], *ODD_ONES, *ORDINARY[300:]]
    path = write("w.safetensors", safetensors_file({f"w{at}": each for at, each in enumerate(arrays)})[:-2])
    together = run("inspect-tensor", path, *flags)
    monkeypatch.setattr(inspection, "stacked", lambda tensors: [])
    assert (together.status, together) == (2, run("inspect-tensor", path, *flags))


def test_float64_at_its_ends(write):
    arrays = [*ORDINARY[:60], np.float64([1e300, -1e300]), np.float64([1e-200, 3e-200])]
    path = write("w.onnx", onnx_model([], {f"w{at}": each for at, each in enumerate(arrays)}))
    rows = run("inspect-tensor", path, "--stats", "--json").rows
    assert [row["stats"]["std"] for row in rows[-2:]] == pytest.approx([1e300, 1e-200], rel=1e-12, abs=0)


@pytest.mark.parametrize("flags", [[], ["--max-values", "0"]])
def test_they_are_not_read_one_by_one(write, monkeypatch, flags):
    path = write("w.safetensors", safetensors_file({f"w{at}": each for at, each in enumerate(ORDINARY)}))
    alone = []
    monkeypatch.setattr(inspection, "statistics", alone.append)
    assert run("inspect-tensor", path, "--stats", *flags).status == 0
    assert len(alone) < len(mltool.load(path).constants) / 10
