"""A model that is split over several files. Each is a whole GGUF, and the first has the model's metadata."""

from __future__ import annotations

from mltool.errors import ModelError
from mltool.formats.gguf.file import GgufFile
from mltool.formats.gguf.part_names import part_names
from mltool.formats.origin import Origin
from mltool.support.wording import listed

_NUMBER, _COUNT, _TENSOR_COUNT = SPLIT_KEYS = ("split.no", "split.count", "split.tensors.count")


def stated_part_count(file: GgufFile) -> int:
    count = file.stated.get(_COUNT)
    if not isinstance(count, int):
        return 1
    return max(count, 1)  # llama-gguf-split --merge leaves a count of 0.


def files_of_model(origin: Origin) -> list[GgufFile]:
    """All parts in order. Only the given file, if that is the whole model or its name does not lead to the others."""
    names = part_names(origin.name)
    if len(names) < 2:
        return [GgufFile(origin.source)]
    origin.source.label = origin.name  # Errors must say which of the files they are about.
    origin.folder.will_open(names)
    given = _opened(origin, origin.name)
    lost = [name for name in names if not origin.folder.exists(name)]
    if stated_part_count(given) == 1 and len(lost) == len(names) - 1:
        return [given]  # A merged model that kept the name of a part.
    _require_place(given, origin.name, names.index(origin.name), len(names))
    if lost:
        raise ModelError(f"the model is split into {len(names)} parts, but its folder lacks {listed(lost, 3)}")
    parts = {}
    for name in names:
        parts[name] = given if name == origin.name else _opened(origin, name)
    for index, (name, part) in enumerate(parts.items()):
        _require_place(part, name, index, len(names))
    _require_one_total(parts)
    _require_each_tensor_once(parts)
    return list(parts.values())


def _opened(origin: Origin, name: str) -> GgufFile:
    try:
        source = origin.folder.open(name)
        if source.peek(0, 4) != b"GGUF":
            raise ModelError("it is no GGUF file; did its download fail?")
        return GgufFile(source)
    except ModelError as error:
        if name in error.cause:
            raise
        raise ModelError(f"{name}: {error.cause}") from None


def _require_place(part: GgufFile, name: str, index: int, count: int) -> None:
    """The header must say what the file's name says."""
    stated_index = part.stated.get(_NUMBER)
    stated_count = stated_part_count(part)
    if (stated_index, stated_count) == (index, count):
        return
    found = "no part of a split model"
    if isinstance(stated_index, int) and stated_count > 1:
        found = f"part {stated_index + 1} of {stated_count}"
    raise ModelError(f"{name} should be part {index + 1} of {count}, but its header says that it is {found}")


def _require_one_total(parts: dict[str, GgufFile]) -> None:
    """Each part states how many tensors the whole model has. That is all that ties it to its model."""
    held = sum(len(part.listings) for part in parts.values())
    totals = {name: part.stated[_TENSOR_COUNT] for name, part in parts.items() if _TENSOR_COUNT in part.stated}
    if all(total == held for total in totals.values()):
        return
    stated = list(totals.values())
    # The part to blame is one that disagrees with the tensors that are there, or else with most of the others.
    usual = held if held in stated else max(stated, key=stated.count)
    for name, total in totals.items():
        if total != usual:
            raise ModelError(f"{name} is a part of a model of {total} tensors, but other parts say {usual}")
    shares = [f"{len(part.listings)} in {name}" for name, part in parts.items()]
    raise ModelError(f"its parts should hold {usual} tensors, but hold {held}: {listed(shares)}")


def _require_each_tensor_once(parts: dict[str, GgufFile]) -> None:
    holders: dict[str, str] = {}
    for name, part in parts.items():
        for listing in part.listings:
            holder = holders.setdefault(listing.name, name)
            if holder != name:
                raise ModelError(f"{holder} and {name} both hold {listing.name}, so they are not parts of one split")
