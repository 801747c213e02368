"""Where a command has nothing to show, it names what does."""

from tests.commands import EXAMPLES, run
from tests.files import normal, safetensors_file

LLAMA = EXAMPLES / "llama"


def test_a_search_for_an_op_in_a_file_of_weights():
    assert "only weights, and no graph" in run("match", "MatMul", LLAMA).err
    assert "only weights" not in run("match", "Const(nan > 0)", LLAMA).err
    assert "only weights" not in run("match", "Tanh", EXAMPLES / "net.onnx").err


def test_a_part_of_many_names_is_answered_with_a_glob():
    for command in ("inspect-tensor", "show"):
        hint = run(command, LLAMA, "q_proj").err
        assert ("*q_proj*" in hint, "selects the 4 names" in hint) == (True, True)
        assert len(run(command, LLAMA, "*q_proj*", "--json").rows) == 4
    assert "did you mean model.norm.weight" in run("inspect-tensor", LLAMA, "model.norm").err


def test_a_model_without_readers():
    assert "see mltool summary" in run("readers", EXAMPLES / "net.onnx").err


def test_show_lists_layers_in_the_order_that_inspect_tensor_does(write):
    stored = ["layers.1.w", "layers.10.w", "layers.2.w"]
    path = write("w.safetensors", safetensors_file(dict.fromkeys(stored, normal(2))))
    for command in ("show", "inspect-tensor"):
        listed = run(command, path).out
        assert listed.index("layers.2.w") < listed.index("layers.10.w")
        assert [row["name"] for row in run(command, path, "--json").rows] == stored
