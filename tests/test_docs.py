"""The manual's examples run, and its tables say what the code does."""

import doctest
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest

import mltool
from mltool import limits
from mltool.checks.rules import read_rules
from mltool.compare.maps import read_map
from mltool.patterns.parser import compile_pattern
from tests.commands import EXAMPLES, ROOT, on_terminal
from tests.compare.scenarios import map_text
from tests.files import onnx_model, onnx_node

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def shell_examples():
    for page in PAGES:
        for block in re.findall(r"```console\n(.*?)```", text_of(page), re.DOTALL):
            for example in re.split(r"(?m)^\$ ", block)[1:]:
                command, _, output = example.partition("\n")
                yield pytest.param(command, output, id=f"{page}: {command}")


def output_of(command):
    words = shlex.split(command)
    if words[0] == "mltool" and "|" not in words:
        return on_terminal(*words[1:]).out
    return subprocess.run(["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


@pytest.fixture
def in_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "examples"))


@pytest.mark.usefixtures("in_examples")
@pytest.mark.parametrize(("command", "output"), list(shell_examples()))
def test_a_command_prints_what_the_manual_shows(command, output):
    if " jq " in command and not shutil.which("jq"):
        pytest.skip("needs jq")
    if not command.startswith("mltool") and not shutil.which("bash"):
        pytest.skip("needs bash")
    assert output_of(command) == output


@pytest.mark.usefixtures("in_examples")
def test_the_python_examples():
    failed, attempted = doctest.testfile(str(PAGES["python-api.md"]), module_relative=False, encoding="utf-8")
    assert (failed, attempted > 10) == (0, True)


def test_every_pattern_of_the_reference_can_be_read():
    first_cells = re.findall(r"(?m)^\| (`.*?[^\\])\| ", text_of("patterns.md"))
    patterns = [code.replace("\\|", "|") for cell in first_cells for code in re.findall("`(.*?)`", cell)]
    assert len([compile_pattern(pattern) for pattern in patterns]) > 40


LAYER_NORM = (
    "m=ReduceMean(x) d=Sub(x,m) p=Pow(d,2) v=ReduceMean(p) e=Add(v,1e-5) s=Sqrt(e) n=Div(d,s) g=Mul(n,3) y=Add(g,4)"
)
# For each recipe: a graph in which y matches, and the edit after which nothing does.
RECIPES = {
    "LayerNorm": (LAYER_NORM, "Pow(d", "Pow(x"),
    "GELU": ("d=Div(x,1.41421) e=Erf(d) y=Add(e,1)", "1.41421", "2"),
    "SiLU": ("n=Neg(x) s=Sigmoid(x) y=Mul(s,x)", "Sigmoid(x", "Sigmoid(n"),
    "A batch norm that was not folded": (
        "c=Conv(x,1) i=Identity(c) y=BatchNormalization(i,2,3,4,5)",
        "Identity",
        "Relu",
    ),
    "Transposes that may cancel": ("t=Transpose(x) y=Transpose(t)", "Transpose(t", "Transpose(x"),
    "A quantization that is undone at once": ("q=QuantizeLinear(x,2) y=DequantizeLinear(q,2)", "q,2", "q,3"),
    "Values that float16 cannot hold": ("z=Add(x,y)", "x,y", "x,65504"),
    "Dead ends": ("y=Neg(x) z=Relu(x)", "Relu(x", "Relu(y"),
    "Ops outside an allow-list": ("c=Conv(x,1) y=Tanh(c)", "Tanh", "Relu"),
    "A shared weight": ("y=Conv(x,1) z=Mul(y,1)", "y,1", "y,2"),
}


def model_from(text):
    """A number is a constant, and so is y if nothing computes it. The output is z."""
    steps = [(op, inputs.split(","), name) for name, op, inputs in re.findall(r"(\w+)=(\w+)\((.*?)\)", text)]
    stored = {name for _, inputs, _ in steps for name in inputs} - {"x", *(name for _, _, name in steps)}
    weights = {name: np.array(1e5 if name == "y" else float(name), np.float32) for name in stored}
    return onnx_model([onnx_node(*step) for step in steps], weights, ["z"])


@pytest.mark.parametrize(
    ("title", "pattern"),
    re.findall(r"## (.*?)\n.*?```pattern\n(.*?)```", text_of("cookbook.md"), re.DOTALL),
    ids=lambda text: text[:20],
)
def test_the_cookbook(title, pattern):
    graph, *edit = RECIPES[title]
    assert [match.name for match in mltool.match(pattern, model_from(graph))] == ["y"]
    assert mltool.match(pattern, model_from(graph.replace(*edit))) == []


def test_the_stated_limits_are_those_in_force():
    rows = re.findall(r"\| (2\^)?([\d,]+)( MiB)? \| `(\w+)` \|", text_of("limits.md"))
    stated = {
        name: 2 ** int(number) if power else int(number.replace(",", "")) << 20 * bool(unit)
        for power, number, unit, name in rows
    }
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper() and name != "MIB"}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", text_of(page))
    assert [target for target in targets if not (PAGES[page].parent / target).exists()] == []


def toml_blocks(table):
    blocks = (block for page in PAGES for block in re.findall(r"```toml\n(.*?)```", text_of(page), re.DOTALL))
    shown = (example.values[1] for example in shell_examples() if example.values[0].startswith("cat "))
    return [block for block in (*blocks, *shown) if f"[[{table}]]" in block]


@pytest.mark.parametrize(("table", "read"), [("map", read_map), ("rule", read_rules)])
def test_the_maps_and_rule_files_of_the_manual_open(write, table, read):
    blocks = toml_blocks(table)
    assert blocks
    for block in blocks:
        assert read(str(write("shown.toml", block)))


def test_the_example_of_each_conversion_is_a_formula(write):
    rules = text_of("conversions.md").partition("| Rule | Example |")[2].partition("\n\n")[0]
    formulas = re.findall(r"(?m)\| `([^`]+)` \|$", rules)
    assert len(formulas) > 15
    assert read_map(str(write("shown.toml", map_text([("w", formula) for formula in formulas]))))
