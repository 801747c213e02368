"""How many requests and bytes an answer costs."""

import struct
import threading
import zipfile

import numpy as np
import pytest

import mltool
from mltool.files.remote import cache
from tests.commands import FIXTURES, run
from tests.files import gguf_file, gguf_text, safetensors_file, saved_by
from tests.remote.models import counting, write_hollow, write_shards

MIB = 1 << 20


@pytest.mark.parametrize(
    "command",
    [
        ["summary"],
        ["inspect-tensor"],
        ["inspect-tensor", "w700"],
        ["inspect-tensor", "w700", "--slice", "5000000:5000100"],
        ["show", "w700"],
    ],
)
def test_a_look_at_a_large_safetensors_file(server, write, command):
    write_hollow(write, "big.safetensors", tensors=2000, size=64 * MIB)
    assert run(command[0], f"{server.url}/big.safetensors", *command[1:]).status == 0
    assert len(server.requests) <= 10
    assert server.sent <= MIB


def test_a_listing_says_that_it_leaves_values_out_and_can_show_them(server, write):
    write("w.safetensors", safetensors_file({f"w{number}": counting(1 << 17, 7000 + number) for number in range(8)}))
    url = f"{server.url}/w.safetensors"
    plain = run("inspect-tensor", url)
    assert ("7003" in plain.out, "--max-values" in plain.err) == (False, True)
    assert "7003" in run("inspect-tensor", url, "--max-values", "1").out


def test_a_gguf_costs_little_more_than_its_header(server, write):
    tokens = struct.pack("<IQ", 8, 300_000) + b"".join(gguf_text(f"token{number}") for number in range(300_000))
    tensors = [(f"w{number}", (MIB,), 0, bytes(4 * MIB)) for number in range(8)]
    write("m.gguf", gguf_file(tensors, [("tokenizer.ggml.tokens", 9, tokens)]))
    assert run("summary", f"{server.url}/m.gguf").status == 0
    assert len(server.requests) <= 12
    assert server.sent <= 1.3 * len(tokens)


def test_a_pytorch_file_costs_little_more_than_its_pickle(server, tmp_path):
    with zipfile.ZipFile(FIXTURES / "pytorch/dtypes.pt") as small, zipfile.ZipFile(tmp_path / "m.pt", "w") as padded:
        for member in small.infolist():
            padded.writestr(member, small.read(member))
            if "/data/" in member.filename:
                padded.writestr(f"{member.filename}.padding", bytes(MIB))
    assert run("summary", f"{server.url}/m.pt").status == 0
    assert len(server.requests) <= 5
    assert server.sent <= MIB < (tmp_path / "m.pt").stat().st_size / 10


@pytest.mark.parametrize("command", [["inspect-tensor", "--stats"], ["check"], ["summary", "--full"], ["diff-const"]])
def test_small_tensors_are_fetched_together_and_once(server, write, command):
    tensors = {f"w{number:03}": counting(4096, number).astype(np.float32) for number in range(1000)}
    path = write("w.safetensors", safetensors_file(tensors))
    other = [path] if command == ["diff-const"] else []
    assert run(*command, f"{server.url}/w.safetensors", *other).status == 0
    assert len(server.requests) <= 12
    assert server.sent <= path.stat().st_size


def wait_for_company(server, count, is_counted):
    """Each of these requests is answered only once `count` of them are under way. Returns whether they were."""
    waiting, enough = [], threading.Event()

    def hold(request):
        if is_counted(request):
            waiting.append(request)
            if len(waiting) >= count:
                enough.set()
            if not enough.wait(15):
                waiting.clear()

    server.fault = hold
    return enough.is_set


def test_a_whole_model_is_fetched_by_parallel_requests(server, write):
    write_hollow(write, "w.safetensors", tensors=16, size=4 * MIB)
    were_parallel = wait_for_company(server, 8, lambda request: request.start > 0)
    assert (run("inspect-tensor", f"{server.url}/w.safetensors", "--stats").status, were_parallel()) == (0, True)


@pytest.mark.parametrize("has_index", [True, False])
def test_the_headers_of_shards_are_fetched_side_by_side(server, write, has_index):
    folder = write_shards(write, "m", count=8)
    if not has_index:
        (folder / "model.safetensors.index.json").unlink()
    were_parallel = wait_for_company(server, 8, lambda request: request.path.endswith("8.safetensors"))
    assert (run("summary", f"{server.url}/m/").status, were_parallel()) == (0, True)


def test_the_headers_of_an_npz_are_fetched_side_by_side(server, write):
    write("w.npz", saved_by(np.savez, *(counting(1 << 18, number) for number in range(12))))
    were_parallel = wait_for_company(server, 8, lambda request: MIB / 2 < request.start < 11 * MIB)
    assert (run("summary", f"{server.url}/w.npz").status, were_parallel()) == (0, True)


def test_a_file_larger_than_the_cache_is_read_right(server, write, monkeypatch):
    monkeypatch.setattr(cache, "CAPACITY", 9 * MIB)
    values = counting(8 * MIB)
    write("w.safetensors", safetensors_file({"w": values}))
    model = mltool.load(f"{server.url}/w.safetensors")
    assert (model.constant("w").numpy() == values).all()
    sent = server.sent
    assert (model.constant("w").numpy() == values).all()
    assert server.sent - sent >= values.nbytes - 9 * MIB  # It was not all kept.
