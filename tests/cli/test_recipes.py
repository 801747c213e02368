"""The recipes of docs/recipes.md, taken from that page and tried for real."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from tests.commands import EXAMPLES, ROOT, run
from tests.files import const, graph, text_const
from tests.platforms import needs_bash

POISONED = graph(const("w", [np.nan])).SerializeToString()


def recipe(containing):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/recipes.md").read_text("utf-8"), re.DOTALL)
    return next(block for block in blocks if containing in block)


@pytest.fixture
def shell(tmp_path, tmp_path_factory):
    identity = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    settings = {
        **os.environ,
        **identity,
        "GIT_CONFIG_GLOBAL": os.devnull,
        "PRE_COMMIT_HOME": str(tmp_path_factory.mktemp("cache")),
    }

    def run_script(script):
        return subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=settings, capture_output=True, text=True)

    run_script("git init -q")
    shutil.copy(EXAMPLES / "net.pb", tmp_path)
    return run_script


@needs_bash
def test_git_diff_names_the_changed_constant(shell):
    result = shell(
        f"{recipe('textconv')} git add .; git commit -qm first; cp {EXAMPLES}/net_edited.pb net.pb; git diff -U0"
    )
    changes = [line.split("\t")[:3] for line in result.stdout.splitlines() if re.match(r"[-+]\w", line)]
    assert changes == [["-constant", "main", "hidden/kernel"], ["+constant", "main", "hidden/kernel"]]


@needs_bash
def test_git_can_ask_mltool_diff(shell):
    steps = f"git add .; git commit -qm first; cp {EXAMPLES}/net_edited.pb net.pb; git diff; git log -p --ext-diff"
    result = shell(f"{recipe('diff.model.command')} {steps}")
    assert result.returncode == 0
    assert result.stdout.startswith("model net.pb\nconstant\thidden/kernel\t")


def test_a_digest_does_not_depend_on_how_values_are_stored(write):
    listed = write("a.pbtxt", text_const("c", "dtype: DT_FLOAT tensor_shape { dim { size: 4 } } float_val: [1, 2]"))
    packed = write("b.pb", graph(const("c", [1, 2, 2, 2])).SerializeToString())
    other = write("c.pb", graph(const("c", [1, 1, 2, 2])).SerializeToString())
    digests = [
        run("summary", path, "--full", "--json").rows[0]["tensors"][0]["digest"] for path in (listed, packed, other)
    ]
    assert digests[0] == digests[1] != digests[2]


def test_an_empty_tensor_of_a_narrow_type_has_a_digest(write):
    path = write("g.pbtxt", text_const("c", "dtype: DT_BFLOAT16 tensor_shape { dim {} }"))
    assert len(run("summary", path, "--full", "--json").rows[0]["tensors"][0]["digest"]) == 16


@needs_bash
def test_the_pre_commit_hook_stops_a_nan(shell, write):
    write(".pre-commit-config.yaml", recipe("repo: local"))
    assert shell("pre-commit install; git add .; git commit -m good").returncode == 0
    write("bad.pb", POISONED)
    result = shell("git add .; git commit -m bad")
    assert (result.returncode, "holds 1 NaN" in result.stderr) == (1, True)


@needs_bash
def test_the_ci_step_fails_on_a_broken_rule(shell, write):
    write("rules.toml", (EXAMPLES / "rules.toml").read_bytes())
    write("source.safetensors", (EXAMPLES / "net.safetensors").read_bytes())
    for name, status in (("net_int8.onnx", 0), ("net.onnx", 1)):
        write("shipped.onnx", (EXAMPLES / name).read_bytes())
        assert shell(recipe("--rules")).returncode == status


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("ins", ["inspect-tensor"]),
        ("diff-const --allow", ["--allow-converted"]),
        ("inspect-tensor net.pb hea", ["head/kernel", "head/bias"]),
        ("diff-const net.pb x conv/k", ["conv/kernel"]),
    ],
)
@needs_bash
def test_bash_completes(shell, words, offered):
    typed = f"COMP_WORDS=(mltool {words}); COMP_CWORD={len(words.split())}"
    ask = typed + '; _mltool_completion mltool; echo "${COMPREPLY[@]}"'
    assert shell(recipe("bash_source") + ask).stdout.split() == offered
