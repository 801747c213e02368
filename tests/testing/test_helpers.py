import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mltool
from mltool.testing import (
    ANY,
    ArrayFloatNear,
    AssignedDevice,
    Attr,
    ConstantValue,
    CtrlDeps,
    Inputs,
    Name,
    NodeWith,
    Op,
    Out,
    ValueRecorder,
    assert_constants_close,
    assert_matches,
    assert_no_match,
    element_count,
    make_node_def,
    make_tensor,
)
from tests.files import const, graph

GRAPH = graph(("x", "Split"), const("c", [1, 2]), ("add", "Add", ["x:1", "c", "^x"], {"T": np.float32}))
NAN, INF = math.nan, math.inf


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        (NodeWith(Op("Add"), Inputs(Out(1, NodeWith(Name("x"))), ConstantValue(np.array([1, 2])))), "add"),
        (NodeWith(Attr("T", np.float32), Attr("T"), CtrlDeps(ANY), AssignedDevice("")), "add"),
        (NodeWith(ANY, NodeWith(Op("Const"))), "add"),
        (Inputs(..., [1, 2]), "add"),
        (Op("Add") | Name("x"), "x add"),
        (~Op("Add") & Inputs(), "x c"),
    ],
)
def test_the_words_as_objects(pattern, names):
    assert [match.name for match in mltool.match(pattern, GRAPH)] == names.split()


def test_a_node_or_a_node_def_equals_a_pattern():
    for node in (mltool.load(GRAPH).node("add"), *mltool.match("Add", GRAPH), make_node_def("add", "Add", ["x", "c"])):
        assert node == NodeWith(Op("Add"), Inputs(Name("x"), ANY))
        assert node != NodeWith(Op("Mul"))


def test_failures_read_like_the_commands():
    assert len(assert_matches(GRAPH, "Add", count=1)) == 1
    with pytest.raises(AssertionError, match=r"\^\^\^\^\^ expected op Const but found Split(.|\n)*any order"):
        assert_matches(GRAPH, "Add(Const, _)")
    with pytest.raises(AssertionError, match=r"expected no match for Add, but found 1\nadd"):
        assert_no_match(GRAPH, "Add")
    assert_constants_close(GRAPH, {"c": np.float32([1, 2.5])}, atol=0.5)
    with pytest.raises(AssertionError, match=r"first at \[1\]: expected 2.0, found 2.5"):
        assert_constants_close(GRAPH, {"c": np.float32([1, 2.5])})


@pytest.mark.parametrize(
    ("actual", "arguments", "equal"),
    [
        ([1 + 4 * 2**-23], ([1],), True),
        ([1 + 5 * 2**-23], ([1],), False),
        ([1 + 2**-23], ([1], 0, True), False),
        ([1 + 2**-23], ([1], 1e-9), False),
        ([1 + 1e-12], ([1], 0, True), True),
        ([1.5], ([1], 0.5), True),
        ([1.6], ([1], 0.5), False),
        ([0.1], ([0], 0.1), True),
        ([NAN], ([NAN],), False),
        ([NAN], ([NAN], 1), False),
        ([NAN], ([NAN], 0, True), True),
        ([INF, -INF], ([INF, -INF], 0.1), True),
        ([3.4028235e38], ([INF],), False),
        ([1, 1], ([1],), False),
        ([], ([],), True),
    ],
)
@pytest.mark.parametrize("kind", [list, np.array])
def test_array_float_near(actual, arguments, equal, kind):
    assert (kind(actual) == ArrayFloatNear(*arguments)) is equal
    assert (kind(actual) != ArrayFloatNear(*arguments)) is not equal


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ArrayFloatNear([1], -1), "0 or more"),
        (lambda: make_tensor([1, 2, 3], [2, 2]), "4 elements, but 3"),
        (lambda: make_tensor([], []), "1 elements, but 0"),
        (lambda: make_tensor([300], [1], "int8"), "does not fit"),
        (lambda: make_tensor([1.5], [1], "int32"), "does not fit"),
        (lambda: element_count([2, -1]), "negative"),
        (lambda: make_node_def("n", "Op", attrs={"a": [1, "b"]}), "one kind"),
    ],
)
def test_bad_arguments_are_value_errors(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_make_tensor_picks_the_usual_dtypes():
    assert [make_tensor([value], []).dtype for value in (1, 2**40, 1.5, True, "a")] == [
        "int32",
        "int64",
        "float32",
        "bool",
        "string",
    ]
    assert make_tensor(np.ones(2), [2]).dtype == np.float64
    assert make_tensor([b"a\0"], [1]).numpy().tolist() == [b"a\0"]


def test_a_recorder_keeps_first_values_while_it_is_on():
    recorder = ValueRecorder()
    recorder.add("early", "x")
    recorder.enable()
    for label, value in (("a/1", "first"), ("a/1", "second"), ("a/10", "ten")):
        recorder.add(label, value)
    assert [recorder.get(label) for label in ("early", "a/1")] == ["", "first"]
    recorder.clear(r"a/\d")
    assert [recorder.get(label) for label in ("a/1", "a/10")] == ["", "ten"]
    with pytest.raises(ValueError, match="empty"):
        recorder.add("b", "")
    recorder.disable()
    assert recorder.get("a/10") == ""


def test_threads_agree_on_the_first_value(recorded_values):
    def race(number):
        recorded_values.add("winner", str(number))
        return recorded_values.get("winner")

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(race, range(200)))) == 1


def test_arrays_are_copied_and_saved(recorded_values, tmp_path):
    array = np.float32([1, 2])
    recorded_values.add("layer/0", array)
    recorded_values.add("path", "fast")
    array[0] = 9
    recorded_values.save(tmp_path / "run.npz")
    assert {name: saved.tolist() for name, saved in np.load(tmp_path / "run.npz").items()} == {"layer/0": [1, 2]}


def test_the_plugin_explains_failures_and_resets_the_recorder(pytester):
    pytester.makepyfile("""
        from mltool.testing import *

        def test_node():
            assert make_node_def("a", "Mul") == NodeWith(Op("Add"))

        def test_floats():
            assert [1, 2.5] == ArrayFloatNear([1, 2])

        def test_records(recorded_values):
            recorder.add("a", "b")
            assert recorded_values.get("a") == "b"

        def test_afterwards():
            recorder.add("c", "d")
            recorder.enable()
            assert recorder.get("a") == recorder.get("c") == ""
    """)
    result = pytester.runpytest_subprocess("-p", "no:hypothesispytest")
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["*expected op Add but found Mul*", "*first at index 1: expected 2.0, found 2.5*"])


def test_the_plugin_imports_nothing_heavy():
    code = (
        "import sys, pytest; before = set(sys.modules); import mltool.testing.plugin; print(*set(sys.modules) - before)"
    )
    assert set(subprocess.check_output([sys.executable, "-c", code], text=True).split()) == {
        "mltool",
        "mltool.testing",
        "mltool.testing.plugin",
    }


def test_an_attribute_is_named_by_a_string():
    with pytest.raises(TypeError, match="is a string"):
        Attr(3)
