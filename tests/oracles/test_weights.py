import json

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings

import mltool
from tests.commands import run
from tests.files import normal
from tests.oracles.values import SEEDS, SHAPES, assert_holds, random_values

Kind = gguf.GGMLQuantizationType
DECODED_BY_GGUF = [
    kind.value
    for kind, (elements, _) in gguf.GGML_QUANT_SIZES.items()
    if elements > 1 and kind.name not in ("Q8_1", "Q8_K", "Q1_0", "Q2_0")
]
DTYPES = [*"?BbHhIiLlefdF", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


@pytest.mark.parametrize("dtype", DTYPES)
@settings(max_examples=8)
@given(shape=SHAPES, seed=SEEDS)
def test_safetensors_in_both_directions(write, dtype, shape, seed):
    values = random_values(dtype, shape, seed)
    path = write("in.safetensors", safetensors.numpy.save({"t": values, "odd": np.int8([1])}))
    assert_holds(mltool.load(path).constant("t"), values)
    assert run("inspect-tensor", path, "--save", path.with_stem("out")).status == 0
    assert dict(safetensors.deserialize(path.with_stem("out").read_bytes())) == dict(
        safetensors.deserialize(path.read_bytes())
    )


def test_shards_and_tied_weights(write, tmp_path):
    arrays = {"embed": normal(4, 3), "bias": normal(3)}
    for name, array in arrays.items():
        safetensors.numpy.save_file({name: array}, tmp_path / f"model-{name}.safetensors")
    index = {"metadata": {"head": "embed"}, "weight_map": {name: f"model-{name}.safetensors" for name in arrays}}
    write("model.safetensors.index.json", json.dumps(index))
    assert mltool.diff(arrays | {"head": arrays["embed"]}, tmp_path, allow_converted=True).ok
    (tmp_path / "model-bias.safetensors").unlink()
    with pytest.raises(mltool.MltoolError, match="bias: cannot open model-bias"):
        mltool.diff(arrays, tmp_path)


def gguf_model(path, array, kind=None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_token_list(["a", "é"])
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_custom_alignment(64)
    writer.add_tensor("first", normal(3))
    writer.add_tensor("t", array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return mltool.load(path)


@pytest.mark.parametrize("dtype", "efdbhil")
@pytest.mark.parametrize("order", gguf.GGUFEndian)
def test_plain_gguf_types(tmp_path, dtype, order):
    values = random_values(dtype, (2, 3, 5), 0)
    assert_holds(gguf_model(tmp_path / "m.gguf", values.copy(), endianess=order).constant("t"), values)


@pytest.mark.parametrize("code", DECODED_BY_GGUF)
def test_gguf_blocks_equal_the_reference_bit_for_bit(tmp_path, code):
    elements, size = gguf.GGML_QUANT_SIZES[Kind(code)]
    data = random_values(np.uint8, (30, 2 * size), code)
    tensor = gguf_model(tmp_path / "m.gguf", data, Kind(code)).constant("t")
    assert (tensor.dtype, tensor.shape, tensor.dense_bytes) == (Kind(code).name.lower(), (30, 2 * elements), data.size)
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(data, Kind(code)).reshape(-1)
    np.testing.assert_array_equal(tensor.read(5, tensor.elements - 7), expected[5:-7])
