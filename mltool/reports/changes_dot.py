"""Changes as Graphviz text, each with the nodes around it. Red is only in EXPECTED, and green only in ACTUAL."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

from mltool.alignment.skeleton import Vertex
from mltool.changes.finding import Survey
from mltool.changes.found import Found
from mltool.changes.graphs import op_word
from mltool.reports.change_texts import told
from mltool.reports.changes import groups_of
from mltool.reports.dot import label_of

_WENT, _CAME, _CHANGED, _SAME = "#f9d6d5", "#d5f0d5", "#fdf0c2", "#f4f4f4"
_EDGES = {
    (True, True): "color=gray50",
    (True, False): "color=red3 style=dashed",
    (False, True): "color=green4 penwidth=1.5",
}
_MOST_VERTICES = 60  # Of each side of one change.
_MOST_NEIGHBOURS = 6
_MOST_BOXES = 24


def dot_lines(result: Survey, *, show_all: bool) -> Iterator[str]:
    groups = [[each] for each in result.found] if show_all else groups_of(result.found)
    shown = groups if show_all else groups[:_MOST_BOXES]
    yield "digraph changes {"
    yield '  graph [fontname="sans-serif" fontsize=11 ranksep=0.3 pack=true packmode="array_tu3"];'
    yield '  node [shape=box style="rounded,filled" fontname="sans-serif" fontsize=10];'
    yield '  edge [fontname="sans-serif" fontsize=8];'
    for number, group in enumerate(shown):
        verb, subject, what, how = told(group[0])
        title = [" ".join(filter(None, (verb, f"{len(group):,}x" * (len(group) > 1), what))), how]
        if result.pairing and (group[0].expected or group[0].actual):
            yield f"  subgraph cluster_{number} {{"
            yield f"    label={label_of(title)};"
            yield from (f"    {each};" for each in _statements(f"c{number}n", group[0], result.pairing.partners))
            yield "  }"
        else:
            yield f"  c{number} [shape=note label={label_of([title[0], subject, how])}];"
    if len(groups) > len(shown):
        yield f'  more [shape=plaintext style="" label="{len(groups) - len(shown):,} more groups (--all)"];'
    yield "}"


def _statements(prefix: str, found: Found, partners: Mapping[Vertex, Vertex]) -> Iterator[str]:
    """A pair of vertices is drawn once, as that of EXPECTED."""
    fills: dict[Vertex, str] = {}
    edges: dict[tuple[Vertex, Vertex, str], list[bool]] = {}
    for side, vertices in enumerate((found.expected, found.actual)):

        def drawn(vertex: Vertex, side: int = side) -> Vertex:
            own = partners.get(vertex, vertex) if side else vertex
            fills.setdefault(own, _SAME if vertex in partners else (_WENT, _CAME)[side])
            return own

        for vertex in vertices[:_MOST_VERTICES]:
            if vertex in partners:
                fills[drawn(vertex)] = _CHANGED
            before = ((producer, vertex, key) for key, producer, _ in vertex.edges())
            after = ((vertex, user, key) for user, key, _ in vertex.users)
            for producer, user, key in (*_few(before, found), *_few(after, found)):
                word = str(key) if len(user.inputs) > 1 or isinstance(key, str) else ""
                edges.setdefault((drawn(producer), drawn(user), word), [False, False])[side] = True
            drawn(vertex)
    ids = {vertex: f"{prefix}{at}" for at, vertex in enumerate(fills)}
    for vertex, fill in fills.items():
        yield f'{ids[vertex]} [label={label_of([op_word(vertex), vertex.name])} fillcolor="{fill}"]'
    for (producer, user, word), (was_there, is_there) in edges.items():
        yield f"{ids[producer]} -> {ids[user]} [label={label_of([' ' + word])} {_EDGES[was_there, is_there]}]"


def _few(edges: Iterator[tuple[Vertex, Vertex, int | str]], found: Found) -> list[tuple[Vertex, Vertex, int | str]]:
    """The wire that changed is always among them."""
    return list(itertools.islice(sorted(edges, key=lambda edge: edge[2] != found.change.key), _MOST_NEIGHBOURS))
