"""Write the second half of coreml.proto from the installed coremltools: python protos/generate_coreml.py

Each of a NeuralNetwork's layers has a message of its own, and their fields are its attributes. Run generate.py next.
"""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from coremltools.proto import Model_pb2
from google.protobuf.descriptor_pb2 import FieldDescriptorProto

SCHEMA = Path(__file__).parent / "coreml.proto"
MARK = "// The rest is written by generate_coreml.py.\n"
KINDS = (
    *("neuralNetwork", "neuralNetworkClassifier", "classConfidenceThresholding", "oneHotEncoder", "featureVectorizer"),
    *("scaler", "normalizer", "arrayFeatureExtractor", "nonMaximumSuppression", "identity"),
)
IN_THE_FIRST_HALF = {"WeightParams"}


def name_of(descriptor) -> str:
    return descriptor.full_name.removeprefix(f"{descriptor.file.package}.").replace(".", "_")


def field_text(field) -> str:
    if field.message_type:
        kind = name_of(field.message_type)
    elif field.enum_type:
        kind = f"{name_of(field.enum_type)}.Code"
    else:
        kind = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    is_repeated = field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED
    return f"{'repeated ' * is_repeated}{kind} {field.name} = {field.number};"


def message_lines(message) -> Iterator[str]:
    for oneof, fields in groupby(message.fields, lambda field: field.containing_oneof):
        lines = list(map(field_text, fields))
        yield from [f"oneof {oneof.name} {{", *(f"  {line}" for line in lines), "}"] if oneof else lines


def definitions(roots: list) -> dict[str, str]:
    """Of these messages and all that they use. An enum is wrapped, since its values share the scope around it."""
    found, pending = {}, list(roots)
    while pending:
        message = pending.pop()
        name = name_of(message)
        if name in found or name in IN_THE_FIRST_HALF:
            continue
        body = "".join(f"\n  {line}" for line in message_lines(message))
        found[name] = f"message {name} {{{body}\n}}" if body else f"message {name} {{}}"
        pending += [field.message_type for field in message.fields if field.message_type]
        for enum in (field.enum_type for field in message.fields if field.enum_type):
            values = " ".join(f"{value.name} = {value.number};" for value in enum.values)
            found[name_of(enum)] = f"message {name_of(enum)} {{ enum Code {{ {values} }} }}"
    return found


if __name__ == "__main__":
    roots = [Model_pb2.Model.DESCRIPTOR.fields_by_name[kind].message_type for kind in KINDS]
    roots.append(Model_pb2.FeatureDescription.DESCRIPTOR.fields_by_name["type"].message_type)
    generated = "".join(f"{text}\n" for _, text in sorted(definitions(roots).items()))
    SCHEMA.write_text(f"{SCHEMA.read_text().partition(MARK)[0]}{MARK}\n{generated}")
