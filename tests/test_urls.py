"""What holds for URLs without the extra `remote`."""

import subprocess
import sys

import pytest

from mltool.files import urls
from tests.commands import EXAMPLES, run


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("https://me:secret@example.com/w.gguf?token=secret", "https://***@example.com/w.gguf?..."),
        ("https://me:sec@ret@example.com/a@b/w.gguf", "https://***@example.com/a@b/w.gguf"),
        ("https://me:sec?ret@example.com/w.gguf", "https://***"),
        ("https://example.com?user=a@b&token=secret", "https://***"),
        ("https://me:se/cr/et@example.com/a@b/w.gguf", "https://***@example.com/a@b/w.gguf"),
        ("https://example.com:8080/a@b/w.gguf", "https://example.com:8080/a@b/w.gguf"),
        ("https://[::1]/a@b/w.gguf", "https://[::1]/a@b/w.gguf"),
        ("https://example.com/w.gguf#token=secret", "https://example.com/w.gguf#..."),
        ("hf://org/model@v1/w.gguf", "hf://org/model@v1/w.gguf"),
        ("C://models/what?.gguf", "C://models/what?.gguf"),
        ("me@home/what?.gguf", "me@home/what?.gguf"),
    ],
)
def test_a_url_is_shown_without_its_secrets(path, shown):
    assert urls.shown(path) == shown
    assert urls.without_secrets(f"cannot read {path}: no") == f"cannot read {shown}: no"
    assert urls.without_secrets(f"cannot read {shown}: no") == f"cannot read {shown}: no"


def test_a_run_on_local_files_imports_nothing_for_the_network():
    arguments = ["diff-const", str(EXAMPLES / "net.safetensors"), str(EXAMPLES / "net.onnx"), "--allow-converted", "-q"]
    script = f"import sys; from mltool.cli.app import run; assert run({arguments}) == 0; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert modules & {"mltool.files.remote", "fsspec", "requests", "huggingface_hub", "ssl", "http.client"} == set()


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    monkeypatch.delitem(sys.modules, "mltool.files.remote.buckets", raising=False)
    monkeypatch.delattr("mltool.files.remote.buckets", raising=False)
    result = run("summary", "s3://models/w.gguf")
    assert (result.status, "needs fsspec, which the extra `remote` installs" in result.err) == (2, True)
