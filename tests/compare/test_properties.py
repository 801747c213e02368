"""What holds for any conversion, right or wrong."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.compare.dense_stack import FAULTS, LAYERS, SOURCE, as_graph_def, as_onnx, faulty_weights
from tests.compare.scenarios import compared, failures
from tests.files import normal, safetensors_file, saved_by

SOME_NAMES = st.sets(st.sampled_from(sorted(SOURCE)), min_size=1, max_size=3)


@pytest.mark.parametrize("fault", FAULTS)
@settings(max_examples=6)
@given(n=LAYERS, is_named=st.booleans(), strict=st.booleans(), names=SOME_NAMES)
def test_a_selection_only_filters_the_lines(fault, n, is_named, strict, names):
    actual = as_onnx(FAULTS[fault](n), is_named)
    whole = compared(SOURCE, actual, strict=strict).pairs
    chosen = compared(SOURCE, actual, *sorted(names), strict=strict).pairs
    assert chosen == [pair for pair in whole if pair.expected in names]
    others = compared(SOURCE, actual, exclude=sorted(names), strict=strict).pairs
    assert others == [pair for pair in whole if pair.expected not in names]


@pytest.mark.parametrize("fault", list(FAULTS)[1:])
@settings(max_examples=8)
@given(
    n=LAYERS,
    is_named=st.booleans(),
    step=st.sampled_from(["Relu _", "Mul _ unrelated", "Add _ unrelated", "Pow _ unrelated"]),
    shape=st.sampled_from([(), (5,), (5, 5), (3, 5), (5, 3)]),
    factor=st.sampled_from([0, 1]),
)
def test_an_unrelated_tensor_never_turns_a_failure_into_a_pass(fault, n, is_named, step, shape, factor):
    weights, values = FAULTS[fault](n), np.asarray(normal(*shape) * factor)
    assert failures(SOURCE, as_onnx(weights, is_named, (step, values))).keys() & faulty_weights(fault, n)
    assert failures(SOURCE | {"unrelated": values}, as_onnx(weights, is_named)).keys() & faulty_weights(fault, n)


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("fault", FAULTS)
def test_one_scenario_has_one_verdict_in_every_format(write, fault, is_named):
    sources = [SOURCE, write("a.safetensors", safetensors_file(SOURCE)), write("a.npz", saved_by(np.savez, **SOURCE))]
    graphs = [convert(FAULTS[fault](2), is_named) for convert in (as_onnx, as_graph_def)]
    found = [failures(source, each) for source in sources for each in graphs]
    first, *others = ({name: cause for name, cause in each.items() if name in SOURCE} for each in found)
    assert others == [first] * len(others)
    assert first.keys() >= faulty_weights(fault, 2)
    assert bool(first) == (fault != "none")
