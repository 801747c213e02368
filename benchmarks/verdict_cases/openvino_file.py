"""An OpenVINO IR as a `ModelFile`. Only the constants of its main graph are offered."""

import os

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import openvino as ov

from verdict_cases.model_files import BiasInput, Constant

FLOATS = {"f32": np.float32, "f16": np.float16}
CODES = {"i8": np.int8, "u8": np.uint8, "i4": np.int8, "u4": np.uint8, "nf4": np.uint8}
NIBBLES = {"i4": (-8, 7), "u4": (0, 15), "nf4": (0, 15)}
PRODUCTS = ("MatMul", "Convolution", "GroupConvolution", "ConvolutionBackpropData")
# Left to itself, the runtime computes in 16 bits on some processors, and quantizes activations too.
EXACT = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0", "INFERENCE_NUM_THREADS": "1"}


class OpenVinoFile:
    """Equal constants share their bytes, so changed values are appended to the weights."""

    def __init__(self, path: Path) -> None:
        self.root = ElementTree.parse(path).getroot()
        self.weights = bytearray(path.with_suffix(".bin").read_bytes())
        self.layers = {layer.get("id"): layer for layer in self.root.find("layers")}
        self.edges = list(self.root.find("edges"))
        self.layer_of: dict[Constant, Element] = {}
        found = (self.as_weight(layer) for layer in self.layers.values() if layer.get("type") == "Const")
        self.constants = [constant for constant in found if constant]
        parameters = {self.layer_of[part] for each in self.constants for part in each.with_quantization()[1:]}
        self.constants = [each for each in self.constants if self.layer_of[each] not in parameters]

    def edges_from(self, layer: Element) -> list[Element]:
        return [edge for edge in self.edges if edge.get("from-layer") == layer.get("id")]

    def edge_into(self, layer: Element, position: int) -> Element:
        port = layer.find("input")[position].get("id")
        return next(
            edge for edge in self.edges if (edge.get("to-layer"), edge.get("to-port")) == (layer.get("id"), port)
        )

    def source(self, layer: Element, position: int) -> Element:
        """Past any Convert."""
        found = self.layers[self.edge_into(layer, position).get("from-layer")]
        return self.source(found, 0) if found.get("type") == "Convert" else found

    def reader(self, layer: Element) -> Element:
        """The first, past any Convert."""
        found = self.layers[self.edges_from(layer)[0].get("to-layer")]
        return self.reader(found) if found.get("type") == "Convert" else found

    def as_weight(self, layer: Element) -> Constant | None:
        element_type, reader = layer.find("data").get("element_type"), self.reader(layer)
        if reader.get("type") == "FakeQuantize" and self.source(reader, 0) is not layer:
            return None  # A range, which calibration chose.
        if element_type in FLOATS:
            return self.as_constant(layer)
        if element_type not in CODES or reader.get("type") not in ("Subtract", "Multiply"):
            return None  # A shape, an index or a mask.
        if self.source(reader, 0) is not layer:
            return None  # A zero point.
        codes = self.as_constant(layer)
        if reader.get("type") == "Subtract":
            codes.zero_point = self.as_constant(self.source(reader, 1))
            reader = self.reader(reader)
        codes.scale = self.as_constant(self.source(reader, 1))
        return codes

    def as_constant(self, layer: Element) -> Constant:
        data = layer.find("data")
        element_type, start = data.get("element_type"), int(data.get("offset"))
        shape = [int(size) for size in data.get("shape").split(",") if size]
        values = np.frombuffer(
            bytes(self.weights[start : start + int(data.get("size"))]), (FLOATS | CODES)[element_type]
        )
        if element_type in NIBBLES:
            values = np.stack([values << 4 >> 4, values >> 4], axis=1).reshape(-1)[: int(np.prod(shape))]
        constant = Constant(layer.get("name"), values.reshape(shape), partial(self.store, data))
        self.layer_of[constant] = layer
        return constant

    def store(self, data: Element, values: np.ndarray) -> None:
        if ends := NIBBLES.get(data.get("element_type")):
            codes = np.append(np.clip(values, *ends).astype(np.uint8) & 15, np.zeros(values.size % 2, np.uint8))
            values = codes[0::2] | codes[1::2] << 4
        self.weights += bytes(-len(self.weights) % 8)
        data.set("offset", str(len(self.weights)))
        self.weights += values.tobytes()

    def bias_inputs(self) -> list[BiasInput]:
        by_layer = {self.layer_of[constant]: constant for constant in self.constants}
        found = []
        for add in self.layers.values():
            if add.get("type") != "Add" or self.source(add, 0).get("type") not in PRODUCTS:
                continue
            if bias := by_layer.get(self.source(add, 1)):
                found.append(BiasInput(bias, partial(self.bypass, add)))
        return found

    def bypass(self, layer: Element) -> None:
        given = self.edge_into(layer, 0)
        for edge in self.edges_from(layer):
            edge.set("from-layer", given.get("from-layer"))
            edge.set("from-port", given.get("from-port"))

    def exchange_readers(self, first: Constant, second: Constant) -> None:
        """Edges refer to ids, so the two exchange theirs."""
        for one, other in zip(first.with_quantization(), second.with_quantization(), strict=True):
            one_id, other_id = self.layer_of[one].get("id"), self.layer_of[other].get("id")
            self.layer_of[one].set("id", other_id)
            self.layer_of[other].set("id", one_id)

    def serialize(self) -> bytes:
        return ElementTree.tostring(self.root)

    def save(self, path: Path) -> None:
        path.write_bytes(self.serialize())
        path.with_suffix(".bin").write_bytes(self.weights)

    def run(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        core = ov.Core()
        model = core.read_model(self.serialize(), bytes(self.weights))
        return core.compile_model(model, "CPU", EXACT)(list(inputs.values()))[0]
