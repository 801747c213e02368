"""Only what the user names is fetched, and no credential is printed or passed on."""

import base64
import json

import pytest

from tests.commands import EXAMPLES, run
from tests.files import normal, onnx_model, safetensors_file
from tests.remote.models import counting, write_shards
from tests.remote.server import HANG_UP, Answer, Server

SECRET = "hunter2"


@pytest.fixture
def other(tmp_path):
    with Server(tmp_path) as started:
        yield started


@pytest.mark.parametrize(
    "name", ["../w.data", "sub/../../w.data", "/w.data", "..\\w.data", "{other}/w.data", "//{host}/w.data"]
)
def test_a_name_in_a_model_does_not_lead_out_of_its_folder(server, other, write, name):
    name = name.format(other=other.url, host=other.url.removeprefix("http://"))
    write("w.data", normal(4).tobytes())
    place = [{"key": b"location", "value": name.encode()}]
    tensor = {"name": "w", "dims": [4], "data_type": 1, "data_location": 1, "external_data": place}
    write("m/net.onnx", onnx_model([], {"w": tensor}))
    write("m/w.index.json", json.dumps({"weight_map": {"w": name}}))
    for model in ("net.onnx", "w.index.json"):
        result = run("inspect-tensor", f"{server.url}/m/{model}", "--stats")
        assert (result.status, "lies outside the model's folder" in result.err) == (2, True)
    assert [request.path for request in server.requests + other.requests if "w.data" in request.path] == []


@pytest.mark.parametrize("name", ["%2e%2e/w.safetensors", "w.safetensors?x=1", "w.safetensors#x"])
def test_a_name_in_a_model_is_no_part_of_a_url(server, write, name):
    for place in ("w.safetensors", "m/w.safetensors"):
        write(place, safetensors_file({"w": normal(4)}))
    write("m/w.index.json", json.dumps({"weight_map": {"w": name}}))
    assert run("inspect-tensor", f"{server.url}/m/w.index.json", "--stats").status == 2
    assert f"/m/{name}" in [request.path for request in server.requests]


def test_a_link_on_an_index_page_does_not_lead_elsewhere(server, other, write):
    write("w.safetensors", safetensors_file({"w": normal(4)}))
    page = f'<a href="{other.url}/w.safetensors"></a><a href="../w.safetensors"></a><a href="/w.safetensors"></a>'
    server.fault = lambda request: Answer(200, data=page.encode()) if request.path == "/m/" else None
    assert "no model in this folder" in run("summary", f"{server.url}/m/").err
    assert ([each.path for each in server.requests if not each.path.startswith("/m/")], other.requests) == ([], [])


@pytest.mark.parametrize("answer", [None, HANG_UP, Answer(403, data=SECRET.encode()), Answer(500), Answer(404)])
@pytest.mark.parametrize(
    "command",
    [
        "summary URL",
        "summary URL --json",
        "summary URL URL",
        "inspect-tensor URL --json",
        "inspect-tensor URL absent",
        "inspect-tensor URL --save URL",
        "match Relu URL URL --count",
        "match Tanh(Relu) URL",
        "match URL Relu",
        "match -f URL URL",
        "check URL",
        "check URL --rules URL",
        "diff-const URL URL --map URL",
        "diff-const URL URL --lora URL",
        "diff URL URL",
        "show URL absent",
        "readers URL",
        "readers URL URL",
        "URL",
    ],
)
def test_no_secret_is_printed(server, write, command, answer):
    write("net.onnx", (EXAMPLES / "net.onnx").read_bytes())
    server.fault = lambda request: answer
    url = server.url.replace("://", f"://me:{SECRET}@") + f"/net.onnx?signature={SECRET}"
    result = run(*(url if word == "URL" else word for word in command.split()))
    assert result.out + result.err
    assert SECRET not in result.out + result.err


def test_credentials_go_with_each_file_of_the_folder(server, write):
    folder = write_shards(write, "m")
    login = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()

    def only_with_both(request):
        is_allowed = (request.headers.get("authorization"), request.query) == (login, "signature=1")
        return None if is_allowed else Answer(401)

    server.fault = only_with_both
    url = server.url.replace("://", f"://me:{SECRET}@") + "/m/?signature=1"
    assert run("diff-const", url, folder).status == 0


def test_a_password_does_not_follow_a_redirect_and_an_expired_link_is_renewed(server, other, write):
    path = write("w.safetensors", safetensors_file({"w": counting(3 << 20)}))
    server.fault = lambda request: Answer(302, {"Location": f"{other.url}{request.path}?link={request.number}"})
    other.fault = lambda request: Answer(403) if request.query == "link=1" and request.start else None
    assert run("diff-const", server.url.replace("://", f"://me:{SECRET}@") + "/w.safetensors", path).status == 0
    assert "authorization" in server.requests[0].headers
    assert {"authorization" in request.headers for request in other.requests} == {False}


def test_a_proxy_is_used(server, write, monkeypatch):
    """The server stands in for the proxy, and is asked for the whole URL."""
    write("w.safetensors", safetensors_file({"w": normal(4)}))
    monkeypatch.setenv("http_proxy", server.url)
    assert run("summary", "http://models.invalid/w.safetensors").status == 0
    assert server.requests[0].headers["host"] == "models.invalid"
