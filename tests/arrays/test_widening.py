"""Narrow floats are decoded from their bits as numpy and ml_dtypes decode them."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from mltool.arrays import dtypes
from mltool.arrays.widening import holds_nan, widened
from tests.commands import FIXTURES
from tests.files import gguf_file, normal, safetensors_file

NARROW = [dtype for dtype in dtypes.BY_NAME.values() if dtype.kind == "float" and dtype.bits < 32]


def every_value(dtype):
    return np.arange(1 << dtype.bits).astype(f"u{dtype.item_size}").view(dtype.numpy)


def by_the_library(values):
    with np.errstate(invalid="ignore"):
        return values.astype(np.float32)


@pytest.mark.parametrize("dtype", NARROW)
def test_every_value(dtype):
    values = every_value(dtype)
    for chosen in (values, values[np.isfinite(by_the_library(values))]):
        wanted, found = by_the_library(chosen), widened(chosen, dtype)
        np.testing.assert_array_equal(found, wanted, strict=True)
        assert (np.signbit(found) == np.signbit(wanted))[~np.isnan(wanted)].all()


@pytest.mark.parametrize("dtype", NARROW)
def test_nan_is_told_from_the_bits(dtype):
    values = every_value(dtype)
    is_nan = np.isnan(by_the_library(values))
    assert not holds_nan(values[~is_nan], dtype)
    assert all(holds_nan(values[at : at + 1], dtype) for at in np.flatnonzero(is_nan))


@pytest.mark.parametrize("dtype", NARROW)
def test_the_limits_of_a_type(dtype):
    info = ml_dtypes.finfo(dtype.numpy)
    assert dtype.float_info == (float(info.max), float(info.eps), float(info.smallest_subnormal))


def test_a_language_model_is_read_without_importing_ml_dtypes(write):
    types = (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)
    base, tuned = (
        write(f"{seed}.safetensors", safetensors_file({f"w{at}": values.astype(each) for at, each in enumerate(types)}))
        for seed, values in enumerate([normal(96, 64), normal(96, 64) + normal(96, 64, seed=1) / 10])
    )
    wide = write("wide.gguf", gguf_file([("w0", (96, 64), 0, normal(96, 64).tobytes())]))
    commands = [
        ["inspect-tensor", base, "w0", "w1", "w2", "--stats", "--plot"],
        ["inspect-tensor", base, "--slice", "3:9,::2", "--json"],
        ["inspect-tensor", FIXTURES / "pytorch/dtypes.pt", "*bfloat16*", "--stats"],
        ["summary", base, "--full"],
        ["check", base],
        ["match", "Const(absmax > 1)", base],
        ["diff-const", base, base],
        ["diff-const", base, tuned],
        ["diff-const", wide, base, "w0", "--allow-converted"],
    ]
    script = f"""
import sys
from mltool.cli.app import run
for command in {[list(map(str, each)) for each in commands]}:
    assert (run(command) < 2, "ml_dtypes" in sys.modules) == (True, False), command"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert result.returncode == 0, result.stderr[-500:]
