import threading

import pytest

from mltool.arrays.streaming import in_parallel
from tests.commands import run
from tests.files import normal, safetensors_file


def test_results_do_not_depend_on_the_number_of_threads(write, monkeypatch, chunk_size):
    chunk_size(1000)
    left, right = (
        write(f"{seed}.safetensors", safetensors_file({"w": normal(300, 400, seed=seed)})) for seed in (0, 1)
    )
    answers = set()
    for threads in ("1", "2", "7"):
        monkeypatch.setenv("MLTOOL_THREADS", threads)
        answers.add(run("inspect-tensor", left, "--stats", "--json").out + run("diff-const", left, right, "--json").out)
    assert len(answers) == 1


def test_an_interrupt_leaves_the_other_threads_no_work(monkeypatch):
    monkeypatch.setenv("MLTOOL_THREADS", "4")
    started, interrupted = [], threading.Event()

    def work(piece):
        started.append(piece)
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        interrupted.wait()

    with pytest.raises(KeyboardInterrupt):
        list(in_parallel(work, range(200)))
    interrupted.set()
    list(in_parallel(abs, range(200)))
    assert len(started) <= 4
