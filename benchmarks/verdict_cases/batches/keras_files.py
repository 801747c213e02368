"""Architectures whose source is the file that Keras saves, rather than its export."""

from dataclasses import replace

from verdict_cases.architectures import Architecture, keras


def keras_file(name, maker, shape=(32, 32, 3), **arguments) -> Architecture:
    """As `keras`, but `maker` may also be a function of `keras_file_networks`."""
    return replace(keras(f"file_{name}", maker, shape, **arguments), family="keras_file")


KERAS_FILES = (
    keras_file("nested", "nested", (16, 16, 3)),
    keras_file("shared", "shared", (12,)),
    keras_file("subclassed", "subclassed", (16, 16, 3)),
    keras_file("rescaled", "rescaled", (16, 16, 3)),
    keras_file("encoder", "encoder", (6, 32)),
    keras_file("grouped_attention", "gated_decoder", (6, 32)),
    keras_file("stacked_lstm", "recurrent", (6, 8), cells=("LSTM", "LSTM")),
    keras_file("bigru_rnn", "recurrent", (6, 8), cells=("GRU", "SimpleRNN"), bidirectional=True),
    keras_file("xception", "xception"),
    keras_file("text_cnn", "text_cnn", (12,), vocabulary=96),
    keras_file("dcgan", "generator", (16,)),
    keras_file("separable_autoencoder", "autoencoder", (16, 8)),
    keras_file("tabular", "tabular", (20,)),
    keras_file("mobilenet", "mobilenet.MobileNet", (64, 64, 3), alpha=0.125),
    keras_file("convnext", "convnext.ConvNeXt", depths=[1, 1, 1, 1], projection_dims=[8, 16, 24, 32]),
)
