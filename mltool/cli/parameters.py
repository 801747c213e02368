"""The options and arguments that commands share, and opening the models that they name."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Sequence

import click
from click.shell_completion import CompletionItem

from mltool.cli.output import Output
from mltool.errors import MltoolError, ModelError, OptionError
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


def constant_names(path_parameter: str) -> Callable[[click.Context, click.Parameter, str], list[CompletionItem]]:
    """Completes the names in the model that is already on the command line."""

    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
        path = context.params.get(path_parameter)
        try:
            constants = (
                load(os.path.expanduser(path), context.params.get("format")).constants if path and path != "-" else ()
            )
        except MltoolError:
            return []
        names = dict.fromkeys(name for tensor in constants for name in (tensor.name, *tensor.aliases))
        return [CompletionItem(name) for name in names if name.startswith(typed) and name.isprintable()][
            :_MOST_COMPLETIONS
        ]

    return complete


def open_model(path: str, format: str | None, output: Output) -> Model:
    model = load(path, format)
    for warning in model.warnings:
        output.warn(f"{path}: {warning}")
    return model


def check_one_input(paths: Sequence[str | None]) -> None:
    if paths.count("-") > 1:
        raise OptionError("standard input can be read only once; give - for one path at most")


def for_each_model(
    paths: Sequence[str], format: str | None, output: Output, work: Callable[[Model], bool]
) -> list[bool]:
    """A bad file does not stop the others."""
    check_one_input(paths)
    results = []
    for index, path in enumerate(paths):
        if index:
            gc.collect(1)  # Nodes and their graph refer to each other.
        try:
            with output.showing_progress(), open_model(path, format, output) as model:
                results.append(work(model))
        except ModelError as error:
            output.error(error.at(path))
        except OptionError:
            raise
        except MltoolError as error:
            output.error(error if str(error).startswith(path) else f"{path}: {error}")
    return results
