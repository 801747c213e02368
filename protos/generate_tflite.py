"""Write the table of TFLite's op names and option fields from the installed schema: python protos/generate_tflite.py"""

import inspect
import json
import re
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

TARGET = Path(__file__).parent.parent / "mltool" / "formats" / "tflite" / "schema.json"

STRUCT_CODES = {
    "Bool": "?",
    "Int8": "b",
    "Uint8": "B",
    "Int32": "i",
    "Uint32": "I",
    "Int64": "q",
    "Uint64": "Q",
    "Float32": "f",
}
# The generated Python does not say which enum a field has.
ENUMS = {
    "padding": "Padding",
    "fused_activation_function": "ActivationFunctionType",
    "type": "LSHProjectionType",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    "kernel_type": "LSTMKernelType",
    "combiner": "CombinerType",
    "mode": "MirrorPadMode",
    "comparison_direction": "StablehloComparisonDirection",
    "compare_type": "StablehloComparisonType",
    "precision_config": "StablehloPrecisionConfig",
    "algorithm": "RngAlgorithm",
    "reduce_function": "ReduceWindowFunction",
    "composite_attributes_format": "CustomOptionsFormat",
    **dict.fromkeys(("quantized_bias_type", "in_data_type", "out_data_type", "output_type"), "TensorType"),
    **dict.fromkeys(("out_type", "idx_out_type", "key_dtype", "value_dtype"), "TensorType"),
}


def members(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


def field_row(table: str, field: str) -> list[object]:
    """The name, slot, kind, default and enum of one field."""
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", field).lower()
    writer = inspect.getsource(getattr(schema, f"{table}Add{field}"))
    stored, slot, default = re.search(r"Prepend(\w+)Slot\((\d+), .*, ([^,]+)\)", writer).groups()
    if stored in STRUCT_CODES:
        kind = STRUCT_CODES[stored]
        return [
            name,
            int(slot),
            kind,
            {"?": lambda text: bool(int(text)), "f": float}.get(kind, int)(default),
            ENUMS.get(name),
        ]
    reader = inspect.getsource(getattr(getattr(schema, table), field))
    if "_tab.String(" in reader:
        return [name, int(slot), "text", None, None]
    item = re.search(r"_tab\.Get\(flatbuffers\.number_types\.(\w+)Flags", reader)[1]
    kind = "blob" if item == "Uint8" else f"[{STRUCT_CODES[item]}]"
    return [name, int(slot), kind, None, ENUMS.get(name) if item == "Uint32" else None]


def option_tables(union: type) -> dict[int, list[list[object]]]:
    fields = {
        tag: [name.removeprefix(f"{table}Add") for name in vars(schema) if name.startswith(f"{table}Add")]
        for tag, table in members(union).items()
    }
    return {tag: [field_row(members(union)[tag], name) for name in names] for tag, names in fields.items() if names}


def generated() -> str:
    ops = members(schema.BuiltinOperator)
    sections = {
        "enums": {name: members(getattr(schema, name)) for name in sorted(set(ENUMS.values()))},
        "options": option_tables(schema.BuiltinOptions),
        "options_2": option_tables(schema.BuiltinOptions2),
    }
    parts = [f'"ops": {json.dumps([ops[code] for code in range(len(ops))])}']
    for title, rows in sections.items():
        parts.append(
            f'"{title}": {{\n' + ",\n".join(f'  "{key}": {json.dumps(row)}' for key, row in rows.items()) + "\n}"
        )
    return "{\n" + ",\n".join(parts) + "\n}\n"


if __name__ == "__main__":
    TARGET.write_text(generated(), encoding="utf-8")
