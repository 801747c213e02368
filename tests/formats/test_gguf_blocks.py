"""The types that the gguf package cannot decode, from ggml's layouts. tests/oracles has the others."""

import subprocess
import sys

import numpy as np
import pytest

import mltool
from tests.commands import run
from tests.files import gguf_file

HALF = np.float16(0.5).tobytes()
CODES = np.arange(-128, 128, dtype=np.int8)
# The type's code, one block, and its values.
BLOCKS = {
    "q8_1": (9, HALF + b"\x11\x22" + CODES[:32].tobytes(), CODES[:32] * 0.5),
    "q8_k": (15, np.float32(0.25).tobytes() + CODES.tobytes() + b"\x11" * 32, CODES * 0.25),
    "q1_0": (41, HALF + bytes([0b00000101, 0xFF] * 8), ([0.5, -0.5, 0.5] + [-0.5] * 5 + [0.5] * 8) * 8),
    "q2_0": (42, HALF + bytes([0b11100100, 0b01010101] * 8), [-0.5, 0, 0.5, 1, 0, 0, 0, 0] * 8),
    "float8_e4m3fn": (43, bytes([0x38, 0xFE, 0x01]), [1, -448, 2**-9]),
}


@pytest.mark.parametrize("dtype", BLOCKS)
def test_a_type_has_the_size_and_the_values_of_ggml(dtype):
    code, block, values = BLOCKS[dtype]
    tensor = mltool.load(gguf_file([("w", (3, len(values)), code, block * 3)])).constant("w")
    assert (tensor.dtype, tensor.dense_bytes) == (dtype, 3 * len(block))
    np.testing.assert_array_equal(tensor.numpy().astype(float), [values] * 3)


def test_a_summary_warns_of_blocks_that_are_cut_off(write):
    path = write("cut.gguf", gguf_file([("w", (16, 32), 8, bytes(16 * 34))])[:-1])
    assert "1 constant cannot be read" in run("summary", path).err


def test_the_gguf_package_is_imported_only_to_read_a_look_up_type(write):
    path = write("m.gguf", gguf_file([("plain", (32,), 8, bytes(34)), ("looked_up", (32,), 20, bytes(18))]))
    script = f"""
import sys, mltool
model = mltool.load({str(path)!r})
for tensor in model.constants:
    tensor.numpy()
    print("gguf" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "True"]
