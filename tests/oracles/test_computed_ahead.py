"""Ops on constants alone. onnxruntime says what an optimizer would store in their place."""

import onnx
import onnxruntime
import pytest

from tests.compare.scenarios import batch_norm, drawn, explained, failures, net
from tests.oracles.test_verdicts import runnable

WEIGHTS = drawn({"grid": (1, 3, 7, 37)}) | batch_norm("bn", 3)
X = drawn({"x": (1,)})
SMALLER, LARGER = "Resize grid {} {} [1,3,5,16]", "Resize grid {} {} [1,3,9,50]"
STEPS = [
    "BatchNormalization grid bn.weight bn.bias bn.running_mean bn.running_var",
    "BatchNormalization grid bn.weight bn.bias bn.bias bn.bias training_mode=1 epsilon=0.001 >y,mean,variance",
    f"{LARGER} mode=b'cubic'",
    f"{SMALLER} mode=b'cubic' coordinate_transformation_mode=b'pytorch_half_pixel'",
    f"{SMALLER} mode=b'cubic' cubic_coeff_a=-0.5 antialias=1 exclude_outside=1",
    f"{LARGER} mode=b'cubic' cubic_coeff_a=-0.5 antialias=1",
    f"{LARGER} mode=b'linear'",
    f"{LARGER} mode=b'linear' coordinate_transformation_mode=b'align_corners'",
]


def model_of(text):
    """Resize has no region and no scales, where it is given its sizes."""
    model = onnx.load_from_string(runnable(net(text.format("omitted", "omitted"), WEIGHTS)))
    for node in model.graph.node:
        node.input[:] = [name.removeprefix("omitted") for name in node.input]
    return model.SerializeToString()


def result_of(step):
    return onnxruntime.InferenceSession(model_of(f"{step}; Identity {value_of(step)}")).run(None, X)[-1]


def value_of(step):
    return "y" if ">y" in step else "_"


@pytest.mark.parametrize("step", STEPS)
def test_only_the_result_of_the_same_op_passes(step):
    expected = model_of(f"{step}; Add x {value_of(step)}")
    explained(expected, net("Add x val_1", {"val_1": result_of(step)}))
    for other in STEPS:
        if other != step:
            assert failures(expected, net("Add x val_1", {"val_1": result_of(other)})), other
