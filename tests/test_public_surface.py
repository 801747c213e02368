"""What is promised to users. Additions belong here too; a removal or a change of meaning breaks the promise."""

import inspect

import pytest

import mltool
import mltool.testing
from mltool.cli.app import app
from tests.commands import EXAMPLES, ROOT, run

NET, ONNX, INT8 = EXAMPLES / "net.pb", EXAMPLES / "net.onnx", EXAMPLES / "net_int8.tflite"
SIGNATURES = {
    "load": "(source, *, format=None, infer_shapes=False, shapes=None)",
    "match": "(pattern, source)",
    "diff": "(expected, actual, names=(), *, regex=False, atol=0.0, rtol=0.0, ulps=0, nan_equal=True, "
    "allow_converted=False, common=False, pair='auto', exclude=(), strict=False, rel_l2=0.0, map=None, sort='error', "
    "lora=None)",
    "diff_models": "(expected, actual, *, atol=0.0, rtol=0.0, ulps=0, rel_l2=0.0, nan_equal=True, "
    "allow_converted=False, strict=False, exclude=(), map=None)",
    "summarize": "(source, *, by=None, depth=None)",
    "readers": "(source)",
    "check": "(source, *, rules=None, fits=None, ignore=())",
}
HELPERS = {
    "explain": "(node, pattern)",
    "assert_matches": "(source, pattern, count=None)",
    "assert_no_match": "(source, pattern)",
    "assert_constants_close": "(expected, actual, names=(), **options)",
    "assert_only_changes": "(expected, actual, *labels, **options)",
    "ArrayFloatNear": "(values, max_abs_error=0.0, nan_sensitive=False)",
    "make_node_def": "(name, op, inputs=(), attrs=None)",
    "make_graph_def": "(nodes)",
    "make_tensor": "(values, shape, dtype=None)",
    "element_count": "(shape)",
}
CLASSES = "Change Diff Finding Graph Match MltoolError Model ModelDiff Node Pair ReaderChain Summary Tensor Value"
WORDS = "ANY AssignedDevice Attr ConstantValue CtrlDeps Inputs Name NodeWith Op Out ValueRecorder recorder"
FLAGS = {
    "match": "-f --file --node --count --tree --group-by --infer-shapes --shape --all -q --quiet",
    "inspect-tensor": "--max-values --stats --slice --dequantize --plot --sort --save --regex --all",
    "diff-const": "--atol --rtol --ulps --no-nan-equal --allow-converted --common "
    "--rel-l2 --strict --map --lora --by --exclude --sort --pair --plot --all --regex -q --quiet",
    "diff": "--atol --rtol --ulps --rel-l2 --no-nan-equal --allow-converted --strict --map --exclude --dot --all "
    "-q --quiet",
    "show": "--up --down --dot --infer-shapes --shape --max-values --all",
    "summary": "--by --depth --full --infer-shapes --shape --all",
    "check": "--rules --fits --strict --ignore --infer-shapes --shape --all",
    "readers": "",
}
PAIR = (
    "expected actual status ok transforms paired_by reason elements mismatches first max_abs rel_l2 cosine "
    "formula doubt cause alias"
)
SUMMARY = "path format producer graphs inputs outputs ops constants elements bytes dtypes largest settings signatures"
CHANGE = "kind expected actual key before after group label index"
CHAIN, FINDING = "root end_points shapes dtypes need_check_feed readers", "path rule severity name message index advice"


def manual(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("module", "functions", "others"),
    [(mltool, SIGNATURES, CLASSES), (mltool.testing, HELPERS, WORDS)],
    ids=["mltool", "testing"],
)
def test_names_and_signatures(module, functions, others):
    assert set(module.__all__) == {*functions, *others.split()}
    for name in others.split():
        assert getattr(module, name) is not None
        assert f"`{name}`" in manual("python-api.md")
    for name, wanted in functions.items():
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        assert str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters])) == wanted
        assert name + wanted in manual("python-api.md")


def test_members():
    model = mltool.load(NET)
    members = [
        (model, "path format warnings nodes node constants constant close graphs metadata"),
        (model.node("pool"), "name op device attributes inputs control_inputs consumers constant"),
        (model.node("pool"), "outputs roles defaults subgraphs graph"),
        (model.graphs[0], "name nodes inputs outputs"),
        (model.node("pool").inputs[0], "node slot name dtype shape uses quantization"),
        (model.node("pool").inputs[0].uses[0], "node position"),
        (mltool.load(INT8).node("head/MatMul").outputs[0].quantization(), "scale zero_point axis block_size"),
        (model.constants[0], "name aliases dtype shape elements numpy debug_string"),
        (mltool.match("_", model)[0], "node name op captures"),
        (mltool.diff(model, model), "ok pairs warnings op_changes"),
        (mltool.diff(model, model).pairs[0], PAIR),
        (mltool.diff_models(model, model), "ok changes notes warnings"),
        (mltool.diff_models(NET, ONNX).changes[0], f"{CHANGE} pair"),
        (mltool.summarize(model), SUMMARY),
        (mltool.readers(EXAMPLES / "pipeline.pb")[0], CHAIN),
        (mltool.check({"w": [float("nan")]})[0], FINDING),
        (mltool.testing.recorder, "enable disable add get clear save"),
    ]
    assert [name for owner, names in members for name in names.split() if not hasattr(owner, name)] == []


@pytest.mark.parametrize("command", FLAGS)
def test_flags(command):
    flags = {flag for parameter in app.get_command(None, command).params for flag in parameter.opts if flag[0] == "-"}
    assert flags == {*FLAGS[command].split(), "--json", "--format"}
    assert [flag for flag in flags if f"`{flag}" not in manual("commands.md")] == []


@pytest.mark.parametrize(
    ("arguments", "inner", "keys"),
    [
        (["match", "Relu", NET, "--node", "pool"], [], "path graph name op matched captures explanation"),
        (["match", "x := Relu", NET], ["captures", "x"], "name op"),
        (
            ["inspect-tensor", NET, "--stats"],
            [],
            "path graph name aliases dtype shape elements bytes stored_bytes values debug_string quantization stats",
        ),
        (["inspect-tensor", NET, "--stats"], ["stats"], "min max mean std nan inf zeros"),
        (["inspect-tensor", INT8, "head/MatMul"], ["quantization"], "scale zero_point axis block_size"),
        (["diff-const", NET, NET], [], PAIR),
        (["diff-const", NET, EXAMPLES / "net_edited.pb"], ["first"], "index expected actual"),
        (["diff", NET, ONNX], [], CHANGE),
        (["summary", NET, "--full"], [], f"{SUMMARY} metadata nodes tensors"),
        (["summary", NET], ["inputs", 0], "name dtype shape"),
        (["summary", NET], ["dtypes", "float32"], "constants elements bytes"),
        (["summary", NET], ["largest", 0], "name dtype shape bytes"),
        (["summary", NET, "--full"], ["nodes", 0], "graph name op inputs device attributes outputs unlisted"),
        (["summary", NET, "--full"], ["tensors", 0], "graph name dtype shape digest"),
        (["summary", NET], ["signatures", "main"], "inputs outputs"),
        (["summary", NET], ["signatures", "main", "inputs", 0], "name value dtype shape"),
        (["summary", NET, "--by", "module"], ["modules", 0], "name repeats parameters bytes macs"),
        (["match", "_", NET, "--group-by", "op"], [], "path op count names"),
        (["show", ONNX, "ir_version"], [], "kind key value"),
        (
            ["show", NET, "pool"],
            [],
            "kind graph name op attributes defaults inputs outputs control_inputs device subgraphs",
        ),
        (["show", NET, "pool"], ["inputs", 0], "name role node dtype shape quantization"),
        (["show", NET, "pool"], ["outputs", 0], "name role dtype shape quantization consumers graph_output"),
        (["check", NET, "--rules", EXAMPLES / "rules.toml"], [], FINDING),
        (["readers", EXAMPLES / "pipeline.pb"], [], CHAIN),
        (["readers", EXAMPLES / "pipeline.pb"], ["readers", 0], "name op decorates shapes dtypes need_check_feed"),
    ],
)
def test_json_keys(arguments, inner, keys):
    row = run(*arguments, "--json").rows[0]
    for key in inner:
        row = row[key]
    assert set(row) == set(keys.split())
    assert [key for key in row if f"`{key}`" not in manual("commands.md")] == []
