"""OpenVINO models, written as text. The tests of the format build theirs in the same way."""

from xml.sax.saxutils import quoteattr

import numpy as np

_TYPES = {"float32": "f32", "float16": "f16", "int8": "i8", "uint8": "u8", "int64": "i64", "bool": "boolean"}


def _attributes(stated):
    return "".join(f" {name}={quoteattr(str(value))}" for name, value in stated.items())


class Net:
    """Each layer but a Result has one output, and is referred to by its id. Bodies share their holder's weights."""

    def __init__(self, outer=None):
        self.layers, self.edges = [], []
        self.weights = outer.weights if outer else bytearray()

    def layer(self, op, name, *inputs, sizes=(), names=None, inner="", **data):
        id, output = len(self.layers), len(inputs)
        ports = "".join(f'<port id="{port}"/>' for port in range(len(inputs)))
        text = f'<layer id="{id}" name={quoteattr(name)} type="{op}" version="opset1"><data{_attributes(data)}/>'
        text += f"<input>{ports}</input>" * bool(inputs) + inner
        if op != "Result":
            dims = "".join(f"<dim>{size}</dim>" for size in sizes)
            stated = _attributes({"names": names} if names else {})
            text += f'<output><port id="{output}" precision="FP32"{stated}>{dims}</port></output>'
        self.layers.append((f"{text}</layer>", output))
        for port, source in enumerate(inputs):
            ends = {"from-layer": source, "from-port": self.layers[source][1], "to-layer": id, "to-port": port}
            self.edges.append(f"<edge{_attributes(ends)}/>")
        return id

    def parameter(self, name, *sizes):
        shape = ",".join(map(str, sizes)).replace("-1", "?")
        return self.layer("Parameter", name, sizes=sizes, shape=shape, element_type="f32")

    def constant(self, name, values, names=None):
        values = np.asarray(values)
        return self.packed(name, _TYPES[values.dtype.name], values.shape, values.tobytes(), names)

    def packed(self, name, element_type, shape, data, names=None):
        place = {"offset": len(self.weights), "size": len(data)}
        self.weights += data
        text = ", ".join(map(str, shape))
        return self.layer("Const", name, sizes=shape, names=names, element_type=element_type, shape=text, **place)

    def convert(self, source):
        return self.layer("Convert", f"Convert_{len(self.layers)}", source, destination_type="f32")

    def product(self, name, data, kernel):
        return self.layer("MatMul", name, data, kernel, transpose_a="false", transpose_b="true")

    def contents(self):
        return f"<layers>{''.join(text for text, _ in self.layers)}</layers><edges>{''.join(self.edges)}</edges>"

    def save(self, path, metadata=""):
        path.write_text(f'<net name="net" version="11">{self.contents()}{metadata}</net>', "utf-8")
        path.with_suffix(".bin").write_bytes(self.weights)
        return path


def grouped():
    """The codes 0 to 15 as a [2, 8] kernel, in groups of 4."""
    net = Net()
    x = net.parameter("x", -1, 8)
    codes = net.packed("w", "u4", (2, 2, 4), bytes.fromhex("1032547698badcfe"))
    zero_point = net.packed("w/zero_point", "u4", (2, 2, 1), bytes.fromhex("51d9"))
    shifted = net.layer("Subtract", "shifted", net.convert(codes), net.convert(zero_point))
    scaled = net.layer("Multiply", "scaled", shifted, net.constant("w/scale", np.float16([[[1], [2]], [[4], [8]]])))
    kernel = net.layer("Reshape", "rows", scaled, net.constant("sizes", np.int64([2, 8])), special_zero="false")
    net.layer("Result", "y", net.product("__module.fc/aten::linear/MatMul", x, kernel))
    return net


def branching():
    net = Net()
    x, condition = net.parameter("x", 1, 2), net.constant("condition", True)
    inner = ""
    for branch, factor in (("then", 2), ("else", 3)):
        body = Net(net)
        kernel = body.constant("w", np.float32([[1, 2], [3, 4]]) * factor)
        result = body.layer("Result", "y", body.product("product", body.parameter("x", 1, 2), kernel))
        inner += f'<{branch}_port_map><input external_port_id="1" internal_layer_id="1"/>'
        inner += f'<output external_port_id="2" internal_layer_id="{result}"/></{branch}_port_map>'
        inner += f"<{branch}_body>{body.contents()}</{branch}_body>"
    net.layer("Result", "y", net.layer("If", "choice", condition, x, inner=inner))
    return net


def fake_quantized(values, input_range, output_range, levels=255):
    net = Net()
    x, weight = net.parameter("x", 1, values.shape[1]), net.constant("w", values)
    ends = [net.constant(f"end_{index}", np.float32(end)) for index, end in enumerate((*input_range, *output_range))]
    kernel = net.layer("FakeQuantize", "rounded", weight, *ends, sizes=values.shape, levels=levels)
    net.layer("Result", "y", net.product("product", x, kernel))
    return net


def assorted():
    """A codebook, strings, single bits, a transpose and a convolution."""
    net = Net()
    table, codes = net.constant("table", np.float16([-1, 0, 2])), net.packed("codes", "u2", (2, 2), b"\x24")
    picked = net.layer("Gather", "picked", table, net.convert(codes), net.constant("axis", np.int64(0)))
    scaled = net.layer("Multiply", "scaled", picked, net.constant("scale", np.float16([[1], [2]])))
    moved = net.layer("Transpose", "moved", scaled, net.constant("order", np.int64([1, 0])))
    kernel = net.convert(net.packed("kernel", "nf4", (2, 1, 1), b"\x0f"))
    net.layer("Result", "y", net.layer("Convolution", "conv", moved, kernel, strides=1, pads_begin=0, pads_end=1))
    net.layer("Result", "text", net.packed("words", "string", (2,), np.int32([2, 0, 1, 3]).tobytes() + b"abc"))
    net.layer("Result", "flags", net.packed("bits", "u1", (9,), b"\xc1\x80"))
    return net


def write(folder):
    grouped().save(folder / "grouped.xml", '<rt_info><nncf><version value="3"/></nncf></rt_info>')
    branching().save(folder / "branching.xml")
    fake_quantized(np.float32([[1, -1], [0.5, 2]]), (-2, 2), (-2, 2)).save(folder / "fake_quantized.xml")
    assorted().save(folder / "assorted.xml")
