"""Random patterns on random graphs, cycles included, against a matcher that simply lists every way."""

import itertools
import random

import pytest

import mltool
from tests.files import graph

OPS = ("Aa", "Bb", "Cc")


def random_graph(rng):
    names = [f"n{index}" for index in range(rng.randint(2, 6))]
    return {name: (rng.choice(OPS), rng.choices(names, k=rng.randint(0, 3))) for name in names}


def random_pattern(rng, depth):
    def several(fewest):
        return [random_pattern(rng, depth - 1) for _ in range(rng.randint(fewest, 3))]

    if depth == 0 or rng.random() < 0.15:
        return rng.choice([("any",), ("op", rng.choice(OPS)), ("bind", rng.choice("xy"), ("any",))])
    kind = rng.choice(
        ["ordered", "ordered", "unordered", "unordered", "or", "and", "not", "bind", "through", "feeds", "upstream"]
    )
    if kind in ("ordered", "unordered"):
        items = several(1)
        for _ in range(rng.choice([0, 0, 1, 2])):
            items.insert(rng.randint(0, len(items)), ...)
        return kind, items
    if kind == "bind":
        return kind, rng.choice("xy"), random_pattern(rng, depth - 1)
    return kind, *several(3)[: 2 if kind in ("or", "and", "through") else 1]


def text(pattern):
    match pattern:
        case ("any",):
            return "_"
        case ("op", op):
            return op
        case ("bind", name, inner):
            return f"({name} := {text(inner)})"
        case ("ordered", items):
            return f"_({', '.join(map(text, items))})"
        case ("unordered", items):
            return f"_({{{', '.join(map(text, items))}}})"
        case ("or" | "and" as kind, left, right):
            return f"({text(left)} {'|' if kind == 'or' else '&'} {text(right)})"
        case ("not", inner):
            return f"~{text(inner)}"
        case (word, *arguments):
            return f"{word.title()}({', '.join(map(text, arguments))})"
    return "..."


def ways(nodes, pattern, node, bound):
    op, inputs = nodes[node]

    def together(pairs):
        found = [bound]
        for part, target in pairs:
            found = [after for before in found for after in ways(nodes, part, target, before)]
        return found

    def at_any(part, targets):
        return [after for target in targets for after in ways(nodes, part, target, bound)]

    match pattern:
        case ("any",):
            return [bound]
        case ("op", wanted):
            return [bound] if op == wanted else []
        case ("bind", name, inner):
            return [after | {name: node} for after in ways(nodes, inner, node, bound) if after.get(name, node) == node]
        case ("or", left, right):
            return ways(nodes, left, node, bound) + ways(nodes, right, node, bound)
        case ("and", left, right):
            return together([(left, node), (right, node)])
        case ("not", inner):
            return [] if ways(nodes, inner, node, bound) else [bound]
        case ("feeds", inner):
            return at_any(inner, [name for name, (_, reads) in nodes.items() if node in reads])
        case ("upstream", inner):
            ancestors = set(inputs)
            for _ in nodes:
                ancestors |= {name for ancestor in ancestors for name in nodes[ancestor][1]}
            return at_any(inner, ancestors)
        case ("through", skipped, inner):
            chain = [node]
            while len(chain) <= len(nodes) and nodes[chain[-1]][1] and ways(nodes, skipped, chain[-1], bound):
                chain.append(nodes[chain[-1]][1][0])
            return at_any(inner, set(chain))
    kind, items = pattern
    parts = [item for item in items if item is not ...]
    placings = [
        places
        for places in itertools.permutations(range(len(inputs)), len(parts))
        if allowed(kind, items, places, len(inputs))
    ]
    return [after for places in placings for after in together(zip(parts, (inputs[at] for at in places), strict=True))]


def allowed(kind, items, places, count):
    if kind == "unordered":
        return ... in items or len(places) == count
    previous, may_skip, remaining = -1, False, iter(places)
    for item in (*items, None):
        if item is ...:
            may_skip = True
            continue
        place = next(remaining, count)
        if place <= previous or (place > previous + 1 and not may_skip):
            return False
        previous, may_skip = place, False
    return True


@pytest.mark.parametrize("seed", range(4))
def test_the_matcher_finds_what_brute_force_finds(seed):
    rng, matched = random.Random(seed), 0
    for _ in range(40):
        nodes = random_graph(rng)
        model = mltool.load(graph(*((name, op, inputs) for name, (op, inputs) in nodes.items())))
        for pattern in (random_pattern(rng, 3) for _ in range(12)):
            wanted = {name: found for name in nodes if (found := ways(nodes, pattern, name, {}))}
            matches = mltool.match(text(pattern), model)
            assert [match.name for match in matches] == list(wanted), (text(pattern), nodes)
            for match in matches:
                assert {name: node.name for name, node in match.captures.items()} in wanted[match.name]
            matched += bool(wanted)
    assert 100 < matched < 400
