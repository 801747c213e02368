"""Changes as Graphviz text, each with the nodes around it. Red is only in EXPECTED, and green only in ACTUAL."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from mltool.alignment.skeleton import Vertex
from mltool.changes.finding import Survey
from mltool.changes.found import Found
from mltool.changes.graphs import op_word
from mltool.reports.change_texts import told
from mltool.reports.changes import groups_of
from mltool.reports.dot import label_of

_WENT, _CAME, _CHANGED, _SAME = "#f9d6d5", "#d5f0d5", "#fdf0c2", "#f4f4f4"  # Red, green, yellow and grey.
_EDGES = {  # By whether EXPECTED has the edge, and whether ACTUAL has it.
    (True, True): "color=gray50",
    (True, False): "color=red3 style=dashed",
    (False, True): "color=green4 penwidth=1.5",
}
_MOST_VERTICES = 60  # Of each side of one change.
_MOST_NEIGHBOURS = 6
_MOST_BOXES = 24


def dot_lines(result: Survey, *, show_all: bool) -> Iterator[str]:
    if show_all:
        groups = [[each] for each in result.found]
        shown = groups
    else:
        groups = groups_of(result.found)
        shown = groups[:_MOST_BOXES]
    yield "digraph changes {"
    yield '  graph [fontname="sans-serif" fontsize=11 ranksep=0.3 pack=true packmode="array_tu3"];'
    yield '  node [shape=box style="rounded,filled" fontname="sans-serif" fontsize=10];'
    yield '  edge [fontname="sans-serif" fontsize=8];'
    for number, group in enumerate(shown):
        verb, subject, what, how = told(group[0])
        if len(group) > 1:
            verb += f" {len(group):,}x"
        title = " ".join(filter(None, (verb, what)))
        if result.pairing and (group[0].expected or group[0].actual):
            yield f"  subgraph cluster_{number} {{"
            yield f"    label={label_of([title, how])};"
            yield from (f"    {each};" for each in _statements(f"c{number}n", group[0], result.pairing.partners))
            yield "  }"
        else:
            yield f"  c{number} [shape=note label={label_of([title, subject, how])}];"
    if len(groups) > len(shown):
        yield f'  more [shape=plaintext style="" label="{len(groups) - len(shown):,} more groups (--all)"];'
    yield "}"


def _statements(prefix: str, found: Found, partners: Mapping[Vertex, Vertex]) -> Iterator[str]:
    """A pair of vertices is drawn once, as that of EXPECTED."""
    fills: dict[Vertex, str] = {}
    edges: dict[tuple[Vertex, Vertex, str], list[bool]] = {}

    def drawn(vertex: Vertex, side: int) -> Vertex:
        """Put a vertex in the picture, and give the one that stands for it there."""
        is_actual = side == 1
        if vertex not in partners:
            fill = _CAME if is_actual else _WENT
            fills.setdefault(vertex, fill)
            return vertex
        if is_actual:
            vertex = partners[vertex]
        fills.setdefault(vertex, _SAME)
        return vertex

    for side, vertices in enumerate((found.expected, found.actual)):
        for vertex in vertices[:_MOST_VERTICES]:
            if vertex in partners:
                fills[drawn(vertex, side)] = _CHANGED
            before = ((producer, vertex, key) for key, producer, _ in vertex.edges())
            after = ((vertex, user, key) for user, key, _ in vertex.users)
            for producer, user, key in (*_few(before, found), *_few(after, found)):
                word = ""
                if len(user.inputs) > 1 or isinstance(key, str):
                    word = str(key)
                edge = (drawn(producer, side), drawn(user, side), word)
                edges.setdefault(edge, [False, False])[side] = True
            drawn(vertex, side)
    ids = {vertex: f"{prefix}{at}" for at, vertex in enumerate(fills)}
    for vertex, fill in fills.items():
        yield f'{ids[vertex]} [label={label_of([op_word(vertex), vertex.name])} fillcolor="{fill}"]'
    for (producer, user, word), (was_there, is_there) in edges.items():
        yield f"{ids[producer]} -> {ids[user]} [label={label_of([' ' + word])} {_EDGES[was_there, is_there]}]"


def _few(edges: Iterator[tuple[Vertex, Vertex, int | str]], found: Found) -> list[tuple[Vertex, Vertex, int | str]]:
    """The wire that changed is always among them."""
    return sorted(edges, key=lambda edge: edge[2] != found.change.key)[:_MOST_NEIGHBOURS]
