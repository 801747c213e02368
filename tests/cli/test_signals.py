"""The process signals itself at a chosen point, so nothing here depends on timing."""

import signal
import subprocess
import sys

import pytest

from tests.commands import EXAMPLES, ROOT


def run_after(preparation, *arguments):
    script = f"import os, sys\n{preparation}\nfrom mltool.cli import main\nmain()"
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, cwd=ROOT)


def save_with_signal(number, target, disposition="SIG_DFL"):
    preparation = f"import signal\nsignal.signal({number}, signal.{disposition})\n"
    preparation += f"os.fsync = lambda _: signal.raise_signal({number})"
    return run_after(preparation, "inspect-tensor", EXAMPLES / "net.safetensors", "--save", target)


@pytest.mark.parametrize(
    ("number", "disposition", "status"),
    [
        (signal.SIGTERM, "SIG_DFL", -signal.SIGTERM),
        (signal.SIGHUP, "SIG_DFL", -signal.SIGHUP),
        (signal.SIGINT, "default_int_handler", 130),
    ],
)
def test_a_save_that_is_ended_leaves_what_was_there(number, disposition, status, write):
    target = write("saved.npz", "earlier")
    result = save_with_signal(int(number), target, disposition)
    assert (result.returncode, result.stderr.strip()) == (status, "")
    assert list(target.parent.iterdir()) == [target]
    assert target.read_text() == "earlier"


def test_an_ignored_signal_stays_ignored(tmp_path):
    assert save_with_signal(int(signal.SIGHUP), tmp_path / "saved.npz", "SIG_IGN").returncode == 0


@pytest.mark.parametrize("module", ["typing", "signal", "click", "mltool.cli.summary"])
def test_ctrl_c_during_an_import_prints_no_traceback(module):
    preparation = f"""
class Interrupter:
    def find_spec(self, name, *_):
        if name == {module!r}:
            raise KeyboardInterrupt
sys.modules.pop({module!r}, None)
sys.meta_path.insert(0, Interrupter())"""
    result = run_after(preparation, "summary", EXAMPLES / "net.safetensors")
    assert (result.returncode, result.stderr.strip()) == (130, "")
