import json
import re
import shutil

import pytest

import mltool
from tests.commands import FIXTURES, run

PADDLE = FIXTURES / "paddle"


def names(pattern, path):
    return [match.name for match in mltool.match(pattern, path)]


@pytest.mark.parametrize(
    "path", ["desc", "desc/net.pdmodel", "desc/net.pdiparams", "pir", "pir/net.json", "pir/net.pdiparams"]
)
def test_parameters_are_what_paddle_holds(path):
    found = {tensor.name: tensor.numpy().tolist() for tensor in mltool.load(PADDLE / path).constants}
    assert found == json.loads((PADDLE / "expected.json").read_text())


def test_input_slots_have_names():
    assert names("conv2d(Input=feed, Filter=Const, groups=1)", PADDLE / "desc") == ["conv2d_0.tmp_0"]
    assert names("conv2d(Input=Const)", PADDLE / "desc") == []
    assert names('matmul_v2(Y=Const(name="Second"))', PADDLE / "desc") == ["linear_1.tmp_0"]
    assert names("batch_norm(Scale=[Const], epsilon=1e-5)", PADDLE / "desc") == ["batch_norm_0.tmp_2"]


def test_pir_ops_answer_to_their_short_names():
    (match,) = mltool.match("matmul(pd_op.matmul, w := Const) & Output", PADDLE / "pir")
    assert (match.op, match.captures["w"].name, match.captures["w"].op) == (
        "pd_op.matmul",
        "Second",
        "builtin.parameter",
    )
    assert names("Input", PADDLE / "pir") == ["image"]
    assert match.name in names("matmul", PADDLE / "pir")


def test_a_block_reads_the_last_earlier_write_of_an_outer_variable():
    assert names("elementwise_add(X=fill_constant, Y=Input)", PADDLE / "loop.pdmodel") == ["tmp_1"]
    assert mltool.check(PADDLE / "loop.pdmodel") == []


def test_a_program_without_parameters_is_searched_but_not_compared(tmp_path):
    path = shutil.copy(PADDLE / "desc/net.pdmodel", tmp_path)
    result = run("match", "conv2d(Filter=Const)", path)
    assert (result.status, "weights are not listed" in result.err) == (0, True)
    assert mltool.load(path).constants == []
    assert [run(command, path).status for command in ("inspect-tensor", "check")] == [0, 2]
    assert run("diff-const", path, PADDLE / "desc", "--common").status == 2


@pytest.mark.parametrize(
    "change", [lambda data: data + data[:40], lambda data: data[42:], lambda data: data[42:] + data[:42]]
)
def test_parameters_of_another_program_get_no_names(tmp_path, change):
    folder = shutil.copytree(PADDLE / "desc", tmp_path / "model")
    data = (folder / "net.pdiparams").read_bytes()
    assert data[42:58] == bytes(16)  # The second record begins here.
    (folder / "net.pdiparams").write_bytes(change(data))
    result = run("inspect-tensor", folder, "--json")
    assert (result.status, result.rows, "another program's" in result.err) == (2, [], True)


def test_the_dropout_state_of_a_recurrent_layer_is_not_stored():
    assert sorted(tensor.numpy().shape for tensor in mltool.load(PADDLE / "lstm").constants) == [
        (4,),
        (4,),
        (4, 1),
        (4, 1),
    ]


def test_a_file_for_each_parameter(tmp_path, write):
    shutil.copy(PADDLE / "desc/net.pdmodel", tmp_path / "__model__")
    records = re.split(rb"(?=\x00{16}.\x00{3}\x08)", (PADDLE / "desc/net.pdiparams").read_bytes(), flags=re.DOTALL)[1:]
    for name, record in zip(sorted(json.loads((PADDLE / "expected.json").read_text())), records, strict=True):
        write(name, record)
    assert {pair.status for pair in mltool.diff(PADDLE / "desc", tmp_path).pairs} == {"equal"}
