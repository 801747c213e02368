"""mltool readers"""

from __future__ import annotations

import dataclasses

import click

from mltool.cli import arguments
from mltool.cli.output import Output
from mltool.model.model import Model
from mltool.reports.blocks import aside
from mltool.reports.pipelines import chain_report
from mltool.summaries.reader_chains import reader_chains


@click.command("readers", short_help="Draw the input pipelines of Paddle and tf.data.")
@click.argument("path", type=arguments.MODEL_PATH)
@arguments.json_option
@arguments.format_option
def command(path: str, as_json: bool, format: str | None) -> int:
    """Draw the input pipelines: Paddle readers and tf.data datasets.

    A decorated reader wraps another, and inherits what it does not declare. An end point is a reader that nothing
    decorates.

    \b
    Examples:
      mltool readers train.pdmodel
      mltool readers graph.pb --json | jq .end_points
    """
    output = Output()

    def work(model: Model) -> bool:
        chains = reader_chains(model)
        if as_json:
            output.json(map(dataclasses.asdict, chains))
        else:
            output.show(block for chain in chains for block in chain_report(chain))
        if not chains:
            output.show([aside(f"{model.path} has no readers. For its inputs, see mltool summary.")])
        return True

    arguments.for_each_model([path], format, output, work)
    return output.status()
