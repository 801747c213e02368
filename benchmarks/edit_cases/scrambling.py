"""New inner names and a new stored order, which leave a model the same."""

import random

from onnx import ModelProto

from edit_cases.exports import graphs_in


def scramble(model: ModelProto, chance: random.Random) -> dict[str, str]:
    """Returns the old name for each new one. The nodes are no longer in an order that a runtime could follow."""
    kept = ["", *(end.name for end in (*model.graph.input, *model.graph.output))]
    new_names = {name: name for name in kept}

    def renamed(name: str) -> str:
        return new_names.setdefault(name, f"{chance.getrandbits(64):016x}")

    # Inner graphs come first, since sorting may move the nodes that hold them.
    for graph in reversed(list(graphs_in(model.graph))):
        for named in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output, *graph.value_info):
            named.name = renamed(named.name)
        for node in graph.node:
            node.input[:] = [renamed(name) for name in node.input]
            node.output[:] = [renamed(name) for name in node.output]
        graph.node.sort(key=lambda node: node.name)
        graph.initializer.sort(key=lambda tensor: tensor.name)
    return {new: old for old, new in new_names.items()}
