"""What counts in a Keras model, when two are compared."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping

from mltool.formats.keras.config import snake_case, without_number
from mltool.formats.keras.graphs import LayerGraph
from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration
from mltool.model.graph import Graph, Node, Value
from mltool.model.identity import Identity

_WHO_SAVED_IT = ("keras_version", "date_saved", "backend", "name", "config.name")
_SIGNATURE_OF_AN_INPUT = ("batch_shape", "batch_input_shape", "dtype")
# Keras 2 calls the input of a Sequential after its first layer.
_MADE_UP_INPUT = re.compile(r"input_\d+|input_layer(_\d+)?|keras_tensor(_\d+)?|\w+_\d+_input")


class KerasIdentity(Identity):
    """Keras numbers unnamed layers through a whole process, so building a model again gives other names."""

    def outputs(self, main: Graph) -> Iterable[tuple[Declaration, Value]]:
        for position, value in enumerate(main.outputs):
            declaration = value.declaration
            if _has_a_made_up_name(value.node):
                declaration = declaration._replace(name=f"output {position}")
            yield declaration, value

    def input_declaration(self, node: Node, position: int) -> Declaration:
        declaration = super().input_declaration(node, position)
        if _has_a_made_up_name(node):
            return declaration._replace(name=f"input {position}")
        return declaration

    def unlisted(self, node: Node) -> Mapping[str, Attribute]:
        """One tensor may be an attention's `key` or its `attention_mask`."""
        if not isinstance(node.graph, LayerGraph):
            return {}
        if keywords := node.graph.keywords_of(node):
            return {"keywords": keywords}
        return {}

    def incidental_attributes(self, node: Node) -> Collection[str]:
        """The name of a wrapped layer does not count. It is told from other names by the `trainable` beside it."""
        attributes = node.attributes
        names = [
            key for key in attributes if key.endswith(".name") and key.removesuffix("name") + "trainable" in attributes
        ]
        if node.kind == "input" and node.graph.name == "main":
            names += _SIGNATURE_OF_AN_INPUT
        return names

    def is_incidental_key(self, key: str, ops: Collection[str]) -> bool:
        return key in _WHO_SAVED_IT or key.endswith((".config.name", ".module", ".shared_object_id"))


def _has_a_made_up_name(node: Node) -> bool:
    name = node.name.partition("#")[0]
    if node.kind == "input":
        return bool(_MADE_UP_INPUT.fullmatch(name))
    return without_number(name) == snake_case(node.op)
