"""A Paddle model: its program, and the parameters beside it."""

from __future__ import annotations

from mltool.formats.detection import Sample
from mltool.formats.origin import Origin
from mltool.formats.paddle.parameters import Parameters
from mltool.formats.paddle.pir import read_pir
from mltool.formats.paddle.program_desc import read_program_desc
from mltool.model.model import Model


def read(model: Model, origin: Origin) -> None:
    is_json = Sample(origin.source).is_json_with(b"")
    blocks = read_pir(model, origin) if is_json else read_program_desc(model, origin)
    stored = {node.name: block.type_of(node, 0) for block in blocks for node in block.nodes if node.role == "constant"}
    parameters = Parameters(model, origin, stored)
    for block in blocks:
        block.parameters = parameters
