"""What a map's entries claim."""

import json

import numpy as np
import pytest

from tests.commands import EXAMPLES
from tests.compare.scenarios import by_name, changed, compared, drawn, exchanged, failures, map_text, net

SOURCE = drawn({"0.q": (4, 4), "0.k": (4, 4), "1.q": (4, 4), "1.k": (4, 4), "rest": (3, 5)})
JOIN = {"blocks.{n}.qk": 'concat("{n}.q".T * 0.125, "{n}.k".T, axis=1)'}


def ported(source):
    joined = {f"blocks.{n}.qk": np.hstack([source[f"{n}.q"].T / 8, source[f"{n}.k"].T]) for n in (0, 1)}
    return joined | {"rest": source["rest"]}


@pytest.fixture
def mapped(write):
    return lambda formulas: write("map.toml", map_text(formulas))


@pytest.mark.usefixtures("each_chunk_size")
def test_a_word_stands_for_the_same_text_throughout_an_entry(mapped):
    lines = by_name(compared(SOURCE, ported(SOURCE), map=mapped(JOIN), strict=True))
    assert {name: (pair.actual, pair.status, pair.paired_by, pair.ok) for name, pair in lines.items()} == {
        **{f"{n}.{role}": (f"blocks.{n}.qk", "converted", "name", True) for n in (0, 1) for role in "qk"},
        "rest": ("rest", "equal", "name", True),
    }
    swapped = ported(exchanged(SOURCE, "0.k", "1.k"))
    assert failures(SOURCE, swapped, map=mapped(JOIN)).keys() == SOURCE.keys() - {"rest"}


def test_a_mismatch_is_given_where_it_lies_in_the_source(mapped):
    actual = ported(SOURCE | {"1.q": changed(SOURCE["1.q"], (1, 3), 9)})
    line = by_name(compared(SOURCE, actual, map=mapped(JOIN)))["1.q"]
    assert (line.mismatches, line.first.index) == (1, (1, 3))


def test_a_word_that_comes_twice_in_a_name_must_fit_both_times(mapped):
    actual = {"0/0": -SOURCE["0.q"], "1/0": -SOURCE["1.q"]}
    lines = compared(SOURCE, actual, map=mapped({"{n}/{n}": '-"{n}.q"'})).pairs
    assert [pair.actual for pair in lines if pair.paired_by] == ["0/0"]


def test_an_entry_takes_what_has_its_sources_and_no_earlier_entry(mapped):
    actual = {"0.a": -SOURCE["0.q"], "1.a": SOURCE["1.q"] * 2, "x.a": SOURCE["rest"]}
    path = mapped({"0.a": '-"0.q"', "{n}.a": '"{n}.q" * 2'})
    assert failures(SOURCE, actual, map=path) == {"0.k": "missing", "1.k": "missing"}


@pytest.mark.parametrize("name", ["{a}", "a*[b]", 'say "\\n"', "größe"])
def test_any_name_can_be_written(mapped, name):
    source, written = {name: SOURCE["rest"]}, name.replace("{", "{{").replace("}", "}}")
    path = mapped({written: f"-{json.dumps(written)}"})
    (line,) = compared(source, {name: -SOURCE["rest"]}, map=path).pairs
    assert line.ok
    assert failures(source, {name: -SOURCE["rest"]}, map=mapped({written: line.formula})) == {}


@pytest.mark.parametrize(
    ("formula", "lost"),
    [('"0.q".T', {"0.q": "transposed"}), ('"0.q" * 2', {"0.q": "factor"}), ('"rest".T', {"rest": "shape"})],
)
def test_a_claim_is_final_though_the_models_are_the_same(mapped, formula, lost):
    assert failures(SOURCE, SOURCE, map=mapped({next(iter(lost)): formula})) == lost


def test_a_claim_that_holds_is_still_a_conversion(mapped):
    assert failures(SOURCE, ported(SOURCE), map=mapped(JOIN), allow_converted=False).keys() == SOURCE.keys() - {"rest"}


def test_a_claim_does_not_excuse_a_tensor_that_nothing_reads(mapped):
    actual = net("Relu x", {"w": -SOURCE["rest"]}, unread=["w"])
    assert failures({"w": SOURCE["rest"]}, actual, map=mapped({"w": '-"w"'})) == {"w": "unread"}


@pytest.mark.parametrize(
    ("name", "cuts", "passes"),
    [("fc.weight", [(0, 1), (1, 3)], True), ("fc.weight", [(0, 2), (1, 2)], False), ("embed.weight", [(0, 2)], True)],
)
def test_the_entries_must_use_all_of_a_weight_unless_it_is_a_table(mapped, name, cuts, passes):
    actual = {f"from{start}": SOURCE["rest"][start:stop] for start, stop in cuts}
    path = mapped({f"from{start}": f'"{name}"[{start}:{stop}]' for start, stop in cuts})
    assert failures({name: SOURCE["rest"]}, actual, map=path) == ({} if passes else {name: "missing"})


@pytest.mark.parametrize(("start", "end"), [("\ufeff", "\n"), ("", "\r\n"), ("\ufeff", "\r\n")])
def test_a_file_from_windows_with_a_formula_over_several_lines(write, start, end):
    lines = [
        "[[map]]",
        'actual = "blocks.{n}.qk"',
        "expected = '''",
        'concat("{n}.q".T / 8,',
        '\t"{n}.k".T, axis=1)',
        "'''",
    ]
    assert failures(SOURCE, ported(SOURCE), map=write("map.toml", start + end.join(lines))) == {}


@pytest.mark.parametrize("name", ["net.onnx", "net_int8.onnx", "net.pb", "net_int8.tflite"])
def test_the_formulas_of_a_real_conversion_pass_as_a_map_with_no_doubt(mapped, name):
    paths = EXAMPLES / "net.safetensors", EXAMPLES / name
    formulas = {pair.actual: pair.formula for pair in compared(*paths).pairs if pair.formula}
    assert formulas
    assert failures(*paths, map=mapped(formulas), strict=True) == {}


def test_a_map_may_name_only_the_output_layer_of_a_tied_embedding(write):
    table = drawn({"embed.weight": (6, 4)})
    actual = net("Gather val_1 x; MatMul _ val_2", {"val_1": table["embed.weight"], "val_2": table["embed.weight"].T})
    path = write("map.toml", map_text({"val_2": '"embed.weight".T'}))
    assert failures(table, actual, map=path, strict=True) == {}
