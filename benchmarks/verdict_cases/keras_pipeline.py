"""From a Keras model to a SavedModel, and from there to TFLite in each precision."""

from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from verdict_cases.architectures import Architecture
from verdict_cases.keras_models import make_model, randomize
from verdict_cases.recording import FLOAT16, FLOAT32, INT8, INT8_WEIGHTS, Recorder, Source
from verdict_cases.tflite_file import TfliteFile

BATCH = 2
# Full int8 is last, since its calibration can crash the process.
QUANTIZATIONS = {"float16": FLOAT16, "dynamic_range": INT8_WEIGHTS, "int8": INT8}


def write_tflite(source: Path, kind: str, examples: list[np.ndarray], path: Path) -> None:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(source))
    if kind != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if kind == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if kind == "int8":
        converter.representative_dataset = lambda: ([example] for example in examples)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    path.write_bytes(converter.convert())


def make_examples(model: keras.Model, rng: np.random.Generator) -> list[np.ndarray]:
    """Token ids for a model that embeds them, and pixels from 0 to 255 for one that rescales them itself."""
    shape = (4, *model.input_shape)
    for layer in model.layers:
        if isinstance(layer, keras.layers.Embedding):
            return list(rng.integers(layer.input_dim, size=shape, dtype=np.int32))
    if any(isinstance(layer, keras.layers.Rescaling | keras.layers.Normalization) for layer in model.layers):
        return list(rng.uniform(0, 255, shape).astype(np.float32))
    return list(rng.normal(size=shape).astype(np.float32))


def convert(architecture: Architecture, manifest: Path) -> None:
    """Nothing is excluded: every layer of a functional model leads to its output."""
    seed = architecture.random("weights").getrandbits(31)
    keras.utils.set_random_seed(seed)
    rng = np.random.default_rng(seed)
    model = make_model(architecture, BATCH)
    if not architecture.untrained:
        randomize(model, rng)
    examples = make_examples(model, rng)
    folder = manifest.parent
    source = Source(folder / "source", {"x": examples[0]}, model(examples[0]).numpy(), has_graph=True)
    model.export(source.path, input_signature=[tf.TensorSpec(model.input_shape, examples[0].dtype)], verbose=False)
    recorder = Recorder(architecture, manifest, source, TfliteFile)

    export = folder / "tflite_float32.tflite"
    write = partial(write_tflite, source.path, "float32", examples)
    if not recorder.record("tflite_float32", export, write, FLOAT32, export=None):
        return
    for kind, precision in QUANTIZATIONS.items():
        write = partial(write_tflite, source.path, kind, examples)
        recorder.record(f"tflite_{kind}", folder / f"tflite_{kind}.tflite", write, precision, export)
