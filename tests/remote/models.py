"""Models of every format, and the commands whose answers must not depend on where a model lies."""

import json

import numpy as np

from tests.commands import run
from tests.files import safetensors_file, with_header

EVERY_FORMAT = [
    *(f"examples/{name}" for name in ("net.onnx", "net.pb", "net.safetensors", "net_int8.tflite", "port.npz")),
    "examples/checkpoint",
    "tests/fixtures/forms/sliced",
    "tests/fixtures/forms/sliced.data-00000-of-00001",
    "tests/fixtures/forms/forms.onnx",
    "tests/fixtures/pytorch/views.pt",
    "tests/fixtures/pytorch/views_legacy.pt",
    "tests/fixtures/pytorch/script.pt",
    "tests/fixtures/keras/small.keras",
    "tests/fixtures/keras/small.h5",
    "tests/fixtures/keras/shards",
    "tests/fixtures/openvino/int4_asym.xml",
    "tests/fixtures/openvino/int4_asym.bin",
    "tests/fixtures/coreml/net.mlpackage",
    "tests/fixtures/coreml/classifier.mlmodel",
    "tests/fixtures/paddle/desc",
    "tests/fixtures/paddle/pir",
]


def answers(path):
    """The statuses and the JSON of the commands, with the model's own name taken out."""
    commands = [["summary", "--full"], ["inspect-tensor", "--stats"], ["check"]]
    results = [run(name, path, *flags, "--json") for name, *flags in commands]
    results.append(run("match", "_", path, "--json"))
    spelling = json.dumps(str(path))[1:-1]
    return [(result.status, result.out.replace(spelling, "MODEL")) for result in results]


def assert_reads_alike(url, path):
    local = answers(path)
    assert local[0][0] == 0
    assert answers(url) == local
    across, within = (run("diff-const", each, path, "--json") for each in (url, path))
    assert (across.status, across.out) == (within.status, within.out)


def counting(count, start=0):
    """Each value tells its place, so bytes from the wrong offset cannot pass."""
    return np.arange(start, start + count, dtype=np.int32)


def write_shards(write, folder, count=3, values=1000):
    names = {f"w{number}": f"model-{number + 1:05}-of-{count:05}.safetensors" for number in range(count)}
    for number, (tensor, name) in enumerate(names.items()):
        write(f"{folder}/{name}", safetensors_file({tensor: counting(values, number)}))
    write(f"{folder}/config.json", '{"model_type": "llama"}')
    return write(f"{folder}/model.safetensors.index.json", json.dumps({"weight_map": names})).parent


def write_hollow(write, name, tensors, size):
    """A large safetensors file of zeros, which takes no room on disk."""
    entries = {
        f"w{number}": {"dtype": "U8", "shape": [size], "data_offsets": [number * size, (number + 1) * size]}
        for number in range(tensors)
    }
    path = write(name, with_header(json.dumps(entries)))
    with path.open("ab") as file:
        file.truncate(path.stat().st_size + tensors * size)
    return path
