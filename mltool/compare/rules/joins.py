"""concat(query, key, value) and concat(gate, up), along the outputs and in this order; their biases alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mltool.arrays.boxes import Shape
from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.formulas import moves
from mltool.formulas.expr import Expr, Number
from mltool.model.semantics import Part, Scope
from mltool.weights import names
from mltool.weights.inventory import Weight
from mltool.weights.uses import Axes, spelt_out

_JOINS = (("query", "key", "value"), ("key", "value"), ("gate", "up"))


def forms(plan: Plan) -> Iterator[Form]:
    modules: dict[Scope, dict[str, Weight]] = defaultdict(dict)
    for weight in plan.expected.weights:
        if len(weight.shape) == 2 and weight.is_parameter and (role := names.role_in(weight.scope)):
            modules[weight.scope[:-1]][role] = weight
    for scope, by_role in modules.items():
        for roles in _JOINS:
            kernels = [by_role[role] for role in roles if role in by_role]
            if len(kernels) == len(roles):
                yield from _joined(plan, kernels, roles, scope)
    yield from _biases_of_a_joined_kernel(plan)


def _biases_of_a_joined_kernel(plan: Plan) -> Iterator[Form]:
    """BEiT and its kin have one kernel for all three, and a bias each for the query and the value."""
    for module in plan.expected.modules.values():
        query, key, value = (module.get(f"{letter}_bias") for letter in "qkv")
        if not query or not value or query.uses or not query.shape:
            continue
        others = tuple(filter(None, (key, value)))
        if all(each.shape == query.shape for each in others):
            expr = moves.concat([query.stored, _or_zeros(key, query.shape), value.stored], 0)
            yield Form(expr, query, others, "query, key and value joined", stated_part="bias", role="joined")


def _or_zeros(bias: Weight | None, shape: Shape) -> Expr:
    if bias is None:
        return Number(0, shape)
    return bias.stored


def _outputs_first(kernel: Weight) -> Expr:
    if _has_inputs_first(kernel):
        return moves.transpose(kernel.stored)
    return kernel.stored


def _has_inputs_first(kernel: Weight) -> bool:
    """With no consumer to tell, Keras's and Flax's `kernel` is [in, out], and all else is as in PyTorch."""
    if kernel.axes:
        return kernel.axes[0][0] == "I"
    return names.last_word(kernel.own_names[0]) == "kernel"


def _joined(plan: Plan, kernels: Sequence[Weight], roles: tuple[str, ...], scope: Scope) -> Iterator[Form]:
    parts = [_outputs_first(kernel) for kernel in kernels]
    if len({part.shape[1] for part in parts}) > 1:
        return

    def allows_target(target: Weight) -> bool:
        return all(use.linear.joins in ((), roles) for use in target.kernel_uses if use.linear)

    def form(expr: Expr, weights: Sequence[Weight], part: Part, axes: Axes | None = None) -> Form:
        labels = [".".join((*scope, "joined")), *(label for weight in weights for label in weight.labels)]
        return Form(
            expr,
            weights[0],
            tuple(weights[1:]),
            f"{', '.join(roles[:-1])} and {roles[-1]} joined",
            allows_target=allows_target,
            stated_axes=axes,
            stated_part=part,
            stated_labels=labels,
            role="joined",
        )

    yield form(moves.concat(parts, 0), kernels, "scale", spelt_out("OI", (0, 1)))
    biases = [plan.expected.bias_for(kernel) for kernel in kernels]
    sizes = [part.shape[:1] for part in parts]
    if any(biases) and all(bias.shape == size for bias, size in zip(biases, sizes, strict=True) if bias):
        vectors = [_or_zeros(bias, size) for bias, size in zip(biases, sizes, strict=True)]
        yield form(moves.concat(vectors, 0), list(dict.fromkeys(filter(None, biases))), "bias")
