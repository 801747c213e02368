"""What counts in a Core ML model, when two are compared."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from mltool.formats.coreml.description import TEXTS
from mltool.model.attributes import Attribute
from mltool.model.graph import Node
from mltool.model.identity import Identity

_OF_THE_CONVERTER = ("com.github.apple.coremltools.", "coremltoolsVersion")


class CoreMlIdentity(Identity):
    """A caller gives and takes features by name, and so does an op its inputs."""

    has_ordered_ends = False

    def unlisted(self, node: Node) -> Mapping[str, Attribute]:
        if node.kind != "op":
            return {}
        return {"inputs": tuple(node.graph.input_slots_of(node))}

    def is_incidental_key(self, key: str, ops: Collection[str]) -> bool:
        return key in (*TEXTS, "specificationVersion") or key.startswith(_OF_THE_CONVERTER)
