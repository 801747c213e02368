"""The exit status where a standard stream is closed or full."""

import os
import subprocess

import pytest

from tests.commands import EXAMPLES
from tests.platforms import posix_only

pytestmark = [
    posix_only("/dev/full, and a shell that closes streams"),
    pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full"),
]


def in_a_shell(command):
    return subprocess.run(f"mltool {command}", shell=True, cwd=EXAMPLES, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("diff-const net.onnx net.onnx 2>/dev/full", 0),
        ("diff-const net.onnx net.onnx 2>&-", 0),
        ("diff net.onnx net.onnx -q >&- 2>&- <&-", 0),
        ("diff-const net.pb net_edited.pb 2>/dev/full", 1),
        ("summary absent 2>/dev/full", 2),
        ("2>/dev/full", 2),
    ],
)
def test_lost_remarks_leave_the_answer_as_it_is(command, status):
    assert in_a_shell(command).returncode == status


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("inspect-tensor net.onnx >&-", "cannot write the output"),
        ("match _ net.onnx >/dev/full", "cannot write the output"),
        ("match _ net.onnx absent >/dev/full", "cannot write the output"),
        ("diff-const net.onnx - <&-", "-: Bad file descriptor"),
    ],
)
def test_lost_results_and_closed_input_are_trouble(command, cause):
    result = in_a_shell(command)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr
