"""Inputs whose cost easily grows faster than they do, each at one size and at ten times that."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

Writer = Callable[[Path, int], object]


class Case(NamedTuple):
    """A command on inputs that grow. In it and in the names of its inputs, {0} is the size."""

    grown: str
    command: str
    size: int
    inputs: dict[str, Writer]
    is_piped: bool = False  # Its one input comes through a pipe.

    @property
    def sizes(self) -> tuple[int, int]:
        return self.size, 10 * self.size


# The runner reads CASES and must stay small, so each writer imports what it needs.


def write_text_graph(path: Path, rows: int, *, as_list: bool = False) -> None:
    import numpy as np
    from google.protobuf import text_format

    from mltool.testing import make_graph_def, make_node_def

    kernel = np.random.default_rng(0).standard_normal((rows, 1024), np.float32)
    graph = make_graph_def([make_node_def("kernel", "Const", attrs={"value": kernel})])
    if as_list:
        tensor = graph.node[0].attr["value"].tensor
        tensor.ClearField("tensor_content")
        tensor.float_val.extend(kernel.reshape(-1))
    path.write_text(text_format.MessageToString(graph))


def write_fortran(path: Path, millions: int) -> None:
    """A square of about that many elements."""
    import numpy as np

    length = round((millions << 20) ** 0.5)
    array = np.random.default_rng(0).standard_normal((length, length), np.float32).T
    if path.suffix == ".npz":
        np.savez_compressed(path, w=array)
    else:
        np.save(path, array)


def write_wide_strings(path: Path, count: int) -> None:
    import numpy as np

    np.save(path, np.char.add(np.arange(count).astype("S8"), b"x" * 3992))


def write_renamed(path: Path, count: int, *, is_ternary: bool) -> None:
    """The same tensors in another order, and under other names, for each prefix of the file's name.

    Those that are not ternary are also disturbed, so that only a wide tolerance pairs them.
    """
    import numpy as np
    import safetensors.numpy

    random, prefix = np.random.default_rng(0), path.name.partition("_")[0]
    arrays = random.integers(-1, 2, (count, 16, 24)) if is_ternary else random.uniform(-1, 1, (count, 16, 24))
    if not is_ternary and prefix == "renamed":
        arrays += random.uniform(-0.4, 0.4, arrays.shape)
    order = np.random.default_rng(len(prefix)).permutation(count)
    tensors = {f"{prefix}{name}": arrays[index].astype(np.float32) for name, index in enumerate(order)}
    safetensors.numpy.save_file(tensors, path)


def write_residual(path: Path, blocks: int) -> None:
    """Each block adds three ops' result to its input."""
    from mltool.testing import make_graph_def, make_node_def

    nodes = [make_node_def("sum0", "Placeholder")]
    for block in range(blocks):
        nodes += [
            make_node_def(f"first{block}", "Conv", [f"sum{block}"]),
            make_node_def(f"relu{block}", "Relu", [f"first{block}"]),
            make_node_def(f"second{block}", "Conv", [f"relu{block}"]),
            make_node_def(f"sum{block + 1}", "Add", [f"second{block}", f"sum{block}"]),
        ]
    path.write_bytes(make_graph_def(nodes).SerializeToString())


def write_gathered(path: Path, count: int) -> None:
    """Integer constants that all go into one node."""
    import numpy as np
    import onnx

    names = [f"c{index}" for index in range(count)]
    constants = [onnx.numpy_helper.from_array(np.int32([at]), name) for at, name in enumerate(names)]
    node = onnx.helper.make_node("Concat", names, ["all"], axis=0)
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([node], "graph", [], [], constants)), path)


def renamed(kind: str, flags: str) -> Case:
    write = partial(write_renamed, is_ternary=kind == "ternary")
    names = [f"{prefix}_{kind}_{{0}}.safetensors" for prefix in ("old", "renamed")]
    return Case(f"{kind} tensors", f"diff-const {' '.join(names)} {flags}", 100, dict.fromkeys(names, write))


def on_one_file(grown: str, name: str, write: Writer, size: int, *commands: str) -> Iterator[Case]:
    for command in commands:
        yield Case(grown, command.replace("FILE", name), size, {name: write})


STATISTICS = "inspect-tensor FILE --stats"
CASES = [
    *on_one_file("text, as bytes", "bytes_{0}.pbtxt", write_text_graph, 1024, STATISTICS),
    *on_one_file("text, as a list", "list_{0}.pbtxt", partial(write_text_graph, as_list=True), 100, STATISTICS),
    *on_one_file("bytes, Fortran's order", "fortran_{0}.npy", write_fortran, 6, STATISTICS, "diff-const FILE FILE"),
    *on_one_file("bytes, the same compressed", "fortran_{0}.npz", write_fortran, 2, STATISTICS, "summary FILE --full"),
    *on_one_file("wide strings", "strings_{0}.npy", write_wide_strings, 10_000, "summary FILE", "diff-const FILE FILE"),
    Case("piped bytes", "summary -", 6, {"fortran_{0}.npy": write_fortran}, is_piped=True),
    renamed("ternary", "--allow-converted"),
    renamed("noisy", "--allow-converted --atol 0.5"),
    *on_one_file(
        "residual blocks",
        "residual_{0}.pb",
        write_residual,
        1250,
        "match 'Add({{x := _, Upstream(x)}})' FILE",
        "match 'Upstream(x := Placeholder)' FILE",
        "match 'Through(_, x := Placeholder)' FILE",
    ),
    *on_one_file(
        "inputs of one node",
        "gathered_{0}.onnx",
        write_gathered,
        1000,
        "diff-const FILE FILE",
        "match 'Feeds(Concat(..., x := Relu))' FILE",
    ),
]

WRITERS: dict[str, Callable[[Path], object]] = {
    name.format(size): lambda path, write=write, size=size: write(path, size)
    for case in CASES
    for name, write in case.inputs.items()
    for size in case.sizes
}
