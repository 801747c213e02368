import importlib.util

import pytest

from tests.remote.server import Server

if not all(map(importlib.util.find_spec, ["fsspec", "huggingface_hub", "requests"])):
    collect_ignore_glob = ["test_*.py"]  # They need the extra `remote`.


@pytest.fixture(autouse=True)
def on_this_machine(monkeypatch, tmp_path):
    """No proxy, no credentials of whoever runs the tests, and no long pauses."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setattr("mltool.files.remote.retries.FIRST_PAUSE", 0.001)


@pytest.fixture
def server(tmp_path):
    """It serves what the `write` fixture writes."""
    with Server(tmp_path) as started:
        yield started
