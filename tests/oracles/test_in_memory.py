"""Models and tensors as their frameworks hold them. Those of torch and onnx_ir are skipped where these are missing."""

import numpy as np
import onnx
import pytest

import mltool
from tests.commands import EXAMPLES

NET = EXAMPLES / "net.onnx"


def test_an_onnx_graph_and_node_load_alone():
    graph = onnx.load(NET).graph
    assert mltool.diff(NET, graph).ok
    assert [node.op for node in mltool.load(graph.node[0]).nodes] == [graph.node[0].op_type]


@pytest.mark.parametrize("is_external", [False, True])
def test_an_onnx_ir_model_is_its_file(is_external, tmp_path):
    onnx_ir = pytest.importorskip("onnx_ir")
    onnx.save(onnx.load(NET), tmp_path / "net.onnx", save_as_external_data=is_external, size_threshold=0)
    model = onnx_ir.load(tmp_path / "net.onnx")
    assert mltool.diff_models(NET, model).ok
    assert mltool.diff(NET, model.graph).ok


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_a_dict_takes_parameters_of_any_float_type(dtype):
    torch = pytest.importorskip("torch")
    values = torch.tensor([[1.0, -0.5, 3.0], [0.0, 2.0, 0.25]])
    narrow = values.to(getattr(torch, dtype))
    model = mltool.load({"w": torch.nn.Parameter(narrow.T), "one": narrow[0, 2]})
    assert [tensor.dtype for tensor in model.constants] == [dtype] * 2
    assert [tensor.numpy().astype(float).tolist() for tensor in model.constants] == [values.T.tolist(), 3.0]


def test_a_dict_takes_sparse_and_conjugate_tensors_but_none_without_values():
    torch = pytest.importorskip("torch")
    given = {"sparse": torch.eye(2).to_sparse(), "conjugate": torch.tensor([1 + 2j]).conj()}
    assert mltool.diff(given, {"sparse": np.eye(2, dtype=np.float32), "conjugate": np.complex64([1 - 2j])}).ok
    with pytest.raises(mltool.MltoolError, match="w: cannot make an array"):
        mltool.load({"w": torch.empty(2, device="meta")})


def test_a_module_is_its_state_at_that_moment():
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4)).bfloat16()
    before = mltool.load(module)
    assert [tensor.name for tensor in before.constants] == list(module.state_dict())
    assert before.constant("0.weight").numpy().astype(float).tolist() == module[0].weight.tolist()
    with torch.no_grad():
        module[0].bias += 1
    assert [pair.expected for pair in mltool.diff(before, module).pairs if not pair.ok] == ["0.bias"]
