"""mltool check"""

from __future__ import annotations

import click

from mltool.checks.run import check_model
from mltool.checks.values import float_type
from mltool.cli import parameters
from mltool.cli.output import Output
from mltool.model.model import Model
from mltool.reports.blocks import see_also
from mltool.reports.findings import findings_report

_KEYS = ("path", "rule", "severity", "name", "message")


@click.command("check", short_help="Look for NaNs, broken wiring and broken rules.")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=parameters.MODEL_PATH)
@click.option(
    "--rules",
    "rule_files",
    multiple=True,
    type=parameters.MODEL_PATH,
    metavar="FILE",
    help="Also apply the rules in this TOML file.",
)
@click.option("--fits", metavar="DTYPE", help="Report constants that would overflow or vanish in this float type.")
@parameters.shape_options
@parameters.all_option
@parameters.json_option
@parameters.format_option
def command(
    paths: tuple[str, ...],
    rule_files: tuple[str, ...],
    fits: str | None,
    infer_shapes: bool,
    shapes: tuple[str, ...],
    show_all: bool,
    as_json: bool,
    format: str | None,
) -> int:
    """Look for NaNs, broken wiring and broken rules, as a step in CI.

    Errors: nan, dangling-input, duplicate-name, metadata, and with --fits overflow and underflow. Warnings: inf,
    dead-node, duplicate-constant. Exit status: 1 if there is an error, 2 on trouble.

    \b
    Examples:
      mltool check models/*.onnx
      mltool check model.onnx --fits float16
      mltool check model.tflite --rules rules.toml
    """
    parameters.check_one_input([*rule_files, *paths])
    dtype = None if fits is None else float_type(fits)
    rules = []
    if rule_files:
        from mltool.checks.rules import read_rules

        rules = [rule for path in rule_files for rule in read_rules(path)]
    output = Output(show_all=show_all)

    def work(model: Model) -> bool:
        findings, errors = check_model(model, rules, dtype)
        if as_json:
            output.json({key: getattr(finding, key) for key in _KEYS} for finding in findings)
        elif findings or not errors:
            output.show(findings_report(model.path, findings, show_all=show_all, for_screen=output.is_terminal))
            named = next((each.name for each in findings if each.name and not model.constants_named(each.name)), None)
            if named and (model.nodes_named(named) or model.producers_of(named)):
                output.show(see_also(model.show_command(named)))
        output.errors(errors)
        return all(finding.severity != "error" for finding in findings)

    sizes = parameters.shapes_to_infer_from(infer_shapes, shapes)
    return output.status(all(parameters.for_each_model(paths, format, output, work, sizes)))
