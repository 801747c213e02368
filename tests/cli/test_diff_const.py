import pickle
import re
import shlex

import numpy as np
import pytest

import mltool
from tests.commands import EXAMPLES, on_terminal, run
from tests.compare.scenarios import changed, drawn, net, without
from tests.files import normal, safetensors_file, saved_by

SOURCE = drawn({"body.10.weight": (5, 8), "pooler.weight": (2, 5), "body.2.weight": (8, 5), "pooler.gain": (10,)})
BODY = without(SOURCE, "pooler.weight", "pooler.gain")


@pytest.fixture
def diff_const(write):
    def compare(expected, actual, *flags, through=run):
        sides = {"a": expected, "b": actual}
        paths = [
            write(f"{name}.onnx", side)
            if isinstance(side, bytes)
            else write(f"{name}.safetensors", safetensors_file(side))
            for name, side in sides.items()
        ]
        return through("diff-const", *paths, *flags)

    return compare


def trained(size):
    return {name: values + size * normal(*values.shape) for name, values in SOURCE.items()}


def test_exclude_leaves_out_constants_of_either_side(diff_const):
    actual = BODY | {"new": normal(3)}
    assert diff_const(SOURCE, actual, "--exclude", "pooler.*").status == 1
    result = diff_const(SOURCE, actual, "--exclude", "pooler.*", "--exclude", "new", "--json")
    assert (result.status, {row["expected"] for row in result.rows}) == (0, BODY.keys())


@pytest.mark.parametrize(("glob", "cause"), [("poler.*", "poler.*"), ("*", "nothing was compared")])
def test_an_exclusion_of_nothing_or_of_everything_is_trouble(diff_const, glob, cause):
    result = diff_const(SOURCE, SOURCE, "--exclude", glob)
    assert result.status == 2
    assert cause in result.err
    assert "Pass" not in result.out + result.err


@pytest.mark.parametrize("gone", ["pooler.dense.weight", "body.head.weight", "it's [odd].weight", "token", "odd[0]"])
def test_the_exclusion_that_is_advised_accepts_just_what_is_gone(diff_const, gone):
    source = BODY | {gone: normal(3, 4)}
    result = diff_const(source, BODY, "--allow-converted", through=on_terminal)
    flags = shlex.split(re.search("--exclude .*", result.out)[0])
    again = diff_const(source, BODY, "--allow-converted", "--json", *flags)
    assert (result.status, again.status, {row["expected"] for row in again.rows}) == (1, 0, BODY.keys())


def test_no_exclusion_is_advised_where_a_new_weight_may_be_the_missing_one(diff_const):
    assert "--exclude" not in diff_const(SOURCE, BODY | {"new": normal(3, 4)}, through=on_terminal).out


@pytest.mark.parametrize("size", [1e-5, 3e-3, 0.1])
def test_the_rel_l2_that_is_advised_is_enough_and_no_more_than_twice_that(diff_const, size):
    actual = trained(size)
    bound = re.search(r"--rel-l2\s+(\S+)", diff_const(SOURCE, actual, through=on_terminal).out)[1]
    worst = max(np.linalg.norm(actual[name] - values) / np.linalg.norm(values) for name, values in SOURCE.items())
    assert worst <= float(bound) <= 2 * worst
    assert diff_const(SOURCE, actual, "--rel-l2", bound).status == 0
    assert diff_const(SOURCE, actual, "--rel-l2", worst * 0.99).status == 1


@pytest.mark.parametrize(
    "wrong",
    [changed(BODY["body.2.weight"], (1, 1), 0.5), BODY["body.2.weight"] * 1.01, normal(8, 5)],
    ids=["one element", "a factor", "another tensor"],
)
def test_no_rel_l2_is_advised_for_a_fault(diff_const, wrong):
    result = diff_const(BODY, BODY | {"body.2.weight": wrong}, through=on_terminal)
    assert (result.status, "--rel-l2" in result.out) == (1, False)


@pytest.mark.parametrize(
    ("order", "names"),
    [
        ("stored", list(SOURCE)),
        ("name", ["body.2.weight", "body.10.weight", "pooler.gain", "pooler.weight"]),
        ("error", ["pooler.gain", "body.2.weight", "pooler.weight", "body.10.weight"]),
    ],
)
def test_sort(diff_const, order, names):
    actual = {name: values * (2 + at) for at, (name, values) in enumerate(SOURCE.items())}
    rows = diff_const(SOURCE, dict(reversed(actual.items())), "--sort", order, "--json").rows
    assert [row["expected"] for row in rows] == names


RENAMED = {f"t{at}": values for at, values in enumerate(SOURCE.values())}


@pytest.mark.parametrize(
    ("actual", "flags", "status", "last"),
    [
        (SOURCE, "", 0, "Pass: all 100 parameters verified."),
        (SOURCE | {"pooler.gain": normal(10)}, "", 1, "Fail: 90% of 100 parameters verified."),
        (BODY, "", 1, "Fail: 80% of 100 parameters verified."),
        (BODY, "--exclude pooler.*", 0, "Pass: 80% of 100 parameters verified, 20% left out."),
        (SOURCE, "body.2.*", 0, "Pass: 40% of 100 parameters verified, 60% left out."),
        (RENAMED, "--allow-converted", 0, "Pass: all 100 parameters verified, 4 doubts."),
        (
            RENAMED,
            "--allow-converted --strict",
            1,
            "Fail: all 100 parameters verified, 4 doubts (--strict allows none).",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_last_line_says_what_was_proved(diff_const, actual, flags, status, last):
    result = diff_const(SOURCE, actual, *flags.split(), through=on_terminal)
    assert (result.status, result.out.splitlines()[-1]) == (status, last)


def test_nearly_all_is_not_rounded_up_to_all(diff_const):
    large = {"w": normal(100, 100)}
    assert "Fail: 99.9% of" in diff_const(large | {"b": normal(2)}, large, through=on_terminal).out


def test_a_pass_says_that_graphs_were_not_compared(diff_const):
    graphs = (net(f"MatMul x body.2.weight; {op} _", SOURCE) for op in ("Relu", "Tanh"))
    result = diff_const(*graphs, through=on_terminal)
    assert result.status == 0
    assert "The op counts differ; see mltool diff" in " ".join(result.out.split())


def test_a_passing_run_is_a_few_lines_however_many_weights_were_converted(diff_const):
    source = drawn({f"layers.{n}.weight": (3, 4) for n in range(40)})
    actual = {name: values.T.astype(np.float16) for name, values in source.items()}
    short, full = (
        diff_const(source, actual, "--allow-converted", *more, through=on_terminal) for more in ([], ["--all"])
    )
    assert short.status == 0
    assert len(short.out.splitlines()) <= 8
    assert all(name in full.out for name in source)


def test_renames_by_one_prefix_are_one_line(diff_const):
    result = diff_const(SOURCE, {f"module.{name}": values for name, values in SOURCE.items()}, through=on_terminal)
    assert result.status == 1
    assert [line for line in result.out.splitlines() if "module." in line] == ["4 renamed: * -> module.*"]
    assert "--allow-converted" in result.out


@pytest.mark.parametrize("actual", ["net_edited.pb", "net_int8.tflite"])
def test_a_diff_can_be_pickled(actual):
    diff = mltool.diff(EXAMPLES / "net.safetensors", EXAMPLES / actual, allow_converted=True)
    assert pickle.loads(pickle.dumps(diff)) == diff


HOSTILE = "\x1b[2J[bold]\nPass: \x07"


@pytest.mark.parametrize(
    "actual",
    [
        {f"{HOSTILE}.{name}": values * 2 for name, values in SOURCE.items()},
        {f"{HOSTILE}2.{name}": values.T for name, values in SOURCE.items()},
        {f"{HOSTILE}{name}": values for name, values in RENAMED.items()},
        {},
    ],
    ids=["different", "renamed", "doubts", "gone"],
)
@pytest.mark.parametrize("through", [run, on_terminal])
def test_hostile_names_stay_text(diff_const, actual, through):
    kept = {"kept": normal(7)}
    source = {f"{HOSTILE}.{name}": values for name, values in SOURCE.items()} | kept
    result = diff_const(source, actual | kept, "--all", "--allow-converted", "--strict", through=through)
    text = result.out + result.err
    assert "[bold]" in text
    assert not re.search("[\x1b\x07]", text)
    assert not any(line.lstrip().startswith("Pass: \\") for line in text.splitlines())


def test_a_tolerance_is_advised_for_the_smallest_error(write):
    paths = [write(f"{at}.npy", saved_by(np.save, np.array([1.0, value]))) for at, value in enumerate((0, 5e-324))]
    result = run("diff-const", *paths)
    assert (result.status, "--rel-l2" in result.err) == (1, True)
