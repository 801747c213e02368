"""mltool summary"""

from __future__ import annotations

import click

from mltool.cli import parameters
from mltool.cli.output import Output
from mltool.contents import Contents
from mltool.model.model import Model
from mltool.reports.summaries import contents_report, summary_report
from mltool.summary import Summary, summarize
from mltool.wording import counted


@click.command("summary")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=parameters.MODEL_PATH)
@click.option("--full", is_flag=True, help="List every node, and every constant with a digest of its values.")
@parameters.all_option
@parameters.json_option
@parameters.format_option
def command(paths: tuple[str, ...], full: bool, show_all: bool, as_json: bool, format: str | None) -> int:
    """Show what a model is made of: graphs, ops and constants.

    \b
    Examples:
      mltool summary model.onnx
      mltool summary *.tflite --json | jq .ops
      git config diff.model.textconv 'mltool summary --full'
    """
    output = Output(show_all=show_all)

    def work(model: Model) -> bool:
        summary, contents = summarize(model), Contents(model)
        if as_json:
            output.json([_row(summary) | (_contents(contents) if full else {})])
        else:
            output.show(contents_report(summary, contents) if full else summary_report(summary))
        output.errors(contents.errors)
        faulty = [tensor for tensor in model.constants if tensor.storage.fault and not tensor.storage.encoded]
        if faulty and not full:
            first = faulty[0]
            output.warn(
                f"{model.path}: {counted(len(faulty), 'constant')} cannot be read; {first.name}: {first.storage.fault}"
            )
        return True

    parameters.for_each_model(paths, format, output, work)
    return output.status()


def _row(summary: Summary) -> dict[str, object]:
    return {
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
    }


def _contents(contents: Contents) -> dict[str, object]:
    return {
        "nodes": [each._asdict() for each in contents.nodes()],
        "tensors": [each._asdict() for each in contents.constants()],
    }
