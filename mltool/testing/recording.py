"""A place for code under test to leave evidence of which path ran, and of what it computed."""

from __future__ import annotations

import os
import threading
from typing import Any

from mltool.errors import OptionError
from mltool.support.regex import full_matcher


class ValueRecorder:
    """Ignores everything until it is enabled, so calls to it can stay in production code. Safe across threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._enabled = False
        self._values: dict[str, Any] = {}

    def enable(self) -> None:
        self._enabled = True

    def disable(self) -> None:
        self._enabled = False

    def add(self, label: str, value: object) -> None:
        """Keep the first value of a label: a string that is not empty, or an array, which is copied."""
        if not self._enabled:
            return
        if isinstance(value, str) and not value:
            raise OptionError(f"the value of {label} is empty, and so could not be told from none")
        if not isinstance(value, str):
            from mltool.arrays.tensor import tensor_of

            value = tensor_of(label, value).numpy()
        with self._lock:
            self._values.setdefault(label, value)

    def get(self, label: str) -> Any:
        """The value, or "" if there is none or the recorder is off."""
        value: Any = ""
        with self._lock:
            if self._enabled:
                value = self._values.get(label, "")
        if isinstance(value, str):
            return value
        return value.copy()

    def clear(self, pattern: str = "") -> None:
        """Drop the labels that the RE2 pattern matches in full, or all."""
        if not pattern:
            with self._lock:
                self._values = {}
            return
        matches = full_matcher(pattern)
        with self._lock:
            self._values = {label: value for label, value in self._values.items() if not matches(label)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the arrays as .npz, so that diff-const can compare two runs."""
        from mltool.arrays.tensor import tensor_of
        from mltool.formats.saving import save

        with self._lock:
            arrays = [tensor_of(label, value) for label, value in self._values.items() if not isinstance(value, str)]
        save(os.fspath(path), arrays)


recorder = ValueRecorder()
