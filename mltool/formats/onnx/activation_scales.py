"""The scales of an ONNX activation, which the nodes at its ends state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mltool.arrays.quantization import Scales, activation_scales
from mltool.formats.onnx.scaled_casts import stored
from mltool.formats.operands import integer
from mltool.model.graph import Node, Value


class _Ports(NamedTuple):
    """The roles of a node's inputs and outputs, and its inputs by role in lower case."""

    inputs: Sequence[str | None]
    outputs: Sequence[str | None]
    by_role: Mapping[str, Value | None]


class ActivationScales:
    """Finds scales in one model. A node may have thousands of edges, so its roles are listed only once."""

    def __init__(self) -> None:
        self._ports: dict[Node, _Ports] = {}

    def find(self, value: Value) -> Scales | None:
        """As its producer states them or, if that does not, as all its users do."""
        if found := self._stated_by_producer(value):
            return found
        stated = (self._stated(node, self._ports_of(node).inputs[position]) for node, position in value.uses)
        readings = [found for found in stated if found]
        if len({tuple(each.parameters) for each in readings}) != 1:
            return None
        return readings[0]

    def _stated_by_producer(self, value: Value) -> Scales | None:
        if not value.node.stored or not isinstance(value.slot, int):
            return None
        roles = self._ports_of(value.node).outputs
        if value.slot >= len(roles):
            return None
        return self._stated(value.node, roles[value.slot])

    def _stated(self, node: Node, role: str | None) -> Scales | None:
        """The schemas of all quantized ops name the scale of `x` as `x_scale`."""
        if role is None:
            return None
        by_role = self._ports_of(node).by_role
        zero_point_input = by_role.get(f"{role.lower()}_zero_point")
        scales = stored(by_role.get(f"{role.lower()}_scale"))
        zero_points = stored(zero_point_input)
        if scales is None or (zero_point_input and zero_points is None):
            return None
        return activation_scales(scales, zero_points, integer(node, "axis", 1), integer(node, "block_size", 0))

    def _ports_of(self, node: Node) -> _Ports:
        if node not in self._ports:
            roles = node.roles
            by_role = {role.lower(): given for role, given in zip(roles, node.inputs, strict=True) if role}
            self._ports[node] = _Ports(roles, node.graph.roles_of(node).outputs, by_role)
        return self._ports[node]
