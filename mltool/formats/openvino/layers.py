"""One `layer` element, and its ports."""

from __future__ import annotations

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element

from mltool.errors import ModelError
from mltool.formats.openvino.attributes import ANY_RANK
from mltool.formats.openvino.document import INTEGER, children, required_integer, required_text, split_list
from mltool.formats.openvino.element_types import dtype_named
from mltool.model.declarations import Declaration

_NAME_SEPARATOR = re.compile(r"(?<!\\),")  # A comma within a name is escaped.


class Layer:
    """Edges refer to a port by its id. Everything else goes by its position among the inputs or the outputs."""

    __slots__ = ("element", "id", "input_positions", "name", "op", "output_ports", "output_slots")

    def __init__(self, element: Element, index: int) -> None:
        self.element = element
        self.id = required_integer(element, "id", f"layer number {index}")
        self.name = element.get("name") or f"#{self.id}"
        self.op = required_text(element, "type", f"the layer {self.name}")
        self.output_ports = children(element, "output", "port")
        self.input_positions = self._positions(children(element, "input", "port"))
        self.output_slots = self._positions(self.output_ports)

    def _positions(self, ports: list[Element]) -> dict[int, int]:
        owner = f"a port of the layer {self.name}"
        ids = [required_integer(port, "id", owner) for port in ports]
        if len(set(ids)) < len(ids):
            raise ModelError(f"two ports of the layer {self.name} have the same id")
        return {port: position for position, port in enumerate(ids)}

    @property
    def data(self) -> Mapping[str, str]:
        """Its attributes, as text."""
        found = self.element.find("data")
        if found is None:
            return {}
        return found.attrib

    def names_at(self, slot: int) -> list[str]:
        """What the source model called an output. TorchScript's numbers for its values are left out."""
        if slot >= len(self.output_ports):
            return []
        listed = self.output_ports[slot].get("names", "")
        return [name for name in split_names(listed) if not name.isdigit()]

    def declaration(self, slot: int) -> Declaration:
        if slot >= len(self.output_ports):
            return Declaration(self.name)
        port = self.output_ports[slot]
        dtype = dtype_named(port.get("precision"))
        sizes = [dim.text or "" for dim in port.findall("dim")]
        if self.op == "Parameter":
            # The runtime goes by the attributes, which is where people edit an input by hand.
            dtype = dtype_named(self.data.get("element_type")) or dtype
            if self.data.get("shape", ANY_RANK) != ANY_RANK:
                sizes = split_list(self.data["shape"])
        return Declaration(self._value_name(slot), dtype, tuple(_size(size.strip()) for size in sizes))

    def _value_name(self, slot: int) -> str:
        names = self.names_at(slot)
        if names and self.name not in names:
            return names[0]
        if names or len(self.output_ports) == 1:
            return self.name
        return f"{self.name}.{slot}"  # As OpenVINO's older API names it.


def split_names(listed: str) -> list[str]:
    return [name.replace("\\,", ",") for name in _NAME_SEPARATOR.split(listed) if name]


def _size(text: str) -> int | None:
    if INTEGER.fullmatch(text) and int(text) >= 0:
        return int(text)
    return None
