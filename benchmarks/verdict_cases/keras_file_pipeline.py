"""From a Keras model to its own files, which are the sources, and to a SavedModel and TFLite in each precision."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from verdict_cases import keras_file_networks
from verdict_cases.architectures import Architecture
from verdict_cases.keras_models import make_model, randomize
from verdict_cases.keras_pipeline import BATCH, QUANTIZATIONS, make_examples, write_tflite
from verdict_cases.manifest import Case, append_case, read_cases
from verdict_cases.recording import FLOAT32, Recorder, Source, relative_error
from verdict_cases.tflite_file import TfliteFile

LEGACY = "source.h5"


def convert(architecture: Architecture, manifest: Path) -> None:
    seed = architecture.random("weights").getrandbits(31)
    keras.utils.set_random_seed(seed)
    rng = np.random.default_rng(seed)
    model = model_of(architecture)
    randomize(model, rng)
    examples = make_examples(model, rng)
    folder = manifest.parent
    # A Keras file has layers, but not the ops and the numbers within them, such as the 1 of a GRU's 1 - z.
    inputs, output = {"x": examples[0]}, model(examples[0]).numpy()
    source = Source(folder / "source.keras", inputs, output, has_graph=False, single_weights=single_numbers(model))
    model.save(source.path)
    model.save(folder / LEGACY)
    recorder = Recorder(architecture, manifest, source, TfliteFile)

    export = folder / "savedmodel"
    record_exports(recorder, model, export)
    for kind, precision in {"float32": FLOAT32, **QUANTIZATIONS}.items():
        recorded = len(read_cases(manifest))
        write = partial(write_tflite, export, kind, examples)
        recorder.record(f"tflite_{kind}", folder / f"tflite_{kind}.tflite", write, precision, export=None)
        if kind == "float32":
            repeat_for_legacy(manifest, read_cases(manifest)[recorded:])


def model_of(architecture: Architecture) -> keras.Model:
    network = getattr(keras_file_networks, architecture.maker, None)
    if network is None:
        return make_model(architecture, BATCH)
    x = keras.Input(architecture.inputs, batch_size=BATCH)
    return keras.Model(x, network(x))


def single_numbers(model: keras.Model) -> list[float]:
    """Those that the file does hold: weights of one element, bare operands, and the settings of a Rescaling."""
    numbers = [weight.numpy().item() for weight in model.weights if weight.numpy().size == 1]
    for entry in model.get_config()["layers"]:
        numbers += [each for call in entry["inbound_nodes"] for each in call["args"] if isinstance(each, int | float)]
        if entry["class_name"] == "Rescaling":
            numbers += [entry["config"]["scale"], entry["config"]["offset"]]
    return numbers


def export_and_run(model: keras.Model, path: Path, x: np.ndarray) -> np.ndarray:
    model.export(path, input_signature=[tf.TensorSpec(x.shape, x.dtype)], verbose=False)
    loaded = tf.saved_model.load(str(path))
    return loaded.serve(x).numpy()


def record_exports(recorder: Recorder, model: keras.Model, path: Path) -> None:
    """The SavedModel, and another in which two kernels of one shape were exchanged."""
    name, source = recorder.architecture.name, recorder.source
    error = relative_error(export_and_run(model, path, source.inputs["x"]), source.output)
    if error > FLOAT32.faithful:
        raise ValueError(f"the export's output has the error {error:.2g}")
    paths = {"expected": recorder.relative(source.path), "actual": recorder.relative(path)}
    cases = [Case(f"{name}/{path.name}", name, "savedmodel", "faithful", error=error, **paths)]

    kernels = [weight for weight in model.weights if weight.ndim > 1]
    twins = [(one, other) for at, one in enumerate(kernels) for other in kernels[:at] if one.shape == other.shape]
    if twins:
        pair = recorder.architecture.random("exchange").choice(twins)
        faulty = path.with_name(f"{path.name}.exchanged")
        exchange(*pair)
        error = relative_error(export_and_run(model, faulty, source.inputs["x"]), source.output)
        exchange(*pair)
        if error > FLOAT32.broken:
            fault = {"fault": "exchanged before the export", "unfaulted": cases[0].id, "error": error}
            faulty_case = replace(cases[0], id=f"{cases[0].id}:exchanged", actual=recorder.relative(faulty), **fault)
            cases.append(replace(faulty_case, truth="broken", touched=[weight.path for weight in pair]))
    for case in cases:
        append_case(recorder.manifest, case)
    repeat_for_legacy(recorder.manifest, cases)


def exchange(one: keras.Variable, other: keras.Variable) -> None:
    values = one.numpy()
    one.assign(other.numpy())
    other.assign(values)


def repeat_for_legacy(manifest: Path, cases: list[Case]) -> None:
    for case in cases:
        if case.expected:
            expected = str(Path(case.expected).with_name(LEGACY))
            unfaulted = case.unfaulted and f"{case.unfaulted}@h5"
            append_case(manifest, replace(case, id=f"{case.id}@h5", expected=expected, unfaulted=unfaulted))
