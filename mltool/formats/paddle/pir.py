"""PIR, the JSON form of a program. Its values are numbered, and each is produced once."""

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
    program, metadata = _Program(), Metadata()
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
        for region in holder.get("regions", ()) if depth else holder["regions"]:
            for entry in region["blocks"]:
                block = Block(str(entry.get("#", name)) if depth else name, outer, "pd_op.")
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
        is_parameter = op["#"] == "p"
        dialect, _, short_name = op["#"].partition(".")
        kind = "builtin.parameter" if is_parameter else f"{_DIALECTS.get(dialect, dialect)}.{short_name}"
        results = [op["O"]] if is_parameter else op.get("O", [])
        attributes = {"parameter_name": op["A"][3]} if is_parameter else _attributes(op.get("A", ()))
        inputs = [self._input(block, operand["%"]) for operand in op.get("I", ())]
        node_kind: Kind = "op" if not is_parameter else "constant" if _is_saved(op) else "input"
        if kind in ("pd_op.data", "pd_op.feed"):
            node_kind = "constant" if _attributes(op.get("OA", ())).get("persistable") == (True,) else "input"
        own_name = (
            attributes.get("parameter_name" if is_parameter else "name")
            if node_kind != "op" or kind == "pd_op.fetch"
            else None
        )
        if is_parameter and not isinstance(own_name, str):
            raise TypeError("a parameter has no name")
        details = Details([_type_of(result["TT"]) for result in results], attributes, inputs)
        node = block.add(str(own_name or f"#{len(block.details)}"), kind, node_kind, details)
        self._values.update({result["%"]: Value(node, slot) for slot, result in enumerate(results)})
        if kind in ("pd_op.fetch", "cf.yield", "builtin.shadow_output"):
            block.fetched += filter(None, inputs)
        if not results or kind == "pd_op.fetch" or kind.endswith("_") or "regions" in op:
            block.side_effects.append(node)
        return node

    def _input(self, block: Block, number: int) -> Value | None:
        return (self._values.get(number) or Value(block.undefined(f"%{number}"), 0)) if number else None


def _is_saved(parameter: Any) -> bool:
    """The dropout state of a recurrent layer is a parameter op too. A program that is not trainable has no flags."""
    return bool(parameter["OA"][0]) if "OA" in parameter else "__non_persistable" not in parameter["A"][3]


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
    if stored.get("#") in ("0.a_f32", "0.a_f64"):
        number = float(stored["VD"] if "VD" in stored else stored["D"])
        return Float32(number) if stored["#"] == "0.a_f32" else number
    return _attribute(stored["D"], depth + 1) if "D" in stored else undecoded([json.dumps(stored).encode()])
