"""A Paddle model: its program, and the parameters beside it."""

from __future__ import annotations

from mltool.errors import ModelError
from mltool.formats.origin import Origin
from mltool.formats.paddle.parameters import Parameters
from mltool.formats.paddle.pir import read_pir
from mltool.formats.paddle.program_desc import read_program_desc
from mltool.formats.paddle.semantics import PaddleSemantics
from mltool.model.model import LostWeights, Model


def read(origin: Origin) -> Model:
    program = read_pir(origin) if origin.sample.is_json else read_program_desc(origin)
    stored = {name: declared for block in program.blocks for name, declared in block.stored_variables().items()}
    parameters = Parameters(origin, stored)
    for block in program.blocks:
        block.parameters = parameters
    lost = None
    if stored and not parameters.found:
        lost = LostWeights(parameters.fault)
    return Model(
        origin.path,
        origin.folder,
        "paddle",
        program.blocks,
        producer=program.producer,
        stated=program.metadata,
        semantics=PaddleSemantics(),
        lost=lost,
    )


def program_of(parameters: Origin) -> str | None:
    """The program that a file of parameters belongs to."""
    if not parameters.name.endswith(".pdiparams"):
        return next(filter(parameters.folder.exists, ("__model__", "__model__.json", "model")), None)
    stem = parameters.name.removesuffix(".pdiparams")
    programs = [f"{stem}.pdmodel", f"{stem}.json"]
    for program in filter(parameters.folder.exists, programs):
        return program
    raise ModelError(f"it holds Paddle parameters, whose names are in {' or '.join(programs)}, which is missing")
