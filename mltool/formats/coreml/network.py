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
from mltool.model.graph import Node, Value

_LOADERS = ("loadConstant", "loadConstantND")
_JUMPS = ("loopBreak", "loopContinue")


def read_network(context: Context, model: Message, name: str, prefix: str) -> Block:
    """A network, a regressor or a classifier. `prefix` is for the keys of metadata."""
    kind = model.WhichOneof("kind")
    network = getattr(model, kind)
    description = model.description
    block = context.new_block(name)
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
            _add_layer(context, block, layer, kind, row, declared)


def _declaration(layer: Message, slot: int) -> Declaration:
    name = layer.output[slot]
    if slot >= len(layer.outputTensor) or not layer.outputTensor[slot].dimValue:
        return Declaration(name)
    return Declaration(name, None, shape_from(layer.outputTensor[slot].dimValue))


def _add_layer(
    context: Context, block: Block, layer: Message, kind: str, row: Row, declared: dict[str, Declaration]
) -> None:
    parameters = getattr(layer, kind)
    fields = fields_of(parameters)
    if layer.isUpdatable:
        fields.stored["isUpdatable"] = True
    row.attributes = fields.stored.copy
    row.defaults = fields.defaults.copy
    for path, message in fields.weights.items():
        read = partial(layer_weight, context.document, kind, parameters, path, message)
        if kind in _LOADERS and row.outputs:
            row.read_weight = read
        elif has_values(context.document, message) and not _is_switched_off(path, fields):
            row.inputs[path] = [block.add_weight(f"{layer.name}/{path}", read)]
    node = block.add(layer.name, kind, "constant" if row.read_weight else "op", row)
    if fields.networks:
        _add_bodies(context, block, node, fields.networks, declared)
    if kind in _JUMPS:
        _keep_alive(node)
    block.define(node)


def _keep_alive(jump: Node) -> None:
    """A break or a continue gives no result, but is needed. So are the branches between it and its loop."""
    node: Node | None = jump
    while node and node.op != "loop":
        assert isinstance(node.graph, Block)
        node.graph.side_effects.append(node)
        node = node.graph.holder


def _add_bodies(
    context: Context, block: Block, holder: Node, networks: dict[str, Message], declared: dict[str, Declaration]
) -> None:
    """Of a branch or a loop. The blobs that they write are there for later layers, so they are the holder's outputs."""
    row = block.rows[holder.row]
    bodies = {path: context.new_block(f"{holder.name}.{path}", block) for path in networks}
    for path, body in bodies.items():
        body.holder = holder
        row.blocks[path] = [body]
        _add_layers(context, body, networks[path], {})
        body.results = list(body.written.values())
    written = dict.fromkeys(name for body in bodies.values() for name in body.written)
    row.outputs += [declared.get(name) or Declaration(name) for name in written]
    # A body may not run, and a blob then keeps its earlier value.
    earlier_values = [value for value in map(block.find, written) if value]
    if earlier_values:
        row.inputs["overwrites"] = earlier_values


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
