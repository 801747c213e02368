"""Models that coremltools wrote, against what it says is in them; and the same files, damaged."""

import json
import shutil
import struct

import numpy as np
import pytest

import mltool
from mltool.errors import ModelError
from mltool.formats.protobuf.schema import message_class
from tests.commands import FIXTURES, on_terminal, run

FOLDER = FIXTURES / "coreml"
MODELS = sorted(path.name for path in FOLDER.glob("*.ml*"))
MODEL, WEIGHTS = "Data/com.apple.CoreML/model.mlmodel", "Data/com.apple.CoreML/weights/weight.bin"
FIRST_RECORD = 64


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(FOLDER / "net.mlpackage", tmp_path / "net.mlpackage")


def edited(tmp_path, name, edit):
    """A copy of a fixture, whose message went through `edit`."""
    copy = shutil.copytree if name.endswith(".mlpackage") else shutil.copy
    path = tmp_path / name
    copy(FOLDER / name, path)
    file = path / MODEL if path.is_dir() else path
    message = message_class("coreml.Model").FromString(file.read_bytes())
    edit(message)
    file.write_bytes(message.SerializeToString())
    return path


def operations(message):
    return message.mlProgram.functions[0].value.block_specializations[0].value.operations


def operation(message, name):
    return next(op for op in operations(message) if op.outputs[0].name == name)


def entry(entries, key):
    return next(each.value for each in entries if each.key == key)


def real_values(path, name, tmp_path):
    assert run("inspect-tensor", path, name, "--dequantize", "--save", tmp_path / "saved.npy").status == 0
    values = np.load(tmp_path / "saved.npy")
    (tmp_path / "saved.npy").unlink()
    return values


def assert_one_error(result, *words):
    errors = [line for line in result.err.splitlines() if line.startswith("mltool:")]
    assert (result.status, len(errors)) == (2, 1), result
    assert all(word in errors[0] for word in words), errors


@pytest.mark.parametrize("file", ["ios16.mlpackage", "ios18.mlpackage", "quantized.mlmodel"])
def test_every_compressed_weight_is_what_coremltools_makes_of_it(file, tmp_path):
    expected = np.load((FOLDER / file).with_suffix(".npz"))
    assert len(expected.files) > 8
    for name, wanted in expected.items():
        found = real_values(FOLDER / file, name, tmp_path)
        assert found.shape == wanted.shape, name
        # coremltools rounds the product to its type.
        np.testing.assert_allclose(found, wanted, rtol=np.finfo(wanted.dtype).eps, atol=1e-6, err_msg=name)


def test_the_parts_of_a_compressed_weight_are_not_listed_beside_it():
    listed = {each.name for each in mltool.load(FOLDER / "ios18.mlpackage").constants if each.elements > 1}
    assert listed == set(np.load(FOLDER / "ios18.npz").files)


def test_a_part_that_an_inner_block_computes_with_is_listed(tmp_path):
    parts = []

    def read_in_a_block(message):
        parts.append(entry(operation(message, "scaled_palette").inputs, "data").arguments[0].name)
        operations(message).add(type="cond").blocks.add(outputs=parts)

    model = mltool.load(edited(tmp_path, "ios18.mlpackage", read_in_a_block))
    assert model.constant(parts[0]).shape == (8, 12)


@pytest.mark.parametrize(
    ("file", "name", "dtype"),
    [("net.mlpackage", "up_weight_to_fp16", "float16"), ("classifier.mlmodel", "39_has_output_shape/weights", "f4")],
)
def test_a_kernel_lies_as_in_torch(file, name, dtype):
    source = mltool.load(FOLDER / "net.safetensors").constant("up.weight").numpy()
    np.testing.assert_array_equal(mltool.load(FOLDER / file).constant(name).numpy(), source.astype(dtype), strict=True)


@pytest.mark.parametrize("part", ["", "Manifest.json", MODEL])
def test_what_to_give(part):
    model = mltool.load(FOLDER / "net.mlpackage" / part)
    assert (model.format, model.op_counts()["linear"]) == ("coreml", 2)
    assert model.constant("up_bias_to_fp16").numpy().shape == (8,)


def test_the_weights_alone_point_to_the_package():
    assert_one_error(run("summary", FOLDER / "net.mlpackage" / WEIGHTS), "give the .mlpackage")


def test_a_compiled_model_is_said_to_be_one(write):
    assert_one_error(run("summary", write("net.mlmodelc/model.mil", "program(1.0)\n")), "compiled Core ML")


@pytest.mark.parametrize("file", MODELS)
def test_every_command_takes_a_sound_model(file):
    path = FOLDER / file
    for command in (["summary"], ["summary", "--full"], ["show"], ["inspect-tensor", "--stats"]):
        result = run(*command, path)
        assert (result.status, "warning" in result.err) == (0, False), (command, result)
    assert {finding.rule for finding in mltool.check(path)} <= {"dead-node"}
    assert run("diff", path, path).status == 0
    assert run("diff-const", path, path, "--strict").status == 0


def test_a_setting_is_shown_with_its_name():
    screen = on_terminal("show", FOLDER / "net.mlpackage", columns=200).out
    assert 'dilations=[1, 1], groups=1, pad=[1, 1, 1, 1], pad_type="custom", strides=[2, 2])' in screen
    assert 'input_1_pad_type_0 = "custom"' in run("show", FOLDER / "net.mlpackage", "var_27_cast_fp16").out


def test_an_lstm_has_its_kernels_in_one_order_for_both_directions(tmp_path):
    roles = ["weight_ih", "weight_hh", "weight_ih_back", "weight_hh_back"]

    def add_an_lstm(message):
        lstm = operations(message).add(type="lstm")
        for role in roles:
            lstm.inputs.add(key=role).value.arguments.add(name="first_layer_weight_to_fp16")

    model = mltool.load(edited(tmp_path, "net.mlpackage", add_an_lstm))
    node = mltool.match("lstm", model)[0].node
    assert [node.roles[position] for position in model.semantics.behaviour(node).kernels] == roles


def test_narrow_indices_are_no_new_weight(tmp_path):
    def add_a_gather(message):
        indices = operations(message).add(type="const")
        indices.outputs.add(name="picks")
        value = indices.attributes.add(key="val").value
        value.type.tensorType.dataType = 32  # uint16
        value.type.tensorType.dimensions.add().constant.size = 2
        value.immediateValue.tensor.ints.element_data.extend([0, 5])
        gather = operations(message).add(type="gather_nd")
        gather.inputs.add(key="x").value.arguments.add(name="var_52")
        gather.inputs.add(key="indices").value.arguments.add(name="picks")

    path = edited(tmp_path, "net.mlpackage", add_a_gather)
    assert mltool.diff(FOLDER / "net.safetensors", path, allow_converted=True).ok


def test_a_block_reads_the_values_around_it():
    (match,) = mltool.match('linear(x=Input, weight=Const(name="weight"))', FOLDER / "branch.mlpackage")
    assert match.node.graph.name == "choice.true"


def test_functions_are_signatures():
    model = mltool.load(FOLDER / "functions.mlpackage")
    assert [(each.name, list(each.inputs)) for each in model.signatures] == [("see", ["x"]), ("decide", ["flag", "x"])]
    # coremltools leaves two constants that nothing reads. The one that only a branch reads is not among them.
    assert len(mltool.match("Const(consumers=0)", model)) == 2
    assert "2 more nodes that no signature runs" in on_terminal("summary", FOLDER / "functions.mlpackage").out


def test_a_pipeline_has_a_graph_for_each_network():
    model = mltool.load(FOLDER / "pipeline.mlmodel")
    assert [graph.name for graph in model.graphs] == ["main", "model1", "choice.ifBranch", "choice.elseBranch"]
    assert model.constant("dense/weights").numpy().tolist() == [[1, 2], [3, 4]]
    assert len(mltool.match("neuralNetwork(scaler(scaleValue=[2, 3])) | activation(branch)", model)) == 2


def test_a_classifier_has_its_labels_and_its_preprocessing_as_metadata():
    metadata = mltool.load(FOLDER / "classifier.mlmodel").metadata
    assert list(metadata["stringClassLabels.vector"]) == list("abcdefgh")
    assert metadata["preprocessing.0.scaler.channelScale"] == 0.5
    assert metadata["input.x.imageType.colorSpace"] == "BGR"


def test_a_kind_of_model_that_is_not_decoded_is_said_and_still_compared(write):
    def tree(parameters):
        message = message_class("coreml.Model").FromString((FOLDER / "pipeline.mlmodel").read_bytes())
        message.treeEnsembleRegressor = parameters
        return write(f"{parameters.hex()}.mlmodel", message.SerializeToString())

    one, other = tree(b"\x10\x01"), tree(b"\x10\x02")
    assert "does not decode a treeEnsembleRegressor" in run("summary", one).err
    assert run("diff", one, other).status == 1
    assert run("diff-const", one, other).status != 0


def set_strides(message):
    entry(operation(message, "input_1_strides_0").attributes, "val").immediateValue.tensor.ints.element_data[0] = 1


def set_pad_type(message):
    value = entry(operation(message, "input_1_pad_type_0").attributes, "val")
    value.immediateValue.tensor.strings.element_data[0] = b"same"


def rename_a_keyword(message):
    next(each for each in operation(message, "var_27_cast_fp16").inputs if each.key == "groups").key = "groups2"


def skip_an_activation(message):
    entry(operation(message, "var_52").inputs, "x").arguments[0].name = "linear_0_cast_fp16"


def change_a_label(message):
    message.neuralNetworkClassifier.stringClassLabels.vector[3] = "z"


def change_the_colours(message):
    message.description.input[0].type.imageType.colorSpace = 20


def change_an_activation(message):
    message.neuralNetworkClassifier.layers[1].activation.tanh.SetInParent()


def switch_a_bias_off(message):
    message.neuralNetworkClassifier.layers[0].convolution.hasBias = False


@pytest.mark.parametrize(
    ("file", "edit", "words"),
    [
        ("net.mlpackage", set_strides, "input_1_strides_0\tconv input 7"),
        ("net.mlpackage", set_pad_type, "input_1_pad_type_0"),
        ("net.mlpackage", rename_a_keyword, "groups2"),
        ("net.mlpackage", skip_an_activation, "input_cast_fp16"),
        ("classifier.mlmodel", change_a_label, "stringClassLabels"),
        ("classifier.mlmodel", change_the_colours, "RGB"),
        ("classifier.mlmodel", change_an_activation, "tanh"),
        ("classifier.mlmodel", switch_a_bias_off, "hasBias"),
    ],
)
def test_diff_finds_an_edit(tmp_path, file, edit, words):
    result = run("diff", FOLDER / file, edited(tmp_path, file, edit))
    assert (result.status, words in result.out) == (1, True), result


def test_the_order_in_which_inputs_are_stored_means_nothing(tmp_path):
    def reverse(message):
        for op in operations(message):
            op.inputs.reverse()

    path = edited(tmp_path, "net.mlpackage", reverse)
    assert run("diff", FOLDER / "net.mlpackage", path).status == 0
    assert len(mltool.match("linear(relu, Const(ndim=2), Const(ndim=1))", path)) == 1


def test_without_its_weights_the_graph_can_be_searched(package):
    (package / WEIGHTS).unlink()
    assert len(run("match", "linear", package, "--json").rows) == 2
    assert run("summary", package).status == 0
    for command in ("diff", "diff-const"):
        assert_one_error(run(command, FOLDER / "net.mlpackage", package), "weight.bin")
    assert_one_error(run("check", package), "weight.bin")


@pytest.mark.parametrize(
    ("offset", "number", "words"),
    [
        (0, 0, "has no record at offset 64"),
        (4, 2, "has float32 there"),
        (4, 5, "has type 5 there"),
        (8, 2, "bytes"),
        (16, 1 << 20, "truncated"),
    ],
)
def test_a_damaged_record(package, offset, number, words):
    content = bytearray((package / WEIGHTS).read_bytes())
    struct.pack_into("<I", content, FIRST_RECORD + offset, number)
    (package / WEIGHTS).write_bytes(content)
    assert_one_error(run("inspect-tensor", package, "const_0_to_fp16"), words)


def test_weights_that_were_cut_are_never_equal(package):
    (package / WEIGHTS).write_bytes((package / WEIGHTS).read_bytes()[:-1])
    assert_one_error(run("diff-const", FOLDER / "net.mlpackage", package), "truncated")


@pytest.mark.parametrize("file", [f"net.mlpackage/{MODEL}", "classifier.mlmodel", "pipeline.mlmodel"])
def test_a_model_that_was_cut_anywhere_is_refused(file):
    content = (FOLDER / file).read_bytes()
    for size in range(1, len(content), 7):
        with pytest.raises(ModelError):
            mltool.load(content[:size], format="coreml")


@pytest.mark.parametrize("file", [MODEL, "Manifest.json"])
def test_a_package_with_a_cut_file(package, file):
    content = (package / file).read_bytes()
    (package / file).write_bytes(content[: len(content) // 2])
    assert_one_error(run("summary", package), "truncated")


def test_a_manifest_that_names_no_model(package):
    (package / "Manifest.json").write_text(json.dumps({"rootModelIdentifier": "a", "itemInfoEntries": {}}))
    assert_one_error(run("summary", package), "rootModelIdentifier")


def test_weights_outside_the_package_are_not_read(tmp_path):
    def point_outside(message):
        value = entry(operation(message, "up_weight_to_fp16").attributes, "val")
        value.blobFileValue.fileName = "@model_path/../../../outside.bin"

    shutil.copy(FOLDER / "net.mlpackage" / WEIGHTS, tmp_path / "outside.bin")
    assert_one_error(run("check", edited(tmp_path, "net.mlpackage", point_outside)), "outside.bin")


def test_a_compression_that_is_not_known_fails_when_it_is_read(tmp_path):
    def rename(message):
        operation(message, "blocks").type = "constexpr_new"

    path = edited(tmp_path, "ios18.mlpackage", rename)
    assert_one_error(run("inspect-tensor", path, "blocks"), "constexpr_new")
    assert run("inspect-tensor", path, "shifted").status == 0


def empty_network(output_type=65568):
    message = message_class("coreml.Model")(specificationVersion=4)
    message.description.input.add(name="x")
    message.description.output.add(name="y").type.multiArrayType.dataType = output_type
    return message


def loop_with_a_break(output_type=65568):
    message = empty_network(output_type)
    body = message.neuralNetwork.layers.add(name="loop").loop.bodyNetwork.layers
    body.add(name="step", input=["x"], output=["y"]).copy.SetInParent()
    body.add(name="if_done", input=["y"]).branch.ifBranch.layers.add(name="break").loopBreak.SetInParent()
    return message.SerializeToString()


def test_a_branch_that_only_leaves_a_loop_is_not_dead(write):
    assert list(mltool.check(write("loop.mlmodel", loop_with_a_break()))) == []


def test_an_output_that_a_body_writes_has_its_declared_type(write):
    result = run("diff", write("a.mlmodel", loop_with_a_break()), write("b.mlmodel", loop_with_a_break(65552)))
    assert (result.status, "float32 -> float16" in result.out) == (1, True), result


def test_the_parameters_of_a_custom_layer_have_no_order(write):
    def saved(keys):
        message = empty_network()
        layer = message.neuralNetwork.layers.add(name="layer", input=["x"], output=["y"])
        for key in keys:
            layer.custom.parameters.add(key=key).value.intValue = ord(key)
        return write(f"{keys}.mlmodel", message.SerializeToString())

    assert [run("diff", saved("ab"), saved(keys)).status for keys in ("ba", "ac")] == [0, 1]
