"""The obvious scripts that mltool replaces: python benchmarks/peers.py TASK ARGUMENTS. Each prints JSON lines."""

import json
import sys

import numpy as np
import onnx
from onnx import numpy_helper


def one_tensor(path: str, name: str) -> None:
    tensor = next(tensor for tensor in onnx.load(path).graph.initializer if tensor.name == name)
    print(json.dumps({"name": name, "values": numpy_helper.to_array(tensor).reshape(-1)[:30].tolist()}))


def statistics(path: str) -> None:
    for tensor in onnx.load(path).graph.initializer:
        values = numpy_helper.to_array(tensor)
        finite = values[np.isfinite(values)].astype(np.float64)
        found = {"min": finite.min(), "max": finite.max(), "mean": finite.mean(), "std": finite.std()}
        counts = {"nan": np.isnan(values).sum(), "inf": np.isinf(values).sum(), "zeros": (values == 0).sum()}
        print(
            json.dumps({"name": tensor.name, "stats": {key: value.item() for key, value in (found | counts).items()}})
        )


def diff(expected_path: str, actual_path: str) -> None:
    actual = {tensor.name: tensor for tensor in onnx.load(actual_path).graph.initializer}
    for tensor in onnx.load(expected_path).graph.initializer:
        e, a = (numpy_helper.to_array(each).astype(np.float64).reshape(-1) for each in (tensor, actual[tensor.name]))
        row = {"expected": tensor.name, "mismatches": int((~np.isclose(a, e, rtol=0, atol=0, equal_nan=True)).sum())}
        row |= {"max_abs": np.abs(a - e).max(), "rel_l2": np.linalg.norm(a - e) / np.linalg.norm(e)}
        print(json.dumps(row | {"cosine": e @ a / (np.linalg.norm(e) * np.linalg.norm(a))}))


def loop(path: str) -> None:
    graph = onnx.load(path).graph
    producers = {output: node for node in graph.node for output in node.output}
    constants = {tensor.name for tensor in graph.initializer}
    count = 0
    for node in graph.node:
        add = producers.get(node.input[0]) if node.op_type == "Relu" else None
        product = producers.get(add.input[0]) if add is not None and add.op_type == "Add" else None
        count += product is not None and product.op_type == "MatMul" and product.input[1] in constants
    print(count)


def onnxscript_matcher(path: str) -> None:
    from onnxscript import ir
    from onnxscript.rewriter import pattern

    def has_constant(context: object, w: ir.Value, **others: object) -> bool:
        return w.const_value is not None

    model = ir.load(path)
    wanted = pattern.Pattern(lambda op, x, w, b: op.Relu(op.Add(op.MatMul(x, w), b)), has_constant)
    print(sum(bool(wanted.match(model, model.graph, node, check_nodes_are_removable=False)) for node in model.graph))


if __name__ == "__main__":
    tasks = (one_tensor, statistics, diff, loop, onnxscript_matcher)
    {task.__name__: task for task in tasks}[sys.argv[1]](*sys.argv[2:])
