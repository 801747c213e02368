"""Stray files, and rules of one's own that could not fail."""

import json

import pytest

import mltool
from tests.commands import EXAMPLES
from tests.files import normal, onnx_model, onnx_node, safetensors_file

WEIGHTS = safetensors_file({"w": normal(2)})
INDEX, SHARD, SINGLE = "model.safetensors.index.json", "model-00001-of-00001.safetensors", "model.safetensors"
SHARDED = {INDEX: json.dumps({"weight_map": {"w": SHARD}}), SHARD: WEIGHTS, "config.json": "{}"}


@pytest.mark.parametrize(
    ("files", "given", "strays"),
    [
        (SHARDED | {"pytorch_model.bin": "PK", "model.onnx": ""}, "", []),
        (SHARDED | {"draft.safetensors": WEIGHTS}, "", ["draft.safetensors"]),
        (SHARDED | {"model.fp16-00001-of-00002.safetensors": WEIGHTS}, "", []),
        (SHARDED | {"draft.safetensors": WEIGHTS}, SHARD, []),
        (SHARDED | {SINGLE: WEIGHTS}, "", [SHARD, INDEX]),
        (SHARDED | {SINGLE: WEIGHTS}, INDEX, [SINGLE]),
        ({SINGLE: WEIGHTS, "other.safetensors": WEIGHTS}, SINGLE, []),
        ({SINGLE: WEIGHTS, "adapter_model.bin": "", "adapter_config.json": "{}"}, SINGLE, ["adapter_model.bin"]),
    ],
)
def test_stray_files(write, tmp_path, files, given, strays):
    for name, content in files.items():
        write(f"m/{name}", content)
    findings = mltool.check(tmp_path / "m" / given)
    assert [(each.rule, each.name) for each in findings] == [("stray-file", name) for name in strays]


UNTYPED = onnx_model([onnx_node("Conv", ["x", "x"], "y", group=1)])


@pytest.mark.parametrize(
    ("model", "pattern", "cause"),
    [
        (UNTYPED, "BatchNormalization(Conv, ...)", None),
        (UNTYPED, "BatchNormalisation", "onnx has no op BatchNormalisation; did you mean BatchNormalization?"),
        (UNTYPED, "Relu | Sigmod", "no op Sigmod"),
        (UNTYPED, "Relu | RELU", None),
        (UNTYPED, "RELU", "onnx has no op RELU"),
        (UNTYPED, "my.domain.Thing", None),
        (UNTYPED, 'Conv(dtype="int64")', "does not record the dtype of 1 node; --infer-shapes"),
        (UNTYPED, 'Const(dtype="int64")', None),
        (UNTYPED, "Conv(groups=2)", "no node has the attribute groups; did you mean group?"),
        (UNTYPED, "Conv(group=2)", None),
        (EXAMPLES / "net_int8.tflite", "SOFTMAXX", "tflite has no op SOFTMAXX"),
        (EXAMPLES / "net.pb", "FusedBatchNormV4", "graphdef has no op FusedBatchNormV4"),
        (WEIGHTS, "MatMul", "this file has no ops"),
    ],
)
def test_a_rule_that_could_not_have_failed(write, model, pattern, cause):
    rules = write("r.toml", f"[[rule]]\nname = 'mine'\npattern = '{pattern}'\ncount = 0")
    findings = mltool.check(model, rules=rules)
    assert [(each.rule, each.name) for each in findings] == [("vacuous-rule", "mine")] * bool(cause)
    assert all(cause in each.message for each in findings)
    assert mltool.check(model, rules=rules, ignore=["mine"]) == []
