"""The rule `type-mismatch`: ONNX types that contradict their ops."""

from __future__ import annotations

from collections.abc import Iterator

from mltool.arrays import dtypes
from mltool.checks.findings import Finding
from mltool.model.graph import Node, Value
from mltool.model.model import Model

_OF_ONE_TYPE = (
    "Add Sub Mul Div Mod MatMul Gemm Conv ConvTranspose Concat Sum Mean Min Max Clip PRelu Einsum And Or Xor Range "
    "InstanceNormalization"
)
_LIKE_THE_FIRST = (
    "Identity Reshape Transpose Squeeze Unsqueeze Flatten Expand Tile Slice Split Gather GatherND GatherElements Pad "
    "Resize Pow Neg Abs Sqrt Exp Log Sin Cos Erf Relu LeakyRelu Sigmoid HardSigmoid HardSwish Tanh Gelu Softmax "
    "LogSoftmax MaxPool AveragePool GlobalAveragePool ReduceMean ReduceSum ReduceMax ReduceMin BatchNormalization "
    "Dropout CumSum Trilu"
)
# The inputs that have the type of the first output, in every opset.
_LIKE_THE_RESULT = {
    **dict.fromkeys(_OF_ONE_TYPE.split(), slice(None)),
    **dict.fromkeys(_LIKE_THE_FIRST.split(), slice(1)),
    "Where": slice(1, None),
}
_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
# The inputs that have the same type as each other.
_ALIKE = _LIKE_THE_RESULT | dict.fromkeys(_COMPARISONS, slice(None))
# The ops whose result has a fixed type.
_RESULTS = {
    **dict.fromkeys((*_COMPARISONS, "Not", "IsNaN", "IsInf"), dtypes.BOOL),
    **dict.fromkeys(("Shape", "Size", "ArgMax", "ArgMin", "NonZero"), dtypes.INT64),
}


def type_findings(model: Model) -> Iterator[Finding]:
    if model.format != "onnx":
        return
    causes = [(node, cause) for node in model.nodes if (cause := _contradiction(node))]
    for node, cause in causes:
        yield Finding(model.path, "type-mismatch", "error", node.name, cause, cause)
    if causes or model.find_type_fault is None:
        return
    if fault := model.find_type_fault():
        yield Finding(model.path, "type-mismatch", "error", None, f"onnx refuses its types: {fault}")


def _contradiction(node: Node) -> str | None:
    if node.constant:
        recorded = node.graph.declaration_of(node, 0).dtype
        if recorded and node.constant.dtype in dtypes.BY_NAME and recorded != node.constant.dtype:
            return f"holds {node.constant.dtype}, but is recorded as {recorded}"
        return None
    if node.op != "Cast" and node.op not in _RESULTS and node.op not in _LIKE_THE_RESULT:
        return None
    alike = node.inputs[_ALIKE.get(node.op, slice(0))]
    given = list(dict.fromkeys(value.dtype for value in alike if value and value.dtype))
    if len(given) > 1:
        return f"{node.op} takes inputs of one type, but gets {given[0]} and {given[1]}"
    gives: object = None
    if node.op == "Cast":
        gives = node.attributes.get("to")
    elif node.op in _RESULTS:
        gives = _RESULTS[node.op]
    elif given:
        gives = given[0]
    recorded = Value(node, 0).dtype
    if recorded and gives in dtypes.BY_NAME and recorded != gives:
        return f"{node.op} gives {gives}, but its result is recorded as {recorded}"
    return None
