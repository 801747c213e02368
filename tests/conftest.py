import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from mltool.arrays import streaming
from mltool.compare.elements import pieces

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

pytest_plugins = ["pytester"]


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("MLTOOL_TRACEBACK", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def chunk_size(monkeypatch):
    def choose(elements):
        monkeypatch.setattr(streaming, "CHUNK", elements)
        monkeypatch.setattr(pieces, "TILE", 4 * elements)

    return choose
