"""How an If, a Loop or a TensorIterator is wired to its bodies, as attributes.

The file says it by ids, which change with each save. Here each end is a position: `input 1 -> parameter 0`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from mltool.formats.openvino.document import required_integer
from mltool.formats.openvino.layers import Layer
from mltool.model.attributes import Attribute

# By the element of each body: those that wire it.
WIRING = {"body": ("port_map", "back_edges"), "then_body": ("then_port_map",), "else_body": ("else_port_map",)}
_IDS = ("external_port_id", "internal_layer_id")
_NO_PORT = -1


def wiring_attributes(holder: Layer, body: str, layers: Sequence[Layer]) -> dict[str, Attribute]:
    """`layers` are those of the body."""
    ends = {}
    for op in ("Parameter", "Result"):
        ids = [layer.id for layer in layers if layer.op == op]
        ends.update({id: f"{op.lower()} {position}" for position, id in enumerate(ids)})
    found: dict[str, Attribute] = {}
    for name in WIRING[body]:
        wiring = holder.element.find(name)
        if wiring is not None:
            slots = _output_slots(holder, wiring)
            found[name] = tuple(sorted(_wire(holder, entry, ends, slots) for entry in wiring))
    return found


def _output_slots(holder: Layer, wiring: Element) -> Mapping[int, int]:
    """By id. Empty where older versions wrote the positions of an If's outputs, which may look like other ones' ids."""
    ports = {entry.get("external_port_id") for entry in wiring.findall("output")}
    if holder.op == "If" and "0" in ports and 0 not in holder.output_slots:
        return {}
    return holder.output_slots


def _wire(holder: Layer, entry: Element, ends: Mapping[int, str], slots: Mapping[int, int]) -> str:
    owner = f"an entry in the port map of layer {holder.id}"

    def end(attribute: str) -> str:
        id = required_integer(entry, attribute, owner)
        return ends.get(id, f"layer {id}")

    if entry.tag == "edge":
        return f"{end('from-layer')} -> {end('to-layer')}"
    port = required_integer(entry, "external_port_id", owner)
    inner = end("internal_layer_id")
    if port == _NO_PORT:
        wire = inner  # The number of the iteration, or the condition. Its `purpose` says which.
    elif entry.tag == "input":
        wire = f"input {holder.input_positions.get(port, port)} -> {inner}"
    else:
        wire = f"{inner} -> output {slots.get(port, port)}"
    settings = sorted(f"{name}={text}" for name, text in entry.attrib.items() if name not in _IDS)
    return " ".join([wire, *settings])
