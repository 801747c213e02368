import json
import os
import subprocess
import sys

from tests.commands import ROOT


def test_mutated_inputs_end_in_an_answer_or_our_own_error():
    settings = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Each of its threads would count against the memory cap.
    result = subprocess.run(
        [sys.executable, "-m", "tests.fuzzing", "1000"], cwd=ROOT, env=settings, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    endings = json.loads(result.stdout)
    assert min(endings["answered"], endings["refused"]) > 100
