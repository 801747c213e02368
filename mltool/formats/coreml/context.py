"""What the readers of one file share."""

from __future__ import annotations

from dataclasses import dataclass, field

from mltool.formats.coreml.blobs import BlobFiles
from mltool.formats.coreml.graphs import Block
from mltool.formats.protobuf.document import Document
from mltool.model.metadata import Metadata, Signature


@dataclass
class Context:
    """The file, and the parts of its model that have been found so far."""

    document: Document
    blobs: BlobFiles
    metadata: Metadata
    blocks: list[Block] = field(default_factory=list)
    signatures: list[Signature] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def new_block(self, name: str, outer: Block | None = None) -> Block:
        self.blocks.append(Block(name, outer))
        return self.blocks[-1]
