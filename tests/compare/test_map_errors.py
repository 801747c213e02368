"""A map's error says which entry, where in it, and what would do."""

import numpy as np
import pytest

import mltool
from mltool import limits
from tests.commands import EXAMPLES, run
from tests.compare.scenarios import compared, drawn, map_text

SOURCE = drawn({"first": (2,), "w": (3, 4), "größe": (3,), "layer.weight": (2, 2)}) | {"words": np.array(["a", "b"])}
ACTUAL = drawn({"first": (2,), "target": (3, 4)})
GOOD = map_text({"first": '"first"'})


@pytest.fixture
def error_of(write):
    def lines(text):
        with pytest.raises(mltool.MltoolError) as caught:
            compared(SOURCE, ACTUAL, map=write("map.toml", text))
        return str(caught.value).splitlines()

    return lines


def marked(excerpt, carets):
    return excerpt[carets.index("^") : len(carets)]


@pytest.mark.parametrize(
    ("formula", "place", "cure"),
    [
        ("layer.weight", "layer.weight", """needs quotes of its own: '"layer.weight"'"""),
        ('"w" + bias', "bias", "needs quotes of its own"),
        ("layers.0.weight", None, "needs quotes of its own"),
        ("\u201cw\u201d.T", "\u201c", "use straight ones"),
        ('concat("w", "w"', "(", "never closed"),
        ('"w" + "layer.wieght"', '"layer.wieght"', "did you mean layer.weight"),
        ('"{n}.w"', '"{n}.w"', "{n} is not in actual"),
        ('"w{"', '"w{"', "{{ or }} for a brace itself"),
        ('"{0}"', '"{0}"', "braces must hold one word"),
        ('2 * sqr("w")', 'sqr("w")', "did you mean sqrt"),
        ('"w".reshape(12)', '"w".reshape(12)', "write reshape(a, (2, -1))"),
        ('fft("w")', 'fft("w")', "these are: concat, stack"),
        ('concat("w", dim=0)', 'concat("w", dim=0)', "as in concat(a, b, axis=0)"),
        ('take("w", (0,))', 'take("w", (0,))', "as in take(a, (2, 0, 1), axis=0)"),
        ('"w" + zeros((0, 4))', "zeros((0, 4))", "as in zeros((2, 3))"),
        ('-("w" % 2)', '"w" % 2', "expected a quoted name, a number"),
        ('"größe" * 2 + "größe"[3]', "3", "outside an axis of length 3"),
        ('"w"[:, 4:]', "4:", "takes nothing of an axis of length 4"),
        ('"w"[::0]', "::0", "takes nothing"),
        ('"w"[0, 0, 0]', '"w"[0, 0, 0]', "more axes than the shape [3, 4]"),
        ('"w"[1.5]', "1.5", "expected a whole number"),
        ('clip("w", "w", 1)', '"w"', "expected a number"),
        ('sum("w", axis=0, keepdims=1)', "1", "expected True or False"),
        ('sum("w", axis=2)', 'sum("w", axis=2)', "[3, 4] has no axis 2"),
        ('1 + "w" * "größe"', '"w" * "größe"', "[3, 4] and [3] do not broadcast"),
        ('"w" @ "w"', '"w" @ "w"', "[3, 4] and [3, 4] cannot be multiplied"),
        ('reshape("w", (5, -1))', 'reshape("w", (5, -1))', "[3, 4] cannot become [5, -1]"),
        ('transpose("w", (0, 0))', 'transpose("w", (0, 0))', "no order of the axes"),
        ('concat("w", "w".T)', 'concat("w", "w".T)', "differ along other axes than 0"),
        ('stack("w", "w".T)', 'stack("w", "w".T)', "[3, 4] and [4, 3] differ"),
        ('take("w", (3,), axis=0)', 'take("w", (3,), axis=0)', "outside axis 0"),
        ('"words" * 2', '"words" * 2', "only real numbers"),
        ('"w" + ' * 20 + '"v"' + ' + "w"' * 20, '"v"', "no constant named v"),
        ('"w" + zeros((99999, 99999, 1, 1))', "zeros((99999, 99999, 1, 1))", "far more than its tensors"),
        ('"w"[' + "None, " * limits.FORMULA_RANK + "]", None, f"more than {limits.FORMULA_RANK} axes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_in_a_formula(error_of, formula, place, cure):
    cause, excerpt, carets = error_of(GOOD + map_text({"target": formula}))
    assert "map.toml: entry 2" in cause
    assert cure in cause
    assert len(excerpt) <= 80
    assert place in (None, marked(excerpt, carets))


@pytest.mark.parametrize(
    ("entry", "cure"),
    [
        (map_text({"targte": '"w"'}), "did you mean target"),
        (map_text({"{n}/{m}": '"w"'}), "names a tensor of the second model"),
        (map_text({"fir{x}": '"w"'}), "an earlier entry has claimed all"),
        (map_text({"target}": '"w"'}), "in actual, a brace has no partner"),
        (map_text({"{n.__class__}": '"w"'}), "in actual, braces must hold one word"),
        (map_text({"target": "1 + 2"}), "names no tensor"),
        (map_text({"target": " "}), "needs expected as a string"),
        (map_text({"target": '"w"\0'}), "formula"),
        ('[[map]]\nactual = 3\nexpected = "1"', "needs actual as a string"),
        ('[[map]]\nactual = "target"\nexpect = "1"', "did you mean expected"),
        ('[[map]]\nsource = "w"', "these are actual and expected"),
        (map_text({"t" * (limits.MAP_NAME_CHARACTERS + 1): '"w"'}), f"{limits.MAP_NAME_CHARACTERS:,} characters"),
        (map_text({"target": '"w"' + " " * limits.FORMULA_CHARACTERS}), f"{limits.FORMULA_CHARACTERS:,} characters"),
        (map_text({"target": '"w"' + ".T" * limits.FORMULA_NESTING}), f"more than {limits.FORMULA_NESTING} deep"),
        (map_text({"target": "-" * 20_000 + '"w"'}), f"more than {limits.FORMULA_NESTING} deep"),
        (map_text({"target": "(" * 20_000 + '"w"'}), "nested"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_fault_in_an_entry(error_of, entry, cure):
    cause = error_of(GOOD + entry)[0]
    assert "map.toml: entry 2" in cause
    assert cure in cause


@pytest.mark.parametrize(
    ("content", "cure"),
    [
        ("", "it has no entry; each is [[map]]"),
        ('[map]\nactual = "w"', "it has no entry; each is [[map]]"),
        ("map = [1]", "it has no entry"),
        ('[[maps]]\nactual = "w"', "maps has no meaning here"),
        ('[[map]]\nactual = "w', "not TOML"),
        ("map = " + "[" * 5000, "nested too deeply"),
        ("map = " + "9" * 5000, "too long"),
        (f"# café\n{GOOD}".encode("cp1252"), "save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_in_the_file(error_of, content, cure):
    (cause,) = error_of(content)
    assert "map.toml: " in cause
    assert cure in cause


@pytest.mark.parametrize(
    ("line", "place", "cure"),
    [
        ('expected = "w".T', ".", "put a formula in single quotes"),
        ("actual = \u201cw\u201d", "\u201c", "straight ones"),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_quotes_that_toml_refuses(error_of, line, place, cure, end):
    cause, excerpt, carets = error_of(end.join(["# A note", "[[map]]", line, ""]))
    assert "line 3" in cause
    assert cure in cause
    assert (excerpt.strip(), marked(excerpt, carets)) == (line, place)


def test_a_file_past_the_limit(error_of, monkeypatch):
    monkeypatch.setattr(limits, "MAP_FILE_BYTES", len(GOOD) - 1)
    assert "past the limit" in error_of(GOOD)[0]


@pytest.mark.parametrize(
    "form", ["{}", '"w" * {}', '"w"[{}]', 'reshape("w", {})', 'sum("w", axis={})', 'f"{{{}}}"', '(lambda: {})("w")']
)
def test_nothing_is_run_as_python(error_of, tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    assert "entry 1" in error_of(map_text({"target": form.format("open('w', 'w').close()")}))[0]
    assert not (tmp_path / "w").exists()


@pytest.mark.parametrize("name", ["map.toml", "absent.toml"])
def test_the_command_ends_with_status_2_and_no_verdict(write, name):
    path = write("map.toml", map_text({"conv/k": "conv.weight"})).with_name(name)
    result = run("diff-const", EXAMPLES / "net.safetensors", EXAMPLES / "port.npz", "--map", path)
    assert (result.status, result.out) == (2, "")
    assert name in result.err
