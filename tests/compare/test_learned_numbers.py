"""Single numbers that were trained, under generated names."""

import numpy as np
import pytest

from tests.compare.scenarios import compared, drawn, failures, net

FC = drawn({"fc.weight": (7, 8)})


@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_temperature_is_stored_as_its_logarithm(shape):
    source = FC | {"logit_scale": np.full(shape, np.log(20), np.float32)}

    def exported(op, number):
        return net(f"Gemm x fc.weight transB=1; {op} _ val_1", FC | {"val_1": np.full(shape, number, np.float32)})

    assert compared(source, exported("Mul", 20), strict=True).ok
    for wrong in (exported("Mul", 20.01), exported("Mul", np.log(20)), exported("Div", 20)):
        assert failures(source, wrong) == {"logit_scale": "missing"}
    assert failures(FC | {"logit_scale": np.zeros(shape, np.float32)}, exported("Mul", 1)) == {"logit_scale": "missing"}


def with_slopes(*slopes):
    text = "Gemm x fc.weight transB=1; PRelu _ val_1; Tanh _; PRelu _ val_2"
    return net(text, FC | {f"val_{at}": np.full((1, 1), each, np.float32) for at, each in enumerate(slopes, 1)})


def test_the_slopes_of_prelus_are_placed_by_value_and_then_by_order():
    source = FC | {"layers.1.weight": np.float32([0.21]), "layers.3.weight": np.float32([0.37])}
    assert compared(source, with_slopes(0.21, 0.37)).ok
    assert not compared(source, with_slopes(0.37, 0.21), strict=True).ok
    assert failures(source, with_slopes(0.21, 0.38)) == {"layers.3.weight": "missing", "val_2": "extra"}


def test_a_number_of_the_graph_does_not_stand_for_a_learned_one():
    exported = net("Gemm x fc.weight transB=1; Mul _ val_1", FC | {"val_1": np.float32(0.5)})
    assert failures(FC | {"gate": np.float32([0.5])}, exported) == {"gate": "missing"}
