"""Input pipelines: each root reader, with the readers that decorate it."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from mltool.model.declarations import PipelineStage
from mltool.model.model import Model

_INHERITED = ("shapes", "dtypes", "need_check_feed")


@dataclass(frozen=True)
class ReaderChain:
    """A root reader and all that decorate it. The shapes, dtypes and checks are the root's."""

    root: str
    end_points: Sequence[str]  # Sorted.
    shapes: tuple[tuple[int, ...] | None, ...] | None
    dtypes: tuple[str, ...] | None
    need_check_feed: tuple[bool, ...] | None
    readers: Sequence[PipelineStage]  # The root first. Each has inherited what it does not declare.


def reader_chains(model: Model) -> list[ReaderChain]:
    chains = []
    for graph in model.graphs:
        readers = {reader.name: reader for reader in graph.readers()}
        decorators: dict[str, list[str]] = defaultdict(list)
        for reader in readers.values():
            for wrapped in reader.decorates:
                decorators[wrapped].append(reader.name)
        roots = [reader for reader in readers.values() if not any(name in readers for name in reader.decorates)]
        chains += [_chain(root, readers, decorators) for root in roots]
    return chains


def _chain(root: PipelineStage, readers: dict[str, PipelineStage], decorators: dict[str, list[str]]) -> ReaderChain:
    chain = [root]
    seen = {root.name}
    for wrapped in chain:  # It grows on the way, breadth first.
        for name in decorators[wrapped.name]:
            if name not in seen:
                seen.add(name)
                lacking = {key: getattr(wrapped, key) for key in _INHERITED if getattr(readers[name], key) is None}
                chain.append(dataclasses.replace(readers[name], **lacking))
    end_points = sorted(reader.name for reader in chain if not decorators[reader.name])
    return ReaderChain(root.name, end_points, root.shapes, root.dtypes, root.need_check_feed, chain)
