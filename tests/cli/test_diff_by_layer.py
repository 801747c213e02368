"""diff-const --by layer."""

import pytest

from tests.commands import on_terminal, run
from tests.compare.scenarios import drawn
from tests.files import normal, safetensors_file

ROLES = ("attn.q", "attn.v", "mlp.up", "mlp.down", "norm")


@pytest.fixture
def tuned(write):
    def pair(layers, moves):
        """`moves` gives the relative error of a layer's role."""
        base = drawn({f"model.layers.{n}.{role}.weight": (20, 30) for n in range(layers) for role in ROLES})
        base |= drawn({"head.weight": (20, 30)})
        noise, after = normal(20, 30, seed=1), {}
        for name, values in base.items():
            words = name.removesuffix(".weight").split(".", 3)
            size = moves(int(words[2]), words[3]) if len(words) > 1 else 0.5
            after[name] = values + noise * (size * (values**2).sum() ** 0.5 / (noise**2).sum() ** 0.5)
        return write("base.safetensors", safetensors_file(base)), write("tuned.safetensors", safetensors_file(after))

    return pair


def words(screen):
    return [line.split() for line in screen.splitlines()]


def test_a_few_layers_have_their_numbers(tuned):
    paths = tuned(12, lambda layer, role: 0.01 * (layer - 9) * (layer > 9 and role != "norm"))
    screen = on_terminal("diff-const", *paths, "--by", "layer").out
    assert "model.layers.*: 12 layers, unchanged: 0-9" in screen
    assert ["rel", "L2", "in", "layer", "10", "11"] in words(screen)
    assert ["mlp.up", "0.01", "0.02"] in words(screen)
    assert "head.weight" in screen
    assert "norm" not in screen
    assert "stands out" not in screen


@pytest.mark.parametrize("extra", range(5))
def test_the_bars_fit_the_width_beside_any_name(write, extra):
    base = drawn({f"layers.{n}.{'x' * (20 + extra)}": (4, 5) for n in range(130)})
    after = {name: values + normal(4, 5) for name, values in base.items()}
    paths = write("a.safetensors", safetensors_file(base)), write("b.safetensors", safetensors_file(after))
    bars = [line for line in on_terminal("diff-const", *paths).out.splitlines() if "x" * 20 in line]
    assert bars
    assert max(map(len, bars)) <= 80


def test_many_layers_fit_one_screen_without_being_asked_for(tuned):
    screen = on_terminal("diff-const", *tuned(80, lambda layer, role: 0.1 if role == "attn.q" else 0.001)).out
    assert len(screen.splitlines()) < 24
    assert max(map(len, screen.splitlines())) <= 80
    assert screen.count("█") == 80 + 1
    assert screen.count("▁") == 4 * 80 + 1


@pytest.mark.parametrize(
    ("stray", "size", "why"),
    [
        ((1, "norm"), 0.01, "nearly all of its layer is unchanged"),
        ((6, "norm"), 0.01, "it is unchanged in every other layer"),
        ((6, "attn.q"), 0.2, "the other layers have about 0.01"),
    ],
)
def test_one_tensor_stands_out(tuned, stray, size, why):
    paths = tuned(10, lambda *place: size if place == stray else 0.01 * (place[0] > 3 and place[1] != "norm"))
    shown = on_terminal("diff-const", *paths).out.partition("stands out")[2]
    assert words(shown)[1:3] == [[f"{size:g}", "model.layers.{}.{}.weight".format(*stray)], why.split()]


def test_a_diagnosis_is_still_shown_below_the_grid(tuned, write):
    base, _ = tuned(6, lambda *_: 0)
    weights = drawn(
        {f"model.layers.{n}.{role}.weight": (20, 30) for n in range(6) for role in ROLES} | {"head.weight": (20, 30)}
    )
    doubled = write("doubled.safetensors", safetensors_file({name: 2 * values for name, values in weights.items()}))
    assert "off by a factor of 2" in on_terminal("diff-const", base, doubled).out


def test_a_pipe_gets_the_roll_up_only_on_request(tuned):
    paths = tuned(10, lambda layer, role: 0.01 * (layer not in (0, 1, 2, 5)))
    assert {line.split("\t")[0] for line in run("diff-const", *paths).out.splitlines()} == {"different"}
    result = run("diff-const", *paths, "--by", "layer")
    lines = [line.split("\t") for line in result.out.splitlines()]
    assert result.status == 1
    assert lines[0] == ["unchanged", "model.layers.", "0-2, 5"]
    assert lines[1][:4] == ["layer", "model.layers.", "3", "attn.q"]
    assert float(lines[1][4]) == pytest.approx(0.01, 1e-4)
    assert run("diff-const", *paths, "--by", "layer", "--json").status == 2


def test_a_layer_that_lost_or_gained_a_tensor_is_not_unchanged(write):
    base = drawn({f"layers.{n}.{role}.weight": (4, 5) for n in range(5) for role in ROLES})
    after = {name: values for name, values in base.items() if name != "layers.1.norm.weight"}
    after["layers.3.gate.weight"] = normal(7, 7)
    paths = write("a.safetensors", safetensors_file(base)), write("b.safetensors", safetensors_file(after))
    assert "unchanged: 0, 2, 4, with other tensors: 1, 3" in on_terminal("diff-const", *paths, "--by", "layer").out
