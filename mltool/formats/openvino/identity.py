"""What counts in an OpenVINO model, when two are compared."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from xml.etree.ElementTree import Element

from mltool.formats.openvino import unread
from mltool.formats.openvino.attributes import ANY_RANK
from mltool.formats.openvino.document import children
from mltool.formats.openvino.element_types import NF4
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


def _is_in_the_signature(node: Node, slot: int) -> bool:
    if _is_in_a_body(node):
        return False
    return node.kind == "input" or any(use.node.op == "Result" for use in node.uses_by_slot.get(slot, ()))


class OpenVinoIdentity(Identity):
    """The Parameters and Results of the main graph are the signature. A layer's opset and hints choose what it does."""

    def outputs(self, main: Graph) -> Iterable[tuple[Declaration, Value]]:
        for result in main.nodes_with_op(["Result"]):
            if value := result.input(0):
                names = split_names(_layer_of(result).element.get("output_names", ""))
                name = value.name
                if names and name not in names:
                    name = names[0]
                yield value.declaration._replace(name=name), value

    def only_fetches(self, node: Node) -> bool:
        return node.op == "Result" and len(node.inputs) == 1 and not _is_in_a_body(node)

    def incidental_attributes(self, node: Node) -> Collection[str]:
        if node.kind != "input":
            return ()
        # A body's shapes follow from its holder's inputs. A range of sizes, such as 1..8, is in no signature.
        has_a_range = ".." in _layer_of(node).data.get("shape", "").replace(ANY_RANK, "")
        if has_a_range and not _is_in_a_body(node):
            return ("element_type",)
        return ("element_type", "shape")

    def unlisted(self, node: Node) -> Mapping[str, Attribute]:
        layer = _layer_of(node)
        found: dict[str, Attribute] = dict(_hints(layer.element, ""))
        for position, port in enumerate(children(layer.element, "input", "port")):
            found.update(_hints(port, f"input {position} "))
        for slot, port in enumerate(layer.output_ports):
            place = f"output {slot} " if slot else ""
            found.update(_hints(port, place))
            names = layer.names_at(slot)
            # The signature has one name for an input or an output. A caller may use any of these, and no other.
            if _is_in_the_signature(node, slot) and names != [layer.declaration(slot).name]:
                found[f"{place}names"] = tuple(sorted(names))
        if node.kind == "op":
            found["opset"] = layer.element.get("version")
        if node.kind == "constant" and layer.data.get("element_type") == NF4:
            found["palette"] = NF4  # Its dtype is that of its codes.
        if elements := unread.of_layer(layer):
            found["unread elements"] = unread.digest(elements)
        return found

    def is_incidental_key(self, key: str, ops: Collection[str]) -> bool:
        return key in _INCIDENTAL_KEYS or key.startswith(_INCIDENTAL_TREES)


def _hints(element: Element, place: str) -> Iterator[tuple[str, Attribute]]:
    """Those for the runtime, such as the layout of an input or that a layer must stay in float32."""
    for hint in children(element, "rt_info", "*"):
        stated = dict(hint.attrib)
        name = stated.pop("name", hint.tag)
        stated.pop("version", None)
        values = [stated[key] for key in sorted(stated)]
        if len(hint):
            values.append(unread.digest(hint))
        if name not in _INCIDENTAL_HINTS:
            yield place + name, " ".join(values) or True  # A hint without a value is a flag.
