"""mltool inspect-tensor"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterable, Sequence

import click
from click.core import ParameterSource

from mltool.arrays.quantization import can_be_quantized
from mltool.arrays.tensor import Tensor
from mltool.cli import arguments
from mltool.cli.inspections import Inspections
from mltool.cli.json_values import scales_json
from mltool.cli.output import Output
from mltool.errors import ModelError
from mltool.files.urls import is_url
from mltool.limits import MIB
from mltool.model.graph import Constant
from mltool.model.model import Model
from mltool.reports import tensors as reports
from mltool.reports.blocks import aside
from mltool.support import progress
from mltool.support.numbering import Folded, by_layer_number, fold, natural_key
from mltool.support.wording import counted, listed
from mltool.tensors.inspection import Inspection, Inspector
from mltool.tensors.read_ahead import will_read
from mltool.tensors.selection import select
from mltool.tensors.slicing import parse_index

# A remote model within either of these bounds is cheap enough to list with its values.
_FEW_REQUESTS = 4
_SMALL_MODEL = MIB
_WIDEST_CODE = 16  # Bits.


@click.command("inspect-tensor")
@click.argument("path", type=arguments.MODEL_PATH)
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=arguments.completion("path"))
@arguments.max_values_option
@click.option("--stats", is_flag=True, help="Add min, max, mean, std and the counts of NaN, inf and zeros.")
@click.option("--slice", "index", metavar="INDEX", help="Take a part, as numpy does: '0, 2:5'.")
@click.option("--dequantize", is_flag=True, help="Give real values, not the stored integers.")
@click.option("--plot", is_flag=True, help="Draw a histogram and, for a matrix, a heat map.")
@click.option("--sort", type=click.Choice(["size", "name"]), help="The largest first, or by name with 2 before 10.")
@click.option(
    "--save", type=click.Path(readable=False), metavar="FILE", help="Write the values as .npy, .npz or .safetensors."
)
@arguments.regex_option
@arguments.all_option
@arguments.json_option
@arguments.format_option
def command(
    path: str,
    names: tuple[str, ...],
    max_values: int | None,
    stats: bool,
    index: str | None,
    dequantize: bool,
    plot: bool,
    sort: str | None,
    save: str | None,
    regex: bool,
    show_all: bool,
    as_json: bool,
    format: str | None,
) -> int:
    """List the constants of a model, or show what is in some.

    A NAME is a constant's name, an alias such as a variable's name in a checkpoint, or a glob.

    \b
    Examples:
      mltool inspect-tensor model.onnx --sort size
      mltool inspect-tensor saved_model 'dense/*' --stats
      mltool inspect-tensor model.gguf output.weight --slice '0, :8'
      mltool inspect-tensor model.tflite conv --dequantize --save conv.npy
    """
    if plot and as_json:
        raise click.UsageError("give only one of --plot and --json")
    if save and is_url(save):
        raise click.UsageError("--save writes only local files; give a path")
    output = Output(show_all=show_all)
    in_detail = bool(names) or plot
    only_lists = not (in_detail or stats or dequantize) and index is None
    part = None
    if index is not None:
        part = parse_index(index)
    as_asked = Inspector(max_values, part, dequantize, stats, in_detail or as_json, plot, only_lists)
    max_values_source = click.get_current_context().get_parameter_source("max_values")
    values_are_optional = only_lists and not as_json and max_values_source is ParameterSource.DEFAULT

    def work(model: Model) -> bool:
        inspector = as_asked
        if values_are_optional and _is_costly_to_sample(model):
            inspector = dataclasses.replace(as_asked, max_values=0)
            output.show([aside("Values are left out, since each tensor costs a request; --max-values N shows them.")])
        tensors = _chosen(model, names, regex, sort)
        is_for_reading = sort is None and not as_json and save is None and len(names) <= 1
        if is_for_reading and all(tensor.node.graph.holds_variables for tensor in tensors):
            tensors = by_layer_number(tensors, lambda tensor: tensor.name)
        _announce_reads(model, tensors, inspector, saves=bool(save))
        if save is not None:
            _save(save, model, [inspector.view(tensor) for tensor in tensors], output)
        if dequantize and (warning := _why_not_dequantized(tensors, are_named=bool(names))):
            output.warn(warning)
        inspections = Inspections(inspector, output)
        if model.lost_weights and model.lost and model.lost.damaged and not names:
            inspections.errors.append(model.lost_weights)
        if as_json:
            output.json(_row(model, each, stats, max_values) for each in inspections.of(tensors))
        elif in_detail:
            output.show([reports.details(inspections.of(tensors), len(tensors))])
        elif output.is_terminal and not (show_all or stats or index or dequantize) and len(tensors) > reports.MOST_ROWS:
            groups = _folded(tensors)
            firsts = inspections.of([group.members[0] for group in groups])
            output.show([reports.folded_listing(groups, firsts), reports.totals(tensors)])
        elif stats:
            listing = reports.statistics_listing(inspections.of(tensors), len(tensors), for_screen=output.is_terminal)
            output.show([listing, reports.totals(tensors)])
        else:
            output.show([reports.listing(inspections.of(tensors), len(tensors)), reports.totals(tensors)])
        output.errors(inspections.errors)
        return True

    arguments.for_each_model([path], format, output, work)
    return output.status()


def _chosen(model: Model, names: Sequence[str], regex: bool, order: str | None) -> Sequence[Constant]:
    if names:
        return _sorted(select([model], names, regex=regex), order)
    return _sorted(model.constants, order)


def _announce_reads(model: Model, tensors: Sequence[Constant], inspector: Inspector, *, saves: bool) -> None:
    """The progress bar needs a total, and a remote file can be fetched ahead."""
    passes = inspector.passes
    if saves:
        passes += 1
    progress.listener().expect(passes * sum(tensor.storage.stored_bytes for tensor in tensors))
    if passes:
        will_read(model, tensors)
    else:
        will_read(model, tensors, inspector.max_values)


def _is_costly_to_sample(model: Model) -> bool:
    if not model.folder.is_remote:
        return False
    remote = [tensor for tensor in model.constants if tensor.extents()]
    return len(remote) > _FEW_REQUESTS and sum(tensor.storage.stored_bytes for tensor in remote) > _SMALL_MODEL


def _why_not_dequantized(tensors: Sequence[Constant], *, are_named: bool) -> str | None:
    """Unless they were named, wide integers are taken for sizes and indices."""
    unscaled = [each for each in tensors if can_be_quantized(each.dtype) and not _has_scales(each)]
    if not are_named:
        parts = {name for each in tensors for name in _names_of_scales(each)}
        unscaled = [
            each
            for each in unscaled
            if each.dtype.bits <= _WIDEST_CODE and each.elements > 1 and each.name not in parts
        ]
    if unscaled:
        what = "integers" if all(each.dtype.kind == "int" for each in unscaled) else "values"
        return f"found no scales for {listed([each.name for each in unscaled], 3)}, so these are the stored {what}"
    if tensors and not any(each.dtype.kind == "block" or _has_scales(each) for each in tensors):
        return "--dequantize changes nothing here: no tensor has scales"
    return None


def _has_scales(tensor: Constant) -> bool:
    try:
        return bool(tensor.layer or tensor.find_quantization())
    except ModelError:
        return True  # They cannot be read, which is an error of its own.


def _names_of_scales(codes: Constant) -> Iterable[str]:
    """Zero points, and some scales, are narrow numbers too."""
    if codes.layer:
        return codes.layer.companions
    try:
        quantization = codes.find_quantization()
    except ModelError:
        return []
    if not quantization:
        return []
    return [part.name for part in quantization.parameters]


def _sorted(tensors: Sequence[Constant], order: str | None) -> Sequence[Constant]:
    if order == "size":
        return sorted(tensors, key=lambda tensor: -tensor.dense_bytes)
    if order == "name":
        return sorted(tensors, key=lambda tensor: natural_key(tensor.name))
    return tensors


def _folded(tensors: Sequence[Constant]) -> list[Folded[Constant]]:
    def likeness(tensor: Constant) -> Hashable:
        if tensor.storage.fault:
            return tensor  # It keeps a line of its own, and so its error.
        return tensor.dtype, tensor.shape

    return fold(tensors, lambda tensor: tensor.name, likeness)


def _save(path: str, model: Model, tensors: Sequence[Tensor], output: Output) -> None:
    from mltool.formats.saving import save

    if not tensors:
        raise ModelError("it has no constants to save")
    for warning in save(path, tensors, model):
        output.warn(warning)
    output.show([aside(f"Saved {counted(len(tensors), 'tensor')} to {path}")])


def _row(model: Model, inspection: Inspection, with_statistics: bool, max_values: int | None) -> dict[str, object]:
    constant, shown = inspection.constant, inspection.shown
    row: dict[str, object] = {
        "path": model.path,
        "graph": constant.node.graph.name,
        "name": constant.name,
        "aliases": constant.aliases,
        "dtype": shown.dtype,
        "shape": shown.shape,
        "elements": shown.elements,
        "bytes": shown.dense_bytes,
        "stored_bytes": constant.storage.stored_bytes,
        "values": inspection.values,
        "debug_string": inspection.debug_string,
        "quantization": None,
    }
    if inspection.quantization:
        row["quantization"] = scales_json(inspection.quantization, max_values)
    if inspection.statistics and with_statistics:
        row["stats"] = dict(zip(reports.STATISTICS, reports.statistics_in_order(inspection.statistics), strict=True))
    elif with_statistics:
        row["stats"] = None
    return row
