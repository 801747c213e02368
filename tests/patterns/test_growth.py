"""Walks with captures take steps in proportion to the graph, and find what plain walks find."""

import random

import pytest

import mltool
from mltool.patterns import nearest, walks
from mltool.patterns.base import Search
from tests.files import const, graph
from tests.patterns.test_against_brute_force import random_pattern, text, ways


def residual(blocks):
    yield "sum0", "Placeholder"
    for at in range(blocks):
        yield const(f"bias{at}", [at])
        yield f"conv{at}", "Conv", [f"sum{at}"]
        yield f"biased{at}", "Add", [f"conv{at}", f"bias{at}"]
        yield f"sum{at + 1}", "Add", [f"biased{at}", f"sum{at}"]


def fan(count):
    """One node feeds many, which all feed one."""
    yield "input", "Placeholder"
    yield from ((f"relu{at}", "Relu", ["input"]) for at in range(count))
    yield "tanh", "Tanh", ["input"]
    yield "pack", "Pack", [*(f"relu{at}" for at in range(count)), "tanh"]


def steps_and_matches(pattern, nodes):
    spent = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Search, "spend", lambda _, steps=1: spent.append(steps))
        found = mltool.match(pattern, graph(*nodes))
    return sum(spent), len(found)


@pytest.mark.parametrize(
    ("pattern", "nodes", "matches_for_each"),
    [
        ("Add({x := _, Upstream(x)})", residual, 1),
        ("Add(Upstream(x := Placeholder), _)", residual, 2),
        ("Upstream(x := Tanh)", residual, 0),
        ("Upstream(x := Placeholder) & Tanh(x)  | Upstream(y := Placeholder) & _(y, y)", residual, 0),
        ("Conv(Through(_, x := Placeholder))", residual, 1),
        ("Through(_, x := Tanh)", residual, 0),
        ("Add(Through(_, x := Placeholder), x) & ~Name('sum1')", residual, 0),
        ("(x := Add) & Add(Through(_, x), _)", residual, 0),
        ("Relu(Feeds(x := Tanh))", fan, 1),
        ("Relu(Feeds(x := Conv))", fan, 0),
        ("Relu & Feeds(Pack(..., x := Tanh))", fan, 1),
    ],
)
def test_ten_times_the_nodes_take_ten_times_the_steps(pattern, nodes, matches_for_each):
    (few, _), (many, found) = (steps_and_matches(pattern, nodes(size)) for size in (40, 400))
    assert found == 400 * matches_for_each
    assert many < 13 * few


def captures(pattern, model):
    return {m.name: {name: node.name for name, node in m.captures.items()} for m in mltool.match(pattern, model)}


def tangle(rng):
    """Mostly forwards, with a cycle now and then."""
    names = [f"n{index}" for index in range(rng.randint(4, 10))]
    reach = [names if rng.random() < 0.15 else names[:at] for at in range(len(names))]
    return {
        name: (rng.choice(("Aa", "Bb", "Cc")), rng.choices(earlier, k=rng.randint(0, 3)) if earlier else [])
        for name, earlier in zip(names, reach, strict=True)
    }


def walking_pattern(rng):
    inner = rng.choice([("bind", "x", random_pattern(rng, 1)), random_pattern(rng, 2)])
    walk = rng.choice([("upstream", inner), ("feeds", inner), ("through", random_pattern(rng, 0), inner)])
    x = ("bind", "x", ("any",))
    return rng.choice([walk, ("unordered", [x, walk, ...]), ("ordered", [walk, x, ...]), ("and", x, walk)])


@pytest.mark.parametrize("seed", range(2))
def test_the_short_cuts_change_no_match_and_no_capture(seed, monkeypatch):
    rng, matched = random.Random(seed), 0
    monkeypatch.setattr(nearest, "MOST", 2)
    for _ in range(30):
        nodes = tangle(rng)
        model = mltool.load(graph(*((name, op, inputs) for name, (op, inputs) in nodes.items())))
        for pattern in (walking_pattern(rng) for _ in range(10)):
            monkeypatch.setattr(walks, "SHORT_WALK", 1000)
            plain = captures(text(pattern), model)
            monkeypatch.setattr(walks, "SHORT_WALK", 0)
            assert captures(text(pattern), model) == plain, (text(pattern), nodes)
            assert list(plain) == [name for name in nodes if ways(nodes, pattern, name, {})]
            matched += bool(plain)
    assert matched > 60
