"""Write the table of ONNX's and onnxruntime's ops from the installed schemas: python -m protos.generate_onnx

An op's row lists the versions in which it changed: [first opset, inputs, outputs, attributes]. A name that ends in *
stands for all further positions. An attribute has its default, or null.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.capi import _pybind_state as runtime

from protos.tables import as_lines

TARGET = Path(__file__).parent.parent / "mltool" / "formats" / "onnx" / "ops.json"


def plain(value: object) -> object:
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode()
    return float(str(np.float32(value))) if isinstance(value, float) else value


def default_of(attribute: object) -> object:
    # onnxruntime's bindings give the serialized message.
    message = onnx.AttributeProto.FromString(attribute._default_value)
    return plain(onnx.helper.get_attribute_value(message)) if message.type else None


def names(parameters: list[object]) -> list[str]:
    return [each.name + "*" * (each.option.name == "Variadic") for each in parameters]


def generated() -> str:
    versions = defaultdict(dict)
    # Where both have a version of an op, ONNX's own comes last and wins.
    for schema in (*runtime.get_all_operator_schema(), *onnx.defs.get_all_schemas_with_history()):
        op = f"{schema.domain}.{schema.name}".removeprefix(".")
        attributes = {name: default_of(schema.attributes[name]) for name in sorted(schema.attributes)}
        versions[op][schema.since_version] = [names(schema.inputs), names(schema.outputs), attributes]
    rows = defaultdict(list)
    for op, by_opset in versions.items():
        for opset, facts in sorted(by_opset.items()):
            if not rows[op] or rows[op][-1][1:] != facts:
                rows[op].append([opset, *facts])
    return as_lines(rows)


if __name__ == "__main__":
    TARGET.write_text(generated(), encoding="utf-8")
