"""What counts in an OpenVINO model, when two are compared."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from xml.etree.ElementTree import Element

from mltool.formats.openvino.document import children
from mltool.formats.openvino.layers import Layer, split_names
from mltool.formats.openvino.networks import Network
from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration
from mltool.model.graph import Graph, Node, Value
from mltool.model.identity import Identity

# These say who wrote the file, and how. What NNCF did shows in the constants.
_INCIDENTAL_KEYS = ("name", "Runtime_version", "OpenVINO Runtime", "MO_version")
_INCIDENTAL_TREES = ("conversion_parameters.", "meta_data.", "optimum.", "nncf.", "quantization_parameters.")
_INCIDENTAL_HINTS = ("fused_names",)


def _layer_of(node: Node) -> Layer:
    assert isinstance(node.graph, Network)
    return node.graph.layers[node.row]


def _is_in_a_body(node: Node) -> bool:
    return isinstance(node.graph, Network) and node.graph.is_body


class OpenVinoIdentity(Identity):
    """The Parameters and Results of the main graph are the signature. A layer's opset and hints choose what it does."""

    def outputs(self, main: Graph) -> Iterable[tuple[Declaration, Value]]:
        for result in main.nodes_with_op(["Result"]):
            if value := result.input(0):
                names = split_names(_layer_of(result).element.get("output_names", ""))
                name = value.name if value.name in names or not names else names[0]
                yield value.declaration._replace(name=name), value

    def only_fetches(self, node: Node) -> bool:
        return node.op == "Result" and len(node.inputs) == 1 and not _is_in_a_body(node)

    def incidental_attributes(self, node: Node) -> Collection[str]:
        if node.kind != "input":
            return ()
        # A body's shapes follow from its holder's inputs. A range of sizes, such as 1..8, is in no signature.
        has_a_range = ".." in _layer_of(node).data.get("shape", "").replace("...", "")
        return ("element_type",) if has_a_range and not _is_in_a_body(node) else ("element_type", "shape")

    def unlisted(self, node: Node) -> Mapping[str, Attribute]:
        layer = _layer_of(node)
        found: dict[str, Attribute] = dict(_hints(layer.element, ""))
        for slot, port in enumerate(layer.output_ports):
            found.update(_hints(port, f"output {slot} " if slot else ""))
        if node.kind == "op":
            found["opset"] = layer.element.get("version")
        return found

    def is_incidental_key(self, key: str, ops: Collection[str]) -> bool:
        return key in _INCIDENTAL_KEYS or key.startswith(_INCIDENTAL_TREES)


def _hints(element: Element, place: str) -> Iterator[tuple[str, Attribute]]:
    """Those for the runtime, such as the layout of an input or that a layer must stay in float32."""
    for hint in children(element, "rt_info", "attribute"):
        stated = dict(hint.attrib)
        name = stated.pop("name", "")
        stated.pop("version", None)
        if name not in _INCIDENTAL_HINTS:
            yield place + name, " ".join(stated[key] for key in sorted(stated)) or True
