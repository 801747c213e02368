"""An OpenVINO model: its graphs, its metadata, and what could not be read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from mltool import limits
from mltool.errors import ModelError
from mltool.formats.openvino import document, unread
from mltool.formats.openvino.networks import Network
from mltool.formats.openvino.semantics import OpenVinoSemantics
from mltool.formats.openvino.weights_file import WeightsFile
from mltool.formats.origin import Origin
from mltool.model.metadata import Metadata
from mltool.model.model import Model
from mltool.support.wording import listed

_OLDEST_VERSION = 10
_NEWEST_VERSION = 11
_LONGEST_KEY = 1000
# The trees of metadata, each with the start of its keys. The last two are those of version 10.
_METADATA = {"rt_info": "", "meta_data": "meta_data.", "quantization_parameters": "quantization_parameters."}
_PRODUCERS = {
    "Runtime_version": "OpenVINO",
    "OpenVINO Runtime": "OpenVINO",
    "MO_version": "Model Optimizer",
    "meta_data.MO_version": "Model Optimizer",
}
_MAIN_KEYS = {
    "conversion_parameters.framework",
    "nncf.version",
    "nncf.weight_compression.mode",
    "nncf.weight_compression.group_size",
    "nncf.quantization.preset",
}


def read(origin: Origin) -> Model:
    root = document.parse(origin.source)
    if root.tag != "net":
        raise ModelError(f"its root element is {root.tag[:40]}, and not net, so it is no OpenVINO model")
    version = document.required_integer(root, "version", "its net element")
    if version < _OLDEST_VERSION:
        raise ModelError(
            f"it has version {version} of OpenVINO's IR, and mltool reads {_OLDEST_VERSION} and {_NEWEST_VERSION}; "
            "convert its source again with a newer OpenVINO"
        )
    weights = WeightsFile(origin)
    networks = Network("main", root, weights).with_bodies()
    metadata = _metadata(root, version)
    notes = list(_notes_on_elements(root, networks))
    constants = (layer.data for network in networks for layer in network.layers if layer.op == "Const")
    if note := weights.note_on_surplus(constants):
        notes.append(note)
    if version > _NEWEST_VERSION:
        notes.append(f"it has version {version} of OpenVINO's IR, and is read as version {_NEWEST_VERSION}")
    return Model(
        origin.path,
        origin.folder,
        "openvino",
        networks,
        producer=_producer(metadata),
        stated=metadata,
        semantics=OpenVinoSemantics(),
        notes=notes,
    )


def _metadata(root: Element, version: int) -> Metadata:
    metadata = Metadata()
    metadata.add("name", root.get("name", ""))
    metadata.add("version", version)
    for tree in root:
        if tree.tag in _METADATA:
            for key, value in _entries(tree, _METADATA[tree.tag], 0):
                metadata.add(key, value, main=key in _MAIN_KEYS)
    if elements := unread.of_model(root):
        metadata.add("unread_elements", unread.digest(elements))
    return metadata


def _entries(tree: Element, prefix: str, depth: int) -> Iterator[tuple[str, str]]:
    if depth > limits.NESTING or len(prefix) > _LONGEST_KEY:
        raise ModelError(f"its metadata is nested past the limit of {limits.NESTING}, or of {_LONGEST_KEY} characters")
    for element in tree:
        stated = dict(element.attrib)
        key = prefix + element.tag
        if element.tag == "info" and "name" in stated:  # The form for a key that is no valid name for an element.
            key = prefix + stated.pop("name")
        if "value" in stated:
            yield key, stated.pop("value")
        elif text := (element.text or "").strip():
            yield key, text
        if stated or len(element):
            yield from _entries(element, f"{key}.", depth + 1)
            for name, value in stated.items():
                yield f"{key}.{name}", value


def _producer(metadata: Metadata) -> str | None:
    for key, tool in _PRODUCERS.items():
        if version := metadata.values.get(key):
            return f"{tool} {str(version).partition('-')[0]}"
    return None


def _notes_on_elements(root: Element, networks: Sequence[Network]) -> Iterator[str]:
    unknown = {each.tag for each in unread.of_model(root)}
    unknown.update(each.tag for network in networks for layer in network.layers for each in unread.of_layer(layer))
    if unknown:
        yield f"its XML has elements that mltool does not read: {listed(sorted(unknown))}"
