"""mltool diff-const"""

from __future__ import annotations

import click

from mltool.cli import parameters
from mltool.cli.output import Output
from mltool.compare.diff import Pairing, diff_models
from mltool.compare.results import Pair
from mltool.compare.tolerance import Tolerance
from mltool.reports.diffs import diff_report

_KEYS = (
    "expected",
    "actual",
    "status",
    "ok",
    "transforms",
    "paired_by",
    "reason",
    "elements",
    "mismatches",
    "first",
    "max_abs",
    "rel_l2",
    "cosine",
)


@click.command("diff-const")
@click.argument("expected", type=parameters.MODEL_PATH)
@click.argument("actual", type=parameters.MODEL_PATH)
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=parameters.completion("expected"))
@click.option("--atol", type=float, default=0.0, metavar="X", help="Allow this absolute error.")
@click.option("--rtol", type=float, default=0.0, metavar="X", help="Allow this much more, times the expected value.")
@click.option("--ulps", type=int, default=0, metavar="N", help="Or allow this many steps of the dtype.")
@click.option("--no-nan-equal", is_flag=True, help="NaN equals nothing, not even NaN.")
@click.option(
    "--allow-converted", is_flag=True, help="Accept weights that were renamed, transposed, cast, quantized or folded."
)
@click.option("--common", is_flag=True, help="Ignore constants that only one side has.")
@click.option(
    "--pair",
    type=click.Choice(["auto", "name"]),
    default="auto",
    help="Pair by name alone, or also by context and value.",
)
@click.option("--plot", is_flag=True, help="Show where in a tensor the errors lie.")
@click.option("--all", "show_all", is_flag=True, help="List every pair, also those that are fine.")
@parameters.regex_option
@parameters.json_option
@parameters.quiet_option
@parameters.format_option
def command(
    expected: str,
    actual: str,
    names: tuple[str, ...],
    atol: float,
    rtol: float,
    ulps: int,
    no_nan_equal: bool,
    allow_converted: bool,
    common: bool,
    pair: Pairing,
    plot: bool,
    show_all: bool,
    regex: bool,
    as_json: bool,
    quiet: bool,
    format: str | None,
) -> int:
    """Tell whether two models have the same weights.

    Every element is compared, exactly unless a tolerance is given. Exit status: 0 if they agree, 1 if they differ, 2 on
    trouble or if nothing was compared.

    \b
    Examples:
      mltool diff-const before.pb after.pb
      mltool diff-const ckpt-9 ckpt-10 'encoder/*' --rtol 1e-5
      mltool diff-const model.safetensors model.onnx --allow-converted
      mltool diff-const float.tflite int8.tflite --allow-converted --plot
    """
    if plot and as_json:
        raise click.UsageError("give only one of --plot and --json")
    parameters.check_one_input([expected, actual])
    tolerance = Tolerance(atol, rtol, ulps, not no_nan_equal)
    output = Output(show_all=show_all, quiet=quiet)
    with (
        output.showing_progress(),
        parameters.open_model(expected, format, output) as left,
        parameters.open_model(actual, format, output) as right,
    ):
        diff = diff_models(
            left, right, names, tolerance, regex=regex, allow_converted=allow_converted, common=common, pair=pair
        )
        if as_json:
            output.json(map(_row, diff.pairs))
        else:
            output.show(diff_report(diff, show_all=show_all, plot=plot, for_screen=output.is_terminal))
    for warning in diff.warnings:
        output.warn(warning)
    output.errors(diff._errors)
    return output.status(diff.ok)


def _row(pair: Pair) -> dict[str, object]:
    return {key: getattr(pair, key) for key in _KEYS} | {"first": pair.first and vars(pair.first)}
