"""OpenVINO files that are written as text: what is read from them, and each way in which they can be malformed."""

import shutil

import numpy as np
import pytest

import mltool
from mltool import limits
from mltool.arrays.dequantization import dequantized
from tests.commands import FIXTURES, run
from tests.fuzz_seeds.openvino import Net, assorted, branching, grouped


@pytest.fixture
def path(tmp_path):
    return grouped().save(tmp_path / "m.xml")


def edited(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")
    return path


def real_values(constant):
    return dequantized(constant, constant.find_quantization()).numpy().tolist()


def test_groups_are_read_as_the_rows_that_the_product_sees(path):
    assert real_values(mltool.load(path).constant("w")) == [[-1, 0, 1, 2, -2, 0, 2, 4], [-4, 0, 4, 8, -8, 0, 8, 16]]


def test_a_reshape_that_does_more_than_merge_groups_is_no_part_of_the_weight(tmp_path):
    net = grouped()
    net.weights[-16:] = np.int64([4, 4]).tobytes()
    assert mltool.load(net.save(tmp_path / "m.xml")).constant("w").find_quantization().codes.shape == (2, 2, 4)


def test_codes_that_are_also_read_without_their_scale_have_none(tmp_path):
    net = grouped()
    net.layer("Result", "raw", 1)
    assert mltool.load(net.save(tmp_path / "m.xml")).constant("w").find_quantization() is None


def test_a_codebook_strings_and_single_bits(tmp_path):
    model = mltool.load(assorted().save(tmp_path / "m.xml"))
    assert real_values(model.constant("codes")) == [[-1, 0], [4, -2]]
    assert real_values(model.constant("kernel")) == [[[1]], [[-1]]]
    assert model.constant("words").numpy().tolist() == [b"a", b"bc"]
    assert model.constant("bits").numpy().tolist() == [1, 1, 0, 0, 0, 0, 0, 1, 1]


def test_the_weights_lead_to_their_graph(path):
    assert mltool.load(path.with_suffix(".bin")).node("rows").op == "Reshape"


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("strides", "2", (2,)),
        ("pads_begin", "1, 0", (1, 0)),
        ("activations", "sigmoid, tanh", ("sigmoid", "tanh")),
        ("activations_alpha", "", ()),
        ("axis", "-1", -1),
        ("keep_dims", "true", True),
        ("eps", "9.9999997473787516e-06", float(np.float32(1e-5))),
        ("max", "1e300", 1e300),
        ("equation", "ab,bc->ac", "ab,bc->ac"),
        ("variable_id", "12", "12"),
        ("destination_type", "f16", "float16"),
        ("variable_shape", "?,3", (None, 3)),
    ],
)
def test_attributes_have_types(tmp_path, name, text, value):
    net = Net()
    net.layer("Op", "op", **{name: text})
    found = mltool.load(net.save(tmp_path / "m.xml")).node("op").attributes[name]
    assert found == value
    assert isinstance(found, type(value))


def test_a_pattern_may_write_a_float_as_its_author_did(tmp_path):
    net = Net()
    net.layer("MVN", "norm", eps="9.9999997473787516e-06")
    assert len(mltool.match("MVN(eps=1e-5)", net.save(tmp_path / "m.xml"))) == 1


def test_the_names_of_a_port_are_aliases(tmp_path):
    net = Net()
    net.constant("w_compressed", np.float16([1]), names=r"17,a\,b,w")
    assert mltool.load(net.save(tmp_path / "m.xml")).constant("w").aliases == ("a,b", "w")


def test_bodies_have_ids_of_their_own_and_share_the_weights(tmp_path):
    model = mltool.load(branching().save(tmp_path / "m.xml"))
    assert [graph.name for graph in model.graphs] == ["main", "choice/then_body", "choice/else_body"]
    assert [each.numpy()[0, 0] for each in model.constants_named("w")] == [2, 3]
    assert model.node("choice").attributes["else_port_map"] == ("input 1 -> parameter 0", "result 0 -> output 0")


def test_metadata_is_a_key_for_each_leaf(tmp_path):
    tree = '<rt_info><info name="a b"><c value="x"/></info><Runtime_version value="2030.1-7"/></rt_info>'
    model = mltool.load(Net().save(tmp_path / "m.xml", tree))
    assert model.metadata["a b.c"] == "x"
    assert model.producer == "OpenVINO 2030.1"


def test_what_is_not_read_is_said(path):
    edited(edited(path, "</layer>", "<blobs/></layer>"), 'version="11"', 'version="12"')
    assert mltool.load(path).warnings == [
        "its XML has elements that mltool does not read: blobs",
        "it has version 12 of OpenVINO's IR, and is read as version 11",
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<net ", '<!DOCTYPE net [<!ENTITY a "b">]><net ', "has a DTD"),
        ("<net ", '<!DOCTYPE net SYSTEM "m.bin"><net ', "has a DTD"),
        ('name="w"', 'name="&a;"', "undefined entity"),
        ("<net ", '<?xml version="1.0" encoding="none"?><net ', "encoding"),
        ("</net>", "", "is it truncated?"),
        ('version="11"', 'version="7"', "version 7 of OpenVINO's IR"),
        ('<layer id="1"', '<layer id="0"', "the layers x and w both have the id 0"),
        ('<layer id="1"', '<layer id="one"', "the id 'one', where an integer is expected"),
        (' type="Const"', "", "the layer w has no type"),
        ('<port id="1"/>', '<port id="0"/>', "two ports of the layer shifted"),
        ('to-layer="3"', 'to-layer="99"', "an edge leads to layer 99"),
        ('to-port="1"', 'to-port="9"', "port 9 of shifted, which has no such input"),
        ('to-port="1"', 'to-port="0"', "two edges lead to port 0 of shifted"),
        ("</net>", f"<rt_info>{'<a>' * 5000}{'</a>' * 5000}</rt_info></net>", "metadata is nested past the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_malformed_graph_is_refused(path, old, new, cause):
    result = run("summary", edited(path, old, new))
    assert result.status == 2
    assert cause in result.err


def test_bodies_may_not_nest_without_end(tmp_path):
    depth = limits.NESTING + 2
    opening, closing = '<layers><layer id="0" name="l" type="Loop"><body>', "</body></layer></layers>"
    (tmp_path / "m.xml").write_text(f'<net version="11">{opening * depth}<layers/>{closing * depth}</net>')
    with pytest.raises(mltool.MltoolError, match="nested past the limit"):
        mltool.load(tmp_path / "m.xml")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('offset="0"', 'offset="900"', "needs 8 bytes at offset 900, but m.bin has 34"),
        ('offset="0"', 'offset="-1"', "at offset -1"),
        (' offset="0"', "", "has no offset"),
        ('size="8"', 'size="7"', "16 uint4 elements need 8 bytes, but 7 are stored"),
        ('shape="2, 2, 4"', 'shape="2, ?"', "where integers are expected"),
        ('element_type="u4"', 'element_type="u5"', "u5"),
    ],
)
def test_a_malformed_constant_fails_alone(path, old, new, cause):
    model = mltool.load(edited(path, old, new))
    assert model.constant("sizes").numpy().tolist() == [2, 8]
    with pytest.raises(mltool.MltoolError, match=cause):
        model.constant("w").numpy()


@pytest.mark.parametrize(
    ("header", "cause"), [([3, 0, 1, 3], "but 3 are stored"), ([2, 0, 1, 9], "need 9 bytes"), ([2, 2, 1, 3], "corrupt")]
)
def test_malformed_strings(tmp_path, header, cause):
    net = Net()
    net.packed("words", "string", (2,), np.int32(header).tobytes() + b"abc")
    with pytest.raises(mltool.MltoolError, match=cause):
        mltool.load(net.save(tmp_path / "m.xml")).constant("words").numpy()


def test_without_its_weights_the_graph_can_be_searched(tmp_path):
    path = assorted().save(tmp_path / "m.xml")
    path.with_suffix(".bin").unlink()
    assert len(mltool.match("Convolution(Transpose, Convert(Const))", path)) == 1
    assert run("summary", "--by", "module", path).status == 0
    result = run("inspect-tensor", path, "scale")
    assert result.status == 2
    assert "m.bin" in result.err


def test_an_edge_from_nowhere_is_a_finding(path):
    findings = run("check", edited(path, 'from-layer="0"', 'from-layer="77"'), "--json").rows
    assert [row["rule"] for row in findings] == ["dangling-input"]


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ('type="MatMul" version="opset1"', 'type="MatMul" version="opset2"', True),
        ('transpose_a="false"', 'transpose_a="true"', True),
        ('shape="?,8"', 'shape="1..4,8"', True),
        ("</port></output>", '<rt_info><attribute name="layout" layout="[N,C]"/></rt_info></port></output>', True),
        ("</layer>", '<rt_info><attribute name="fused_names" value="a"/></rt_info></layer>', False),
        ("</net>", '<rt_info><Runtime_version value="1"/></rt_info></net>', False),
        ("</net>", '<rt_info><model_info><labels value="cat"/></model_info></rt_info></net>', True),
        ('name="shifted"', 'name="Subtract_9"', False),
        ('name="y"', 'name="y" output_names="logits"', True),
        ('shape="?,8"', 'shape="2,8"', True),
        ('precision="FP32">', 'precision="FP32" names="x,ids">', True),
        ('<port id="2" precision="FP32">', '<port id="2" precision="FP32" names="inner">', False),
        ("</layer>", '<rt_info><user_data name="affinity" value="GPU"/></rt_info></layer>', True),
        ('<port id="0"/>', '<port id="0"><rt_info><attribute name="precise"/></rt_info></port>', True),
    ],
)
def test_what_counts_for_diff(path, tmp_path, old, new, counts):
    other = edited(grouped().save(tmp_path / "other.xml"), old, new)
    assert run("diff", path, other).status == counts


@pytest.mark.parametrize("end", ["</layer>", "</then_body>", "</net>"])
def test_diff_compares_what_is_not_read(tmp_path, end):
    def save(name, element):
        return edited(branching().save(tmp_path / name), end, element + end)

    before = save("a.xml", '<extra><level value="1"/></extra>')
    assert run("diff", before, save("b.xml", '<extra>\n <level value="1"/>\n</extra>')).status == 0
    assert run("diff", before, save("c.xml", '<extra><level value="2"/></extra>')).status == 1


def test_the_same_codes_are_other_weights_without_their_palette(tmp_path):
    before = shutil.copy(FIXTURES / "openvino" / "nf4.xml", tmp_path / "a.xml")
    after = edited(shutil.copy(before, tmp_path / "b.xml"), 'element_type="nf4"', 'element_type="u4"')
    for each in (before, after):
        shutil.copy(FIXTURES / "openvino" / "nf4.bin", each.with_suffix(".bin"))
    assert run("diff", before, after).status == 1
    assert "quantized to a palette of 16, in blocks of 16" in run("show", before, "self.first.weight").out


def test_an_input_has_the_shape_that_its_attribute_states(path):
    assert mltool.load(edited(path, 'shape="?,8"', 'shape="4,1..9,8"')).graphs[0].inputs[0].shape == (4, None, 8)


def test_weights_that_are_longer_than_their_constants_are_suspect(path):
    weights = path.with_suffix(".bin")
    assert mltool.load(path).warnings == []
    weights.write_bytes(weights.read_bytes() * 2)
    assert mltool.load(path).warnings == [
        "its constants end at byte 34, but m.bin has 68; was that saved with another XML file?"
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "iso-8859-1"])
def test_an_editor_may_save_it_in_another_encoding(path, tmp_path, encoding):
    other = grouped().save(tmp_path / "other.xml")
    text = edited(path, 'name="x"', 'name="é"').read_text("utf-8")
    declaration = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>\r\n<!-- edited -->\r\n'
    other.write_bytes((declaration + text).encode(encoding))
    assert run("diff", path, other).status == 0


def test_diff_sees_a_body_that_is_wired_otherwise(tmp_path):
    before, after = (branching().save(tmp_path / name) for name in ("a.xml", "b.xml"))
    result = run("diff", before, edited(after, 'external_port_id="1"', 'external_port_id="0"'))
    assert result.status == 1
    assert "then_port_map" in result.out


@pytest.mark.parametrize(
    ("opset", "order"), [("opset1", "gamma beta data mean variance"), ("opset5", "data gamma beta mean variance")]
)
def test_the_opset_says_where_a_batch_norm_has_its_data(tmp_path, opset, order):
    net, roles = Net(), order.split()
    net.layer("BatchNormInference", "norm", *(net.constant(role, np.float32([1, 2])) for role in roles))
    path = edited(net.save(tmp_path / "m.xml"), 'Inference" version="opset1"', f'Inference" version="{opset}"')
    model = mltool.load(path)
    norm = model.semantics.behaviour(model.node("norm"))
    assert list(model.node("norm").roles) == roles
    assert roles[norm.data] == "data"
    parts = {roles[position]: part for position, part in norm.parts.items()}
    assert parts == {"gamma": "scale", "beta": "bias", "mean": "mean", "variance": "variance"}


def test_an_if_may_name_its_outputs_by_position(tmp_path):
    def saved(*ports):
        net = Net()
        body = Net(net)
        results = [body.layer("Result", name, body.constant(f"{name}_value", np.float32(1))) for name in "ab"]
        wires = (
            f'<output external_port_id="{port}" internal_layer_id="{id}"/>'
            for port, id in zip(ports, results, strict=True)
        )
        inner = f"<then_port_map>{''.join(wires)}</then_port_map><then_body>{body.contents()}</then_body>"
        inner += '<output><port id="1"/><port id="2"/></output>'
        net.layer("If", "choice", net.parameter("condition"), inner=inner)
        return mltool.load(net.save(tmp_path / f"{ports[0]}{ports[1]}.xml")).node("choice").attributes["then_port_map"]

    assert saved(0, 1) == saved(1, 2) == ("result 0 -> output 0", "result 1 -> output 1")
    assert saved(1, 0) == ("result 0 -> output 1", "result 1 -> output 0")
