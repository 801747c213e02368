"""Telling a model's folder which tensors come next, so that a remote one can fetch them meanwhile."""

from __future__ import annotations

from collections.abc import Iterable

from mltool.arrays.tensor import Tensor
from mltool.model.model import Model


def will_read(model: Model, tensors: Iterable[Tensor], count: int | None = None) -> None:
    """The first `count` values of each, or all. It changes no answer, and costs nothing for local files."""
    model.folder.will_read(extent for tensor in tensors for extent in tensor.extents(count))
