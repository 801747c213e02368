"""mltool diff"""

from __future__ import annotations

from typing import Any

import click

from mltool.changes.finding import survey
from mltool.changes.results import Change
from mltool.cli import arguments
from mltool.cli.output import Output
from mltool.compare.options import Options
from mltool.reports.changes import changes_report

_KEYS = ("kind", "expected", "actual", "key", "before", "after", "group", "label", "index")
_MEASURES = ("status", "reason", "elements", "mismatches", "first", "max_abs", "rel_l2", "cosine", "cause", "doubt")


@click.command("diff")
@click.argument("expected", type=arguments.MODEL_PATH)
@click.argument("actual", type=arguments.MODEL_PATH)
@arguments.tolerance_options
@click.option("--allow-converted", is_flag=True, help="Accept another format, and weights that were cast or converted.")
@click.option("--strict", is_flag=True, help="A constant that passes with a doubt is a change too.")
@click.option("--map", type=click.Path(), metavar="FILE", help="Your own formulas for constants, as in diff-const.")
@click.option(
    "--exclude", multiple=True, metavar="GLOB", help="Leave these constants or metadata keys out. May be repeated."
)
@click.option("--dot", is_flag=True, help="Draw each change with its surroundings, as Graphviz text.")
@click.option("--all", "show_all", is_flag=True, help="List every change, and not one of each group.")
@arguments.json_option
@arguments.quiet_option
@arguments.format_option
def command(
    expected: str,
    actual: str,
    no_nan_equal: bool,
    dot: bool,
    show_all: bool,
    as_json: bool,
    quiet: bool,
    format: str | None,
    **given: Any,
) -> int:
    """Tell what changed: metadata, signature, graphs and constants.

    Inner names and stored order do not count. Exit status: 0 if the two are one model, 1 if they differ, 2 on trouble.

    \b
    Examples:
      mltool diff before.onnx after.onnx
      mltool diff before.onnx after.onnx --dot | dot -Tsvg > changes.svg
      mltool diff old.gguf new.gguf --exclude 'general.*'
      mltool diff hf_folder/ q4_k_m.gguf --allow-converted
    """
    if dot and as_json:
        raise click.UsageError("give only one of --dot and --json")
    arguments.check_one_input([expected, actual, given["map"]])
    options = Options.of(nan_equal=not no_nan_equal, **given)
    output = Output(show_all=show_all, quiet=quiet)
    with (
        output.showing_progress(),
        arguments.open_model(expected, format, output) as left,
        arguments.open_model(actual, format, output) as right,
    ):
        result = survey(left, right, options)
        if as_json:
            output.json(map(_row, result.diff.changes))
        elif dot:
            from mltool.reports.changes_dot import dot_lines

            output.text(f"{line}\n" for line in dot_lines(result, show_all=show_all) if not quiet)
        else:
            output.show(changes_report(result, show_all=show_all, for_screen=output.is_terminal))
        for warning in result.warnings:
            output.warn(warning)
        output.errors(result.errors)
    return output.status(not result.found)


def _row(change: Change) -> dict[str, object]:
    row = {key: getattr(change, key) for key in _KEYS}
    if pair := change.pair:
        row |= {key: getattr(pair, key) for key in _MEASURES}
        if pair.first:
            row["first"] = vars(pair.first)
    return row
