"""mltool match"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import click

from mltool.cli import arguments
from mltool.cli.output import Output
from mltool.errors import ModelError, PatternError
from mltool.files import urls
from mltool.files.text import read_text
from mltool.model.graph import Node
from mltool.model.model import Model
from mltool.patterns.base import Mismatch
from mltool.patterns.parser import Query, compile_pattern
from mltool.patterns.search import Match, attempts, find, match_of
from mltool.reports import matches as reports
from mltool.reports.blocks import Block, Line, Span, aside, see_also
from mltool.support.wording import counted

_MOST_TREES = 3


@click.command("match", short_help="Find a structure in the graphs, or learn why it is absent.")
@click.argument("words", nargs=-1, metavar="PATTERN PATH...", type=arguments.MODEL_PATH)
@click.option("-f", "--file", "pattern_file", type=arguments.MODEL_PATH, help="Read the pattern from this file.")
@click.option("--node", metavar="NAME", help="Test only the nodes of this name, and explain a failure.")
@click.option("--count", is_flag=True, help="Print only the number of matches.")
@click.option("--tree", is_flag=True, help="Draw each matched subgraph, with attributes and shapes.")
@click.option("--group-by", type=click.Choice(["op"]), help="Print each op among the matches, with its count.")
@arguments.shape_options
@arguments.all_option
@arguments.json_option
@arguments.quiet_option
@arguments.format_option
def command(
    words: tuple[str, ...],
    pattern_file: str | None,
    node: str | None,
    count: bool,
    tree: bool,
    group_by: str | None,
    infer_shapes: bool,
    shapes: tuple[str, ...],
    show_all: bool,
    as_json: bool,
    quiet: bool,
    format: str | None,
) -> int:
    """Find a structure in the graphs, or learn why it is not there.

    A pattern reads like the formula that it finds. Exit status: 0 if a node matched, 1 if none did, 2 on trouble.

    \b
    Examples:
      mltool match 'Relu(BiasAdd(Conv2D(_, Const, padding="SAME"), _))' graph.pb
      mltool match 'Add({MatMul, b := Const})' model.onnx --tree
      mltool match 'Const(nan > 0) | Const(absmax > 65504)' *.tflite --count
      mltool match '~(Const | Input | Conv | Relu)' model.onnx --group-by op
      mltool match 'Conv(group > 1)' model.onnx --node /stem/Conv
    """
    paths = arguments.expand_wildcards(words if pattern_file else words[1:])
    if not paths:
        raise click.UsageError("give a pattern, or -f and its file, and then at least one model")
    if count + tree + as_json > 1:
        raise click.UsageError("give only one of --count, --tree and --json")
    if group_by and (count or tree or node is not None):
        raise click.UsageError("--group-by goes with none of --count, --tree and --node")
    sizes = arguments.shapes_to_infer_from(infer_shapes, shapes)
    arguments.check_one_input([pattern_file, *paths])
    try:
        query = compile_pattern(read_text(pattern_file) if pattern_file else words[0])
    except PatternError as error:
        if pattern_file:
            raise PatternError(f"{urls.shown(pattern_file)}: {error.cause}", error.excerpt) from None
        if urls.is_url(words[0]) or os.path.exists(words[0]):
            path = urls.shown(words[0])
            raise click.UsageError(f"the pattern comes first, or after -f, but {path} is a path") from None
        raise
    output = Output(show_all=show_all, quiet=quiet)
    modes = {"quiet": quiet, "json": as_json, "count": count, "tree": tree, "list": True}
    mode = next(name for name, is_chosen in modes.items() if is_chosen)
    searcher = _Searcher(query, node, mode, bool(group_by), len(paths) > 1, output)
    return output.status(any(arguments.for_each_model(paths, format, output, searcher.search, sizes)))


@dataclass(frozen=True)
class _Searcher:
    """One search, as the flags ask for it, to be run on each model."""

    query: Query
    node: str | None
    mode: str
    groups_by_op: bool
    names_paths: bool
    output: Output

    def search(self, model: Model) -> bool:
        failures: list[tuple[Node, Mismatch]] = []
        errors: list[ModelError] = []
        if self.node is None:
            matches = list(find(self.query.pattern, model, errors))
        else:
            outcomes = list(attempts(self.query.pattern, model, model.require_nodes(self.node), errors))
            matches = [match_of(node, outcome) for node, outcome in outcomes if not isinstance(outcome, Mismatch)]
            failures = [(node, outcome) for node, outcome in outcomes if isinstance(outcome, Mismatch)]
        if self.mode == "json" and self.groups_by_op:
            groups = reports.by_op(matches).items()
            self.output.json(
                {"path": model.path, "op": op, "count": len(names), "names": names} for op, names in groups
            )
        elif self.mode == "json":
            self.output.json(_row(model, match.node, match, None) for match in matches)
            self.output.json(_row(model, node, None, mismatch) for node, mismatch in failures)
        self.output.show(self._report(model, matches, failures))
        if not matches and not errors and self.node is None and self.mode not in ("quiet", "count"):
            from mltool.patterns.near_misses import diagnose

            path = model.path if self.names_paths else None
            diagnosis = diagnose(self.query, model)
            self.output.show(reports.no_match(self.query, diagnosis, path, show_all=self.output.show_all))
            if diagnosis.misses and not diagnosis.reordered:
                self.output.show(see_also(model.show_command(diagnosis.misses[0].mismatch.node.name)))
        elif failures and self.mode in ("list", "tree"):
            self.output.show(see_also(model.show_command(failures[0][1].node.name)))
        self.output.errors(errors)
        return bool(matches)

    def _report(self, model: Model, matches: Sequence[Match], failures: list[tuple[Node, Mismatch]]) -> Iterator[Block]:
        path = model.path if self.names_paths else None
        if self.mode == "count":
            yield Line([f"{path}:{len(matches)}" if path else str(len(matches))], wraps=False)
            return
        if self.mode != "json":
            if self.mode == "tree":
                yield from self._trees(matches, path)
            else:
                yield (reports.op_table if self.groups_by_op else reports.match_table)(matches, path)
            yield from (reports.explanation_line(node, mismatch, path) for node, mismatch in failures)
            if len(matches) > 1 and self.output.is_terminal:
                yield aside(Span(counted(len(matches), "match", "matches"), "strong"))

    def _trees(self, matches: Sequence[Match], path: str | None) -> Iterator[Block]:
        from mltool.patterns.trees import matched_tree

        shown = matches[:_MOST_TREES] if self.output.is_terminal and not self.output.show_all else matches
        if path and matches:
            yield Line([Span(path, "strong")])
        yield from (reports.match_tree(matched_tree(self.query.pattern, match)) for match in shown)
        if len(shown) < len(matches):
            yield Line([Span(f"... {len(matches) - len(shown):,} more (--all)", "faint")])


def _row(model: Model, node: Node, match: Match | None, mismatch: Mismatch | None) -> dict[str, object]:
    captures = (
        {name: {"name": bound.name, "op": bound.op or None} for name, bound in match.captures.items()} if match else {}
    )
    row = {
        "path": model.path,
        "graph": node.graph.name,
        "name": node.name,
        "op": node.op,
        "matched": bool(match),
        "captures": captures,
    }
    return row | {"explanation": mismatch.explanation()} if mismatch else row
