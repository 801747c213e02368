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


# The parent's first call of `hold_the_parent` and the child's first of `release` wait for each other.
PARENT_WAITS = """
        import socket
        waits = [socket.socketpair()]
        def release():
            if waits:
                own_end = waits.pop()[os.getpid() == parent]
                own_end.send(b".")
                own_end.recv(1)
        def hold_the_parent():
            if os.getpid() == parent:
                release()
"""


def test_each_job_comes_with_its_result_and_all_processes_work():
    program = """
        reading, writing = os.pipe()
        def work(job):
            if job < 2:
                os.read(reading, 1)  # Until a third process has a job too.
            if job == 2:
                os.write(writing, b"..")
            return job * job, os.getpid() - parent
        print(json.dumps(sorted(in_forks(work, range(7), 3))))
    """
    results = output_of(program)
    assert [(job, square) for job, (square, _) in results] == [(job, job * job) for job in range(7)]
    processes = {process for _, (_, process) in results}
    assert len(processes) == 3
    assert 0 in processes


def test_a_free_process_takes_the_jobs_that_a_busy_one_leaves():
    program = """
        reading, writing = os.pipe()
        def work(job):
            if job == 0:
                os.read(reading, 1)  # It lasts until the last job is done.
            if job == 6:
                os.write(writing, b".")
            return os.getpid()
        print(json.dumps([process for _, process in sorted(in_forks(work, range(7), 2))]))
    """
    busy, *others = output_of(program)
    assert len(set(others) - {busy}) == 1
    assert busy not in others


def test_results_are_collected_between_the_jobs_of_the_parent():
    """Else a child would stand still once its pipe is full."""
    program = """
        taken = []
        def work(job):
            hold_the_parent()
            taken.append(job)
            if os.getpid() != parent and len(taken) == 2:
                release()
                time.sleep(100)
            return os.getpid() == parent
        results = in_forks(work, range(9), 2)
        print(json.dumps([next(results)[1] for _ in range(3)]))
        results.close()
    """
    assert output_of(PARENT_WAITS + program) == [True, False, True]


def test_jobs_and_results_past_the_size_of_a_pipe():
    program = """
        def work(job):
            if os.getpid() != parent:
                release()
            hold_the_parent()
            return "." * (200_000 if job < 4 else job % 7)
        results = sorted(in_forks(work, range(30_000), 2))
        print(json.dumps(results == [(job, work(job)) for job in range(30_000)]))
    """
    assert output_of(PARENT_WAITS + program) is True


@pytest.mark.parametrize("mishap", ["os.kill(os.getpid(), signal.SIGKILL)", "raise MemoryError", "sys.exit(3)"])
def test_what_a_process_does_not_deliver_is_done_by_its_parent(mishap):
    program = f"""
        def work(job):
            if os.getpid() != parent:
                release()
                {mishap}
            hold_the_parent()
            return os.getpid() == parent
        print(json.dumps(sorted(in_forks(work, range(5), 2))))
    """
    assert output_of(PARENT_WAITS + program) == [[job, True] for job in range(5)]


def test_half_a_result_is_not_taken():
    program = """
        import pickle
        dumps = pickle.dumps
        def halved(result):
            release()
            return dumps(result)[:-3]
        pickle.dumps = halved
        def work(job):
            hold_the_parent()
            return os.getpid() == parent
        print(json.dumps(sorted(in_forks(work, range(2), 2))))
    """
    assert output_of(PARENT_WAITS + program) == [[0, True], [1, True]]


def test_a_child_does_not_outlive_a_parent_that_was_killed():
    """Its output stays open for as long as it lives, so this would time out."""
    program = """
        def work(job):
            if os.getpid() != parent:
                release()
                return "." * 200_000
            hold_the_parent()
            print('"gone"', flush=True)
            os._exit(0)
        list(in_forks(work, range(2), 2))
    """
    assert output_of(PARENT_WAITS + program) == "gone"


@pytest.mark.parametrize("call", ["fork", "pipe"])
def test_a_system_with_no_room_for_a_process(call):
    program = f"""
        def refuse():
            raise BlockingIOError
        os.{call} = refuse
        print(json.dumps(list(in_forks(abs, [-1, -2, -3], 2))))
    """
    assert output_of(program) == [[-1, 1], [-2, 2], [-3, 3]]


@pytest.mark.parametrize(("jobs", "forks"), [(0, 0), (1, 0), (3, 2), (100, 63)])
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
            list(in_forks(abs, range(3), 3))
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


def test_an_error_that_stopped_a_child_is_raised_in_the_parent():
    program = """
        def work(job):
            if os.getpid() == parent and waits:
                return hold_the_parent()
            release()
            raise LookupError
        try:
            list(in_forks(work, range(2), 2))
        except LookupError:
            print('"raised"')
    """
    assert output_of(PARENT_WAITS + program) == "raised"


def test_an_error_ends_the_run_while_a_child_is_busy_and_leaves_no_process():
    program = """
        def work(job):
            if os.getpid() != parent:
                release()
                time.sleep(1000)
            hold_the_parent()
            raise LookupError
        try:
            list(in_forks(work, range(2), 2))
        except LookupError:
            try:
                os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                print('"none left"')
    """
    assert output_of(PARENT_WAITS + program) == "none left"


def test_what_the_parent_has_buffered_is_written_once():
    assert output_of("print(7, end=''); list(in_forks(abs, range(4), 2))") == 7


WITH_FORKS = """
    from mltool.arrays.streaming import thread_count
    from mltool.compare import ahead, diff, verifier
    from mltool.support import forks
    from tests.commands import run

    forks.allow()
    os.environ["MLTOOL_THREADS"] = "2"
    ahead.LEAST_BYTES = ahead.LEAST_OF_ONE = 0
    diff._CLAIMS_AT_ONCE = 12
    compare, threads = verifier.compare, []
    verifier.compare = lambda *given: threads.append(thread_count()) or compare(*given)
    result = run(*sys.argv[1:])
    print(json.dumps([result.status, result.out, result.err, threads.count(2)]))
"""


def made_by_threads(*arguments):
    """The number of comparisons that were no job, once the answer is found to be that of a run without forks."""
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
    assert made_by_threads(*paths, flag) == 0


def test_a_tensor_that_would_keep_one_process_busy_is_left_to_threads(write):
    path = write("a.safetensors", safetensors_file({"large": normal(900), "a": normal(99), "b": normal(98)}))
    assert made_by_threads(path, path, "--json") == 1


@pytest.mark.parametrize("order", [1, -1])
def test_what_rounding_explains_is_handed_over(order):
    paths = [EXAMPLES / "net.onnx", EXAMPLES / "net_int8.onnx"][::order]
    made_by_threads(*paths, "--allow-converted", "--json")


def test_a_tensor_that_cannot_be_read_is_reported(write, tmp_path):
    weights = {f"w{at}": normal(64, 64, seed=at) for at in range(6)}
    np.savez(tmp_path / "a.npz", **weights)
    content = (tmp_path / "a.npz").read_bytes()
    damaged = write("b.npz", content.replace(weights["w4"].tobytes()[-64:], bytes(64)))
    assert "checksum" in run("diff-const", tmp_path / "a.npz", damaged).err
    assert made_by_threads(tmp_path / "a.npz", damaged) == 1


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
