"""A cause is stated only if every element bears it out."""

import numpy as np
import pytest

from tests.compare.scenarios import by_name, changed, compared, drawn, net
from tests.files import normal

pytestmark = pytest.mark.usefixtures("each_chunk_size")

SOURCE = drawn({"w": (20, 20), "other": (20, 20)})
W = SOURCE["w"]
AT = (18, 17)  # Past the corner that a guess is made from.
ORDER = np.random.default_rng(0).permutation(20)
SCALE = np.abs(W).max() / 127


def line(expected, actual):
    found = by_name(compared(expected, actual))["w"]
    assert found.status == "different"
    return found


def quantized(codes, scale):
    return net("DequantizeLinear w scale; MatMul x _", {"w": codes.astype(np.int8), "scale": np.float32(scale)})


@pytest.mark.parametrize(
    ("cause", "actual", "reason"),
    [
        ("offset", W + 1, "an offset of 1"),
        ("factor", W * -0.125, "a factor of -0.125"),
        ("zeros", W * 0, "all zeros"),
        ("transposed", W.T, "it was transposed by [1, 0]"),
        ("permuted", W[ORDER], "the right rows in another order"),
        ("permuted", W[:, ORDER], "the right columns in another order"),
        ("permuted", changed(W, [2, 7], W[[7, 2]]), "2 of 20 moved"),
        ("permuted", W[ORDER].astype(np.float16), "the right rows in another order"),
        ("swapped", SOURCE["other"], "the values of other"),
        ("clipped", W.clip(-1.5, 1.5), "clipped at"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_element_is_enough_to_withhold_a_cause(cause, actual, reason):
    found = line(SOURCE, SOURCE | {"w": actual})
    assert found.cause == cause
    assert reason in found.reason
    # With its sign turned, an element leaves the norm as it was.
    broken = line(SOURCE, SOURCE | {"w": changed(actual, AT, -actual[AT] or 1e-3)})
    assert (broken.cause, broken.reason) == (None, None)


@pytest.mark.parametrize(
    ("cause", "expected", "codes", "scale"),
    [
        ("clipped", {"w": W}, np.rint(2 * W / SCALE).clip(-128, 127), SCALE / 2),
        ("coarse", {"w": W}, np.rint(W / SCALE / 20), SCALE * 20),
        ("scales", quantized(np.rint(W / SCALE), SCALE), np.rint(W / SCALE), SCALE * 2),
    ],
    ids=["clipped", "coarse", "scales"],
)
def test_so_it_is_for_quantized_weights(cause, expected, codes, scale):
    assert line(expected, quantized(codes, scale)).cause == cause
    assert line(expected, quantized(changed(codes, AT, codes[AT] // 2 + 5), scale)).cause != cause


@pytest.mark.parametrize(
    ("cause", "actual", "reason"),
    [
        ("nan", changed(W, AT, np.nan), "it holds NaN"),
        ("overflow", changed(W, AT, np.inf), "overflowed"),
        ("resized", np.vstack([W, normal(3, 20)]), "of the 20 rows that both have, 20 are equal"),
        ("resized", changed(W, AT, 9)[:19], "of the 19 rows that both have, 18 are equal"),
        ("resized", W[:, :12], "of the 12 columns that both have, 12 are equal"),
        ("shape", W[:5, :7], "the shape [20, 20] became [5, 7]"),
        ("dtype", W.astype(str), "the dtype float32 became string"),
        ("scales", np.rint(W / SCALE).astype(np.int8), "knows no scales"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_other_causes(cause, actual, reason):
    found = line({"w": W}, {"w": actual})
    assert found.cause == cause
    assert reason in found.reason


def test_a_weight_that_should_have_been_computed_with_is_unconverted():
    expected = net("Exp w; MatMul x _ @/fc/MatMul; Add _ other", SOURCE)
    text = "MatMul x val_1 @/fc/MatMul; Add _ other"
    assert line(expected, net(text, SOURCE | {"val_1": W})).cause == "unconverted"
    assert line(expected, net(text, SOURCE | {"val_1": changed(W, AT, 9)})).cause is None


def test_the_coarsest_channel_gives_the_step():
    scales = np.linspace(0.5, 1, 20, dtype=np.float32)
    assert "its step of 1 " in line({"w": W}, quantized(np.rint(W / scales), scales)).reason
