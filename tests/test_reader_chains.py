import pytest

import mltool
from tests.commands import EXAMPLES, FIXTURES, run
from tests.files import graph


@pytest.mark.parametrize(
    ("name", "end_points"),
    [
        ("fork_2", ["double_buffer_0", "side"]),
        ("fork_3", ["double_buffer_0", "side", "third"]),
        ("moved", ["deeper", "double_buffer_0", "third"]),
    ],
)
def test_paddle_end_points_and_what_they_inherit(name, end_points):
    (chain,) = run("readers", FIXTURES / f"paddle/readers_{name}.pdmodel", "--json").rows
    assert (chain["root"], chain["end_points"]) == ("create_py_reader_0", end_points)
    for reader in (chain, *chain["readers"]):
        assert reader["shapes"] == [[-1, 4], [-1, 1]]
        assert (reader["dtypes"], reader["need_check_feed"]) == (["float32", "int64"], [True, False])


def test_a_dataset_declares_its_own_shapes():
    (chain,) = mltool.readers(EXAMPLES / "pipeline.pb")
    assert (chain.root, chain.shapes, chain.need_check_feed) == ("RangeDataset", ((),), None)
    assert [reader.shapes for reader in chain.readers if reader.name in chain.end_points] == [((-1,),)] * 2


def test_forks_may_join_and_a_lone_root_is_its_own_end_point():
    model = graph(
        ("a", "RangeDataset"), ("b", "RangeDataset"), ("zip", "ZipDataset", ["a", "b"]), ("lone", "RangeDataset")
    )
    assert {chain.root: chain.end_points for chain in mltool.readers(model)} == {
        "a": ["zip"],
        "b": ["zip"],
        "lone": ["lone"],
    }
