"""Tests that have a meaning on only one kind of system."""

import sys

import pytest

IS_WINDOWS = sys.platform == "win32"


def posix_only(needs):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"needs {needs}")


windows_only = pytest.mark.skipif(not IS_WINDOWS, reason="needs Windows")
needs_bash = posix_only("bash")
needs_links = posix_only("symbolic links, which take a privilege on Windows, and which Wine cannot make")
