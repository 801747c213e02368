"""The rule `unsafe-pickle`. These pickles are spelt by hand, and never given to Python."""

import sys

import pytest

import mltool
from tests.commands import FIXTURES, run


def findings(opcodes):
    return [(each.severity, each.name) for each in mltool.check(b"\x80\x04" + opcodes) if each.rule == "unsafe-pickle"]


def text(word):
    return b"\x8c" + bytes([len(word)]) + word.encode()


@pytest.mark.parametrize(
    ("module", "attribute", "severity"),
    [
        ("posix", "system", "error"),
        ("subprocess", "Popen", "error"),
        ("builtins", "eval", "error"),
        ("builtins", "eval.__call__", "error"),
        ("torch.serialization", "os.system", "error"),
        ("torch.nn.modules.module", "torch.hub.os.system", "error"),
        ("torch", "load", "error"),
        ("socket", "socket", "error"),
        ("builtins", "getattr", "warning"),
        ("__main__", "Net", "warning"),
        ("models.code", "Encoder", "warning"),
        ("torch.nn.modules.module", "Module.load_state_dict", "warning"),
    ],
)
def test_a_name_is_judged_whole(module, attribute, severity):
    assert findings(text(module) + text(attribute) + b"\x93)R.") == [(severity, f"{module}.{attribute}")]


@pytest.mark.parametrize(
    "opcodes",
    [b"cos\nsystem\n)R0}.", b"(ios\nsystem\n.", b"(cos\nsystem\no.", b"}cos\nsystem\n)RK\x01s.", b"cos\nsystem\n."],
    ids=["thrown away", "INST", "OBJ", "as a key", "never called"],
)
def test_a_name_counts_wherever_it_is(opcodes):
    assert findings(opcodes) == [("error", "os.system")]


def test_python_2_spells_the_builtins_otherwise():
    assert findings(b"c__builtin__\nexec\nc__builtin__\nset\n\x86.") == [("error", "builtins.exec")]


def test_a_pickle_within_a_pickle_is_judged_too():
    inner = b"\x80\x02cos\nsystem\n)R."
    outer = b"ctorch.storage\n_load_from_bytes\nC" + bytes([len(inner)]) + inner + b"\x85R."
    assert ("error", "os.system") in findings(outer)


def test_nothing_is_imported_or_called(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("def call(): pass")
    monkeypatch.syspath_prepend(tmp_path)
    path, made = tmp_path / "a.pt", tmp_path / "made"
    path.write_bytes(b"\x80\x04cplanted\ncall\n)Rcos\nmkdir\n" + text(str(made)) + b"\x85R\x86.")
    assert [run(command, path).status for command in ("summary", "show", "check")] == [0, 0, 1]
    assert "planted" not in sys.modules
    assert not made.exists()


@pytest.mark.parametrize("file", ["checkpoint", "dtypes", "sparse", "quantized", "module_legacy", "script"])
def test_what_torch_needs_is_no_finding(file):
    assert "unsafe-pickle" not in run("check", FIXTURES / "pytorch" / f"{file}.pt", "--json").out


def test_a_plain_record_of_a_powerful_module_is_harmless():
    assert findings(text("os") + text("stat_result") + b"\x93)R.") == []
