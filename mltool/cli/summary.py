"""mltool summary"""

from __future__ import annotations

import dataclasses

import click

from mltool.arrays.printing import DEFAULT_MAX_VALUES
from mltool.cli import arguments
from mltool.cli.json_values import metadata_json
from mltool.cli.output import Output
from mltool.formats.detection import FORMATS
from mltool.model.model import Model
from mltool.reports.summaries import contents_report, modules_report, summary_report
from mltool.summaries.contents import Contents
from mltool.summaries.modules import by_module
from mltool.summaries.summary import Summary, ops_in_use, summarize
from mltool.support.wording import counted, shell_word


@click.command("summary")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=arguments.MODEL_PATH)
@click.option("--by", type=click.Choice(["module"]), help="Give parameters, bytes and multiply-accumulates by module.")
@click.option(
    "--depth", type=click.IntRange(1), metavar="N", help="With --by: the first N words of a path are a module."
)
@click.option("--full", is_flag=True, help="List the metadata, every node, and every constant with a digest.")
@arguments.shape_options
@arguments.all_option
@arguments.json_option
@arguments.format_option
def command(
    paths: tuple[str, ...],
    by: str | None,
    depth: int | None,
    full: bool,
    infer_shapes: bool,
    shapes: tuple[str, ...],
    show_all: bool,
    as_json: bool,
    format: str | None,
) -> int:
    """Show what a model is made of: settings, inputs, ops and constants.

    \b
    Examples:
      mltool summary model.onnx
      mltool summary model.onnx --by module --infer-shapes --shape x=1x3x224x224
      mltool summary *.tflite --json | jq .ops
      git config diff.model.textconv 'mltool summary --full'
    """
    if by and full:
        raise click.UsageError("give only one of --by and --full")
    if depth and not by:
        raise click.UsageError("--depth needs --by module")
    output = Output(show_all=show_all)

    def work(model: Model) -> bool:
        breakdown = None
        modules = None
        if by:
            breakdown = by_module(model, depth)
            modules = breakdown.modules
        summary = summarize(model, modules)
        contents = Contents(model)
        if as_json and full:
            output.json([_row(summary) | _contents(contents)])
        elif as_json:
            output.json([_row(summary)])
        elif full:
            output.show(contents_report(summary, contents))
        elif breakdown:
            output.show(modules_report(summary, breakdown, _how_to_get_shapes(model, summary, bool(shapes))))
        elif output.is_terminal:
            output.show(summary_report(summary, ops_in_use(model) or summary.ops))
        else:
            output.show(summary_report(summary))
        output.errors(contents.errors)
        if not full:  # That reads every constant, so its errors have said it all.
            _warn_of_faults(model, summary, output)
        return True

    sizes = arguments.shapes_to_infer_from(infer_shapes, shapes)
    arguments.for_each_model(arguments.expand_wildcards(paths), format, output, work, sizes)
    return output.status()


def _warn_of_faults(model: Model, summary: Summary, output: Output) -> None:
    faulty = [tensor for tensor in model.constants if tensor.storage.fault and not tensor.storage.encoded]
    if faulty:
        first = faulty[0]
        count = counted(len(faulty), "constant")
        output.warn(f"{model.path}: {count} cannot be read; {first.name}: {first.storage.fault}")
    elif summary.quantized and summary.quantized.faults:
        count = counted(len(summary.quantized.faults), "quantized layer is", "quantized layers are")
        output.warn(f"{summary.quantized.faults[0]}; {count} counted as stored")


def _how_to_get_shapes(model: Model, summary: Summary, are_fixed: bool) -> str:
    if are_fixed or not FORMATS[model.format].inferring_reader:
        return ""
    free = [port for port in summary.inputs if port.shape and None in port.shape]
    if not free:
        return "; try --infer-shapes"
    sizes = "x".join("1" if size is None else str(size) for size in free[0].shape or ())
    return f"; try --infer-shapes with real sizes in --shape {shell_word(f'{free[0].name}={sizes}')}"


def _row(summary: Summary) -> dict[str, object]:
    row: dict[str, object] = {
        "path": summary.path,
        "format": summary.format,
        "producer": summary.producer,
        "graphs": summary.graphs,
        "inputs": [port._asdict() for port in summary.inputs],
        "outputs": [port._asdict() for port in summary.outputs],
        "ops": summary.ops,
        "constants": summary.constants,
        "elements": summary.elements,
        "bytes": summary.bytes,
        "dtypes": {dtype: totals._asdict() for dtype, totals in summary.dtypes.items()},
        "largest": [
            {"name": each.name, "dtype": each.dtype, "shape": each.shape, "bytes": each.dense_bytes}
            for each in summary.largest
        ],
        "settings": {key: metadata_json(value, DEFAULT_MAX_VALUES) for key, value in summary.settings.items()},
        "signatures": {
            name: {side: [port._asdict() for port in ports] for side, ports in signature._asdict().items()}
            for name, signature in summary.signatures.items()
        },
    }
    if summary.quantized:
        row["parameters"] = summary.parameters
        row["quantized"] = [layout._asdict() for layout in summary.quantized.layouts]
    if summary.modules is not None:
        row["modules"] = [dataclasses.asdict(module) for module in summary.modules]
    return row


def _contents(contents: Contents) -> dict[str, object]:
    return {
        "metadata": contents.metadata(),
        "nodes": [each._asdict() for each in contents.nodes()],
        "tensors": [each._asdict() for each in contents.constants()],
    }
