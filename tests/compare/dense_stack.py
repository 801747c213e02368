"""A stack of dense layers, converted to several formats with a fault or none."""

from hypothesis import strategies as st

from tests.compare.scenarios import changed, drawn, exchanged, net, without
from tests.files import const, graph

SIZES = (3, 5, 5, 5)
SOURCE = drawn(
    {
        f"layers.{n}.{word}": (SIZES[n + 1], SIZES[n])[:rank]
        for n in range(3)
        for word, rank in (("weight", 2), ("bias", 1))
    }
)


def _edit(word, edit):
    return lambda n: SOURCE | {f"layers.{n}.{word}": edit(SOURCE[f"layers.{n}.{word}"])}


# Each gives the weights that a converter would have been right for, with layer n gone wrong.
FAULTS = {
    "none": lambda n: SOURCE,
    "one element": _edit("weight", lambda values: changed(values, (2, 1), values[2, 1] + 0.01)),
    "scaled": _edit("weight", lambda values: values * 2),
    "transposed": _edit("weight", lambda values: values.T),
    "rows reversed": _edit("weight", lambda values: values[::-1]),
    "shifted bias": _edit("bias", lambda values: values + 1),
    "zero bias": _edit("bias", lambda values: values * 0),
    "lost bias": lambda n: without(SOURCE, f"layers.{n}.bias"),
    "kernels exchanged": lambda n: exchanged(SOURCE, "layers.1.weight", "layers.2.weight"),
    "biases exchanged": lambda n: exchanged(SOURCE, f"layers.{n}.bias", "layers.0.bias"),
}
LAYERS = st.sampled_from([1, 2])  # The square ones.


def layers_of(weights):
    return [(weights[f"layers.{n}.weight"], weights.get(f"layers.{n}.bias")) for n in range(3)]


def as_onnx(weights, is_named, extra=None):
    steps, stored = [], {}
    for n, (kernel, bias) in enumerate(layers_of(weights)):
        steps.append(f"MatMul _ val_{n}" + f" @/layers.{n}/MatMul" * is_named)
        if bias is not None:
            steps.append(f"Add _ val_1{n}" + f" @/layers.{n}/Add" * is_named)
        steps.append("Relu _")
        stored |= {f"val_{n}": kernel.T, f"val_1{n}": bias}
    if extra:
        steps.append(extra[0])
        stored["unrelated"] = extra[1]
    return net("; ".join(steps), stored, ["unrelated"] if extra else [])


def as_graph_def(weights, is_named):
    nodes = [("x", "Placeholder")]
    for n, (kernel, bias) in enumerate(layers_of(weights)):
        for op, values in (("MatMul", kernel.T), ("BiasAdd", bias)):
            if values is not None:
                name, constant = f"layers/{n}/{op}" if is_named else f"{op}_{n}", f"Const_{len(nodes)}"
                nodes += [const(constant, values), (name, op, [nodes[-1][0], constant])]
        nodes.append((f"Relu_{n}", "Relu", [nodes[-1][0]]))
    return graph(*nodes)


def faulty_weights(fault, n):
    """The names whose values are not the source's."""
    weights = FAULTS[fault](n)
    return {name for name, values in SOURCE.items() if weights.get(name) is not values}
