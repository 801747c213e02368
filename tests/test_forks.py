"""Work that is shared among processes gives what one process gives. Each test forks in a program of its own."""

import json
import subprocess
import sys
import textwrap
import threading
import time

import ml_dtypes
import numpy as np
import pytest

from mltool.arrays import streaming
from mltool.compare import ahead
from tests.commands import EXAMPLES, ROOT, run
from tests.files import normal, safetensors_file
from tests.remote.server import Server

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def output_of(program, *arguments):
    start = "import json, os, signal, sys, time\nfrom mltool.support.forks import in_forks\nparent = os.getpid()\n"
    command = [sys.executable, "-c", start + textwrap.dedent(program), *map(str, arguments)]
    return json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True, timeout=120).stdout)


def test_the_results_are_in_order_and_come_from_other_processes():
    results = output_of("print(json.dumps(list(in_forks(lambda n: (n * n, os.getpid() - parent), range(7), 3))))")
    squares, processes = zip(*results, strict=True)
    assert squares == (0, 1, 4, 9, 16, 25, 36)
    assert 0 not in processes


def test_a_free_process_takes_the_jobs_that_a_busy_one_leaves():
    program = """
        reading, writing = os.pipe()
        def work(job):
            if job == 0:
                os.read(reading, 1)  # It lasts until the last job is done.
            if job == 6:
                os.write(writing, b".")
            return os.getpid()
        print(json.dumps(list(in_forks(work, range(7), 2))))
    """
    busy, *others = output_of(program)
    assert len(set(others) - {busy}) == 1
    assert busy not in others


def test_jobs_and_results_past_the_size_of_a_pipe():
    program = """
        def work(job):
            return job, "." * (200_000 if job < 4 else 0)
        results = list(in_forks(work, range(30_000), 2))
        print(json.dumps(results == list(map(work, range(30_000)))))
    """
    assert output_of(program) is True


@pytest.mark.parametrize("mishap", ["os.kill(os.getpid(), signal.SIGKILL)", "raise MemoryError", "sys.exit(3)"])
def test_what_a_process_does_not_deliver_is_done_by_its_parent(mishap):
    program = f"""
        def work(job):
            if job == 2 and os.getpid() != parent:
                {mishap}
            return job, os.getpid() == parent
        print(json.dumps(list(in_forks(work, range(5), 2))))
    """
    assert output_of(program) == [[0, False], [1, False], [2, True], [3, False], [4, False]]


def test_half_a_result_is_not_taken():
    program = """
        import pickle
        dumps = pickle.dumps
        pickle.dumps = lambda result: dumps(result)[:-3]
        print(json.dumps(list(in_forks(abs, [-7], 1))))
    """
    assert output_of(program) == [7]


@pytest.mark.parametrize("call", ["fork", "pipe"])
def test_a_system_with_no_room_for_a_process(call):
    program = f"""
        def refuse():
            raise BlockingIOError
        os.{call} = refuse
        print(json.dumps(list(in_forks(abs, [-1, -2, -3], 2))))
    """
    assert output_of(program) == [1, 2, 3]


@pytest.mark.parametrize(("jobs", "forks"), [(0, 0), (3, 3), (100, 64)])
def test_no_more_processes_are_started_than_can_be_of_use(jobs, forks):
    program = f"""
        started = []
        os.register_at_fork(before=lambda: started.append(1))
        list(in_forks(abs, range({jobs}), 2000))
        print(len(started))
    """
    assert output_of(program) == forks


def test_the_progress_bar_is_at_rest_during_a_fork():
    program = """
        from mltool.cli.progress_bar import ProgressBar
        from mltool.support import progress

        bar, states = ProgressBar(), []
        os.register_at_fork(before=lambda: states.append(bar.paused().locked()))
        with progress.reported_to(bar):
            list(in_forks(abs, range(2), 2))
        print(json.dumps(states))
    """
    assert output_of(program) == [True, True]


@pytest.mark.parametrize("failing", range(3))
def test_no_thread_works_on_after_a_pass_has_ended_early(monkeypatch, failing):
    monkeypatch.setenv("MLTOOL_THREADS", "3")
    all_have_begun, ended = threading.Barrier(3), []

    def work(piece):
        all_have_begun.wait(60)
        if piece == failing:
            raise LookupError
        if threading.current_thread() is not threading.main_thread():
            time.sleep(0.2)
        ended.append(piece)

    with pytest.raises(LookupError):
        list(streaming.in_parallel(work, range(3)))
    assert len(ended) == 2


def test_an_error_is_raised_in_the_parent():
    program = """
        try:
            list(in_forks(lambda job: 1 / job, range(2), 2))
        except ZeroDivisionError:
            print('"raised"')
    """
    assert output_of(program) == "raised"


def test_a_run_that_ends_early_leaves_no_process():
    program = """
        results = in_forks(time.sleep, [0, 100], 2)
        next(results)
        results.close()
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            print('"none left"')
    """
    assert output_of(program) == "none left"


def test_what_the_parent_has_buffered_is_written_once():
    assert output_of("print(7, end=''); list(in_forks(abs, range(4), 2))") == 7


WITH_FORKS = """
    from mltool.compare import ahead, diff, verifier
    from mltool.support import forks
    from tests.commands import run

    forks.allow()
    os.environ["MLTOOL_THREADS"] = "2"
    ahead.LEAST_BYTES = ahead.LEAST_OF_ONE = 0
    diff._CLAIMS_AT_ONCE = 12
    compare, made_here = verifier.compare, []
    verifier.compare = lambda *given: made_here.append(1) or compare(*given)
    result = run(*sys.argv[1:])
    print(json.dumps([result.status, result.out, result.err, len(made_here)]))
"""


def made_in_the_parent(*arguments):
    """The number of such comparisons, once the answer is found to be that of a run without forks."""
    *answer, count = output_of(WITH_FORKS, "diff-const", *arguments)
    alone = run("diff-const", *arguments)
    assert answer == [alone.status, alone.out, alone.err]
    return count


@pytest.mark.parametrize("flag", ["--json", "--all", "--plot"])
def test_a_fine_tune(write, flag):
    base = {f"w{at}": normal(90, 64, seed=at) for at in range(24)}
    tuned = base | {"w1": base["w1"] + normal(90, 64, seed=9) / 50, "w2": base["w2"] * 2, "w3": base["w3"] * np.nan}
    paths = [
        write(name, safetensors_file({key: each.astype(ml_dtypes.bfloat16) for key, each in weights.items()}))
        for name, weights in (("a.safetensors", base), ("b.safetensors", tuned))
    ]
    assert made_in_the_parent(*paths, flag) == 0


def test_a_tensor_that_would_keep_one_process_busy_is_left_to_threads(write):
    path = write("a.safetensors", safetensors_file({"large": normal(900), "a": normal(99), "b": normal(98)}))
    assert made_in_the_parent(path, path, "--json") == 1


@pytest.mark.parametrize("order", [1, -1])
def test_what_rounding_explains_is_handed_over(order):
    paths = [EXAMPLES / "net.onnx", EXAMPLES / "net_int8.onnx"][::order]
    made_in_the_parent(*paths, "--allow-converted", "--json")


def test_a_tensor_that_cannot_be_read_is_reported(write, tmp_path):
    weights = {f"w{at}": normal(64, 64, seed=at) for at in range(6)}
    np.savez(tmp_path / "a.npz", **weights)
    content = (tmp_path / "a.npz").read_bytes()
    damaged = write("b.npz", content.replace(weights["w4"].tobytes()[-64:], bytes(64)))
    assert "checksum" in run("diff-const", tmp_path / "a.npz", damaged).err
    assert made_in_the_parent(tmp_path / "a.npz", damaged) == 1


THE_COMMAND = """
    import contextlib, io
    from mltool.cli import main
    from mltool.compare import ahead
    from mltool.support import forks, progress

    os.environ["MLTOOL_THREADS"] = "2"
    ahead.LEAST_BYTES = 0
    in_forks, shared, counted = forks.in_forks, [], []
    forks.in_forks = lambda work, jobs, count: shared.extend(jobs) or in_forks(work, jobs, count)
    listener = progress.Listener()
    listener.advance = counted.append
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit), progress.reported_to(listener):
        main()
    print(json.dumps([sorted(job.target.name for job in shared), sum(counted)]))
"""
LARGE = {f"w{at}": normal(ahead.LEAST_OF_ONE // 4, seed=at) for at in range(5)}


def test_the_command_shares_what_is_selected_and_counts_its_progress(write):
    path = write("a.safetensors", safetensors_file(LARGE))
    shared, counted = output_of(THE_COMMAND, "diff-const", path, path, "--exclude", "w3", "--json")
    assert (shared, counted) == (["w0", "w1", "w2", "w4"], 4 * ahead.LEAST_OF_ONE)


def test_a_connection_to_a_server_is_not_shared(write, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    path = write("a.safetensors", safetensors_file(LARGE))
    with Server(tmp_path) as server:
        shared, counted = output_of(THE_COMMAND, "diff-const", path, f"{server.url}/a.safetensors", "--json")
    assert (shared, counted) == ([], 5 * ahead.LEAST_OF_ONE)
