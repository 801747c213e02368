"""Write the table of TensorFlow's ops from the installed definitions: python -m protos.generate_tensorflow

An op's row is [inputs, outputs, defaults]. An argument is [name, type] or, if it repeats, [name, type, count]. A type
is a code or the attribute that holds it; a count is the attribute that holds a number, or that lists the types.
"""

from pathlib import Path

import numpy as np
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session

from protos.tables import as_lines

TARGET = Path(__file__).parent.parent / "mltool" / "formats" / "tensorflow" / "ops.json"


def argument(definition: object) -> list[object]:
    count = definition.number_attr or definition.type_list_attr
    row = [definition.name, definition.type or definition.type_attr or definition.type_list_attr]
    return [*row, count] if count else row


def item(kind: str, value: object) -> object:
    match kind:
        case "s":
            return value.decode()
        case "f":
            return float(str(np.float32(value)))
        case "type":
            return {"type": value}
        case "shape":
            return {"shape": None if value.unknown_rank else [dim.size for dim in value.dim]}
        case "func":
            return value.name
        case "tensor":
            return {"tensor": value.SerializeToString(deterministic=True).hex()}
    return value


def default(message: object) -> object:
    kind = message.WhichOneof("value")
    if kind == "list":
        return [item(field.name, each) for field, items in message.list.ListFields() for each in items]
    return item(kind, getattr(message, kind))


def generated() -> str:
    definitions = op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList()))
    rows = {
        op.name: [
            [argument(each) for each in op.input_arg],
            [argument(each) for each in op.output_arg],
            {each.name: default(each.default_value) for each in op.attr if each.HasField("default_value")},
        ]
        for op in definitions.op
    }
    return as_lines(rows)


if __name__ == "__main__":
    TARGET.write_text(generated(), encoding="utf-8")
