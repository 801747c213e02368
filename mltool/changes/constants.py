"""Constants, paired by their places in the aligned graphs or else by their names, and judged as diff-const does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from mltool.alignment.aligner import constants_in
from mltool.alignment.likeness import comparable
from mltool.alignment.pairing import Pairing
from mltool.alignment.skeleton import Key, Skeleton, Vertex
from mltool.changes.found import Found, plain
from mltool.changes.graphs import op_word
from mltool.changes.results import Change
from mltool.compare.audits.objections import Findings
from mltool.compare.claims import Form
from mltool.compare.elements.equality import are_identical
from mltool.compare.options import Options
from mltool.compare.plan import Plan
from mltool.compare.planner import Planner
from mltool.compare.planning import map_rule
from mltool.compare.results import Pair, Status
from mltool.compare.verdicts import Judge
from mltool.compare.verifier import Verifier
from mltool.errors import ModelError
from mltool.formulas.expr import Stored
from mltool.model.attributes import Attribute
from mltool.model.graph import Constant
from mltool.model.identity import Identity
from mltool.model.weights_graph import Weights
from mltool.support import progress
from mltool.tensors.read_ahead import will_read
from mltool.weights.inventory import Inventory


def constant_change(pair: Pair, label: str, readers: Sequence[Vertex] = ()) -> Found:
    change = Change(
        "constant", _names(pair.expected), _names(pair.actual), None, None, None, f"constant: {label}", pair=pair
    )
    return Found(change, readers[:1], readers[1:])


def _names(name: str | None) -> tuple[str, ...]:
    if name is None:
        return ()
    return (name,)


class ConstantsOfGraphs:
    """`same` and `tolerated` hold the constants of EXPECTED that `changes` has passed so far."""

    def __init__(self, pairing: Pairing, options: Options, excluded: set[Constant]) -> None:
        self._pairing = pairing
        self._options = options
        self._excluded = excluded
        self.errors: list[ModelError] = list(pairing.fingerprints.errors)
        self.same: set[Constant] = set()
        self.tolerated: set[Constant] = set()

    def changes(self) -> Iterator[Found]:
        # For each pair of constants: the label that a change would get, and the two vertices that read them.
        places: dict[tuple[Constant, Constant], tuple[str, Sequence[Vertex]]] = {}
        for one, other in self._pairing.pairs():
            for key, constant in one.constants():
                counterpart = other.inputs.get(key)
                if isinstance(counterpart, Constant):
                    places.setdefault((constant, counterpart), (_place(one, key), (one, other)))
        lone: list[tuple[Constant | None, Constant | None]] = []
        for ours, theirs in (*self._variables(), *self._unread()):
            if ours and theirs:
                places.setdefault((ours, theirs), ("different", ()))
            else:
                lone.append((ours, theirs))
        progress.listener().expect(sum(constant.storage.stored_bytes for constant, _ in places))
        will_read(self._pairing.expected.model, (before for before, _ in places))
        will_read(self._pairing.actual.model, (after for _, after in places))
        for (before, after), (label, readers) in places.items():
            if not self._excluded & {before, after}:
                yield from self._compared(before, after, label, readers)
        for lost, gained in lone:
            if lost not in self._excluded and gained not in self._excluded:
                yield _lone(lost, gained)

    def _variables(self) -> Iterator[tuple[Constant | None, Constant | None]]:
        """Those of a checkpoint beside the graphs, which find them by name."""
        return _paired_by_name(_variables_in(self._pairing.expected), _variables_in(self._pairing.actual))

    def _unread(self) -> Iterator[tuple[Constant | None, Constant | None]]:
        """One whose values the other model has anywhere is only a copy of that, unless a caller may fetch it."""
        left, right = self._pairing.expected, self._pairing.actual
        if not left.outputs and not right.outputs:
            yield from _paired_by_name(_unread_in(left), _unread_in(right))
            return
        fingerprints = self._pairing.fingerprints
        ours = {fingerprints[each]: each for each in constants_in(left)}
        theirs = {fingerprints[each]: each for each in constants_in(right)}
        lost: list[Constant] = []
        gained: dict[Constant, None] = {}
        for constant in _unread_in(left):
            if twin := theirs.get(fingerprints[constant]):
                yield constant, twin
            else:
                lost.append(constant)
        for constant in _unread_in(right):
            if twin := ours.get(fingerprints[constant]):
                yield twin, constant
            else:
                gained[constant] = None
        by_name = {constant.name: constant for constant in gained}
        for constant in lost:
            namesake = by_name.pop(constant.name, None)
            yield constant, namesake
            if namesake:
                del gained[namesake]
        yield from ((None, constant) for constant in gained)

    def _compared(self, before: Constant, after: Constant, label: str, readers: Sequence[Vertex]) -> Iterator[Found]:
        try:
            if not self._options.map and self._are_identical(before, after):
                scales = list(_scale_changes(self._pairing.expected.identity, before, after))
                if not scales:
                    self.same.add(before)
                yield from scales
                return
            pair = self._judged(before, after)
            if not pair.ok:
                yield constant_change(pair, label, readers)
            elif pair.status == "equal":
                self.same.add(before)
            else:
                self.tolerated.add(before)
        except ModelError as error:
            self.errors.append(error)

    def _are_identical(self, before: Constant, after: Constant) -> bool:
        if (before.dtype, before.shape) != (after.dtype, after.shape):
            return False
        fingerprints = self._pairing.fingerprints
        nan_equal = self._options.tolerance.nan_equal
        if not isinstance(before.node.graph, Weights) and nan_equal:
            if fingerprints[before] != fingerprints[after]:
                return False
            if fingerprints[before] in fingerprints.is_exact:
                return True
        return are_identical(Stored(before), Stored(after), nan_equal)

    @cached_property
    def _planner(self) -> Planner:
        plan = Plan(Inventory(self._pairing.expected.model), Inventory(self._pairing.actual.model))
        planner = Planner(plan, Verifier(plan, self._options.tolerance))
        map_rule(self._options)(planner)
        return planner

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self._planner, Findings(), self._options)

    def _judged(self, before: Constant, after: Constant) -> Pair:
        """The nodes that read them are compared too, so no layout is left to choose. A name does not count."""
        plan = self._planner.plan
        for constant, inventory in ((before, plan.expected), (after, plan.actual)):
            if constant not in inventory.weight_of:
                raise constant.error("its values are in a file that is missing")
        weight = plan.expected.weight_of[before]
        target = plan.actual.weight_of[after]
        claim = next((each for each in plan.claims_on(target) if each.placed_by == "map"), None)
        if claim is None:
            claim = self._planner.accept(Form(weight.stored, weight, is_laid_out=True), target, "place")
        pair = self._judge.lines(claim)[0].pair
        transforms = tuple(each for each in pair.transforms if each != "renamed")
        if pair.status == "converted" and not transforms:
            status: Status = "close" if pair.max_abs else "equal"
            pair = replace(pair, status=status, ok=True)
        return replace(pair, transforms=transforms)


def _place(reader: Vertex, key: Key) -> str:
    return f"{op_word(reader)} {key}"


def _paired_by_name(
    left: Iterable[Constant], right: Iterable[Constant]
) -> Iterator[tuple[Constant | None, Constant | None]]:
    ours = {each.name: each for each in left}
    theirs = {each.name: each for each in right}
    return ((ours.get(name), theirs.get(name)) for name in ours | theirs)


def _variables_in(skeleton: Skeleton) -> list[Constant]:
    return [each for each in skeleton.model.constants if isinstance(each.node.graph, Weights)]


def _unread_in(skeleton: Skeleton) -> list[Constant]:
    read = {constant for vertex in skeleton.vertices for _, constant in vertex.constants()}
    return [constant for constant in constants_in(skeleton) if constant not in read]


def _lone(lost: Constant | None, gained: Constant | None) -> Found:
    constant = lost or gained
    assert constant is not None
    reason = None
    if not isinstance(constant.node.graph, Weights):
        reason = "nothing reads it"
    if lost:
        pair = Pair(constant.name, None, "missing", False, constant.elements, reason)
    else:
        pair = Pair(None, constant.name, "extra", False, constant.elements, reason)
    return constant_change(pair, pair.status)


def _scale_changes(identity: Identity, before: Constant, after: Constant) -> Iterator[Found]:
    """Where a format keeps them with the tensor, rather than as inputs of an op."""
    ours, theirs = _scales_of(identity, before), _scales_of(identity, after)
    for key in sorted(ours.keys() | theirs.keys()):
        old, new = ours.get(key), theirs.get(key)
        if comparable(old) != comparable(new):
            label = f"quantization: Const {key}"
            change = Change("quantization", (before.name,), (after.name,), key, plain(old), plain(new), label)
            yield Found(change, values=(old, new))


def _scales_of(identity: Identity, constant: Constant) -> Mapping[str, Attribute]:
    if isinstance(constant.node.graph, Weights):
        return {}
    return identity.unlisted(constant.node)
