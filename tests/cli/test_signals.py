"""The process signals itself at a chosen point, so nothing here depends on timing."""

import os
import signal
import subprocess
import sys

import pytest

from tests.commands import EXAMPLES, ROOT
from tests.platforms import IS_WINDOWS, posix_only, windows_only


def run_after(preparation, *arguments):
    script = f"import os, sys\n{preparation}\nfrom mltool.cli import main\nmain()"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, cwd=ROOT, timeout=120
    )


def save_with_signal(number, target, disposition="SIG_DFL"):
    preparation = f"import signal\nsignal.signal({number}, signal.{disposition})\n"
    preparation += f"os.fsync = lambda _: signal.raise_signal({number})"
    return run_after(preparation, "inspect-tensor", EXAMPLES / "net.safetensors", "--save", target)


needs_signals = posix_only("POSIX signals")


@pytest.mark.parametrize(
    ("name", "disposition", "status"),
    [
        pytest.param("SIGTERM", "SIG_DFL", -15, marks=needs_signals),
        pytest.param("SIGHUP", "SIG_DFL", -1, marks=needs_signals),
        pytest.param("SIGBREAK", "SIG_DFL", 3, marks=windows_only),  # The C runtime's status for any signal.
        ("SIGINT", "default_int_handler", 130),
    ],
)
def test_a_save_that_is_ended_leaves_what_was_there(name, disposition, status, write):
    target = write("saved.npz", "earlier")
    result = save_with_signal(int(signal.Signals[name]), target, disposition)
    assert (result.returncode, result.stderr.strip()) == (status, "")
    assert list(target.parent.iterdir()) == [target]
    assert target.read_text() == "earlier"


def test_an_ignored_signal_stays_ignored(tmp_path):
    assert save_with_signal(int(signal.SIGTERM), tmp_path / "saved.npz", "SIG_IGN").returncode == 0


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


def test_ctrl_c_does_not_wait_for_a_thread_and_keeps_what_was_printed(tmp_path):
    preparation = """
import threading
threading.Thread(target=threading.Event().wait).start()
def interrupt(_):
    print("so far")
    raise KeyboardInterrupt
os.fsync = interrupt"""
    result = run_after(preparation, "inspect-tensor", EXAMPLES / "net.safetensors", "--save", tmp_path / "w.npz")
    assert (result.returncode, result.stdout) == (130, "so far\n")


@pytest.mark.parametrize("arguments", [["--help"], ["match", "_", "net.pb", "--json"]])
def test_a_reader_that_has_left_is_never_taken_for_an_answer(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run(["mltool", *arguments], stdout=writing, stderr=subprocess.PIPE, cwd=EXAMPLES)
    os.close(writing)
    assert (result.returncode, result.stderr) == (2 if IS_WINDOWS else -signal.SIGPIPE, b"")
