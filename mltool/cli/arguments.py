"""The options and arguments that commands share, and opening the models that they name."""

from __future__ import annotations

import gc
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias, TypeVar

import click
from click.shell_completion import CompletionItem

from mltool.arrays.printing import DEFAULT_MAX_VALUES
from mltool.cli.output import Output
from mltool.errors import MltoolError, ModelError, OptionError, RemoteError
from mltool.files import urls
from mltool.formats.detection import FORMATS
from mltool.formats.loading import load
from mltool.model.model import Model

# Whether it exists is the loader's question: a checkpoint's prefix names no file.
MODEL_PATH = click.Path(readable=False, allow_dash=True)

format_option = click.option(
    "--format",
    type=click.Choice(list(FORMATS)),
    metavar="FORMAT",
    help=f"Read as this, whatever the content: {', '.join(FORMATS)}.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
all_option = click.option("--all", "show_all", is_flag=True, help="Do not shorten long lists on a terminal.")
quiet_option = click.option("-q", "--quiet", is_flag=True, help="Print nothing; the exit status answers.")
regex_option = click.option("--regex", is_flag=True, help="Each NAME is an RE2 expression that matches whole names.")

_MOST_COMPLETIONS = 2000
_MOST_DIGITS = 19  # Those of a 64-bit count.
# Sizes as people write them: 1x3x8, 1,3,8 or [1, 3, 8].
_SIZES = re.compile(r"\s*\[?\s*(\d{1,18}(\s*[xX,\u00d7]\s*\d{1,18})*)?\s*\]?\s*", re.ASCII)

Shapes: TypeAlias = Mapping[str, Sequence[int]]
Command = TypeVar("Command", bound=Callable[..., int])


def _value_cap(_: click.Context, __: click.Parameter, text: str) -> int | None:
    if text == "all":
        return None
    if not text.isdecimal() or len(text) > _MOST_DIGITS:
        raise click.BadParameter(f"{text} is neither a number from 0 up nor `all`")
    return int(text)


max_values_option = click.option(
    "--max-values",
    default=str(DEFAULT_MAX_VALUES),
    show_default=True,
    metavar="N|all",
    callback=_value_cap,
    help="How many values to print.",
)


def shape_options(command: Command) -> Command:
    """The command gets `infer_shapes` and `shapes`, which `shapes_to_infer_from` joins."""
    shape_option = click.option(
        "--shape", "shapes", multiple=True, metavar="INPUT=1x3x8", help="With --infer-shapes: fix an input's sizes."
    )
    infer_option = click.option("--infer-shapes", is_flag=True, help="ONNX: work out the shapes that are not recorded.")
    return infer_option(shape_option(command))


def shapes_to_infer_from(infer_shapes: bool, given: Sequence[str]) -> Shapes | None:
    """The fixed sizes of inputs, of which there may be none. None if shapes are not to be inferred at all."""
    if not infer_shapes:
        if given:
            raise click.UsageError("--shape needs --infer-shapes")
        return None
    shapes = {}
    for text in given:
        name, _, sizes = text.rpartition("=")
        if not name or not _SIZES.fullmatch(sizes):
            raise click.UsageError(f"--shape takes an input's name and its sizes, as in image=1x3x224x224, not {text}")
        if name in shapes:
            raise click.UsageError(f"--shape is given twice for {name}")
        shapes[name] = [int(size) for size in re.findall(r"\d+", sizes)]
    return shapes


def constant_names(model: Model) -> Iterable[str]:
    return (name for tensor in model.constants for name in (tensor.name, *tensor.aliases))


def completion(
    path_parameter: str, names_in: Callable[[Model], Iterable[str]] = constant_names
) -> Callable[[click.Context, click.Parameter, str], list[CompletionItem]]:
    """Completes the names in the model that is already on the command line."""

    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
        path = context.params.get(path_parameter)
        if not path or path == "-":
            return []
        try:
            names = dict.fromkeys(names_in(load(os.path.expanduser(path), context.params.get("format"))))
        except MltoolError:
            return []
        fitting = [name for name in names if name.startswith(typed) and name.isprintable()]
        return [CompletionItem(name) for name in fitting[:_MOST_COMPLETIONS]]

    return complete


def open_model(path: str, format: str | None, output: Output, shapes: Shapes | None = None) -> Model:
    model = load(path, format, shapes)
    for warning in model.warnings:
        output.warn(f"{model.path}: {warning}")
    return model


def expand_wildcards(paths: Sequence[str]) -> list[str]:
    """cmd and PowerShell leave *.onnx to the program. No file there has * or ? in its name, so none is mistaken."""
    if sys.platform != "win32":
        return list(paths)
    import glob

    expanded = []
    for path in paths:
        has_wildcard = not urls.is_url(path) and ("*" in path or "?" in os.path.splitdrive(path)[1])
        if has_wildcard:
            found = glob.glob(path.replace("[", "[[]"))  # A bracket is only a bracket.
            expanded += sorted(found) or [path]
        else:
            expanded.append(path)
    return expanded


def check_one_input(paths: Sequence[str | None]) -> None:
    if paths.count("-") > 1:
        raise OptionError("standard input can be read only once; give - for one path at most")


def for_each_model(
    paths: Sequence[str],
    format: str | None,
    output: Output,
    work: Callable[[Model], bool],
    shapes: Shapes | None = None,
) -> list[bool]:
    """What `work` answers for each model. A bad file is reported, has no answer, and does not stop the others."""
    check_one_input(paths)
    results = []
    for index, path in enumerate(paths):
        if index:
            gc.collect(1)  # Nodes and their graph refer to each other.
        label = urls.shown(path)
        try:
            with output.showing_progress(), open_model(path, format, output, shapes) as model:
                results.append(work(model))
        except ModelError as error:
            output.error(error.at(label))
        except OptionError:
            raise
        except RemoteError as error:
            output.error(error)  # It names the file, which may be a shard.
        except MltoolError as error:
            if str(error).startswith(label):
                output.error(error)
            else:
                output.error(f"{label}: {error}")
    return results


def tolerance_options(command: Callable[..., int]) -> Callable[..., int]:
    options = [
        click.option("--atol", type=float, default=0.0, metavar="X", help="Allow this absolute error."),
        click.option(
            "--rtol", type=float, default=0.0, metavar="X", help="Allow this much more, times the expected value."
        ),
        click.option("--ulps", type=int, default=0, metavar="N", help="Or allow this many steps of the dtype."),
        click.option(
            "--rel-l2", type=float, default=0.0, metavar="X", help="Or allow a tensor this relative L2 error."
        ),
        click.option("--no-nan-equal", is_flag=True, help="NaN equals nothing, not even NaN."),
    ]
    for option in reversed(options):
        command = option(command)
    return command
