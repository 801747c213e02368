"""Long strings in a text protobuf."""

import tracemalloc

import numpy as np
import pytest
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st

import mltool
from mltool.formats.protobuf.schema import message_class
from mltool.formats.protobuf.text_format import parse_text
from tests.files import const, graph, normal

PIECES = ["a", "7", "é", "#", " ", "'", r"\"", r"\\", r"\n", r"\1", r"\001", r"\377", r"\xf", r"\x41", r"\u00e9"]


def test_memory_is_a_few_times_the_text():
    kernel = normal(256, 256)
    text = text_format.MessageToString(graph(const("kernel", kernel))).encode()
    mltool.load(b'node { name: "a" op: "NoOp" }')  # Imports would count.
    tracemalloc.start()
    model = mltool.load(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(model.constant("kernel").numpy(), kernel)
    assert peak < 6 * len(text)


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=7), st.integers(150, 1500))
def test_a_cut_string_is_what_protobuf_reads_whole(pieces, repeats):
    string = "".join(piece + "z" * piece.startswith(r"\3") for piece in pieces) * repeats
    text = f'string_val: "{string}" string_val: ["a", "{string}" "b"] # "{string}"\ndtype: DT_STRING'
    assert parse_text(text, "tensorflow.Tensor") == text_format.Parse(text, message_class("tensorflow.Tensor")())


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        ('" dtype: : }\nversion_number: 1', "line 2, column 40027"),
        ('"\nversion_number: x\nversion_number: 1', "line 3, column 17"),
        ("", "line 2, .* missing ending quote.*is it truncated"),
    ],
)
def test_an_error_has_its_place_in_the_file(rest, said):
    with pytest.raises(mltool.MltoolError, match=said):
        parse_text('\ntensor_content: "' + r"\001" * 10_000 + rest, "tensorflow.Tensor")
