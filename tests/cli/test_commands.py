import re
import signal
import subprocess
import sys

import numpy as np
import pytest

import mltool
from mltool.cli import progress_bar
from tests.commands import EXAMPLES, ROOT, on_terminal, run
from tests.files import const, graph, normal, onnx_model, safetensors_file
from tests.platforms import IS_WINDOWS

NET, EDITED = EXAMPLES / "net.pb", EXAMPLES / "net_edited.pb"
COMMANDS = ["match", "inspect-tensor", "diff-const", "show", "summary", "check", "readers"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(command):
    assert f"  mltool {command} " in run(command, "--help").out.partition("Examples:")[2]


@pytest.mark.parametrize("other", [NET, EDITED, "absent.pb"])
def test_the_installed_command_ends_with_its_status_and_all_its_output(other, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    arguments = ["diff-const", NET, other, "--all"]
    program = "from mltool.cli import script; script()"
    ended = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, encoding="utf-8", cwd=ROOT)
    wanted = run(*arguments)
    assert (ended.returncode, ended.stdout, ended.stderr) == (wanted.status, wanted.out, wanted.err)


def test_the_module_runs():
    assert (
        subprocess.check_output([sys.executable, "-m", "mltool", "--version"], text=True)
        == f"mltool {mltool.__version__}\n"
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["match", "Relu"],
        ["mach"],
        ["summary", NET, "--nope"],
        ["inspect-tensor", NET, "--max-values", "-1"],
        ["diff-const", "-", "-"],
        ["check", NET, "--fits", "int8"],
    ],
)
def test_bad_usage_is_one_line(arguments):
    result = run(*arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)


def test_a_bad_file_does_not_stop_the_others(write):
    result = run("match", "MatMul", write("empty.pb", ""), NET, "--count")
    assert (result.status, result.out) == (2, f"{NET}:2\n")


def test_quiet_only_sets_the_status():
    results = [run("match", "Relu", NET, "-q"), run("match", "Tanh", NET, "-q"), run("diff-const", NET, EDITED, "-q")]
    assert [(each.status, each.out + each.err) for each in results] == [(0, ""), (1, ""), (1, "")]


def test_node_explains_on_standard_output():
    result = run("match", "Relu", NET, "--node", "pool")
    assert (result.status, result.out) == (1, "pool does not match: expected op Relu but found Mean\n")
    assert "did you mean pool?" in run("match", "Relu", NET, "--node", "poool").err


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["h*/bias"], ["hidden/bias", "head/bias"]),
        (["h.*/k.*", "--regex", "--sort", "name"], ["head/kernel", "hidden/kernel"]),
        (["*l", "--sort", "size"], ["head/kernel", "hidden/kernel", "conv/kernel"]),
    ],
)
def test_names_select_constants(arguments, names):
    assert [row["name"] for row in run("inspect-tensor", NET, *arguments, "--json").rows] == names


def test_a_name_that_selects_nothing_says_why():
    assert "did you mean head/bias" in run("inspect-tensor", NET, "haed/bias").err
    assert "computed by the op Mean" in run("inspect-tensor", NET, "pool").err
    assert "computed by the op Softmax" in run("inspect-tensor", EXAMPLES / "net.onnx", "scores").err


def test_json_spells_what_it_has_no_words_for(write):
    nodes = const("f", [np.nan, -np.inf, 0.1]), const("c", [1 + 2j], "complex64"), const("s", [b"\xff"], object)
    rows = run("inspect-tensor", write("g.pb", graph(*nodes).SerializeToString()), "--json").rows
    assert [row["values"] for row in rows] == [["nan", "-inf", float(np.float32(0.1))], [[1, 2]], ["\\xff"]]


@pytest.mark.parametrize(
    "runner", [run, lambda *arguments: on_terminal(*arguments, styled=True)], ids=["pipe", "terminal"]
)
def test_names_stay_text(write, runner):
    name = "[bold]a[/x]\x1b[2J\nb\u202e\x9b:smile:"
    path = write(
        "g.pb",
        graph(
            const(name, [np.nan, 1]), const("s", [name], object), ("r", name.replace("[b", "b"), [name])
        ).SerializeToString(),
    )
    commands = [
        "match _",
        "match _(_) --tree",
        "match Neg(_)",
        "inspect-tensor",
        "show",
        "show --all",
        "summary",
        "summary --full",
        "check",
        f"diff-const {path} --all",
    ]
    for command in commands:
        result = runner(*command.split(), path)
        shown = re.sub(r"\x1b\[[0-9;]*m", "", result.out + result.err)
        assert shown.replace("\n", "").replace("\t", "").isprintable()
        assert "[bold]a[/x]\\x1b[2J\\nb\\u202e\\x9b:smile:" in shown or "Neg" in command


@pytest.fixture
def many(write):
    names = [f"encoder.layers.{index}.self_attention.output_projection.weight" for index in range(3000)]
    return write("many.safetensors", safetensors_file(dict.fromkeys(names, normal(2, 20))))


@pytest.mark.parametrize("columns", [80, 160])
def test_a_terminal_gets_whole_names_and_no_flood(many, columns):
    lines = on_terminal("inspect-tensor", many, columns=columns).out.splitlines()
    assert max(map(len, lines)) <= columns
    assert "encoder.layers.{0..2999}.self_attention.output_projection.weight" in "\n".join(lines)
    lines = on_terminal("inspect-tensor", many, "--stats", columns=columns).out.splitlines()
    assert "encoder.layers.24.self_attention.output_projection.weight" in "\n".join(lines)
    assert lines[-2] == "... 2,975 more (--all)"


def test_a_pipe_gets_the_sizes_and_every_digit_of_the_statistics(write):
    arrays = {
        "a\tb": np.float64([[0, 0.24691356], [np.nan, np.inf]]),
        "void": np.float32([np.nan]),
        "on": np.bool_([1]),
    }
    lines = run("inspect-tensor", write("m.onnx", onnx_model([], arrays)), "--stats").out.splitlines()
    assert [line.split("\t") for line in lines] == [
        ["a\\tb", "float64", "[2, 2]", "4", "32", "0.0", "0.24691356", "0.12345678", "0.12345678", "1", "1", "1"],
        ["void", "float32", "[1]", "1", "4", "-", "-", "-", "-", "1", "0", "0"],
        ["on", "bool", "[1]", "1", "1", "-", "-", "-", "-", "-", "-", "-"],
    ]


def test_a_pipe_gets_one_whole_result_a_line(many):
    result = run("inspect-tensor", many, "--max-values", "0")
    assert result.out.splitlines()[2999].split("\t") == [
        "encoder.layers.2999.self_attention.output_projection.weight",
        "float32",
        "[2, 20]",
        "40",
        "160",
        "[...]",
    ]
    assert result.err == "3,000 constants, 120,000 elements, 468.8 KiB\n"


def test_a_closed_pipe_is_quiet(many):
    command = ["mltool", "inspect-tensor", many, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().endswith(b"}\n")
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == (2 if IS_WINDOWS else -signal.SIGPIPE)


def test_no_color():
    colour = re.compile(r"\x1b\[(\d+;)*3\dm")
    assert colour.search(on_terminal("summary", NET, styled=True).out)
    assert not colour.search(on_terminal("summary", NET, styled=True, NO_COLOR="1").out)


def test_a_plot_shows_the_one_bad_row(write):
    expected = normal(12, 64)
    actual = expected + (np.arange(12) == 7)[:, None].astype(np.float32)
    paths = [
        write(f"{index}.safetensors", safetensors_file({"w": side})) for index, side in enumerate((expected, actual))
    ]
    rows = re.findall(r"(\d+) ([·░▒▓█]{64})", on_terminal("diff-const", *paths, "--plot").out)
    assert rows == [(str(row), ("█" if row == 7 else "·") * 64) for row in range(12)]


def test_the_progress_bar_shows_bytes(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    bar = progress_bar.ProgressBar()
    bar.close()
    bar.expect(4 << 20)
    bar.advance(1 << 20)
    bar._draw()
    bar.make_way()
    assert "1.0/4.0 MiB" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [
        (["match", "Relu", NET], {"numpy", "rich", "re2", "ml_dtypes"}),
        (["show", EXAMPLES / "net.onnx", "/head/Softmax"], {"numpy", "rich", "onnx"}),
        (["inspect-tensor", EXAMPLES / "net.safetensors"], {"google.protobuf", "rich", "ml_dtypes"}),
        (
            ["diff-const", EXAMPLES / "net.safetensors", EXAMPLES / "net.safetensors", "--json"],
            {"google.protobuf", "rich", "hashlib", "mltool.weights.norms", "mltool.reports.diffs"},
        ),
    ],
)
def test_a_run_imports_only_what_it_needs(arguments, unneeded):
    code = "import sys; from mltool.cli.app import run; run(sys.argv[1:]); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).split())
    assert "click" in modules
    assert not modules & unneeded
