"""The group of commands, and the edge at which every error becomes one line and exit status 2."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module

import click

import mltool
from mltool.cli.output import TROUBLE, report_error
from mltool.cli.signals import end_by_broken_pipe
from mltool.cli.streams import abandon, has_reader_left, prepare_streams, writing_to_stderr
from mltool.errors import MltoolError

_MODULES = {
    "match": "match",
    "inspect-tensor": "inspect_tensor",
    "diff-const": "diff_const",
    "diff": "diff",
    "show": "show",
    "summary": "summary",
    "check": "check",
    "readers": "readers",
}
_INTERRUPTED = 130  # As a shell reports Ctrl-C: 128 + SIGINT.


class _BrokenPipe(Exception):
    """Carries a BrokenPipeError past click, which would exit with 1. Here that status is an answer."""


class _Commands(click.Group):
    """Imports only the command that runs."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)  # It prints --help and --version.
        except BrokenPipeError:
            raise _BrokenPipe from None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise _BrokenPipe from None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = import_module(f"{__package__}.{_MODULES[cmd_name]}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not ctx.resilient_parsing:
            from mltool.support.wording import did_you_mean

            raise click.UsageError(f"no command is named {args[0]}{did_you_mean(args[0], _MODULES, 1)}", ctx)
        return super().resolve_command(ctx, args)


@click.group("mltool", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(mltool.__version__, message="mltool %(version)s")
def app() -> None:
    """grep, hexdump and diff for model files.

    It reads PyTorch, safetensors, GGUF, ONNX, TensorFlow, Keras, TFLite, OpenVINO, Core ML, Paddle and numpy files.
    A path may be a URL, such as hf://ORG/REPO, if the `remote` extra is installed.

    \b
    Examples:
      mltool match 'Relu(Add(MatMul, _))' model.onnx
      mltool inspect-tensor model.tflite 'dense/*' --stats
      mltool diff-const model.safetensors model.onnx --allow-converted
      mltool diff before.onnx after.onnx
    """


def run(arguments: Sequence[str]) -> int:
    prepare_streams()
    try:
        return _run_command(arguments)
    except OSError as error:  # Also from reporting another error, since that first flushes the output.
        is_broken_pipe = has_reader_left(error)
        abandon(sys.stdout)
        if is_broken_pipe:
            end_by_broken_pipe()
        else:
            report_error(f"{error.filename or 'cannot write the output'}: {error.strerror}")
        return TROUBLE


def _run_command(arguments: Sequence[str]) -> int:
    try:
        # Given a list, click leaves *, ~ and %NAME% in the arguments as they are, also on Windows.
        status: int = app.main(list(arguments), "mltool", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        with writing_to_stderr():
            error.show()
    except click.UsageError as error:
        report_error(_usage_message(error))
    except MltoolError as error:
        report_error(error)
    except (click.Abort, KeyboardInterrupt):
        return _INTERRUPTED
    except MemoryError:
        report_error("out of memory")
    except OSError:
        raise
    except _BrokenPipe:
        raise BrokenPipeError from None
    except Exception as error:  # Python's own exit status for a crash is 1, which here means an answer.
        if os.environ.get("MLTOOL_TRACEBACK"):
            raise
        report_error(f"a bug in mltool: {error!r}; MLTOOL_TRACEBACK=1 shows where")
    else:
        return status
    return TROUBLE


def _usage_message(error: click.UsageError) -> str:
    one_line = " ".join(error.format_message().split()).removesuffix(".")
    if error.ctx:
        return f"{one_line} (see {error.ctx.command_path} --help)"
    return one_line
