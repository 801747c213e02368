"""The one node that a pattern is held against, from whatever the caller has in hand."""

from __future__ import annotations

from collections.abc import Sequence

from mltool.errors import MltoolError
from mltool.formats.loading import load
from mltool.model.graph import Node
from mltool.support.wording import counted


def node_in(subject: object) -> Node:
    """It may be a node, a match, a NodeDef, a NodeProto or a TensorFlow operation."""
    for candidate in (subject, getattr(subject, "node", None)):
        if isinstance(candidate, Node):
            return candidate
    model = load(getattr(subject, "node_def", subject))
    nodes: Sequence[Node] = ()
    if model.graphs:
        nodes = model.graphs[0].nodes  # An If is one node, whatever its branches hold.
    if len(nodes) != 1:
        raise MltoolError(f"expected one node, but this has {counted(len(nodes), 'node')}; pick one with .node(name)")
    return nodes[0]
