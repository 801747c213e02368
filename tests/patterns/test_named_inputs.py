"""Core ML's inputs are keywords. What these spellings mean in other formats does not depend on that."""

import pytest

import mltool
from tests.commands import FIXTURES
from tests.files import graph

NET = FIXTURES / "coreml" / "net.mlpackage"
CONV, FIRST, SECOND = "var_27_cast_fp16", "linear_0_cast_fp16", "var_52"


def found(pattern, model):
    return [match.node.name for match in mltool.match(pattern, model)]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("conv(strides=[2, 2])", [CONV]),
        ("conv(strides=[1, 1])", []),
        ('conv(pad_type="custom", groups=1)', [CONV]),
        ('conv(pad_type="same" | "valid")', []),
        ('conv(pad_type != "valid")', [CONV]),
        ("conv(groups > 1)", []),
        ("reduce_mean(keep_dims=False)", ["input_5_cast_fp16"]),
        ("linear(x=relu)", [SECOND]),
        ("linear(x=relu | reduce_mean)", [FIRST, SECOND]),
        ("linear(weight=Const, bias=_)", [FIRST, SECOND]),
        ('linear(weight=Const(name=re("first.*")))', [FIRST]),
        ("conv(x=Input)", [CONV]),
        ("relu(weight=_)", []),
        ("linear(x > 0)", []),  # It is no constant, so neither this nor its opposite holds.
        ("linear(x != 0)", []),
        ("linear(relu, Const, Const)", [SECOND]),
    ],
)
def test_core_ml(pattern, names):
    assert found(pattern, NET) == names


def test_a_layer_of_a_network_has_its_weights_by_name():
    model = FIXTURES / "coreml" / "classifier.mlmodel"
    assert found("convolution(weights=Const(shape=[8, 3, 3, 3]), stride=[2, 2])", model) == ["27"]


@pytest.mark.parametrize("pattern", ["conv(pad_type=custom)", "cast(x=float16)", "_(bias=true)", "_(value=half)"])
def test_a_string_that_lost_its_quotes_is_still_a_mistake(pattern):
    with pytest.raises(mltool.MltoolError, match=r'needs quotes|"true" for the string'):
        mltool.match(pattern, NET)


def test_a_slot_of_paddle_is_no_attribute():
    model = FIXTURES / "paddle" / "desc" / "net.pdmodel"
    assert found("conv2d(Filter=Const)", model)
    assert found('conv2d(Attr("Filter"))', model) == []
    assert found("conv2d(Filter < inf)", model) == []


def test_an_attribute_with_the_name_of_an_input():
    model = graph(("norm", "LRN", [], {"bias": 2.0, "beta": 0.5, "data": "relu"}))
    assert found('LRN(bias=2, beta=0.5 | 1, data="relu")', model) == ["norm"]
    assert found("LRN(bias=_)", model) == ["norm"]
