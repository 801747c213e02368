"""Small models in a line of text, and what diff-const says of a pair of them."""

import ast
import json
import re
import tempfile
import zlib
from pathlib import Path

import numpy as np

import mltool
from tests.files import normal, onnx_model, onnx_node


def drawn(shapes):
    """A weight for each name, seeded by that name. Variances are positive."""
    found = {name: normal(*shape, seed=zlib.crc32(name.encode())) for name, shape in shapes.items()}
    return {name: values**2 + 0.25 if name.endswith("var") else values for name, values in found.items()}


def batch_norm(module, channels):
    return drawn({f"{module}.{word}": (channels,) for word in ("weight", "bias", "running_mean", "running_var")})


def scale_and_shift(weights, module, epsilon=1e-5):
    """What a batch norm multiplies by, and then adds."""
    scale = weights[f"{module}.weight"] / np.sqrt(weights[f"{module}.running_var"] + np.float32(epsilon))
    return scale, weights[f"{module}.bias"] - weights[f"{module}.running_mean"] * scale


def changed(array, index, value):
    result = array.copy()
    result[index] = value
    return result


def exchanged(weights, first, second):
    return weights | {first: weights[second], second: weights[first]}


def without(weights, *names):
    return {name: values for name, values in weights.items() if name not in names}


def net(text, weights, unread=()):
    """An ONNX model such as "Gemm x w transB=1 @name; Mul _ 0.5 >y; Reshape y [2,-1]".

    `x` is the input and `_` the result before. `@` names a node, and `>` its result. A result that nothing reads is an
    output. Of `weights`, it stores those that the text or `unread` names. Two texts share no node name by chance.
    """
    nodes, stored, last = [], {}, "x"
    salt = zlib.crc32(text.encode())
    for number, (op, *words) in enumerate(step.split() for step in text.split(";")):
        inputs, attributes, name, output = [], {}, None, f"t{salt}n{number}"
        for word in words:
            if word.startswith("@"):
                name = word[1:]
            elif word.startswith(">"):
                output = word[1:]
            elif "=" in word:
                key, value = word.split("=")
                attributes[key] = ast.literal_eval(value)
            elif re.match(r"[-\d\[]", word):
                inputs.append(f"const_{salt}{len(stored)}")
                stored[inputs[-1]] = np.array(ast.literal_eval(word), np.float32 if "." in word else np.int64)
            else:
                inputs.append(last if word == "_" else word)
        stored |= {each: np.asarray(weights[each]) for each in inputs if each in weights}
        domain, _, op = op.rpartition(".")
        nodes.append(onnx_node(op, inputs, output.split(","), name, **attributes) | {"domain": domain})
        last = output
    read = {each for node in nodes for each in node["input"]}
    outputs = [node["output"][0] for node in nodes if read.isdisjoint(node["output"])]
    return onnx_model(nodes, stored | {name: weights[name] for name in unread}, outputs)


def compared(expected, actual, *names, **options):
    return mltool.diff(expected, actual, names, **{"allow_converted": True} | options)


def by_name(diff):
    return {pair.expected or pair.actual: pair for pair in reversed(diff.pairs)}  # Of several, the worst stays.


def failures(expected, actual, **options):
    """The cause of each line that is not ok, or its status if it has none."""
    lines = by_name(compared(expected, actual, **options))
    return {name: pair.cause or pair.status for name, pair in lines.items() if not pair.ok}


def map_text(formulas):
    """They are a dict by actual name, or pairs where a name repeats."""
    pairs = formulas.items() if isinstance(formulas, dict) else formulas
    entries = (f"[[map]]\nactual = {json.dumps(a)}\nexpected = {json.dumps(e)}\n" for a, e in pairs)
    return "\n".join(entries)


def explained(expected, actual, doubt=None):
    """The lines of a run that must pass with no doubt, or with just this one. So must its formulas, as a map."""
    diff = compared(expected, actual)
    assert diff.ok, [pair for pair in diff.pairs if not pair.ok]
    doubts = {pair.doubt for pair in diff.pairs} - {None}
    assert doubts == {doubt} - {None}, doubts
    assert compared(expected, actual, strict=True).ok == (doubt is None)
    paired = [pair for pair in diff.pairs if pair.paired_by]
    formulas = sorted({(pair.actual, pair.formula or json.dumps(pair.expected)) for pair in paired})
    if any(pair.formula for pair in paired):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "map.toml").write_text(map_text(formulas))
            lines = compared(expected, actual, map=path, strict=True).pairs
            assert [pair for pair in lines if not pair.ok and (pair.paired_by or not pair.doubt)] == [], formulas
    return by_name(diff)
