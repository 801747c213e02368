"""The calls with which torch would rebuild a tensor, each read as a description of where the values are."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

from mltool.arrays import dtypes
from mltool.arrays.boxes import Strides
from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import Scales
from mltool.arrays.storage import Mapped, Storage, Unreadable
from mltool.arrays.tensor import Tensor, absent_tensor, stored_tensor, tensor_of
from mltool.errors import ModelError
from mltool.formats.pytorch import sparse
from mltool.formats.pytorch.containers import Saved
from mltool.formats.pytorch.inert import Call, Name, fields_of, integers
from mltool.formats.pytorch.storages import StorageReference
from mltool.formats.pytorch.views import view_of
from mltool.support.lazy import np

_PER_CHANNEL = ("torch.per_channel_affine", "torch.per_channel_affine_float_qparams")
_MALFORMED = "its arguments are not those that torch writes"


@dataclass(frozen=True)
class Rebuilt:
    """An array that a pickle describes. Two with equal identities are one tensor under two names: a tie."""

    tensor: Tensor  # It has no name yet.
    identity: Hashable
    scales: Scales | None = None


class Rebuilder:
    """Recognises the tensors among the values of one file. `_REBUILDERS` gives the method for each torch function."""

    def __init__(self, saved: Saved) -> None:
        self._inner_files = saved.inner_files

    def rebuild(self, value: Any) -> Rebuilt | None:
        """None if it is no tensor. One that is malformed is listed, and fails when it is read."""
        if reference := self._storage(value):
            return self._view(reference, reference.dtype, 0, (reference.count,), (1,))
        if not isinstance(value, Call) or value.name not in _REBUILDERS:
            return None
        try:
            return _REBUILDERS[value.name](self, value)
        except ModelError as error:
            return Rebuilt(absent_tensor("", f"{value.name}: {error.cause}"), value)

    def _storage(self, value: Any) -> StorageReference | None:
        if isinstance(value, Call):
            value = self._inner_files.get(value)
        if isinstance(value, StorageReference):
            return value
        return None

    def _view(self, storage: Any, dtype: DType | None, offset: Any, sizes: Any, steps: Any) -> Rebuilt:
        reference = self._storage(storage)
        shape, strides = integers(sizes), integers(steps)
        if reference is None or shape is None or strides is None or type(offset) is not int:
            raise ModelError(_MALFORMED)
        reference.storages.used.add(reference.key)
        element_type = dtype or reference.dtype
        where = Strides(shape, strides, offset)
        tensor = stored_tensor("", element_type, shape, lambda _: view_of(reference, element_type, where))
        return Rebuilt(tensor, (reference.storages, reference.key, reference.offset, element_type, where))

    def plain(self, call: Call) -> Rebuilt:
        match call.arguments:
            case (storage, offset, shape, strides, *rest):
                flags = rest[2:]  # After requires_grad and the hooks, which the oldest files lack.
                return _with_flags(self._view(storage, None, offset, shape, strides), flags)
        raise ModelError(_MALFORMED)

    def of_untyped_storage(self, call: Call) -> Rebuilt:
        match call.arguments:
            case (storage, offset, shape, strides, _, _, Name() as dtype, *flags):
                return _with_flags(self._view(storage, _dtype(dtype), offset, shape, strides), flags)
        raise ModelError(_MALFORMED)

    def quantized(self, call: Call) -> Rebuilt:
        match call.arguments:
            case (storage, offset, shape, strides, parameters, *_):
                codes = self._view(storage, None, offset, shape, strides)
                scales, identity = self._scales(parameters)
                return Rebuilt(codes.tensor, (codes.identity, identity), scales)
        raise ModelError(_MALFORMED)

    def _scales(self, parameters: Any) -> tuple[Scales, Hashable]:
        """With their part of the tensor's identity."""
        match parameters:
            case (Name(text="torch.per_tensor_affine"), float(scale), int(zero_point)) if abs(zero_point) < 1 << 63:
                return Scales(tensor_of("scale", scale), tensor_of("zero_point", zero_point)), (scale, zero_point)
            case (Name(text=scheme), scale, zero_point, int(axis)) if scheme in _PER_CHANNEL:
                scales, zero_points = self._part(scale), self._part(zero_point)
                identity = (scales.identity, zero_points.identity, axis)
                return Scales(scales.tensor, zero_points.tensor, axis), identity
        raise ModelError("its scheme of quantization is not one that mltool knows")

    def _part(self, value: Any) -> Rebuilt:
        """A tensor that another is made of. It is always a plain one, so this does not recurse."""
        if isinstance(value, Call) and _REBUILDERS.get(value.name) in (Rebuilder.plain, Rebuilder.of_untyped_storage):
            return _REBUILDERS[value.name](self, value)
        raise ModelError(_MALFORMED)

    def sparse(self, call: Call) -> Rebuilt:
        match call.arguments:
            case (Call(arguments=(str(layout),)) | Name(text=layout), tuple(data)):
                return self._sparse(layout, data)
        raise ModelError(_MALFORMED)

    def _sparse(self, layout: str, data: tuple[Any, ...]) -> Rebuilt:
        """`data` has the tensors that it is made of, and then its shape."""
        if layout == sparse.COORDINATES:
            count = 2  # Coordinates and values.
        elif layout in sparse.COMPRESSED:
            count = 3  # Pointers, indices and values.
        else:
            raise ModelError(f"its layout {layout} is not one that mltool knows")
        if len(data) <= count:
            raise ModelError(_MALFORMED)
        shape = integers(data[count])
        if shape is None:
            raise ModelError(_MALFORMED)
        parts = [self._part(part) for part in data[:count]]
        *indices, values = (part.tensor for part in parts)
        tensor = stored_tensor("", values.dtype, shape, lambda _: sparse.sparse_storage(layout, indices, values, shape))
        return Rebuilt(tensor, (layout, shape, *(part.identity for part in parts)))

    def without_values(self, call: Call) -> Rebuilt:
        match call.arguments:
            case (Name() as dtype, sizes, *_) if (shape := integers(sizes)) is not None:
                fault = Unreadable("it was saved from the meta device, so the file has no values for it")
                return Rebuilt(stored_tensor("", _dtype(dtype), shape, lambda _: fault), call)
        raise ModelError(_MALFORMED)


_REBUILDERS: dict[str, Callable[[Rebuilder, Call], Rebuilt]] = {
    "torch._utils._rebuild_tensor": Rebuilder.plain,
    "torch._utils._rebuild_tensor_v2": Rebuilder.plain,
    "torch._utils._rebuild_tensor_v3": Rebuilder.of_untyped_storage,
    "torch._utils._rebuild_qtensor": Rebuilder.quantized,
    "torch._utils._rebuild_sparse_tensor": Rebuilder.sparse,
    "torch._utils._rebuild_meta_tensor_no_storage": Rebuilder.without_values,
}


def _dtype(name: Name) -> DType:
    """torch spells its types as numpy and ml_dtypes do."""
    dtype = dtypes.BY_NAME.get(name.text.removeprefix("torch."))
    if dtype is None or dtype.bits < 8:
        return dtypes.unknown(name.text)
    return dtype


def _with_flags(stored: Rebuilt, optional: list[Any]) -> Rebuilt:
    """torch conjugates and negates lazily, and saves a flag in place of the result."""
    if not optional:
        return stored
    flags = fields_of(optional[0])
    raised = sorted(flag for flag, value in flags.items() if value is True)
    if not raised:
        return stored
    tensor = stored.tensor
    storage: Storage = tensor.storage
    for flag in raised:
        if flag == "conj" and tensor.dtype.kind == "complex":
            storage = Mapped(storage, np.conjugate)
        elif flag == "neg" and tensor.dtype.kind in ("int", "float", "complex"):
            storage = Mapped(storage, np.negative)
        else:
            storage = Unreadable(f"it has the flag {flag}, which mltool does not know for {tensor.dtype}")
    flagged = Tensor("", tensor.dtype, tensor.shape, storage)
    return replace(stored, tensor=flagged, identity=(stored.identity, *raised))
