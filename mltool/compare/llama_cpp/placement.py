"""Claims between a checkpoint and a GGUF file. Like those of a map they are final: no rule offers another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from mltool.arrays.boxes import Shape
from mltool.compare.claims import Form
from mltool.compare.llama_cpp import rope
from mltool.compare.llama_cpp.architectures import Row, architecture_named, rows_of, worked_out
from mltool.compare.llama_cpp.assembly import Assembler, Assembly, Share
from mltool.compare.llama_cpp.settings import configured
from mltool.compare.planner import Planner
from mltool.formulas import moves
from mltool.formulas.arithmetic import InFloat32
from mltool.formulas.expr import Expr, FormulaError, dtype_of
from mltool.weights.inventory import Inventory, Weight

# For an architecture that is not in the table, the values choose among these.
_COMMON_STEPS = ("", "permuted plus_one conv1d state_space halved_experts gathered_by_head")


def place_converted(planner: Planner, checkpoint: Inventory, gguf: Inventory) -> None:
    plan = planner.plan
    name = str(gguf.model.metadata["general.architecture"])
    choices, doubt = _possible_steps(name, checkpoint)
    assembler = Assembler(checkpoint, gguf, name)
    proposals: dict[Weight, list[Form]] = defaultdict(list)
    for rows in choices:
        for target, form in _forms(planner, assembler, checkpoint, rows):
            proposals[target].append(form)
    lost_factors = None
    if gguf is plan.actual:
        lost_factors = rope.lost_factors(checkpoint, gguf)
    for target, forms in proposals.items():
        form = _best(planner, forms, target)
        own_doubt = doubt or form.doubt
        if target.name.startswith("blk.0.attn_q"):  # Lost factors are reported once, at the first query.
            own_doubt = own_doubt or lost_factors
        if not plan.claims_on(target):
            planner.accept(replace(form, doubt=own_doubt), target, "map")
    _place_tied_output(planner)
    if doubt and proposals:
        plan.warnings.append(f"{doubt}, so a weight in the wrong order may pass, and a right one may fail")


def _possible_steps(name: str, checkpoint: Inventory) -> tuple[list[Sequence[Row]], str | None]:
    """Each set of rows that the converter may have followed, and a doubt unless the table has this very conversion."""
    architecture = architecture_named(name)
    model_type = configured(checkpoint.model, "model_type")
    if architecture is None:
        return [rows_of(steps) for steps in _COMMON_STEPS], f"mltool does not know the converter's steps for {name}"
    if model_type is not None and model_type not in architecture.model_types:
        return [architecture.rows], f"mltool does not know the converter's steps from {model_type} to {name}"
    return [architecture.rows], None


def _best(planner: Planner, forms: Sequence[Form], target: Weight) -> Form:
    """The first form, unless one of the others holds."""
    with planner.plan.recording_errors(forms[0].lead):
        for form in forms[1:]:
            if planner.verifier.holds(form, target):
                return form
    return forms[0]


def _forms(
    planner: Planner, assembler: Assembler, checkpoint: Inventory, rows: Sequence[Row]
) -> Iterator[tuple[Weight, Form]]:
    plan = planner.plan
    weights = [weight for weight in plan.unclaimed(checkpoint) if weight.holds_reals]
    assemblies = assembler.assemblies(weights, rows)
    if checkpoint is plan.actual:
        yield from _backwards(assembler, assemblies)
        return
    for target, assembly in assemblies.items():
        shares = assembly.shares
        with suppress(FormulaError):  # Parts that do not fit together stay missing.
            expr = _fitted(assembly.joined(), target.shape)
            yield target, _form(expr, [share.weight for share in shares], shares)


def _fitted(expr: Expr, shape: Shape) -> Expr:
    """Axes of length 1 may come and go, and a vector may be folded into groups."""
    before, after = ([size for size in each if size != 1] for each in (expr.shape, shape))
    is_a_vector = len(before) == 1 or len(after) == 1
    if before == after or is_a_vector:
        with suppress(FormulaError):
            return moves.reshape(expr, shape)
    return expr


def _form(expr: Expr, weights: Sequence[Weight], shares: Sequence[Share]) -> Form:
    notes = [share.note for share in shares]
    if shares[0].expert is not None:
        notes.append("experts stacked")
    if expr.is_computed and dtype_of(expr) != "float16":  # The converter widens any other type first.
        expr = InFloat32(expr)
    lead, *others = dict.fromkeys(weights)
    doubt = next(filter(None, (share.doubt for share in shares)), None)
    return Form(expr, lead, tuple(others), ", ".join(filter(None, dict.fromkeys(notes))), doubt=doubt, is_laid_out=True)


def _backwards(assembler: Assembler, assemblies: dict[Weight, Assembly]) -> Iterator[tuple[Weight, Form]]:
    """Each weight of the checkpoint, made of the GGUF tensors that it would have given."""
    pieces: dict[Weight, list[tuple[Share, Weight, Expr]]] = defaultdict(list)
    for source, assembly in assemblies.items():
        with suppress(FormulaError):
            whole = _fitted(source.stored, assembly.joined().shape)
            if whole.shape == assembly.joined().shape:
                for share, expr in assembly.cut_from(whole):
                    pieces[share.weight].append((share, source, expr))
            elif len(assembly.shares) == 1:
                pieces[assembly.shares[0].weight].append((assembly.shares[0], source, source.stored))
    for target, found in pieces.items():
        shares, sources, exprs = zip(*found, strict=True)
        operands = {share.key: expr for share, expr in zip(shares, exprs, strict=True)}
        row, expr = shares[0].row, exprs[0]
        with suppress(FormulaError):
            if len(operands) == len(row.gives):
                formula = row.back.format_map(assembler.settings(target))
                expr = moves.reshape(worked_out(formula, operands), target.shape)
        form = _form(expr, sources, shares)
        if form.note:
            form = replace(form, note=f"undone: {form.note}")
        yield target, form


def _place_tied_output(planner: Planner) -> None:
    """Where EXPECTED has no output layer it uses its embedding, which ACTUAL may store again."""
    plan = planner.plan
    embeddings = [claim for claim in plan.claims if "token_embd.weight" in (claim.target.name, claim.form.lead.name)]
    outputs = [weight for weight in plan.unclaimed(plan.actual) if _is_an_output_layer(weight)]
    if embeddings and outputs and not any(map(_is_an_output_layer, plan.expected.weights)):
        planner.accept(replace(embeddings[0].form, note="tied to the embedding"), outputs[0], "map")


def _is_an_output_layer(weight: Weight) -> bool:
    return weight.name == "output.weight" or weight.name.endswith(("lm_head.weight", "embed_out.weight"))
