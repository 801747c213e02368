"""mltool show"""

from __future__ import annotations

from collections.abc import Iterator

import click

from mltool.cli import arguments
from mltool.cli.json_values import attribute_json, metadata_json, require_printable, scales_json
from mltool.cli.output import Output
from mltool.errors import ModelError
from mltool.model.graph import Node, Value
from mltool.model.metadata import MetadataValue, is_array
from mltool.model.model import Model
from mltool.reports.blocks import Block
from mltool.reports.metadata import key_in_full, metadata_table
from mltool.reports.nodes import is_graph_output, node_table, nodes_on_screen, output_roles, users_of
from mltool.summaries.lookup import Selection, all_names, in_reading_order, select

_MOST_KEYS = 40
_COMPLETION = arguments.completion("path", lambda model: (name for name, _ in all_names(model)))


@click.command("show", short_help="Show a node, its neighbours, a whole graph or the metadata.")
@click.argument("path", type=arguments.MODEL_PATH)
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=_COMPLETION)
@click.option("--up", type=click.IntRange(0), default=0, metavar="N", help="Also the nodes up to N edges before.")
@click.option("--down", type=click.IntRange(0), default=0, metavar="N", help="Also the nodes up to N edges after.")
@click.option("--dot", is_flag=True, help="Print Graphviz text.")
@arguments.shape_options
@arguments.max_values_option
@arguments.all_option
@arguments.json_option
@arguments.format_option
def command(
    path: str,
    names: tuple[str, ...],
    up: int,
    down: int,
    dot: bool,
    infer_shapes: bool,
    shapes: tuple[str, ...],
    max_values: int | None,
    show_all: bool,
    as_json: bool,
    format: str | None,
) -> int:
    """Show what a name stands for: a node, a value, a constant or a metadata key.

    A NAME may be a glob. With none, show the metadata and then each graph in the order of its flow.

    \b
    Examples:
      mltool show model.onnx /encoder/layer.0/Add --up 2 --down 1
      mltool show model.onnx logits --infer-shapes --shape input_ids=1x128
      mltool show model.tflite 'block1/*' --dot | dot -Tsvg > block1.svg
      mltool show model.gguf tokenizer.chat_template > template.jinja
    """
    if dot and as_json:
        raise click.UsageError("give only one of --dot and --json")
    if (up or down) and not names:
        raise click.UsageError("--up and --down need the name of a node to start from")
    output = Output(show_all=show_all)

    def work(model: Model) -> bool:
        selection = select(model, names, up, down)
        if len(names) <= 1 and not as_json:
            selection = in_reading_order(selection)
        stated = {key: model.metadata[key] for key in selection.keys}
        for key, value in stated.items():
            require_printable(key, value, max_values)
        lone_value = None  # A pipe gets a lone text as it is, so that a template can be saved.
        if names and len(stated) == 1 and not selection.nodes:
            [lone_value] = stated.values()
        if dot:
            from mltool.reports.dot import dot_lines

            output.text(f"{line}\n" for line in dot_lines(selection, stated))
        elif as_json:
            output.json(_metadata_row(key, value, max_values) for key, value in stated.items())
            output.json(_node_row(node, max_values, output) for node in selection.nodes)
        elif output.is_terminal:
            output.show(_on_screen(selection, stated, max_values, show_all))
        elif isinstance(lone_value, str):
            output.text([lone_value])
        else:
            output.show([metadata_table(stated, max_values, None), node_table(selection.nodes)])
        return True

    arguments.for_each_model([path], format, output, work, arguments.shapes_to_infer_from(infer_shapes, shapes))
    return output.status()


def _on_screen(
    selection: Selection, stated: dict[str, MetadataValue], max_values: int | None, show_all: bool
) -> Iterator[Block]:
    if show_all or (len(stated) == 1 and (selection.named or not selection.nodes)):
        for key, value in stated.items():
            yield from key_in_full(key, value, max_values)
    else:
        yield metadata_table(stated, max_values, _MOST_KEYS)
    yield from nodes_on_screen(selection, show_all=show_all)


def _metadata_row(key: str, value: MetadataValue, max_values: int | None) -> dict[str, object]:
    row = {"kind": "metadata", "key": key, "value": metadata_json(value, max_values)}
    if is_array(value):
        row["elements"] = len(value)  # type: ignore[arg-type]
    return row


def _node_row(node: Node, max_values: int | None, output: Output) -> dict[str, object]:
    inputs: list[dict[str, object] | None] = []
    for role, value in zip(node.roles, node.inputs, strict=True):
        if value is None:
            inputs.append(None)
            continue
        entry = _value(value, role, output)
        entry["node"] = value.node.name
        if value.node.kind == "undefined":
            entry["node"] = None  # Nothing produces it.
        inputs.append(entry)
    outputs = []
    for role, value in zip(output_roles(node), node.outputs, strict=True):
        entry = _value(value, role, output)
        entry["consumers"] = [user.name for user in users_of(value)]
        entry["graph_output"] = is_graph_output(value)
        outputs.append(entry)
    return {
        "kind": "node",
        "graph": node.graph.name,
        "name": node.name,
        "op": node.op,
        "attributes": {name: attribute_json(value, max_values) for name, value in node.attributes.items()},
        "defaults": {name: attribute_json(value, max_values) for name, value in node.defaults.items()},
        "inputs": inputs,
        "outputs": outputs,
        "control_inputs": [producer.name for producer in node.control_inputs],
        "device": node.device,
        "subgraphs": {name: [graph.name for graph in graphs] for name, graphs in node.subgraphs.items()},
    }


def _value(value: Value, role: str | None, output: Output) -> dict[str, object]:
    name, dtype, shape, _ = value.declaration
    quantization = None
    try:
        if scales := value.quantization():
            quantization = scales_json(scales)
    except ModelError as error:
        output.warn(f"the quantization is not shown: {error.cause}")
    return {"name": name, "role": role, "dtype": dtype, "shape": shape, "quantization": quantization}
