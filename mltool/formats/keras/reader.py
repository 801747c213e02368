"""A Keras model, in any of its forms."""

from __future__ import annotations

from collections import Counter

from mltool.formats.keras import groups, legacy
from mltool.formats.keras.calls import keys_of_ends
from mltool.formats.keras.config import Layer, model_of
from mltool.formats.keras.forms import Saved, read_saved
from mltool.formats.keras.graphs import LayerGraph, Variables
from mltool.formats.keras.semantics import KerasSemantics
from mltool.formats.keras.variables import Binding, Variable, has_a_kernel
from mltool.formats.origin import Origin
from mltool.model.graph import Graph
from mltool.model.metadata import Metadata
from mltool.model.model import Model
from mltool.support.wording import listed

_MAIN_KEYS = ("class_name", "name", "compile_config.optimizer.class_name", "compile_config.loss")


def read(origin: Origin) -> Model:
    saved = read_saved(origin)
    model = None
    if saved.config is not None:
        model = model_of(saved.config)
    binding = _bind(saved, model)
    _put_distinct_paths_first(binding.variables)
    if model and not model.layers:
        saved.notes.append(f"{model.class_name} is a subclassed model: its graph is code, which the file does not hold")
    if model and not saved.lost and (bare := _without_their_variables(model, binding)):
        saved.notes.append(f"found no variables for {listed(bare)}")
    producer = None
    if version := saved.stated.get("keras_version"):
        producer = f"Keras {version}"
    return Model(
        origin.path,
        origin.folder,
        "keras",
        _graphs(model, binding),
        producer=producer,
        stated=_metadata(saved, model),
        semantics=KerasSemantics(),
        notes=saved.notes,
        lost=saved.lost,
        training_state={each.tensor.name: each.training_state for each in binding.variables if each.training_state},
    )


def _bind(saved: Saved, model: Layer | None) -> Binding:
    if legacy.is_legacy(saved.tree):
        return legacy.bind(saved.tree, model)
    if groups.has_groups_of_variables(saved.tree):
        return groups.bind(saved.tree, model)
    if not saved.lost:
        saved.notes.append("its HDF5 is not laid out as Keras does it, so its datasets are only listed")
    return Binding([Variable(tensor) for tensor in saved.tree.datasets.values()])


def _without_their_variables(model: Layer, binding: Binding) -> list[str]:
    """The model was not built, the file lacks them, or they are stored with another layer that shares them."""
    given = {layer.name for layer, variables in binding.by_layer.items() if variables}
    return [layer.name for layer in model.descendants() if has_a_kernel(layer) and layer.name not in given]


def _put_distinct_paths_first(variables: list[Variable]) -> None:
    """The layers of two nested functional models may have the same Keras paths."""
    counts = Counter(variable.paths[0] for variable in variables if variable.paths)
    for variable in variables:
        paths = [path for path in dict.fromkeys(variable.paths) if path != variable.tensor.name]
        variable.paths = sorted(paths, key=lambda path: counts[path] > 1)


def _graphs(model: Layer | None, binding: Binding) -> list[Graph]:
    if model is None or not model.layers:
        return [Variables("main", binding.variables)]
    graphs = list(LayerGraph(model, binding).with_inner_graphs())
    read_by_layers = set(binding.read_by_layers())
    if others := [variable for variable in binding.variables if variable not in read_by_layers]:
        graphs.append(Variables("variables", others))
    return graphs


def _metadata(saved: Saved, model: Layer | None) -> Metadata:
    metadata = Metadata()
    if model:
        metadata.add("class_name", model.class_name, main=True)
        metadata.add("name", model.name, main=True)
        for side in ("input", "output"):
            if keys := keys_of_ends(model.config.get(f"{side}_layers")):
                metadata.add(f"{side}_keys", keys, main=True)
        if not model.layers and model.config:
            metadata.add_tree("config", model.config)
        if compiled := model.entry.get("compile_config"):
            metadata.add_tree("compile_config", compiled, _MAIN_KEYS.__contains__)
    metadata.add_tree("", saved.stated, _MAIN_KEYS.__contains__)
    for name, digest in saved.assets.items():
        metadata.add(name, digest)
    return metadata
