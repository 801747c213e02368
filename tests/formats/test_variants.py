import json
import shutil
import subprocess

import numpy as np
import pytest
from google.protobuf import text_format

import mltool
from tests.commands import EXAMPLES, run
from tests.files import const, graph, safetensors_file
from tests.platforms import needs_bash, needs_links

GRAPH = graph(const("w", [[1, 2], [3, 4]]), ("r", "Relu", ["w"]))
TEXT, BINARY = text_format.MessageToString(GRAPH), GRAPH.SerializeToString()
VARIANTS = {
    "bom.pbtxt": "\ufeff" + TEXT,
    "crlf.pbtxt": TEXT.replace("\n", "\r\n"),
    "cr.pbtxt": ("# a comment\n" + TEXT).replace("\n", "\r"),
    "commented.pbtxt": "\n\n# Modèle { node\n" + TEXT.replace("  ", "\t"),
    "text.pb": TEXT,
    "GRAPH.ONNX": BINARY,
    "graph": BINARY,
    "mon modèle [1].pb": BINARY,
}


@pytest.mark.parametrize("name", VARIANTS)
def test_an_ordinary_variant_reads_alike(write, name):
    model = mltool.load(write(name, VARIANTS[name]))
    assert (model.format, model.warnings) == ("graphdef", [])
    assert model.constant("w").numpy().tolist() == [[1, 2], [3, 4]]


def test_standard_input_may_be_a_pipe_or_a_file(write):
    values = np.arange(256, dtype=np.uint8).repeat(2)  # Read as text, 26 would end it on Windows.
    values[:2] = list(b"\r\n")
    path = write("w.safetensors", safetensors_file({"w": values}))
    command = ["mltool", "diff-const", "-", path, "--json"]
    with path.open("rb") as file:
        redirected = subprocess.check_output(command, stdin=file, stderr=subprocess.DEVNULL)
    piped = subprocess.check_output(command, input=path.read_bytes(), stderr=subprocess.DEVNULL)
    assert (json.loads(piped)["status"], piped) == ("equal", redirected)


@needs_bash
def test_a_pipe_may_have_a_path(write):
    command = "mltool match Relu <(cat $0) --count"
    assert subprocess.check_output(["bash", "-c", command, write("g.pb", BINARY)]) == b"1\n"


@pytest.mark.parametrize("member", ["", "net", "net.index", "net.data-00000-of-00001", "checkpoint"])
def test_any_member_opens_a_checkpoint(tmp_path, member):
    folder = shutil.copytree(EXAMPLES / "checkpoint", tmp_path / "moved")
    (folder / "checkpoint").write_text('model_checkpoint_path: "/where/it/was/net"\n')
    assert mltool.load(folder / member).constant("labels").numpy().tolist() == [b"cat", b"dog"]


@needs_links
def test_files_may_be_links_into_a_cache(tmp_path):
    folder = shutil.copytree(EXAMPLES / "checkpoint", tmp_path / "snapshot")
    for number, path in enumerate(list(folder.iterdir())):
        path.symlink_to(path.rename(tmp_path / f"blob{number}"))
    assert mltool.diff(folder / "net.index", EXAMPLES / "checkpoint").ok


def test_pattern_and_rule_files_may_come_from_windows(write):
    model = write("g.pb", BINARY)
    assert run("match", "-f", write("p.txt", "\ufeff# é\r\nRelu(\r\n\tConst)\r\n"), model, "--count").out == "1\n"
    rules = write("r.toml", '\ufeff[[rule]]\r\npattern = """\r\nRelu\r\n"""\r\ncount = 1\r\n')
    assert run("check", model, "--rules", rules).status == 0
    assert "UTF-8" in run("match", "-f", write("p.txt", "Relu # é".encode("cp1252")), model).err


def test_format_overrides_the_content(write):
    path = write("node", 'name: "a"\n')
    assert "no TensorFlow graph, node or tensor" in run("summary", path).err
    assert "has no op" in run("summary", path, "--format", "nodedef").err
