import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mltool
from mltool.arrays import dtypes
from mltool.arrays.storage import Filled, InMemory, dense
from mltool.files.local import File
from mltool.files.sources import Memory
from tests.commands import run
from tests.files import const, graph, normal, safetensors_file, text_const

NARROW = [*(dtypes.BY_NAME[f"uint{bits}"] for bits in range(1, 8)), dtypes.FLOAT6_E2M3FN]


@given(st.sampled_from(NARROW), st.binary(min_size=1, max_size=9), st.data())
def test_packed_elements_form_one_bit_stream(dtype, stream, data):
    count = len(stream) * 8 // dtype.bits
    start = data.draw(st.integers(0, count))
    stop = data.draw(st.integers(start, count))
    number = int.from_bytes(stream, "little")
    wanted = [number >> dtype.bits * index & (1 << dtype.bits) - 1 for index in range(start, stop)]
    assert dense(Memory(stream), 0, len(stream), count, dtype).read(start, stop).view(np.uint8).tolist() == wanted


def test_any_range_of_a_filled_tensor():
    storage, whole = Filled(InMemory(np.array([1, 2, 3])), 3), [1, 2, 3, 3, 3, 3]
    for start in range(7):
        for stop in range(start, 7):
            assert storage.read(start, stop).tolist() == whole[start:stop]


def test_a_filled_tensor_is_never_expanded(write):
    shape = "tensor_shape { dim { size: 1000000 } dim { size: 1000000 } }"
    one, two = (
        write(f"{last}.pbtxt", text_const("c", f"dtype: DT_FLOAT {shape} float_val: [0, {last}]")) for last in (1, 2)
    )
    (row,) = run("inspect-tensor", one, "--stats", "--json").rows
    assert (row["elements"], row["stats"]["zeros"], row["stats"]["max"]) == (10**12, 1, 1)
    assert mltool.diff(one, two).pairs[0].mismatches == 10**12 - 1
    assert len(mltool.match("Const(max == 1)", one)) == 1
    assert run("summary", one, "--full").out != run("summary", two, "--full").out
    with pytest.raises(mltool.MltoolError, match="past the limit"):
        mltool.load(one).constant("c").numpy()


def test_listing_a_frozen_graph_does_not_read_its_values(write, monkeypatch):
    path = write("big.pb", graph(*(const(f"w{index}", normal(1 << 20)) for index in range(4))).SerializeToString())
    sizes, read_into = [], File.read_into
    monkeypatch.setattr(
        File, "read_into", lambda self, at, target: (sizes.append(len(target)), read_into(self, at, target))
    )
    assert run("inspect-tensor", path).status == 0
    assert 0 < sum(sizes) < path.stat().st_size / 10


def test_a_tensor_outlives_its_model_but_not_a_change_to_the_file(write):
    path = write("w.safetensors", safetensors_file({"w": normal(4)}))
    with mltool.load(path) as model:
        tensor = model.constant("w")
    assert tensor.numpy().tolist() == normal(4).tolist()
    path.write_bytes(safetensors_file({"w": normal(5)}))
    with pytest.raises(mltool.MltoolError, match="has changed"):
        tensor.numpy()
