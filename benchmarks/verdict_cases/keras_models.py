"""Make the Keras model of an architecture, and give it weights that look trained."""

import importlib

import keras
import numpy as np

from verdict_cases import keras_networks
from verdict_cases.architectures import Architecture

SCALES = ("gamma", "scale", "moving_variance", "variance")


def make_model(architecture: Architecture, batch: int) -> keras.Model:
    """The batch size is fixed, since the converter takes recurrent layers only then."""
    dtype = "int32" if "vocabulary" in architecture.settings else "float32"
    x = keras.Input(architecture.inputs, batch_size=batch, dtype=dtype)
    module, _, function = architecture.maker.rpartition(".")
    if not module:
        return keras.Model(x, getattr(keras_networks, function)(x, **architecture.settings))
    # The functions that take depths and widths are not in the public namespace.
    application = getattr(importlib.import_module(f"keras.src.applications.{module}"), function)
    body = application(
        include_top=False, weights=None, input_tensor=x, input_shape=architecture.inputs, **architecture.settings
    )
    pooled = keras.layers.GlobalAveragePooling2D()(body.output)
    return keras.Model(x, keras.layers.Dense(10)(pooled))


def randomize(model: keras.Model, rng: np.random.Generator) -> None:
    """Leave no weight constant, and no kernel so small that the signal dies in a deep network."""
    for layer in model.layers:
        for weight in layer.weights:
            values = weight.numpy()
            if values.dtype.kind != "f":
                continue
            if isinstance(layer, keras.layers.DepthwiseConv2D) and values.ndim == 4:
                weight.assign(rng.normal(0, np.prod(values.shape[:2]) ** -0.5, values.shape))
            elif isinstance(layer, keras.layers.Conv2D) and values.ndim == 4:
                weight.assign(rng.normal(0, (1.5 / np.prod(values.shape[:3])) ** 0.5, values.shape))
            elif values.min() != values.max():
                if values.ndim == 1:  # An LSTM's bias, which starts as zeros and ones.
                    weight.assign(values + rng.normal(0, 0.2, values.shape))
            elif weight.name in SCALES or values.any():
                weight.assign(rng.uniform(0.6, 1.4, values.shape))
            else:
                weight.assign(rng.normal(0, 0.2, values.shape))
