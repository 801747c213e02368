"""Verdicts on files that a runtime has judged."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.compare.dense_stack import FAULTS, SOURCE, as_onnx, layers_of
from tests.compare.scenarios import drawn, failures, net
from tests.files import normal
from tests.oracles.tflite_files import tflite_file

UNITS, STEPS = 3, normal(4, 1, 5)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm_step(from_input, from_state, _, cell):
    """As PyTorch's manual has it."""
    i, f, g, o = np.split(from_input + from_state, 4)
    cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(cell), cell


def gru_step(from_input, from_state, state, _):
    (r_i, z_i, n_i), (r_h, z_h, n_h) = np.split(from_input, 3), np.split(from_state, 3)
    z = sigmoid(z_i + z_h)
    return (1 - z) * np.tanh(n_i + sigmoid(r_i + r_h) * n_h) + z * state, None


def runnable(content):
    model = onnx.load_from_string(content)
    for end in (*model.graph.input, *model.graph.output):
        end.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return model.SerializeToString()


@pytest.mark.parametrize(("op", "gates", "step"), [("LSTM", 4, lstm_step), ("GRU linear_before_reset=1", 3, gru_step)])
def test_of_all_orders_of_the_gates_only_the_one_that_runs_right_passes(op, gates, step):
    rows = gates * UNITS
    shapes = {"weight_ih_l0": (rows, 5), "weight_hh_l0": (rows, UNITS), "bias_ih_l0": (rows,), "bias_hh_l0": (rows,)}
    source = drawn(shapes)
    w_ih, w_hh, b_ih, b_hh = source.values()
    state = cell = np.zeros(UNITS)
    for (x,) in STEPS:
        state, cell = step(w_ih @ x + b_ih, w_hh @ state + b_hh, state, cell)
    running, passing = [], []
    for order in itertools.permutations(range(gates)):
        w, r, *b = (each[np.arange(rows).reshape(gates, -1)[list(order)].ravel()][None] for each in source.values())
        weights = {"val_1": w, "val_2": r, "val_3": np.hstack(b)}
        model = runnable(net(f"{op} x val_1 val_2 val_3 hidden_size={UNITS}", weights))
        (states,) = onnxruntime.InferenceSession(model).run(None, {"x": STEPS})
        running += [order] * np.allclose(states[-1], state, atol=1e-5)
        passing += [order] * (not failures(source, model))
    assert len(running) == 1
    assert passing == running


def test_the_blocks_that_onnxruntime_makes_on_this_processor(tmp_path):
    weights = drawn({"a.weight": (20, 3, 3, 3), "a.bias": (20,), "b.weight": (24, 20, 1, 2), "b.bias": (24,)})
    model = runnable(net("Conv x a.weight a.bias @/a/Conv; Relu _; Conv _ b.weight b.bias @/b/Conv", weights))
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "fast.onnx"), 3
    onnxruntime.InferenceSession(model, options)
    if b"nchwc" not in (tmp_path / "fast.onnx").read_bytes():
        pytest.skip("onnxruntime has no blocked kernels here")
    assert failures(model, tmp_path / "fast.onnx", strict=True) == {}
    assert "b.weight" in failures(weights | {"b.weight": weights["b.weight"][::-1]}, tmp_path / "fast.onnx")


def as_tflite(weights, is_named):
    layers = layers_of(weights)
    stored = [values for layer in layers for values in layer if values is not None]
    tensors = [schema.TensorT(shape=list(each.shape), name=f"arith.constant{at}") for at, each in enumerate(stored)]
    tensors.append(schema.TensorT(name="x"))
    operators, positions = [], itertools.count()
    for n, layer in enumerate(layers):
        inputs = [len(tensors) - 1, *(-1 if values is None else next(positions) for values in layer)]
        operators.append(schema.OperatorT(inputs=inputs, outputs=[len(tensors)]))
        tensors.append(schema.TensorT(name=f"layers/{n}/MatMul" if is_named else f"tfl.fully_connected{n}"))
    code = schema.BuiltinOperator.FULLY_CONNECTED
    codes = [schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)]
    return tflite_file(tensors, [each.tobytes() for each in stored], operators, codes)


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("fault", FAULTS)
def test_tflite_has_the_verdicts_of_onnx(fault, is_named):
    found = (failures(SOURCE, convert(FAULTS[fault](2), is_named)) for convert in (as_tflite, as_onnx))
    tflite, other = ({name: cause for name, cause in each.items() if name in SOURCE} for each in found)
    assert tflite == other
