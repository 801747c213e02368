"""What a server does wrong is overcome, or is one error. It never becomes an answer."""

import dataclasses
import os
import signal
import socket
import threading

import pytest

import mltool
from mltool.files.remote import retries
from mltool.files.remote.opening import locate
from tests.commands import run
from tests.files import normal, safetensors_file
from tests.remote.models import counting, write_shards
from tests.remote.server import HANG_UP, Answer

VALUES = counting(3 << 20).astype("f4")  # 12 MiB, so several requests.


@pytest.fixture
def path(write):
    return write("w.safetensors", safetensors_file({"w": VALUES}))


@pytest.fixture
def compare(server, path):
    return lambda: run("diff-const", f"{server.url}/{path.name}", path)


def assert_one_error(result, cause):
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err


def cut_short(server, request):
    return dataclasses.replace(server.right_answer(request), cut=1000)


PASSING = {
    "hang-up": lambda server, request: HANG_UP,
    "cut short": cut_short,
    "429": lambda server, request: Answer(429, {"Retry-After": "0"}),
    "500": lambda server, request: Answer(500, data=b"oops"),
    "503": lambda server, request: Answer(503),
}


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried(server, compare, fault):
    failed = []

    def twice_for_each_range(request):
        if failed.count(request.start) < 2:
            failed.append(request.start)
            return PASSING[fault](server, request)
        return None

    server.fault = twice_for_each_range
    assert (compare().status, len(set(failed)) > 2) == (0, True)


@pytest.mark.parametrize("fault", PASSING)
def test_retries_are_bounded(server, compare, fault):
    server.fault = lambda request: PASSING[fault](server, request)
    assert_one_error(compare(), "gave up after 5 attempts")
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    "command", [["inspect-tensor", "--stats"], ["check"], ["summary", "--full", "--json"], ["diff"]]
)
def test_a_failure_in_the_middle_is_no_finding(server, path, command):
    server.fault = lambda request: Answer(500) if request.start > 5 << 20 else None
    other = [path] if command == ["diff"] else []
    assert_one_error(run(*command, f"{server.url}/{path.name}", *other), "500 Internal Server Error")


def test_a_shard_that_the_server_fails_on_is_not_taken_for_a_missing_one(server, write):
    write_shards(write, "m")
    server.fault = lambda request: Answer(500) if "00002-of" in request.path else None
    assert_one_error(run("check", f"{server.url}/m/"), "model-00002-of-00003.safetensors: the server answered 500")


def test_the_pause_that_a_server_asks_for_is_kept_within_a_limit(server, compare, monkeypatch):
    pauses = []
    monkeypatch.setattr(retries.time, "sleep", pauses.append)
    server.fault = lambda request: Answer(429, {"Retry-After": "7"}) if request.number == 1 else None
    assert (compare().status, pauses) == (0, [7])
    server.fault = lambda request: Answer(429, {"Retry-After": "3600"})
    assert_one_error(compare(), "asks to wait 3600 s")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(401), "401 Unauthorized; a user and password"),
        (Answer(403), "403 Forbidden; if the link is signed"),
        (Answer(404), "404 Not Found"),
        (Answer(200, {"Content-Type": "text/html"}, b"<html>Sign in</html>"), "it is a web page"),
        (Answer(302, {"Location": "/w.safetensors"}), "redirects without end"),
        (Answer(302, {"Location": "file:///etc/hostname"}), "redirects to none"),
        (Answer(206, data=b"1234"), "does not say which bytes"),
        (Answer(206, {"Content-Range": "bytes 4-7/100"}, b"1234"), "the server sent 4 to 7"),
        (Answer(206, {"Content-Range": "bytes 0-1/100"}, b"1234"), "more bytes than it said"),
        (Answer(206, {"Content-Range": "bytes 0-3/100", "Content-Encoding": "gzip"}, b"1234"), "sends it as gzip"),
    ],
)
def test_a_lasting_fault_is_one_error(server, compare, answer, cause):
    server.fault = lambda request: answer
    assert_one_error(compare(), cause)


@pytest.mark.parametrize("first", [1, 2])
def test_a_server_that_ignores_ranges(server, path, compare, first):
    server.fault = lambda request: Answer(200, file=(path, 0, path.stat().st_size)) if request.number >= first else None
    assert_one_error(compare(), "the server ignores range requests")


def test_a_server_may_send_less_than_was_asked_for(server, compare):
    def at_most_a_mebibyte(request):
        last = min(int(request.headers["range"].rpartition("-")[2]), request.start + (1 << 20))
        request.headers["range"] = f"bytes={request.start}-{last}"

    server.fault = at_most_a_mebibyte
    assert compare().status == 0


def test_a_silent_server_times_out(server, compare, monkeypatch):
    monkeypatch.setenv("MLTOOL_TIMEOUT", "0.2")
    server.fault = lambda request: server.stopped.wait() and HANG_UP
    assert_one_error(compare(), "timed out after 0.2 s")
    monkeypatch.setenv("MLTOOL_TIMEOUT", "soon")
    assert_one_error(compare(), "MLTOOL_TIMEOUT must be a number")


def test_a_port_that_nobody_listens_on():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        result = run("summary", f"http://127.0.0.1:{unheard.getsockname()[1]}/w.gguf")
    assert_one_error(result, "the connection failed")


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified"])
def test_a_file_that_changes_is_never_compared(server, path, compare, validator):
    def new_version_after_the_header(request):
        answer = server.right_answer(request)
        answer.headers.pop("ETag", None)
        answer.headers[validator] = "new" if request.start > 5 << 20 else "old"
        return answer

    server.fault = new_version_after_the_header
    assert_one_error(compare(), "it changed on the server")


def test_a_model_does_not_read_from_a_later_version(server, path, write):
    model = mltool.load(f"{server.url}/{path.name}")
    write(path.name, safetensors_file({"w": VALUES + 1}))
    os.utime(path, (1, 1))
    with pytest.raises(mltool.MltoolError, match="it changed on the server"):
        model.constant("w").numpy()
    path.unlink()
    with pytest.raises(mltool.MltoolError, match="it went away"):
        model.constant("w").numpy()


def test_a_server_that_names_no_version_is_warned_of(server, compare):
    def without_a_version(request):
        answer = server.right_answer(request)
        answer.headers.pop("ETag", None)
        return answer

    server.fault = without_a_version
    result = compare()
    assert (result.status, "no ETag or date" in result.err) == (0, True)


def test_a_model_recovers_once_the_server_does(server, path):
    tensor = mltool.load(f"{server.url}/{path.name}").constant("w")
    server.fault = lambda request: Answer(503)
    with pytest.raises(mltool.MltoolError, match="503"):
        tensor.numpy()
    server.fault = lambda request: None
    assert (tensor.numpy() == VALUES).all()


def test_a_server_that_refuses_a_range_past_the_end_does_not_make_a_file_empty(server, write):
    data = safetensors_file({"w": normal(4)})
    path = write("w.safetensors", data)

    def only_ranges_within_the_file(request):
        if int(request.headers["range"].rpartition("-")[2]) >= len(data):
            return Answer(416, {"Content-Range": f"bytes */{len(data)}"})
        return None

    server.fault = only_ranges_within_the_file
    assert run("diff-const", f"{server.url}/{path.name}", path).status == 0


@pytest.mark.parametrize("status", [202, 204])
def test_an_answer_without_the_file_is_not_taken_for_an_empty_file(server, status):
    server.fault = lambda request: Answer(status)
    with pytest.raises(mltool.MltoolError, match=f"the server answered {status}"):
        locate(f"{server.url}/rules.toml")


def test_an_error_that_the_caller_is_handling_is_not_taken_for_the_cause(server):
    server.fault = lambda request: HANG_UP
    try:
        raise TimeoutError
    except TimeoutError:
        with pytest.raises(mltool.MltoolError, match="it was dropped; gave up after 5 attempts"):
            mltool.load(f"{server.url}/w.safetensors")


@pytest.mark.parametrize("space", ["\u00a0", "\u3000"])
def test_a_name_may_have_any_kind_of_space(server, write, space):
    path = write(f"m/my{space}model.safetensors", safetensors_file({"w": normal(4)}))
    assert run("diff-const", f"{server.url}/m/{path.name}", f"{server.url}/m/").status == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("offset", [0, 1 << 20], ids=["opening", "reading"])
def test_a_forked_child_does_not_wait_for_the_requests_of_its_parent(server, write, offset):
    data = counting(1 << 19).astype("f4").tobytes()
    write("w.bin", data)
    folder, _ = locate(f"{server.url}/")
    asked = threading.Event()
    forked = threading.Event()

    def hold_the_first_answer(request):
        if request.start == offset and not asked.is_set():
            asked.set()
            forked.wait()

    server.fault = hold_the_first_answer
    threading.Thread(target=lambda: folder.open("w.bin").read(offset, 8), daemon=True).start()
    assert asked.wait(20)
    child = os.fork()
    if not child:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(10)
            if folder.open("w.bin").read(offset, 8) == data[offset : offset + 8]:
                os._exit(0)
        finally:
            os._exit(1)
    forked.set()
    assert os.waitpid(child, 0)[1] == 0
