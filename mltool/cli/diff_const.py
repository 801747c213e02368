"""mltool diff-const"""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from operator import attrgetter
from typing import Any

import click

from mltool.cli import arguments
from mltool.cli.output import Output
from mltool.compare.diff import Outcome, diff_constants
from mltool.compare.options import Options
from mltool.compare.results import Pair
from mltool.model.model import Model

_KEYS = (
    *("expected", "actual", "status", "ok", "transforms", "paired_by", "reason", "elements", "mismatches", "first"),
    *("max_abs", "rel_l2", "cosine", "formula", "doubt", "cause", "alias"),
)
_values_of = attrgetter(*_KEYS)


@click.command("diff-const")
@click.argument("expected", type=arguments.MODEL_PATH)
@click.argument("actual", type=arguments.MODEL_PATH)
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=arguments.completion("expected"))
@arguments.tolerance_options
@click.option(
    "--allow-converted", is_flag=True, help="Accept weights that were renamed, transposed, cast, quantized or folded."
)
@click.option("--strict", is_flag=True, help="A doubt fails too.")
@click.option("--map", type=click.Path(), metavar="FILE", help="Your own formulas for what mltool cannot work out.")
@click.option("--lora", type=click.Path(), metavar="PATH", help="Merge this PEFT adapter into EXPECTED first.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Leave these constants out. May be repeated.")
@click.option("--common", is_flag=True, help="Ignore constants that only one side has.")
@click.option(
    "--pair",
    type=click.Choice(["auto", "name"]),
    default="auto",
    help="Pair by name alone, or also by context and value.",
)
@click.option(
    "--sort",
    type=click.Choice(["error", "name", "stored"]),
    default="error",
    help="Worst first, by name, or as EXPECTED stores them.",
)
@click.option("--by", type=click.Choice(["layer"]), help="Roll the answer up by layer and role.")
@click.option("--plot", is_flag=True, help="Show where in a tensor the errors lie.")
@click.option("--all", "show_all", is_flag=True, help="List every pair, also those that are fine.")
@arguments.regex_option
@arguments.json_option
@arguments.quiet_option
@arguments.format_option
def command(
    expected: str,
    actual: str,
    no_nan_equal: bool,
    by: str | None,
    plot: bool,
    show_all: bool,
    as_json: bool,
    quiet: bool,
    format: str | None,
    **given: Any,
) -> int:
    """Tell whether two models have the same weights.

    Every element is compared, exactly unless a tolerance is given. Exit status: 0 if they agree, 1 if they differ, 2 on
    trouble or if nothing was compared.

    \b
    Examples:
      mltool diff-const before.pb after.pb
      mltool diff-const ckpt-9 ckpt-10 'encoder/*' --rtol 1e-5
      mltool diff-const model.safetensors model.onnx --allow-converted
      mltool diff-const bert/ bert.onnx --allow-converted --exclude 'pooler.*'
      mltool diff-const float.tflite int8.tflite --allow-converted --plot
      mltool diff-const hf_folder/ q4_k_m.gguf --allow-converted
      mltool diff-const base/ merged/ --lora adapter/ --allow-converted
      mltool diff-const base/ tuned/ --by layer
    """
    if plot + as_json + bool(by) > 1:
        raise click.UsageError("give only one of --by, --plot and --json")
    arguments.check_one_input([expected, actual, given["map"], given["lora"]])
    options = Options.of(nan_equal=not no_nan_equal, **given)
    output = Output(show_all=show_all, quiet=quiet)
    with (
        output.showing_progress(),
        arguments.open_model(expected, format, output) as left,
        arguments.open_model(actual, format, output) as right,
        _open_adapter(options, output) as adapter,
    ):
        outcome = diff_constants(left, right, options, adapter, with_all_lines=show_all or bool(by))
        if as_json:
            output.json(map(_row, outcome.diff.pairs))
            _report_trouble(outcome, output)
        else:
            _show(outcome, output, plot=plot, by_layer=bool(by))
    return output.status(outcome.ok)


def _show(outcome: Outcome, output: Output, *, plot: bool, by_layer: bool) -> None:
    from mltool.reports.diff_verdict import verdict
    from mltool.reports.diffs import diff_report

    report = diff_report(outcome, show_all=output.show_all, plot=plot, by_layer=by_layer, for_screen=output.is_terminal)
    output.show(report)
    _report_trouble(outcome, output)
    if not outcome.errors:
        output.show([verdict(outcome)])


def _report_trouble(outcome: Outcome, output: Output) -> None:
    for warning in outcome.diff.warnings:
        output.warn(warning)
    output.errors(outcome.errors)


def _open_adapter(options: Options, output: Output) -> AbstractContextManager[Model | None]:
    if options.lora is None:
        return nullcontext()
    return arguments.open_model(options.lora, None, output)


def _row(pair: Pair) -> dict[str, object]:
    row = dict(zip(_KEYS, _values_of(pair), strict=True))
    if pair.first:
        row["first"] = vars(pair.first)
    return row
