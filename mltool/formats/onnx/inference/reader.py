"""Types and shapes that an ONNX file does not record, worked out by the onnx package.

onnx is given an outline of the model, in which each large tensor is only a declaration. So weights stay in the file.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from mltool.errors import ModelError, OptionError
from mltool.formats.onnx.attributes import graphs_in
from mltool.formats.onnx.graphs import opsets_in, own_domain
from mltool.formats.onnx.inference.refinement import Refinement, onnx_errors
from mltool.formats.onnx.inference.spelling import forget_negative_sizes, respell
from mltool.formats.onnx.reader import FIRST_IR_WITH_OPSETS, model_of, parse_model
from mltool.formats.onnx.tensors import EXTERNAL, TensorReader
from mltool.formats.origin import Origin
from mltool.formats.protobuf.schema import Message
from mltool.formats.protobuf.skimmer import LARGE
from mltool.formats.signs import is_onnx_tensor
from mltool.model.model import Model
from mltool.support.wording import counted, did_you_mean, listed

_LONGEST_CAUSE = 300
# A sparse initializer is left out: onnx takes it for a type of its own, where runtimes make it dense.
_CONTRADICTED_TYPE = re.compile(r"differs from existing elem type|has inconsistent type|has unsupported type: tensor")


def read(origin: Origin, shapes: Mapping[str, Sequence[int]]) -> Model:
    try:
        import onnx
    except ImportError:
        raise OptionError(
            "inferring shapes needs the onnx package, which the extra `onnx` installs: pip install onnx"
        ) from None
    if is_onnx_tensor(origin.sample.message):
        raise ModelError("it is one tensor, and has no graph whose shapes could be inferred")
    file = parse_model(origin)
    document = file.document
    root = document.root
    if shapes:
        _fix_sizes(root.graph, shapes)
    outline = type(root)()
    outline.CopyFrom(root)
    for graph in _with_subgraphs(outline.graph):
        _declare_large_tensors(graph, TensorReader(document, origin.folder))
    _add_missing_opsets(onnx, root, outline)
    respelt = onnx.ModelProto.FromString(outline.SerializeToString())
    respell(respelt)
    serialized = respelt.SerializeToString()
    inferred, notes = _infer(onnx, serialized)
    _copy_declarations(type(root).FromString(inferred).graph, root.graph)
    if unknown := _unknown_ops(onnx, root):
        notes.append(f"onnx does not know {listed(sorted(unknown), 3)}, so shapes from there on may be missing")
    model = model_of(origin, file, notes)
    return dataclasses.replace(model, find_type_fault=partial(_type_fault, onnx, serialized))


def _add_missing_opsets(onnx: Any, model: Message, outline: Message) -> None:
    """onnx refuses a domain whose opset is not stated, as that of a lone graph is not."""
    domains = {own_domain(node.domain) for graph in _with_subgraphs(model.graph) for node in graph.node}
    for domain in sorted(domains - opsets_in(model).keys()):
        if domain != "ai.onnx":
            outline.opset_import.add(domain=domain, version=1)
        elif 0 < model.ir_version < FIRST_IR_WITH_OPSETS:
            outline.opset_import.add(version=1)
        else:
            outline.opset_import.add(version=onnx.defs.onnx_opset_version())


def _type_fault(onnx: Any, outline: bytes) -> str | None:
    """Only a contradiction counts. A type may also be missing, after an op that onnx does not know."""
    try:
        onnx.shape_inference.infer_shapes(outline, check_type=True, strict_mode=True)
    except onnx_errors(onnx) as error:
        for line in filter(_CONTRADICTED_TYPE.search, str(error).splitlines()):
            return " ".join(re.sub(r"\[\w+Error\]|Inference error\(s\):", "", line).split())[:_LONGEST_CAUSE]
    return None


def _infer(onnx: Any, outline: bytes) -> tuple[bytes, list[str]]:
    """A lenient run passes over a node that contradicts its inputs. A strict one comes first, to tell of that."""
    notes: list[str] = []
    for strict, propagates_values in ((True, True), (False, True), (False, False)):
        try:
            inferred = onnx.shape_inference.infer_shapes(outline, strict_mode=strict, data_prop=propagates_values)
        except onnx_errors(onnx) as error:
            first_line = str(error).partition("\n")[0]
            cause = " ".join(first_line.replace("[ShapeInferenceError]", "").split())[:_LONGEST_CAUSE]
            if not notes:
                notes.append(f"not all shapes could be inferred: {cause}")
        else:
            forget_negative_sizes(inferred)  # Such as that of a convolution whose input is too small.
            Refinement(onnx, inferred).run()
            return inferred.SerializeToString(), notes
    raise ModelError(f"its shapes cannot be inferred: {cause}")


def _unknown_ops(onnx: Any, model: Message) -> set[str]:
    """Those of the main graph that are neither in onnx's schemas nor functions of the model."""
    used = {(own_domain(node.domain), node.op_type) for node in model.graph.node}
    functions = {(own_domain(function.domain), function.name) for function in model.functions}
    unknown = set()
    for domain, op in used - functions:
        onnx_spelling = "" if domain == "ai.onnx" else domain
        if not onnx.defs.has(op, onnx_spelling):
            unknown.add(op)
    return unknown


def _with_subgraphs(graph: Message) -> Iterator[Message]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for inner in graphs_in(attribute):
                yield from _with_subgraphs(inner)


def _fix_sizes(graph: Message, shapes: Mapping[str, Sequence[int]]) -> None:
    """A named size is fixed in all inputs. What was recorded for other sizes no longer holds, and is dropped."""
    stored = {tensor.name for tensor in graph.initializer}
    inputs = {each.name: each.type.tensor_type for each in graph.input if each.name not in stored}
    named: dict[bytes, int] = {}
    for name, sizes in shapes.items():
        if name not in inputs:
            hint = did_you_mean(name, inputs) or f"; it has {listed([*inputs])}"
            raise ModelError(f"no input is named {name}{hint}")
        declared = inputs[name].shape.dim
        if inputs[name].HasField("shape") and len(declared) != len(sizes):
            raise ModelError(f"{name} has {counted(len(declared), 'axis', 'axes')}, but {len(sizes)} sizes are given")
        named.update((dimension.dim_param, size) for dimension, size in zip(declared, sizes, strict=False))
        inputs[name].ClearField("shape")
        inputs[name].shape.SetInParent()
        for size in sizes:
            inputs[name].shape.dim.add(dim_value=size)
    for dimension in (dimension for each in inputs.values() for dimension in each.shape.dim):
        if dimension.dim_param and dimension.dim_param in named:
            dimension.dim_value = named[dimension.dim_param]
            dimension.dim_param = b""
    for each in _with_subgraphs(graph):
        # onnx takes an optional input that has no shape for an omitted one, so initializers keep theirs.
        kept = {*inputs, *(tensor.name for tensor in each.initializer)}
        for declaration in (*each.value_info, *each.output):
            if declaration.type.HasField("tensor_type") and declaration.name not in kept:
                declaration.type.tensor_type.ClearField("shape")


def _declare_large_tensors(graph: Message, reader: TensorReader) -> None:
    """Leaves only a declaration of each initializer and Constant node whose values are not in its message."""

    def replaced(name: str, tensor: Message) -> bool:
        if not tensor.cut_key and (tensor.data_location != EXTERNAL or _load_if_small(tensor, reader)):
            return False
        shape = {"dim": [{"dim_value": size} for size in tensor.dims]}
        graph.value_info.add(name=name, type={"tensor_type": {"elem_type": tensor.data_type, "shape": shape}})
        return True

    def is_replaced_node(node: Message) -> bool:
        is_constant = node.op_type == "Constant" and len(node.output) == len(node.attribute) == 1
        return is_constant and replaced(node.output[0], node.attribute[0].t)

    initializers = [tensor for tensor in graph.initializer if not replaced(tensor.name, tensor)]
    nodes = [node for node in graph.node if not is_replaced_node(node)]
    for field, kept in (("initializer", initializers), ("node", nodes)):
        if len(kept) < len(getattr(graph, field)):
            graph.ClearField(field)
            getattr(graph, field).extend(kept)


def _load_if_small(message: Message, reader: TensorReader) -> bool:
    """Even the target shape of a Reshape may be in an external file. A small tensor is read into its message."""
    tensor = reader.dense(message, message.name)
    if tensor.storage.fault or tensor.storage.stored_bytes >= LARGE or not tensor.storage.place:
        return False
    source, offset = tensor.storage.place
    message.raw_data = source.read(offset, tensor.storage.stored_bytes)
    message.ClearField("data_location")
    message.ClearField("external_data")
    return True


def _copy_declarations(inferred: Message, graph: Message) -> None:
    """onnx makes up a name such as unk__7 for each size that it cannot tell. Those are left unknown."""
    own_names = {dimension.dim_param for each in _with_subgraphs(graph) for dimension in _dimensions(each)}
    for source, target in zip(_with_subgraphs(inferred), _with_subgraphs(graph), strict=True):
        for dimension in _dimensions(source):
            if dimension.dim_param.startswith(b"unk__") and dimension.dim_param not in own_names:
                dimension.dim_param = b""
        for field in ("input", "output", "value_info"):
            target.ClearField(field)
            getattr(target, field).extend(getattr(source, field))


def _dimensions(graph: Message) -> Iterator[Message]:
    for declaration in (*graph.input, *graph.output, *graph.value_info):
        yield from declaration.type.tensor_type.shape.dim
