"""s3:// against moto's server, and other file systems of fsspec."""

import logging

import fsspec
import pytest

import mltool
from tests.commands import ROOT, run
from tests.files import safetensors_file
from tests.remote.models import EVERY_FORMAT, assert_reads_alike, counting, write_shards
from tests.remote.server import HANG_UP, Answer


@pytest.fixture(scope="module")
def endpoint():
    moto = pytest.importorskip("moto.server")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    started = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    started.start()
    yield f"http://127.0.0.1:{started.get_host_and_port()[1]}"
    started.stop()


@pytest.fixture(autouse=True)
def credentials(monkeypatch, tmp_path):
    settings = {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "hunter2",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "absent"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "absent"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def bucket(endpoint, credentials, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    system = fsspec.filesystem("s3", skip_instance_cache=True)
    system.makedirs("models", exist_ok=True)
    return system


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_every_format(bucket, name):
    path = ROOT / name
    files = path.rglob("*") if path.is_dir() else path.parent.glob(f"{path.name.partition('.')[0]}.*")
    bucket.pipe({f"models/{each.relative_to(ROOT).as_posix()}": each.read_bytes() for each in files if each.is_file()})
    assert_reads_alike(f"s3://models/{name}", path)


def test_shards_of_several_requests(bucket, write):
    folder = write_shards(write, "m", values=1_500_000)
    bucket.pipe({f"models/sharded/{each.name}": each.read_bytes() for each in folder.iterdir()})
    assert_reads_alike("s3://models/sharded", folder)


def test_an_object_that_is_replaced_is_never_read_as_the_old_one(bucket):
    bucket.pipe("models/w.safetensors", safetensors_file({"w": counting(100_000)}))
    model = mltool.load("s3://models/w.safetensors")
    bucket.pipe("models/w.safetensors", safetensors_file({"w": counting(100_000, 1)}))
    with pytest.raises(mltool.MltoolError, match="it changed on the server"):
        model.constant("w").numpy()


@pytest.mark.parametrize("url", ["s3://models/absent.gguf", "s3://absent/w.gguf", "s3://absent"])
def test_what_is_not_there(bucket, url):
    result = run("summary", url)
    assert (result.status, result.err) == (2, f"mltool: {url}: no such file or folder\n")


def test_without_credentials(bucket, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "found no AWS credentials" in run("summary", "s3://models/w.gguf").err


@pytest.fixture
def faulty(server, write, monkeypatch):
    """Our own server as the store: for reading one object, S3 is plain HTTP."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    path = write("models/w.safetensors", safetensors_file({"w": counting(3 << 20)}))
    server.lists_folders = False
    return lambda: run("diff-const", "s3://models/w.safetensors", path)


@pytest.mark.parametrize("answer", [HANG_UP, Answer(429), Answer(500), Answer(503)])
def test_a_passing_fault_is_retried_a_bounded_number_of_times(server, faulty, answer):
    failed = set()

    def once_for_each_range(request):
        if "range" in request.headers and request.start not in failed:
            failed.add(request.start)
            return answer
        return None

    server.fault = once_for_each_range
    assert (faulty().status, len(failed) > 2) == (0, True)
    server.fault = lambda request: answer
    server.requests.clear()
    result = faulty()
    assert (result.status, "gave up after 5 attempts" in result.err) == (2, True)
    assert len(server.requests) <= 10


def test_denied_access_and_a_timeout(server, faulty, monkeypatch):
    server.fault = lambda request: Answer(403)
    assert "access is denied" in faulty().err
    monkeypatch.setenv("MLTOOL_TIMEOUT", "0.2")
    server.fault = lambda request: server.stopped.wait() and HANG_UP
    assert "timed out after 0.2 s" in faulty().err


def test_another_file_system_of_fsspec(write):
    folder = write_shards(write, "m", values=100_000)
    assert_reads_alike(folder.as_uri(), folder)


def test_an_unknown_scheme():
    assert "fsspec knows no htps://" in run("summary", "htps://example.invalid/w.gguf").err


def test_one_object_is_read_without_the_right_to_list(server, faulty):
    server.fault = lambda request: None if request.path.endswith("w.safetensors") else Answer(403)
    assert faulty().status == 0
    assert [request.query for request in server.requests if request.query] == []
