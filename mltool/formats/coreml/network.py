"""The older NeuralNetwork: layers that read and write named blobs, and hold their own weights."""

from __future__ import annotations

from functools import partial

from mltool.formats.coreml.attributes import Fields, fields_of
from mltool.formats.coreml.context import Context
from mltool.formats.coreml.description import add_attributes, declaration
from mltool.formats.coreml.graphs import Block, Row
from mltool.formats.coreml.layer_weights import has_values, layer_weight
from mltool.formats.protobuf.schema import Message
from mltool.model.attributes import undecoded
from mltool.model.declarations import Declaration, shape_from
from mltool.model.graph import Value

_LOADERS = ("loadConstant", "loadConstantND")
_WITHOUT_RESULTS = ("loopBreak", "loopContinue")


def read_network(context: Context, model: Message, name: str, prefix: str) -> Block:
    """A network, a regressor or a classifier. `prefix` is for the keys of metadata."""
    kind, description = model.WhichOneof("kind"), model.description
    network, block = getattr(model, kind), context.new_block(name)
    for feature in description.input:
        block.add_input(declaration(feature))
    declared = {feature.name: declaration(feature) for feature in description.output}
    _add_layers(context, block, network, declared)
    if kind == "neuralNetworkClassifier":
        _add_prediction(block, network, description, declared)
    block.results = [block.look_up(feature.name) for feature in description.output]
    add_attributes(context.metadata, prefix, fields_of(network, without="layers").stored)
    return block


def _add_layers(context: Context, block: Block, network: Message, declared: dict[str, Declaration]) -> None:
    for layer in network.layers:
        kind = layer.WhichOneof("layer")
        row = Row([declared.get(name) or _declaration(layer, slot) for slot, name in enumerate(layer.output)])
        if layer.input:
            row.inputs["input"] = [block.look_up(name) for name in layer.input]
        if kind is None:
            context.notes.append(f"the layer {layer.name} is of a kind that mltool does not know, and is not decoded")
            row.attributes = partial(dict, parameters=undecoded([layer.SerializeToString(deterministic=True)]))
            block.define(block.add(layer.name, "unknown", "op", row))
        else:
            _add_layer(context, block, layer, kind, row)


def _declaration(layer: Message, slot: int) -> Declaration:
    sizes = layer.outputTensor[slot].dimValue if slot < len(layer.outputTensor) else ()
    return Declaration(layer.output[slot], None, shape_from(sizes) or None)


def _add_layer(context: Context, block: Block, layer: Message, kind: str, row: Row) -> None:
    parameters = getattr(layer, kind)
    fields = fields_of(parameters)
    row.attributes, row.defaults = fields.stored.copy, fields.defaults.copy
    if layer.isUpdatable:
        fields.stored["isUpdatable"] = True
    for path, message in fields.weights.items():
        read = partial(layer_weight, context.document, kind, parameters, path, message)
        if kind in _LOADERS and row.outputs:
            row.read_weight = read
        elif has_values(context.document, message) and not _is_switched_off(path, fields):
            row.inputs[path] = [block.add_weight(f"{layer.name}/{path}", read)]
    node = block.add(layer.name, kind, "constant" if row.read_weight else "op", row)
    inner = {path: context.new_block(f"{layer.name}.{path}", block) for path in fields.networks}
    for path, graph in inner.items():
        graph.holder, row.blocks[path] = node, [graph]
        _add_layers(context, graph, fields.networks[path], {})
        graph.results = list(graph.written.values())
    # The blobs that a branch or a loop writes are there for the layers after it.
    written = dict.fromkeys(name for graph in inner.values() for name in graph.written)
    row.outputs += map(Declaration, written)
    if earlier := [value for value in map(block.find, written) if value]:
        row.inputs["overwrites"] = earlier
    if kind in _WITHOUT_RESULTS:
        block.side_effects.append(node)
    block.define(node)


def _is_switched_off(path: str, fields: Fields) -> bool:
    """The runtime ignores a stored bias unless the layer says that it has one."""
    return path == "bias" and "hasBias" in fields.defaults


def _add_prediction(block: Block, network: Message, description: Message, declared: dict[str, Declaration]) -> None:
    """No layer gives a classifier's label and its dictionary of probabilities, so a node stands for that step."""
    scores: list[Value] = []
    if network.labelProbabilityLayerName:
        scores = [block.look_up(network.labelProbabilityLayerName)]
    elif network.layers:
        scores = [block.look_up(name) for name in network.layers[-1].output[:1]]
    names = filter(None, (description.predictedFeatureName, description.predictedProbabilitiesName))
    row = Row([declared.get(name) or Declaration(name) for name in names], {"input": scores})
    if row.outputs:
        block.define(block.add(row.outputs[0].name, "classify", "op", row))
