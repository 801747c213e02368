"""TorchScript's code is not parsed. Its digest lets `diff` tell that two files compute different things."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from mltool import limits
from mltool.errors import ModelError
from mltool.support.wording import byte_size

if TYPE_CHECKING:
    from zipfile import ZipInfo

    from mltool.formats.archives import Archive

CODE_KEY = "__code__.sha256"


def code_digest(archive: Archive, members: Mapping[str, ZipInfo]) -> str:
    """The `.debug_pkl` files have only the places in the author's sources, and are left out."""
    import hashlib  # It loads OpenSSL, which a plain checkpoint has no need of.

    names = sorted(name for name in members if name.startswith("code/") and name.endswith(".py"))
    if sum(members[name].file_size for name in names) > limits.TEXT_BYTES:
        raise ModelError(f"its code is past the limit of {byte_size(limits.TEXT_BYTES)}")
    digest = hashlib.sha256()
    for name in names:
        source = archive.open(members[name])
        digest.update(f"{name!a} {source.size}\n".encode())
        digest.update(source.read(0, source.size))
    return digest.hexdigest()
