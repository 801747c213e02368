"""hf:// against a server that answers as the hub does."""

import json
import re

import pytest
from huggingface_hub import constants

from tests.commands import run
from tests.files import normal, safetensors_file
from tests.remote.models import assert_reads_alike, write_shards
from tests.remote.server import Answer, Server, file_answer

MAIN, OLD = "a" * 40, "b" * 40
REVISIONS = {"main": MAIN, "v1": OLD, "refs/pr/3": OLD, MAIN: MAIN, OLD: OLD}
TOKEN = "hf_hunter2"


class Hub(Server):
    """One repository, org/model, with a folder for each commit. Weights are redirected to another host."""

    store = None

    def right_answer(self, request):
        if asked := re.fullmatch(r"/api/models/org/model/revision/(.+)", request.path):
            if asked[1] not in REVISIONS:
                return Answer(404, {"X-Error-Code": "RevisionNotFound"})
            folder = self.root / REVISIONS[asked[1]]
            files = [{"rfilename": each.relative_to(folder).as_posix()} for each in folder.rglob("*") if each.is_file()]
            return Answer(200, data=json.dumps({"sha": folder.name, "siblings": files}).encode())
        if asked := re.fullmatch(r"/org/model/resolve/(\w{40}/.+)", request.path):
            if request.path.endswith(".json"):
                return file_answer(self.root / asked[1], request)
            return Answer(302, {"Location": f"{self.store.url}/{asked[1]}?signature=hunter2"})
        return Answer(401, {"X-Error-Code": "RepoNotFound"})


@pytest.fixture
def hub(server, tmp_path, write, monkeypatch):
    write_shards(write, MAIN)
    write(f"{MAIN}/README.md", "A model")
    write(f"{MAIN}/vae/w.safetensors", safetensors_file({"v": normal(4)}))
    write(f"{OLD}/model.safetensors", safetensors_file({"old": normal(4)}))
    with Hub(tmp_path) as started:
        started.store = server
        monkeypatch.setattr(constants, "ENDPOINT", started.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield started


@pytest.mark.parametrize(
    ("ending", "place"),
    [
        ("", MAIN),
        ("/", MAIN),
        ("@v1", OLD),
        (f"@{OLD}/model.safetensors", f"{OLD}/model.safetensors"),
        ("@refs/pr/3", OLD),
        ("@refs%2Fpr%2F3", OLD),
        ("/vae", f"{MAIN}/vae"),
        ("@main/vae/w.safetensors", f"{MAIN}/vae/w.safetensors"),
    ],
)
def test_revisions_folders_and_files(hub, tmp_path, ending, place):
    url = f"hf://org/model{ending}"
    result = run("diff-const", url, tmp_path / place, "--json")
    assert (result.status, result.out) == (0, run("diff-const", tmp_path / place, tmp_path / place, "--json").out)


def test_the_answers_are_those_of_the_folder(hub, tmp_path):
    assert_reads_alike("hf://org/model@v1", tmp_path / OLD)


def test_the_token_goes_to_the_hub_alone(hub):
    assert run("check", "hf://org/model").status == 0
    assert {request.headers.get("authorization") for request in hub.requests} == {f"Bearer {TOKEN}"}
    assert {request.headers.get("authorization") for request in hub.store.requests} == {None}


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("hf://org/other", "does not exist, or is private"),
        ("hf://org/model@v9", "has no revision v9"),
        ("hf://org/model/absent.gguf", "no such file"),
        ("hf://org/model/../other", "no such file"),
        ("hf://gpt2", "hf://ORG/REPO[@REVISION][/PATH]"),
    ],
)
def test_what_is_not_there(hub, url, cause):
    result = run("summary", url)
    assert (result.status, result.err.count("\n"), cause in result.err) == (2, 1, True)


def test_a_gated_repository_is_one_error(hub):
    hub.fault = lambda request: Answer(403, {"X-Error-Code": "GatedRepo"}) if "/resolve/" in request.path else None
    result = run("summary", "hf://org/model")
    assert (result.status, result.err.count("\n"), "is gated" in result.err) == (2, 1, True)


def test_a_failing_store_does_not_show_its_signed_link(hub):
    hub.store.fault = lambda request: Answer(500)
    result = run("summary", "hf://org/model")
    assert (result.status, "500" in result.err, "hunter2" in result.err) == (2, True, False)


@pytest.fixture
def cached(write, tmp_path):
    """The cache has main's second shard, and all of v1."""
    home = "cache/models--org--model"
    write(f"{home}/refs/v1", OLD)
    for name in (f"{MAIN}/model-00002-of-00003.safetensors", f"{OLD}/model.safetensors"):
        path = write(f"{home}/snapshots/{name}", (tmp_path / name).read_bytes())
    return path


def test_a_file_in_the_local_cache_is_not_fetched(hub, cached, tmp_path):
    assert run("diff-const", "hf://org/model", tmp_path / MAIN).status == 0
    assert sorted({request.path[-26:-21] for request in hub.store.requests if "-of-" in request.path}) == [
        "00001",
        "00003",
    ]


def test_a_file_in_the_local_cache_is_never_overwritten(hub, cached):
    assert "never overwritten" in run("inspect-tensor", "hf://org/model@v1", "--save", cached).err


def test_offline_only_the_cache_is_read(hub, cached, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    result = run("inspect-tensor", "hf://org/model@v1", "--json")
    assert ([row["name"] for row in result.rows], "HF_HUB_OFFLINE is set" in result.err) == (["old"], True)
    assert "does not have it" in run("summary", "hf://org/model@v9").err
    assert hub.requests == []
