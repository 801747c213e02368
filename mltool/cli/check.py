"""mltool check"""

from __future__ import annotations

from collections.abc import Sequence

import click

from mltool.checks.findings import Finding
from mltool.checks.run import check_model, require_known
from mltool.checks.values import float_type
from mltool.cli import arguments
from mltool.cli.output import Output
from mltool.model.model import Model
from mltool.reports.blocks import see_also
from mltool.reports.findings import findings_report

_KEYS = ("path", "rule", "severity", "name", "message", "index", "advice")


@click.command("check", short_help="Look for damaged weights, bad scales and broken wiring.")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=arguments.MODEL_PATH)
@click.option(
    "--rules",
    "rule_files",
    multiple=True,
    type=arguments.MODEL_PATH,
    metavar="FILE",
    help="Also apply the rules in this TOML file.",
)
@click.option("--fits", metavar="DTYPE", help="Report constants that would overflow or vanish in this float type.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--ignore", "ignored", multiple=True, metavar="RULE", help="Turn this rule off. May be repeated.")
@arguments.shape_options
@arguments.all_option
@arguments.json_option
@arguments.format_option
def command(
    paths: tuple[str, ...],
    rule_files: tuple[str, ...],
    fits: str | None,
    strict: bool,
    ignored: tuple[str, ...],
    infer_shapes: bool,
    shapes: tuple[str, ...],
    show_all: bool,
    as_json: bool,
    format: str | None,
) -> int:
    """Look for damaged weights, bad scales and broken wiring, as a step in CI.

    An error is certainly wrong, and a warning is a suspicion. Exit status: 1 if there is an error, 2 on trouble.

    \b
    Errors:    nan, bad-scale, dangling-input, duplicate-name, node-order,
               type-mismatch, metadata, unsafe-pickle; with --fits, overflow
               and underflow
    Warnings:  inf, outlier, zero-weight, empty-weight, saturated,
               scale-mismatch, dead-node, duplicate-constant, stray-file,
               vacuous-rule

    \b
    Examples:
      mltool check models/*.onnx
      mltool check hf_folder/ --strict --ignore duplicate-constant
      mltool check model.onnx --fits float16
      mltool check model.tflite --rules rules.toml
    """
    arguments.check_one_input([*rule_files, *paths])
    dtype = None
    if fits is not None:
        dtype = float_type(fits)
    rules = []
    if rule_files:
        from mltool.checks.rules import read_rules

        rules = [rule for path in rule_files for rule in read_rules(path)]
    require_known(ignored, rules)
    output = Output(show_all=show_all)

    def work(model: Model) -> bool:
        findings, errors = check_model(model, rules, dtype, ignored)
        if as_json:
            output.json({key: getattr(finding, key) for key in _KEYS} for finding in findings)
        elif findings or not errors:
            output.show(findings_report(model.path, findings, show_all=show_all, for_screen=output.is_terminal))
            if node_name := _node_to_look_at(model, findings):
                output.show(see_also(model.show_command(node_name)))
        output.errors(errors)
        return not any(strict or finding.severity == "error" for finding in findings)

    sizes = arguments.shapes_to_infer_from(infer_shapes, shapes)
    verdicts = arguments.for_each_model(arguments.expand_wildcards(paths), format, output, work, sizes)
    return output.status(all(verdicts))


def _node_to_look_at(model: Model, findings: Sequence[Finding]) -> str | None:
    """The first name that is not a constant's, if `mltool show` would find it in a graph."""
    name = next((each.name for each in findings if each.name and not model.constants_named(each.name)), None)
    if name and (model.nodes_named(name) or model.producers_of(name)):
        return name
    return None
