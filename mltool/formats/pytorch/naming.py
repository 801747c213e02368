"""The walk over what was saved. Each tensor and each other value is named by its dotted path."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mltool import limits
from mltool.arrays import dtypes
from mltool.errors import ModelError
from mltool.formats.pytorch import numpy_arrays, objects, training
from mltool.formats.pytorch.byte_strings import source_of
from mltool.formats.pytorch.containers import Saved
from mltool.formats.pytorch.inert import Call, Name, StoredBytes, StoredText, fields_of, is_mapping
from mltool.formats.pytorch.numpy_arrays import PickledArray
from mltool.formats.pytorch.objects import Child
from mltool.formats.pytorch.tensors import Rebuilder, Rebuilt
from mltool.model.metadata import Metadata, MetadataValue
from mltool.support.wording import byte_size, counted, decode, listed

_PADDLE_NAMES = "StructuredToParameterName@@"
_CHARACTERS_A_VALUE = 32  # Text counts against the limit too, or one shared string could fill the memory.
_LONGEST_SHOWN_BYTES = 4096
_MOST_SHOWN_ARGUMENTS = 32


@dataclass
class Contents:
    """What one file holds, or all the shards of an index."""

    tensors: dict[str, Rebuilt] = field(default_factory=dict)  # A tied one is here under each of its names.
    metadata: Metadata = field(default_factory=Metadata)
    training_state: dict[str, str] = field(default_factory=dict)
    unsaved_buffers: set[str] = field(default_factory=set)
    program_names: dict[str, str] = field(default_factory=dict)  # What a Paddle program calls each parameter.
    notes: list[str] = field(default_factory=list)


class _Place(NamedTuple):
    """Where a value is, and what is known of everything there."""

    path: tuple[str, ...] = ()
    is_optimizer_state: bool = False
    is_unsaved_buffer: bool = False
    only_refers: bool = False  # Its tensors have their real names elsewhere, as an optimizer's parameters do.


class Walk:
    """Names all that one file holds. Its work is bounded by the file's size, however often a value is shared.

    `lone_name` is for a tensor or a value that was saved by itself, and so has no path.
    """

    def __init__(self, saved: Saved, lone_name: str, is_paddle: bool) -> None:
        self._saved, self._lone_name = saved, lone_name
        self._is_paddle = is_paddle or _PADDLE_NAMES in fields_of(saved.root)
        self._rebuilder = Rebuilder(saved)
        self._contents = Contents()
        self._ancestors: set[int] = set()  # The ids of the objects that are being visited.
        self._references: list[tuple[_Place, Rebuilt]] = []  # The tensors at places that only refer.
        self._paths: dict[str, tuple[str, ...]] = {}  # Of each tensor, by its name.
        self._not_run: dict[str, str] = {}  # By name, the call that would make it of tensors.
        self._unread: list[str] = []
        # Without shared references, a pickle has fewer values than opcodes.
        ledger = saved.ledger
        self._allowance = 2 * ledger.opcodes + ledger.text_bytes // _CHARACTERS_A_VALUE + limits.PICKLE_EXPANSION

    def contents(self) -> Contents:
        self._visit(self._saved.root, _Place())
        if isinstance(self._saved.constants, tuple):
            for number, constant in enumerate(self._saved.constants):
                self._visit(constant, _Place(("CONSTANTS", f"c{number}")))  # As its code calls it.
        self._add_what_is_only_referred_to()
        self._find_records()
        self._contents.notes += self._notes()
        return self._contents

    def _visit(self, value: Any, place: _Place) -> None:
        self._spend(1 + sum(map(len, place.path)) // _CHARACTERS_A_VALUE)
        if objects.is_scalar(value):
            self._add_value(value, place)
        elif id(value) not in self._ancestors:  # A child may point back at its parent, which has its name.
            if len(self._ancestors) >= limits.NESTING:
                raise ModelError(f"what it holds is nested past the limit of {limits.NESTING}")
            self._ancestors.add(id(value))
            self._visit_object(value, place)
            self._ancestors.remove(id(value))

    def _visit_object(self, value: Any, place: _Place) -> None:
        if isinstance(value, list | tuple):
            self._visit_sequence(value, place)
        elif isinstance(value, Name):
            self._add_value(value.text, place)
        elif isinstance(value, StoredText):
            self._add_value(value.read(), place)
        elif rebuilt := self._rebuilder.rebuild(value):
            self._add_tensor(rebuilt, place)
        elif isinstance(value, StoredBytes | Call) and (source := source_of(value)):
            if source.size > _LONGEST_SHOWN_BYTES:
                self._add_unread(f"{byte_size(source.size)} of bytes", place)
            else:
                self._add_value(decode(source.read(0, source.size)), place)
        else:
            self._visit_call(value, place)

    def _visit_sequence(self, items: list[Any] | tuple[Any, ...], place: _Place) -> None:
        match items:
            case (str(name), Call() as call) if self._is_paddle and numpy_arrays.pickled_array(call):
                self._contents.program_names[self._name(place)] = name
                self._visit(call, place)
            case _ if all(map(objects.is_scalar, items)):
                self._add_value(list(items), place)
            case _ if numbers := self._numpy_numbers(items):
                self._add_value(numbers, place)
            case _:
                self._visit_children(objects.positions_of(items), place)

    def _numpy_numbers(self, items: list[Any] | tuple[Any, ...]) -> list[Any] | None:
        """A list such as a history of losses is one value, whatever the types of its numbers."""
        self._spend(len(items) // _CHARACTERS_A_VALUE)
        numbers = []
        for item in items:
            array = None
            if isinstance(item, Call):
                array = numpy_arrays.pickled_array(item)
            if array and array.shape is None and array.dtype:
                numbers.append(numpy_arrays.scalar_value(array, array.dtype))
            elif objects.is_scalar(item):
                numbers.append(item)
            else:
                return None
        return numbers

    def _visit_call(self, call: Call, place: _Place) -> None:
        self._spend(len(call.entries) // _CHARACTERS_A_VALUE)
        if inner := objects.unwrapped(call):
            value, state = inner
            self._visit(value, place)
            self._visit_children(objects.attributes_of(state), place)
        elif array := numpy_arrays.pickled_array(call):
            self._visit_array(array, call, place)
        elif (items := objects.items_of(call)) is not None:
            self._visit_sequence(items, place)
        elif _is_simple(call):
            self._add_value(f"{call.name}({', '.join(map(repr, call.arguments))})", place)
        elif children := objects.children_of(call):
            count = len(self._contents.tensors)
            unsaved = objects.unsaved_buffers_of(call)
            self._visit_children(children, place, unsaved)
            holds_tensors = len(self._contents.tensors) > count
            is_computed = call.arguments and not is_mapping(call)
            if call.name.startswith("torch._utils._rebuild") or (is_computed and holds_tensors):
                self._not_run[self._name(place)] = call.name
        elif place.path:
            self._add_value([], place)  # An empty dict.

    def _visit_array(self, array: PickledArray, call: Call, place: _Place) -> None:
        dtype = array.dtype
        if dtype and array.shape is None:
            self._add_value(numpy_arrays.scalar_value(array, dtype), place)
        elif dtype:
            if self._is_paddle and dtype is dtypes.UINT16:
                dtype = dtypes.BFLOAT16  # numpy has no such type, and Paddle no uint16.
            self._add_tensor(Rebuilt(numpy_arrays.array_tensor(array, dtype), call), place)
        elif isinstance(array.data, list):
            self._visit(array.data, place)  # An array of objects.
        elif strings := numpy_arrays.strings_of(array):
            if array.shape is None:
                self._add_value(strings[0], place)
            else:
                self._add_value(strings, place)
        else:
            self._add_unread(f"a numpy array of {array.code}", place)

    def _visit_children(self, children: list[Child], place: _Place, unsaved_buffers: set[str] | None = None) -> None:
        is_optimizer = training.is_optimizer([key for key, _ in children])
        for key, value in children:
            if key == _PADDLE_NAMES and not place.path:
                names = fields_of(value).items()
                self._contents.program_names.update((own, other) for own, other in names if isinstance(other, str))
                continue
            # A recurrent module keeps its parameters a second time.
            only_refers = key == "_flat_weights" or (is_optimizer and key == "param_groups")
            inner = _Place(
                (*place.path, key),
                is_optimizer_state=place.is_optimizer_state or (is_optimizer and key == "state"),
                is_unsaved_buffer=key in (unsaved_buffers or ()),
                only_refers=place.only_refers or only_refers,
            )
            self._visit(value, inner)

    def _name(self, place: _Place) -> str:
        return ".".join(place.path) or self._lone_name

    def _add_value(self, value: MetadataValue, place: _Place) -> None:
        items = value if isinstance(value, list) else [value]
        self._spend(len(items) + sum(len(item) for item in items if isinstance(item, str)) // _CHARACTERS_A_VALUE)
        name = self._name(place)
        self._contents.metadata.add(name, value, main=bool(training.MAIN_KEYS.fullmatch(name)))

    def _add_unread(self, what: str, place: _Place) -> None:
        self._add_value(f"<{what}>", place)
        self._unread.append(f"{self._name(place)} ({what})")

    def _add_tensor(self, rebuilt: Rebuilt, place: _Place) -> None:
        if place.only_refers:
            self._references.append((place, rebuilt))
            return
        contents = self._contents
        name = self._name(place)
        while name in contents.tensors:  # The key a.b, and the key b under a.
            name = f"{name}#{len(contents.tensors)}"
        contents.tensors[name] = rebuilt
        self._paths[name] = place.path
        if place.is_optimizer_state:
            contents.training_state[name] = training.OPTIMIZER_STATE
        if place.is_unsaved_buffer:
            contents.unsaved_buffers.add(name)

    def _spend(self, values: int) -> None:
        self._allowance -= values
        if self._allowance < 0:
            raise ModelError(f"its shared references expand past the limit of {limits.PICKLE_EXPANSION:,} values")

    def _add_what_is_only_referred_to(self) -> None:
        named = {rebuilt.identity for rebuilt in self._contents.tensors.values()}
        for place, rebuilt in self._references:
            if rebuilt.identity not in named:
                self._add_tensor(rebuilt, place._replace(only_refers=False))

    def _find_records(self) -> None:
        """Mark the tensors that record the training, such as a last loss.

        Only a dict that has the model under a key has any. In a state dict or a module, all is the model's.
        """
        if not is_mapping(self._saved.root):
            return
        tensors = self._contents.tensors
        kinds = {name: training.record_kind(path, tensors[name].tensor) for name, path in self._paths.items() if path}
        has_model_under_a_key = any(len(self._paths[name]) > 1 for name, kind in kinds.items() if kind is None)
        if has_model_under_a_key:
            self._contents.training_state.update((name, kind) for name, kind in kinds.items() if kind)

    def _notes(self) -> list[str]:
        notes = []
        if self._not_run:
            made = listed([f"{name} ({callee})" for name, callee in self._not_run.items()], 3)
            notes.append(f"only the parts are listed of what a call would make: {made}")
        if self._unread:
            notes.append(f"not read: {listed(self._unread, 3)}")
        unused = sum(len(each.references.keys() - each.used) for each in self._saved.storages)
        if unused:
            notes.append(f"skipped {counted(unused, 'storage')} that no listed tensor is made of")
        return notes


def _is_simple(call: Call) -> bool:
    """Such as a path, a device or a member of an enum. It is shown as the call that would make it."""
    has_contents = call.items or call.entries or call.state is not None
    if has_contents or is_mapping(call) or not isinstance(call.callee, Name):
        return False
    return len(call.arguments) <= _MOST_SHOWN_ARGUMENTS and all(map(objects.is_scalar, call.arguments))
