"""Patterns up to the stated limits are read."""

import pytest

import mltool
from mltool import limits
from mltool.errors import PatternError
from tests.commands import run
from tests.files import const, graph

MODEL = graph(("x", "Placeholder"), const("c", [2999]), ("r", "Relu", ["x"]), ("t", "Tanh", ["r"]))


def names(pattern):
    return [match.name for match in mltool.match(pattern, MODEL)]


@pytest.mark.parametrize("place", [0, 100, 101, 1550, 3000])
def test_a_row_of_3000_alternatives(place):
    terms = ["Abs"] * 3000
    terms.insert(place, 'Tanh & ~_(name="a|b")')
    assert names(" | ".join(terms)) == ["t"]


def test_long_rows_of_other_kinds():
    assert names("&".join(["~Abs"] * 3000 + ["Relu"])) == ["r"]
    assert names(f"Const({'|'.join(map(str, range(3000)))})") == ["c"]
    assert names("|".join(["_(Ab|Ac)"] * 2000 + ["Relu"])) == ["r"]


def test_an_operator_that_is_none_is_still_refused_in_a_long_row():
    with pytest.raises(PatternError, match="no arithmetic"):
        names("Abs | " * 300 + "Relu ^ Tanh")


def test_comments_and_indentation_do_not_count(write):
    padding = "    # It's not counted: (a | b\n" * limits.PATTERN_CHARACTERS
    rules = write("p.txt", f'{padding}Relu(name="r" | "#")  # é\n{padding[:1000]}')
    assert run("match", "-f", rules, write("g.pb", MODEL.SerializeToString()), "--count").out == "1\n"


def test_a_hash_in_a_string_does_not_hide_what_follows():
    with pytest.raises(PatternError, match="past the limit"):
        names(f'_(name="#{"a" * limits.PATTERN_CHARACTERS}")')
