import keras
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers
from hypothesis import given, settings
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import mltool
from mltool.arrays.dequantization import dequantized
from tests.commands import EXAMPLES
from tests.files import normal
from tests.oracles import tflite_files
from tests.oracles.tflite_files import tflite_file, with_op
from tests.oracles.values import SEEDS, SHAPES, assert_holds, random_values

NOT_PLAIN = ("STRING", "RESOURCE", "VARIANT", "INT4", "UINT4", "INT2")
PLAIN = {name: code for name, code in vars(schema.TensorType).items() if name.isupper() and name not in NOT_PLAIN}


def result_of(content):
    interpreter = Interpreter(
        model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    )
    interpreter.allocate_tensors()
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def real_values(content):
    tensor = mltool.load(content).constant("w")
    return dequantized(tensor, tensor.find_quantization())


@pytest.mark.parametrize("name", PLAIN)
@settings(max_examples=5)
@given(shape=SHAPES.filter(lambda shape: 0 not in shape), seed=SEEDS)
def test_every_plain_type_inline_and_after_the_flatbuffer(name, shape, seed):
    values = random_values(getattr(ml_dtypes, name.lower(), name.lower()), shape, seed)
    tensors = [schema.TensorT(shape=list(shape), type=PLAIN[name]) for _ in range(2)]
    content = tflite_file(tensors, [schema.BufferT(offset=50_000, size=values.nbytes), values.tobytes()])
    model = mltool.load(content.ljust(50_000, b"\0") + values.tobytes())
    for index in range(2):
        assert_holds(model.constant(f"#{index}"), values)


def test_constants_and_scales_are_those_that_the_interpreter_reads():
    interpreter = Interpreter(str(EXAMPLES / "net_int8.tflite"))
    details = {each["name"]: each for each in interpreter.get_tensor_details()}
    constants = mltool.load(EXAMPLES / "net_int8.tflite").constants
    assert len(constants) == 7
    for tensor in constants:
        assert_holds(tensor, interpreter.get_tensor(details[tensor.name]["index"]))
        scales = tensor.find_quantization().scale.numpy().tolist() if tensor.find_quantization() else []
        assert scales == details[tensor.name]["quantization_parameters"]["scales"].tolist()


def test_a_sparse_tensor_equals_what_densify_gives():
    content = tflite_files.sparse_in_blocks()
    assert_holds(mltool.load(content).constant("w"), result_of(content))


@pytest.mark.parametrize(("code", "size"), [(schema.TensorType.INT8, 15), (schema.TensorType.INT4, 8)])
def test_dequantizing_equals_the_interpreter(code, size):
    parameters = schema.QuantizationParametersT(
        scale=[0.5, 0.25, 2, 3, 0.1], zeroPoint=[1, 0, -2, 0, 3], quantizedDimension=1
    )
    tensor = schema.TensorT(shape=[3, 5], type=code, name="w", quantization=parameters)
    content = with_op(schema.BuiltinOperator.DEQUANTIZE, [tensor], [np.random.default_rng(0).bytes(size)], [3, 5])
    assert_holds(real_values(content), result_of(content))


def test_blockwise_scales():
    assert real_values(tflite_files.blockwise()).numpy().tolist() == [[-8, -6, -8, -4], [0, 6, 16, 24]]


def test_scales_along_several_axes_replace_the_plain_ones():
    details = schema.MultiAxisQuantizationT(scales=1, zeroPoints=-1, quantizedDimensions=[0, 2])
    parameters = schema.QuantizationParametersT(scale=[9], detailsType=3, details=details)
    tensors = [schema.TensorT(shape=[2, 3, 2], type=9, name="w", quantization=parameters), schema.TensorT(shape=[4])]
    codes, scales = np.arange(12, dtype=np.int8).reshape(2, 3, 2), np.float32([1, 2, 3, 4])
    assert_holds(
        real_values(tflite_file(tensors, [codes.tobytes(), scales.tobytes()])), codes * scales.reshape(2, 1, 2)
    )


def test_a_buffer_in_another_file(write):
    write("weights.bin", b"skip" + normal(3).tobytes())
    places = {
        "externalBufferGroups": [schema.ExternalBufferGroupT("weights.bin")],
        "externalBuffers": [schema.ExternalBufferT(7, 0, 4, 12)],
    }
    path = write("m.tflite", tflite_file([schema.TensorT(shape=[3], name="w", externalBuffer=7)], [], **places))
    assert_holds(mltool.load(path).constant("w"), normal(3))


def test_strings_and_custom_options():
    pattern = 'Mine(Const(["ab", "cde"]), None, _, count=3, scale=0.5, mode="fast", sizes=[1, 2])'
    assert [match.name for match in mltool.match(pattern, tflite_files.strings_and_a_custom_op())] == ["#1"]


def test_options_have_their_enum_names_and_defaults():
    pattern = 'CONV_2D(padding="SAME", fused_activation_function="RELU", dilation_w_factor=1, stride_h=1, dtype="int8")'
    assert len(mltool.match(pattern, EXAMPLES / "net_int8.tflite")) == 1


@pytest.fixture(scope="module")
def mobile_net(tmp_path_factory):
    layers = keras.layers
    model = keras.Sequential([
        keras.Input((8, 8, 3)),
        layers.Conv2D(8, 3, use_bias=False), layers.BatchNormalization(epsilon=0.01), layers.ReLU(),
        layers.DepthwiseConv2D(3, depth_multiplier=2), layers.BatchNormalization(epsilon=0.01), layers.ReLU(),
        layers.Conv2D(16, 1), layers.BatchNormalization(epsilon=0.01, scale=False), layers.ReLU(),
        layers.GlobalAveragePooling2D(), layers.Dense(16, activation="relu"), layers.Dense(5),
    ])  # fmt: skip
    for seed, weight in enumerate(model.weights):
        values = normal(*weight.shape, seed=seed) / 3
        weight.assign(values**2 + 0.5 if weight.name == "moving_variance" else values)
    folder = tmp_path_factory.mktemp("saved")
    model.export(folder, verbose=False)
    function = tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec((1, 8, 8, 3)))
    return folder, convert_variables_to_constants_v2(function).graph.as_graph_def()


@pytest.mark.parametrize("kind", ["float32", "float16", "int8"])
def test_a_keras_network_survives_the_converter(mobile_net, kind):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(mobile_net[0]))
    converter.optimizations = [] if kind == "float32" else [tf.lite.Optimize.DEFAULT]
    converter.target_spec.supported_types = [tf.float16] if kind == "float16" else []
    converter.representative_dataset = (lambda: [[normal(1, 8, 8, 3)]]) if kind == "int8" else None
    content = converter.convert()
    kernel = next(tensor for tensor in mltool.load(content).constants if tensor.shape == (16, 1, 1, 16)).numpy()
    damaged = content.replace(kernel.tobytes(), kernel[::-1].tobytes())
    for source in mobile_net:
        result = mltool.diff(source, content, allow_converted=True)
        assert [pair for pair in result.pairs if not pair.ok] == []
        assert sum("folded" in pair.transforms for pair in result.pairs) == 16
        assert not mltool.diff(source, damaged, allow_converted=True).ok


def test_a_buffer_may_be_longer_than_its_tensor():
    values = normal(2, 3)
    tensor = schema.TensorT(shape=[2, 3], name="w")
    content = with_op(schema.BuiltinOperator.NEG, [tensor], [values.tobytes() + b"\xff" * 16], [2, 3])
    assert_holds(mltool.load(content).constant("w"), -result_of(content))


def test_buffer_0_is_no_data():
    tensors = [schema.TensorT(shape=[3], name="x"), schema.TensorT(shape=[3], name="y")]
    code = schema.OperatorCodeT(deprecatedBuiltinCode=schema.BuiltinOperator.NEG)
    model = schema.ModelT.InitFromPackedBuf(tflite_file(tensors, [], [schema.OperatorT(0, [0], [1])], [code]), 0)
    model.buffers[0].data = normal(3).view(np.uint8)
    model.subgraphs[0].inputs = [0]
    content = tflite_files.packed(model)
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.float32([1, 2, 3]))
    interpreter.invoke()
    assert interpreter.get_tensor(1).tolist() == [-1, -2, -3]
    assert mltool.load(content).constants == []
    assert len(mltool.match("NEG(Input)", content)) == 1


@pytest.mark.parametrize("zero_points", [-1, 0])
def test_blocks_without_zero_points_equal_the_interpreter(zero_points):
    """0 is the field's default, and the index of the input."""
    details = schema.BlockwiseQuantizationT(scales=2, zeroPoints=zero_points, blockSize=32)
    parameters = schema.QuantizationParametersT(detailsType=2, details=details)
    tensors = [
        schema.TensorT(shape=[64, 64], name="x"),
        schema.TensorT(shape=[4, 64], type=schema.TensorType.INT4, name="w", quantization=parameters),
        schema.TensorT(shape=[4, 2], type=schema.TensorType.FLOAT16, name="s"),
        schema.TensorT(shape=[64, 4], name="y"),
    ]
    buffers = [schema.BufferT(), np.random.default_rng(0).bytes(128), (np.arange(1, 9, dtype=np.float16) / 8).tobytes()]
    operator = schema.OperatorT(0, [0, 1, -1], [3], 8, schema.FullyConnectedOptionsT())
    code = schema.OperatorCodeT(deprecatedBuiltinCode=schema.BuiltinOperator.FULLY_CONNECTED)
    model = schema.ModelT.InitFromPackedBuf(tflite_file(tensors, buffers, [operator], [code]), 0)
    model.subgraphs[0].inputs = [0]
    content = tflite_files.packed(model)
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.eye(64, dtype=np.float32))
    interpreter.invoke()
    np.testing.assert_allclose(real_values(content).numpy(), interpreter.get_tensor(3).T, atol=1e-4)


def test_tensor_0_may_hold_the_zero_points():
    details = schema.BlockwiseQuantizationT(scales=2, zeroPoints=0, blockSize=2)
    parameters = schema.QuantizationParametersT(detailsType=2, details=details)
    tensors = [
        schema.TensorT(shape=[1, 2], type=schema.TensorType.INT8),
        schema.TensorT(shape=[1, 4], type=schema.TensorType.INT8, name="w", quantization=parameters),
        schema.TensorT(shape=[1, 2]),
    ]
    content = tflite_file(tensors, [bytes([1, 2]), bytes([5, 6, 7, 8]), np.float32([1, 10]).tobytes()])
    assert real_values(content).numpy().tolist() == [[4, 5, 50, 60]]


def with_a_composite(attributes):
    options = schema.StableHLOCompositeOptionsT("odml.rms_norm", 0, np.frombuffer(attributes, np.uint8), version=1)
    operator = schema.OperatorT(
        inputs=[0],
        outputs=[1],
        builtinOptions2Type=schema.BuiltinOptions2.StableHLOCompositeOptions,
        builtinOptions2=options,
    )
    code = schema.OperatorCodeT(deprecatedBuiltinCode=127, builtinCode=schema.BuiltinOperator.STABLEHLO_COMPOSITE)
    return tflite_file(
        [schema.TensorT(shape=[2]), schema.TensorT(shape=[2])], [normal(2).tobytes()], [operator], [code]
    )


def test_the_attributes_of_a_composite_are_decoded():
    (found,) = mltool.match("STABLEHLO_COMPOSITE", with_a_composite(flexbuffers.Dumps({"epsilon": 0.5, "version": 7})))
    attributes = found.node.attributes
    assert (attributes["epsilon"], attributes["composite_attributes"]) == (0.5, ("epsilon", "version"))
    assert (attributes["version"], attributes["composite_attributes.version"]) == (1, 7)


def test_composite_attributes_that_are_no_map_stay_bytes():
    (found,) = mltool.match("STABLEHLO_COMPOSITE", with_a_composite(b"abc"))
    assert found.node.attributes["composite_attributes"].description == "3 bytes"
