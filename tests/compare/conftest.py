import json

import pytest

from tests.files import safetensors_file


@pytest.fixture(params=[16, 1 << 16], ids=["tiny chunks", "whole"])
def each_chunk_size(request, chunk_size):
    chunk_size(request.param)


@pytest.fixture
def with_config(write):
    def write_folder(weights, **config):
        write("model/config.json", json.dumps(config))
        return write("model/model.safetensors", safetensors_file(weights)).parent

    return write_folder
