"""mltool match"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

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
from mltool.patterns.search import Match, attempts, count_matches, find, match_of
from mltool.reports import matches as reports
from mltool.reports.blocks import Block, Line, Span, aside, more_cell, see_also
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
    path_words = words if pattern_file else words[1:]
    paths = arguments.expand_wildcards(path_words)
    if not paths:
        raise click.UsageError("give a pattern, or -f and its file, and then at least one model")
    if count + tree + as_json > 1:
        raise click.UsageError("give only one of --count, --tree and --json")
    if group_by and (count or tree or node is not None):
        raise click.UsageError("--group-by goes with none of --count, --tree and --node")
    sizes = arguments.shapes_to_infer_from(infer_shapes, shapes)
    arguments.check_one_input([pattern_file, *paths])
    query = _query_in_file(pattern_file) if pattern_file else _query_in_argument(words[0])
    output = Output(show_all=show_all, quiet=quiet)
    modes = {"quiet": quiet, "json": as_json, "count": count, "tree": tree, "list": True}
    mode = next(name for name, is_chosen in modes.items() if is_chosen)
    searcher = _Searcher(query, node, mode, bool(group_by), len(paths) > 1, output)
    return output.status(any(arguments.for_each_model(paths, format, output, searcher.search, sizes)))


def _query_in_file(path: str) -> Query:
    try:
        return compile_pattern(read_text(path))
    except PatternError as error:
        raise PatternError(f"{urls.shown(path)}: {error.cause}", error.excerpt) from None


def _query_in_argument(text: str) -> Query:
    try:
        return compile_pattern(text)
    except PatternError:
        if urls.is_url(text) or os.path.exists(text):
            raise click.UsageError(f"the pattern comes first, or after -f, but {urls.shown(text)} is a path") from None
        raise


class _Searcher(NamedTuple):
    """One search, as the flags ask for it, to be run on each model."""

    query: Query
    node: str | None
    mode: str  # quiet, json, count, tree or list.
    groups_by_op: bool
    has_several_models: bool
    output: Output

    def search(self, model: Model) -> bool:
        if self.mode == "count" and self.node is None:
            return self._count(model)
        failures: list[tuple[Node, Mismatch]] = []
        errors: list[ModelError] = []
        if self.node is None:
            matches = list(find(self.query.pattern, model, errors))
        else:
            outcomes = list(attempts(self.query.pattern, model, model.require_nodes(self.node), errors))
            matches = [match_of(node, outcome) for node, outcome in outcomes if not isinstance(outcome, Mismatch)]
            failures = [(node, outcome) for node, outcome in outcomes if isinstance(outcome, Mismatch)]
        if self.mode == "json":
            self.output.json(self._rows(model, matches, failures))
        else:
            self.output.show(self._report(model, matches, failures))
        if not matches and not errors and self.node is None and self.mode not in ("quiet", "count"):
            self._explain_absence(model)
        elif failures and self.mode in ("list", "tree"):
            _, mismatch = failures[0]
            self.output.show(see_also(model.show_command(mismatch.node.name)))
        self.output.errors(errors)
        return bool(matches)

    def _count(self, model: Model) -> bool:
        errors: list[ModelError] = []
        count = count_matches(self.query.pattern, model, errors)
        self.output.show([self._count_line(model, count)])
        self.output.errors(errors)
        return count > 0

    def _count_line(self, model: Model, count: int) -> Line:
        if path := self._path_to_show(model):
            return Line([f"{path}:{count}"], wraps=False)
        return Line([str(count)], wraps=False)

    def _path_to_show(self, model: Model) -> str | None:
        """As in grep, results carry their path only if there are several files."""
        return model.path if self.has_several_models else None

    def _explain_absence(self, model: Model) -> None:
        from mltool.patterns.near_misses import diagnose

        diagnosis = diagnose(self.query, model)
        path = self._path_to_show(model)
        self.output.show(reports.no_match(self.query, diagnosis, path, show_all=self.output.show_all))
        if diagnosis.misses and not diagnosis.reordered:
            self.output.show(see_also(model.show_command(diagnosis.misses[0].mismatch.node.name)))

    def _rows(
        self, model: Model, matches: Sequence[Match], failures: list[tuple[Node, Mismatch]]
    ) -> Iterator[dict[str, object]]:
        if self.groups_by_op:
            for op, names in reports.by_op(matches).items():
                yield {"path": model.path, "op": op, "count": len(names), "names": names}
            return
        for match in matches:
            yield _row(model, match.node, match, None)
        for node, mismatch in failures:
            yield _row(model, node, None, mismatch)

    def _report(self, model: Model, matches: Sequence[Match], failures: list[tuple[Node, Mismatch]]) -> Iterator[Block]:
        path = self._path_to_show(model)
        if self.mode == "count":
            yield self._count_line(model, len(matches))
            return
        if self.mode == "tree":
            yield from self._trees(matches, path)
        elif self.groups_by_op:
            yield reports.op_table(matches, path)
        else:
            yield reports.match_table(matches, path)
        yield from (reports.explanation_line(node, mismatch, path) for node, mismatch in failures)
        if len(matches) > 1 and self.output.is_terminal:
            yield aside(Span(counted(len(matches), "match", "matches"), "strong"))

    def _trees(self, matches: Sequence[Match], path: str | None) -> Iterator[Block]:
        from mltool.patterns.trees import matched_tree

        shown = matches
        if self.output.is_terminal and not self.output.show_all:
            shown = matches[:_MOST_TREES]
        if path and matches:
            yield Line([Span(path, "strong")])
        yield from (reports.match_tree(matched_tree(self.query.pattern, match)) for match in shown)
        if len(shown) < len(matches):
            yield Line([more_cell(len(matches) - len(shown))])


def _row(model: Model, node: Node, match: Match | None, mismatch: Mismatch | None) -> dict[str, object]:
    captures = {}
    if match:
        captures = {name: {"name": bound.name, "op": bound.op or None} for name, bound in match.captures.items()}
    row: dict[str, object] = {
        "path": model.path,
        "graph": node.graph.name,
        "name": node.name,
        "op": node.op,
        "matched": bool(match),
        "captures": captures,
    }
    if mismatch:
        row["explanation"] = mismatch.explanation()
    return row
