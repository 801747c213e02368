import struct

import pytest

import mltool
from tests.commands import run
from tests.files import gguf_file, gguf_text, normal

ARRAYS = {name: normal(2, 8, seed=seed) for seed, name in enumerate("abcd")}
SETTINGS = [("general.architecture", 8, gguf_text("llama"))]


def holding(names, metadata):
    return gguf_file([(name, (2, 8), 0, ARRAYS[name].tobytes()) for name in names], metadata)


def part(names, index, count=3, total=4):
    keys = [
        ("split.no", 2, struct.pack("<H", index)),
        ("split.count", 2, struct.pack("<H", count)),
        ("split.tensors.count", 5, struct.pack("<i", total)),
    ]
    return holding(names, keys if index else SETTINGS + keys)


@pytest.fixture
def parts(write):
    """The first has only metadata, as with llama-gguf-split --no-tensor-first-split."""
    return [
        write(f"m/x-0000{index + 1}-of-00003.gguf", part(names, index)) for index, names in enumerate(["", "ab", "cd"])
    ]


def test_any_part_and_the_folder_open_the_model_as_if_it_were_not_split(parts):
    whole = mltool.load(holding("abcd", SETTINGS))
    for path in (*parts, parts[0].parent):
        model = mltool.load(path)
        assert [tensor.name for tensor in model.constants] == list("abcd")
        assert (model.metadata, model.warnings) == (whole.metadata, [])
        assert mltool.diff(ARRAYS, model).ok


def test_a_merged_file_is_whole_whatever_its_name(write):
    model = mltool.load(write("x-00001-of-00003.gguf", part("abcd", 0, count=0)))
    assert (list(model.metadata), model.warnings) == (["general.architecture"], [])


@pytest.mark.parametrize("given", [0, 2, "folder"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "its folder lacks"),
        (b"version https://git-lfs", "no GGUF file"),
        (part("ab", 1)[:40], "truncated"),
        (part("cd", 2), "should be part 2 of 3, but its header says that it is part 3 of 3"),
        (part("ab", 1, count=4), "it is part 2 of 4"),
        (holding("ab", SETTINGS), "no part of a split model"),
        (part("ab", 1, total=9), "a model of 9 tensors, but other parts say 4"),
        (part("a", 1), "should hold 4 tensors, but hold 3"),
        (part("ac", 1), "both hold c"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_part_is_one_error_that_names_it(parts, given, content, cause):
    parts[1].unlink()
    if content:
        parts[1].write_bytes(content)
    result = run("summary", parts[0].parent if given == "folder" else parts[given])
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err
    assert parts[1].name in result.err


def test_a_tensor_that_is_cut_off_names_its_part(parts):
    parts[2].write_bytes(parts[2].read_bytes()[:-1])
    for path in (parts[0], parts[2]):
        with pytest.raises(mltool.MltoolError, match=f"d: needs 64 bytes .* but {parts[2].name} has"):
            mltool.load(path).constant("d").numpy()


def test_a_part_under_another_name_opens_alone_with_a_warning(write):
    model = mltool.load(write("blob", part("ab", 1)))
    assert (len(model.constants), model.metadata["split.no"]) == (2, 1)
    assert "only this part is read" in model.warnings[0]


def test_a_folder_with_two_models_offers_each_once(parts, write):
    write("m/y.gguf", holding("abcd", SETTINGS))
    assert run("summary", parts[0].parent).err.endswith("give one of x-00001-of-00003.gguf, y.gguf\n")
