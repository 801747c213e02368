"""Folds that EXPECTED's graph calls for."""

import numpy as np
import pytest

from tests.compare.scenarios import batch_norm, compared, drawn, explained, failures, net, scale_and_shift

pytestmark = pytest.mark.usefixtures("each_chunk_size")

W = drawn({"k": (5, 7), "b": (7,), "s": (7,), "t": (7,), "a": (5,), "c": (5,), "down": (5, 2), "up": (2, 7)})
W |= drawn({"conv": (7, 5, 2, 3), "deep": (5, 1, 2, 3)}) | batch_norm("bn", 7) | batch_norm("pre", 5)
K, B, S, T, A, C = (W[name] for name in "kbstac")
CONV, DEEP = W["conv"], W["deep"]
NORM = "BatchNormalization _ {0}.weight {0}.bias {0}.running_mean {0}.running_var"
SCALE, SHIFT = scale_and_shift(W, "bn")
PRE_SCALE, PRE_SHIFT = scale_and_shift(W, "pre")


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("Exp k; Neg _", -np.exp(K), np.exp(K)),
        ("MatMul down up; Mul _ 0.5; Add k _", K + W["down"] @ W["up"] / 2, K + W["down"] @ W["up"]),
        ("Concat s t axis=0; Reshape _ [2,7]", np.stack([S, T]), np.stack([T, S])),
        ("ReduceL2 k [0]; Div k _", K / np.linalg.norm(K, axis=0), K / np.linalg.norm(K, axis=1)[:, None]),
    ],
)
def test_what_depends_on_constants_alone_may_be_computed_ahead(text, right, wrong):
    expected = net(f"{text}; MatMul x _", W)
    explained(expected, net("MatMul x val_1", {"val_1": right}))
    assert failures(expected, net("MatMul x val_1", {"val_1": wrong}))


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("Gemm x k b; Mul _ s", (K * S, B * S), (K * S, B)),
        ("Gemm x k b; Div _ 4.0", (K / 4, B / 4), (K * 4, B * 4)),
        ("Gemm x k b alpha=0.5 beta=3.0", (K / 2, B * 3), (K / 2, B * 1.5)),
        ("Gemm x k b; Sub _ t", (K, B - T), (K, B + T)),
        ("MatMul x k; Add _ b; Mul _ s; Add _ t", (K * S, B * S + T), (K * S, (B + T) * S)),
        ("Mul x a; Gemm _ k b", (K * A[:, None], B), (K / A[:, None], B)),
        ("Div x 255.0; Gemm _ k b", (K / 255, B), (K / 255, B / 255)),
        ("Add x c; Gemm _ k b", (K, C @ K + B), (K, B)),
        ("Sub x c; Mul _ a; Gemm _ k b", (K * A[:, None], B - C * A @ K), (K * A[:, None], B - C @ K)),
        (f"Gemm x k b; {NORM.format('bn')}", (K * SCALE, B * SCALE + SHIFT), (K * SCALE, B + SHIFT)),
        (f"{NORM.format('pre')}; Gemm _ k b", (K * PRE_SCALE[:, None], PRE_SHIFT @ K + B), (K * PRE_SCALE[:, None], B)),
    ],
)
def test_scales_and_shifts_around_a_product(text, right, wrong):
    def folded(kernel, bias):
        return net("Gemm x val_1 val_2", {"val_1": kernel, "val_2": bias})

    explained(net(text, W), folded(*right))
    assert failures(net(text, W), folded(*wrong))


@pytest.mark.parametrize(
    ("kernel", "right"), [("conv", CONV * A[:, None, None]), ("deep", DEEP * A[:, None, None, None])]
)
def test_a_scale_before_a_convolution_goes_along_its_inputs(kernel, right):
    expected = net(f"Mul x a; Conv _ {kernel}", W | {"a": A[:, None, None]})
    explained(expected, net("Conv x val_1", {"val_1": right}))
    assert failures(expected, net("Conv x val_1", {"val_1": W[kernel]})) == {"a": "missing"}


@pytest.mark.parametrize(
    ("text", "kernel", "twice"),
    [
        ("MatMul x k; Mul _ 0.25", K / 4, "MatMul x k; Mul _ 0.25"),
        ("MatMul x k; Mul _ 0.25", K / 4, "MatMul x k; Div _ 4.0"),
        ("MatMul x k; Mul _ 0.25", K / 4, "Gemm x k alpha=0.25"),
        ("Mul x 0.25; MatMul _ k", K / 4, "Mul x 0.25; MatMul _ k"),
        ("MatMul x k; Mul _ s", K * S, "MatMul x k; Mul _ s"),
    ],
)
def test_a_step_that_is_folded_in_and_still_done_fails(text, kernel, twice):
    explained(net(text, W), net("MatMul x k", {"k": kernel}))
    assert "k" in failures(net(text, W), net(f"{twice}; Relu _", W | {"k": kernel}))


@pytest.mark.parametrize(("pads", "passes"), [("[0,0,0,0]", True), ("[0,1,0,1]", False)])
def test_a_shift_cannot_be_folded_into_a_padded_convolution(pads, passes):
    expected = net(f"Add x c; Conv _ conv b pads={pads}", W | {"c": C[:, None, None]})
    actual = net(f"Conv x conv b pads={pads}", W | {"b": B + np.einsum("oihw,i->o", CONV, C)})
    assert (failures(expected, actual) == {}) == passes


def test_a_scale_cannot_be_folded_into_a_result_that_has_another_reader():
    expected = net("MatMul x k >y; Mul y s; Relu y", W)
    assert failures(expected, net("MatMul x k; Relu _", {"k": K * S})).keys() == {"k", "s"}


def test_a_norm_that_two_kernels_share_must_be_in_both():
    weights = W | drawn({"k2": (5, 7)})
    expected = net(f"MatMul x k; {NORM.format('bn')}; MatMul x k2; {NORM.format('bn')}", weights)
    folded = {"k": K * SCALE, "k2": weights["k2"] * SCALE, "shift": SHIFT}
    assert failures(expected, net("Gemm x k shift; Gemm x k2 shift", folded)) == {}
    assert "bn.weight" in failures(expected, net("Gemm x k shift; MatMul x k2", folded | {"k2": weights["k2"]}))


@pytest.mark.parametrize(("before", "after", "inverse"), [("Div", "Mul", 1 / S), ("Sub", "Add", -S)])
def test_a_constant_may_become_its_inverse_only_with_its_op(before, after, inverse):
    expected = net(f"{before} x s", W)
    explained(expected, net(f"{after} x s", {"s": inverse}))
    assert failures(expected, net(f"{after} x s", W)) == {"s": "unconverted"}
    assert failures(expected, net(f"{before} x s; Relu _", {"s": inverse})).keys() == {"s"}
    assert failures(net(f"{before} s x", W), net(f"{after} x s", {"s": inverse})).keys() == {"s"}


@pytest.mark.parametrize("is_a_graph", [True, False])
def test_a_batch_norm_may_become_a_multiplication_and_an_addition(is_a_graph):
    def arithmetic(scale, shift):
        return net("Mul x val_1; Add _ val_2", {"val_1": scale, "val_2": shift})

    expected = net(f"{NORM.format('bn')} epsilon=0.001", W) if is_a_graph else batch_norm("bn", 7)
    scale, shift = scale_and_shift(W, "bn", 1e-3)
    explained(expected, arithmetic(scale, shift))
    assert "bn.running_mean" in failures(expected, arithmetic(scale, W["bn.bias"]))
    assert "bn.running_var" in failures(expected, arithmetic(W["bn.weight"], shift))
    assert failures(expected, arithmetic(shift, scale))


@pytest.mark.parametrize(("stored", "as_int8"), [(100, 100), (300, 44), (-200, 56)])
def test_a_cast_to_a_narrow_integer_keeps_only_the_low_bits(stored, as_int8):
    gains = np.float32([2, 3, 5])
    source = net("Cast w to=3; Cast _ to=1; Mul _ g; Add x _", {"w": np.int64([1, stored, -7]), "g": gains})
    for number in (as_int8, stored):
        folded = net("Add x k", {"k": np.float32([1, number, -7]) * gains})
        assert compared(source, folded).ok == (number == as_int8)
