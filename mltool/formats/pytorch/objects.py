"""What the containers and objects of a pickle hold, under the keys that make up a name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

from mltool.formats.pytorch import numpy_arrays
from mltool.formats.pytorch.byte_strings import source_of
from mltool.formats.pytorch.inert import DICT, Call, Name, StoredBytes, StoredText, fields_of, is_mapping
from mltool.support.wording import decode

Child: TypeAlias = tuple[str, Any]

CLASS_KEY = "__class__"
_MODULE_REGISTRIES = ("_parameters", "_buffers", "_modules")
_SEQUENCES = {
    "builtins.set",
    "builtins.frozenset",
    "builtins.list",
    "builtins.tuple",
    "collections.deque",
    "torch.Size",
}
# Calls that give their first argument, or a tensor with its values.
_WRAPPERS = {
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_parameter_with_state",
    "torch._utils._rebuild_device_tensor_from_cpu_tensor",
    "torch._utils._rebuild_device_tensor_from_numpy",
    "torch._utils._rebuild_xla_tensor",
    "torch.nn.parameter.Parameter",
    "torch.jit._pickle.build_intlist",
    "torch.jit._pickle.build_doublelist",
    "torch.jit._pickle.build_boollist",
    "torch.jit._pickle.build_tensorlist",
    "torch.jit._pickle.restore_type_tag",
}
_LONGEST_KEY = 16  # Items of a tuple.


def unwrapped(call: Call) -> tuple[Any, Any] | None:
    """The value that a wrapper stands for, and the state that it gives to it."""
    match call.name, call.arguments:
        case "torch._utils._rebuild_parameter_with_state", (tensor, _, _, state):
            return tensor, state
        case "torch._tensor._rebuild_from_type_v2" | "torch._tensor._rebuild_from_type", (
            function,
            _,
            tuple(arguments),
            state,
        ):
            return Call(function, arguments), state
        case "copyreg._reconstructor", (Name() as kind, _, None):  # An instance, before protocol 2.
            return Call(kind, state=call.state), None
        case "collections.OrderedDict", (list(items),) if all(_is_pair(item) for item in items):  # From Python 2.
            return Call(DICT, state=call.state, entries=[*map(tuple, items), *call.entries]), None
        case name, (value, *_) if name in _WRAPPERS:
            return value, call.state
    return None


def _is_pair(item: object) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2


def is_scalar(value: object) -> bool:
    return value is None or isinstance(value, bool | int | float | str)


def items_of(call: Call) -> list[Any] | None:
    """Of a set or the like. None for any other call."""
    if call.name not in _SEQUENCES or call.entries or call.state is not None:
        return None
    items = list(call.items)
    if call.arguments:
        if not isinstance(call.arguments[0], list | tuple):
            return None
        items = [*call.arguments[0], *items]
    if call.name.endswith("set") and all(map(is_scalar, items)):
        items.sort(key=repr)  # Python writes a set in no fixed order.
    return items


def children_of(call: Call) -> list[Child]:
    if is_mapping(call):
        # A state dict's `_metadata` has the versions of its modules, and is no entry.
        attributes = [child for child in attributes_of(call.state) if child[0] != "_metadata"]
        arguments = call.arguments
        if call.name == "collections.defaultdict":
            arguments = ()  # Its factory is nothing that it holds.
        return [*positions_of([*arguments, *call.items]), *_entries_of(call), *attributes]
    children = [(CLASS_KEY, call.callee), *positions_of([*call.arguments, *call.items]), *_entries_of(call)]
    if is_module(call):
        return [*children, *_module_children(call.state)]
    return [*children, *attributes_of(call.state)]


def positions_of(items: list[Any] | tuple[Any, ...]) -> list[Child]:
    return [(str(position), item) for position, item in enumerate(items)]


def attributes_of(state: Any) -> list[Child]:
    """An object's state is its attributes, or those and its slots, or whatever its class chose."""
    if state is None:
        return []
    if is_mapping(state):
        return _entries_of(state)
    if isinstance(state, tuple) and len(state) == 2 and all(part is None or is_mapping(part) for part in state):
        return [child for part in state for child in attributes_of(part)]
    if isinstance(state, tuple):
        return positions_of(state)
    return [("__state__", state)]


def is_module(call: Call) -> bool:
    fields = fields_of(call.state)
    return all(is_mapping(fields.get(registry)) for registry in _MODULE_REGISTRIES)


def unsaved_buffers_of(module: Call) -> set[str]:
    """The names of the buffers that its state dict leaves out."""
    names = fields_of(module.state).get("_non_persistent_buffers_set")
    if not isinstance(names, Call):
        return set()
    return {item for item in items_of(names) or () if isinstance(item, str)}


def _module_children(state: Call) -> Iterator[Child]:
    """Without the words of the registries, a tensor has the name that it has in the state dict."""
    fields = fields_of(state)
    for registry in _MODULE_REGISTRIES:
        yield from ((key, value) for key, value in children_of(_as_dict(fields[registry])) if value is not None)
    for key, value in _entries_of(state):
        if key not in _MODULE_REGISTRIES and not (key.startswith("_") and _is_empty(value)):
            yield key, value


def _as_dict(mapping: Call) -> Call:
    """Python 2 gave an OrderedDict its entries as an argument."""
    if inner := unwrapped(mapping):
        mapping, _ = inner
    return mapping


def _is_empty(value: object) -> bool:
    """As a module's many tables of hooks are."""
    if isinstance(value, Call) and (is_mapping(value) or value.name in _SEQUENCES):
        return not value.entries and not value.items and all(argument == [] for argument in value.arguments)
    return value is None


def _entries_of(call: Call) -> list[Child]:
    """Of two equal keys the last counts, as in Python."""
    entries = {}
    for position, (key, value) in enumerate(call.entries):
        if isinstance(key, Call):
            key = _without_numpy(key)
        text = _key_text(key)
        if text is None:
            text = f"#{position}"
        entries[type(key), text] = value
    return [(text, value) for (_, text), value in entries.items()]


def _without_numpy(key: Call) -> Any:
    """A numpy scalar as the number or string that it equals. Any other key stays as it is."""
    scalar = numpy_arrays.pickled_array(key)
    if scalar is None or scalar.shape is not None:
        return key
    if scalar.dtype:
        return numpy_arrays.scalar_value(scalar, scalar.dtype)
    if strings := numpy_arrays.strings_of(scalar):
        return strings[0]
    return key


def _key_text(key: Any) -> str | None:
    """None for a key that has no spelling, such as a tensor."""
    if is_scalar(key):
        return str(key)
    if isinstance(key, Name):
        return key.text
    if isinstance(key, tuple) and len(key) <= _LONGEST_KEY and all(map(is_scalar, key)):
        return repr(key)
    if isinstance(key, StoredText):
        return key.read()
    if isinstance(key, StoredBytes | Call) and (source := source_of(key)):
        return decode(source.read(0, source.size))
    return None
