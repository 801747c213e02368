"""PIR, the JSON form of a program. Its values are numbered, and each is produced once.

Its keys are short:

    #    what an op, a type or an attribute is           %     the number of a value
    I    an op's inputs                                  O     its results
    A    its attributes, each a name N and a value AT    OA    the attributes of its results
    TT   the type of a value                             D     the data of a type or an attribute
"""

from __future__ import annotations

import json
from typing import Any

from mltool import limits
from mltool.arrays import dtypes
from mltool.errors import ModelError
from mltool.formats.origin import Origin, parse_json
from mltool.formats.paddle.graphs import Block, Details, Program
from mltool.model.attributes import Attribute, Float32, undecoded
from mltool.model.declarations import Declaration, shape_from
from mltool.model.graph import Graph, Kind, Node, Value
from mltool.model.metadata import Metadata

_PARAMETER = "p"  # This op has a short form, in which A and OA are plain lists.
_PARAMETER_NAME = 3  # Its place in A.
_DIALECTS = {"0": "builtin", "1": "pd_op", "2": "cf", "3": "custom_op", "4": "pd_dist"}
_DTYPES = {
    "bool": dtypes.BOOL,
    "i8": dtypes.INT8,
    "ui8": dtypes.UINT8,
    "i16": dtypes.INT16,
    "i32": dtypes.INT32,
    "i64": dtypes.INT64,
    "f16": dtypes.FLOAT16,
    "bf16": dtypes.BFLOAT16,
    "f32": dtypes.FLOAT32,
    "f64": dtypes.FLOAT64,
    "c64": dtypes.COMPLEX64,
    "c128": dtypes.COMPLEX128,
    "f8e4m3fn": dtypes.FLOAT8_E4M3FN,
    "f8e5m2": dtypes.FLOAT8_E5M2,
}


def read_pir(origin: Origin) -> Program:
    document = parse_json(origin.text(), "the program")
    program = _Program()
    metadata = Metadata()
    try:
        if document["base_code"]["magic"] != "pir":
            raise ModelError("its base_code does not say pir, so it is no Paddle program")
        producer = f"Paddle, PIR version {int(document['base_code']['version'])}"
        metadata.add_tree("base_code", document["base_code"])
        program.add_regions(document["program"], "main", None, 0)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise ModelError(f"it is not laid out as a Paddle program is ({type(error).__name__}: {error})") from None
    return Program(program.blocks, producer, metadata)


class _Program:
    """The blocks that have been read so far, and their values by number."""

    def __init__(self) -> None:
        self._values: dict[int, Value] = {}
        self.blocks: list[Block] = []

    def add_regions(self, holder: Any, name: str, outer: Block | None, depth: int) -> list[Graph]:
        """Returns the holder's own blocks."""
        if depth > limits.NESTING:
            raise ModelError(f"its blocks are nested more than {limits.NESTING} deep")
        held: list[Graph] = []
        regions = holder.get("regions", ()) if depth else holder["regions"]  # The program itself must have some.
        for region in regions:
            for entry in region["blocks"]:
                block_name = str(entry.get("#", name)) if depth else name
                block = Block(block_name, outer, "pd_op.")
                self.blocks.append(block)
                held.append(block)
                for argument in entry["args"]:
                    node = block.add(f"#{len(block.details)}", None, "input", Details([_type_of(argument["TT"])]))
                    self._values[argument["#"]] = Value(node, 0)
                for op in entry["ops"]:
                    node = self._add_op(block, op)
                    if inner := self.add_regions(op, node.name, block, depth + 1):
                        block.details[node.row].blocks["regions"] = inner
        return held

    def _add_op(self, block: Block, op: Any) -> Node:
        if op["#"] == _PARAMETER:
            op_name = "builtin.parameter"
            results = [op["O"]]
            attributes = {"parameter_name": op["A"][_PARAMETER_NAME]}
        else:
            dialect, _, short_name = op["#"].partition(".")
            op_name = f"{_DIALECTS.get(dialect, dialect)}.{short_name}"
            results = op.get("O", [])
            attributes = _attributes(op.get("A", ()))
        inputs = [self._input(block, operand["%"]) for operand in op.get("I", ())]
        kind = _kind_of(op, op_name)
        own_name = None
        if op["#"] == _PARAMETER:
            own_name = attributes["parameter_name"]
            if not isinstance(own_name, str):
                raise TypeError("a parameter has no name")
        elif kind != "op" or op_name == "pd_op.fetch":
            own_name = attributes.get("name")
        details = Details([_type_of(result["TT"]) for result in results], attributes, inputs)
        node = block.add(str(own_name or f"#{len(block.details)}"), op_name, kind, details)
        self._values.update({result["%"]: Value(node, slot) for slot, result in enumerate(results)})
        if op_name in ("pd_op.fetch", "cf.yield", "builtin.shadow_output"):
            block.fetched += filter(None, inputs)
        is_in_place = op_name.endswith("_")
        if not results or op_name == "pd_op.fetch" or is_in_place or "regions" in op:
            block.side_effects.append(node)
        return node

    def _input(self, block: Block, number: int) -> Value | None:
        if not number:
            return None  # An optional input that was left out.
        return self._values.get(number) or Value(block.undefined(f"%{number}"), 0)


def _kind_of(op: Any, op_name: str) -> Kind:
    if op["#"] == _PARAMETER:
        is_stored = _is_saved(op)
    elif op_name in ("pd_op.data", "pd_op.feed"):
        is_stored = _attributes(op.get("OA", ())).get("persistable") == (True,)
    else:
        return "op"
    if is_stored:
        return "constant"
    return "input"


def _is_saved(parameter: Any) -> bool:
    """The dropout state of a recurrent layer is a parameter op too. A program that is not trainable has no flags."""
    if "OA" in parameter:
        return bool(parameter["OA"][0])
    return "__non_persistable" not in parameter["A"][_PARAMETER_NAME]


def _type_of(declared: Any) -> Declaration:
    if not declared or declared.get("#") != "0.t_dtensor":
        return Declaration("")
    element, sizes = declared["D"][:2]
    return Declaration("", _DTYPES.get(element["#"].removeprefix("0.t_")), shape_from(sizes))


def _attributes(entries: Any) -> dict[str, Attribute]:
    return {str(entry["N"]): _attribute(entry["AT"], 0) for entry in entries}


def _attribute(stored: Any, depth: int) -> Attribute:
    """A value in a wrapper that names its kind, or a bare part of one."""
    if depth > limits.NESTING:
        raise ModelError(f"an attribute is nested more than {limits.NESTING} deep")
    if isinstance(stored, list):
        return tuple(_attribute(item, depth + 1) for item in stored)
    if not isinstance(stored, dict):
        bare: Attribute = stored
        return bare
    if stored.get("#") == "0.a_f32":
        return Float32(_number(stored))
    if stored.get("#") == "0.a_f64":
        return _number(stored)
    if "D" in stored:
        return _attribute(stored["D"], depth + 1)
    return undecoded([json.dumps(stored).encode()])


def _number(stored: Any) -> float:
    if "VD" in stored:  # NaN or an infinity, which JSON can hold only as text.
        return float(stored["VD"])
    return float(stored["D"])
