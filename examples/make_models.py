"""Write the small models in this folder: python examples/make_models.py

One convolutional classifier with random weights, as TensorFlow and the converters store it. Needs the `oracles` extra.
"""

import shutil
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
import tensorflow.compat.v1 as tf
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic

HERE = Path(__file__).parent
EPSILON = 1e-5


def random_weights() -> dict[str, np.ndarray]:
    """In PyTorch's names and layouts."""
    random = np.random.default_rng(7)
    weights = {
        "conv.weight": random.normal(0, 0.3, (8, 3, 3, 3)),
        "norm.weight": random.uniform(0.5, 1.5, 8),
        "norm.bias": random.normal(0, 0.1, 8),
        "norm.running_mean": random.normal(0, 0.1, 8),
        "norm.running_var": random.uniform(0.5, 1.5, 8),
        "hidden.weight": random.normal(0, 0.3, (32, 8)),
        "hidden.bias": random.normal(0, 0.1, 32),
        "head.weight": random.normal(0, 0.2, (10, 32)),
        "head.bias": random.normal(0, 0.1, 10),
    }
    return {name: values.astype(np.float32) for name, values in weights.items()}


def folded(weights: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    factor = weights["norm.weight"] / np.sqrt(weights["norm.running_var"] + np.float32(EPSILON))
    kernel = weights["conv.weight"] * factor[:, None, None, None]
    return kernel, weights["norm.bias"] - weights["norm.running_mean"] * factor


def tensorflow_graph(weights: dict[str, np.ndarray]) -> tf.Graph:
    kernel, bias = folded(weights)
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [1, 16, 16, 3], "image")
        with tf.name_scope("conv"):
            x = tf.nn.conv2d(x, tf.constant(kernel.transpose(2, 3, 1, 0), name="kernel"), 1, "SAME")
            x = tf.nn.relu(tf.nn.bias_add(x, tf.constant(bias, name="bias")))
        x = tf.reduce_mean(x, tf.constant([1, 2], name="axes"), name="pool")
        for layer, activation in (("hidden", tf.nn.relu), ("head", tf.nn.softmax)):
            with tf.name_scope(layer):
                x = tf.matmul(x, tf.constant(weights[f"{layer}.weight"].T, name="kernel"))
                x = activation(tf.nn.bias_add(x, tf.constant(weights[f"{layer}.bias"], name="bias")))
    return graph


def write_tensorflow(weights: dict[str, np.ndarray]) -> None:
    graph = tensorflow_graph(weights)
    (HERE / "net.pb").write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))
    with tf.Session(graph=graph) as session:
        ends = [[graph.get_tensor_by_name(name)] for name in ("image:0", "head/Softmax:0")]
        converter = tf.lite.TFLiteConverter.from_session(session, *ends)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        images = np.random.default_rng(0).normal(size=(8, 1, 1, 16, 16, 3)).astype(np.float32)
        converter.representative_dataset = lambda: map(list, images)
        (HERE / "net_int8.tflite").write_bytes(converter.convert())
    edited = weights | {"hidden.weight": weights["hidden.weight"].copy()}
    edited["hidden.weight"][20, 3] += 0.25
    (HERE / "net_edited.pb").write_bytes(tensorflow_graph(edited).as_graph_def().SerializeToString(deterministic=True))


def write_checkpoint(weights: dict[str, np.ndarray]) -> None:
    shutil.rmtree(HERE / "checkpoint", ignore_errors=True)
    names = [name for name in weights if name.startswith("head")]
    tensors = [*(weights[name] for name in names), ["cat", "dog"]]
    prefix = str(HERE / "checkpoint" / "net")
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=[*names, "labels"], shape_and_slices=[""] * 3, tensors=tensors)


def write_pipeline() -> None:
    with tf.Graph().as_default() as graph:
        numbers = tf.data.Dataset.range(100).shuffle(10, seed=1)
        numbers.take(80).batch(8).prefetch(1)
        numbers.skip(80).batch(20)
    (HERE / "pipeline.pb").write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))


def write_onnx(weights: dict[str, np.ndarray]) -> None:
    """As PyTorch exports it: the norm is folded, and kernels are renamed and transposed."""
    kernel, bias = folded(weights)
    stored = {"onnx::Conv_1": kernel, "onnx::Conv_2": bias}
    nodes = []

    def add(name: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(name.rpartition("/")[2], inputs, [f"{name}_output"], name, **attributes))
        return f"{name}_output"

    x = add("/Relu", add("/conv/Conv", "image", *stored, pads=[1] * 4))
    x = add("/ReduceMean", x, axes=[2, 3], keepdims=0)
    for number, (layer, activation) in enumerate((("hidden", "Relu"), ("head", "Softmax")), 3):
        stored |= {f"onnx::MatMul_{number}": weights[f"{layer}.weight"].T, f"{layer}.bias": weights[f"{layer}.bias"]}
        x = add(f"/{layer}/Add", f"{layer}.bias", add(f"/{layer}/MatMul", x, f"onnx::MatMul_{number}"))
        x = add(f"/{layer}/{activation}", x)
    nodes[-1].output[0] = "scores"
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("image", ["batch", 3, 16, 16]), ("scores", ["batch", 10]))
    ]
    graph = helper.make_graph(
        nodes, "net", *ends, [numpy_helper.from_array(array, name) for name, array in stored.items()]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8, producer_name="example")
    onnx.save(model, HERE / "net.onnx")
    quantize_dynamic(HERE / "net.onnx", HERE / "net_int8.onnx", weight_type=QuantType.QInt8, per_channel=True)


def write_second_export() -> None:
    """net.onnx from another exporter, which numbers all inner names. One activation is wrong."""
    model = onnx.load(HERE / "net.onnx")
    graph, ends = model.graph, ("image", "scores")
    inner = [*(tensor.name for tensor in graph.initializer), *(node.output[0] for node in graph.node)]
    renamed = {name: name if name in ends else f"val_{number}" for number, name in enumerate(inner)}
    for tensor in graph.initializer:
        tensor.name = renamed[tensor.name]
    for number, node in enumerate(graph.node):
        if node.name == "/hidden/Relu":
            node.op_type = "LeakyRelu"
        node.name = f"node_{number}"
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed[name] for name in node.output]
    onnx.save(model, HERE / "net_v2.onnx")


def write_port(weights: dict[str, np.ndarray]) -> None:
    """As someone might rewrite it in numpy, for pixels from 0 to 255. port.toml says how."""
    port = {
        "conv/k": weights["conv.weight"].transpose(2, 3, 1, 0) / 255,
        "norm/centre": -weights["norm.running_mean"],
        "norm/gain": weights["norm.weight"] / np.sqrt(weights["norm.running_var"] + np.float32(EPSILON)),
        "norm/b": weights["norm.bias"],
    }
    for layer in ("hidden", "head"):
        port |= {f"{layer}/w": weights[f"{layer}.weight"].T, f"{layer}/b": weights[f"{layer}.bias"]}
    np.savez(HERE / "port.npz", **port)


if __name__ == "__main__":
    weights = random_weights()
    safetensors.numpy.save_file(weights, HERE / "net.safetensors")
    write_tensorflow(weights)
    write_checkpoint(weights)
    write_pipeline()
    write_onnx(weights)
    write_second_export()
    write_port(weights)
