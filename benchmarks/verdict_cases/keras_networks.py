"""Models made of Keras layers. Each function takes the input and returns the output."""

from keras import layers


def encoder(x):
    """Transformer blocks with the norm after the residual."""
    for _ in range(2):
        attended = layers.MultiHeadAttention(num_heads=4, key_dim=8)(x, x)
        x = layers.LayerNormalization()(x + attended)
        hidden = layers.Dense(64, activation="gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(32)(hidden))
    return layers.Dense(10)(layers.GlobalAveragePooling1D()(x))


def gated_decoder(x):
    """Transformer blocks with grouped queries, RMS norms and a gated feed-forward layer."""
    for _ in range(2):
        normed = layers.RMSNormalization()(x)
        attention = layers.GroupQueryAttention(head_dim=8, num_query_heads=4, num_key_value_heads=2)
        x = x + attention(normed, normed, use_causal_mask=True)
        normed = layers.RMSNormalization()(x)
        hidden = layers.Dense(64, activation="silu")(normed) * layers.Dense(64)(normed)
        x = x + layers.Dense(32)(hidden)
    return layers.Dense(10)(x)


def recurrent(x, cells, bidirectional=False):
    x = layers.Conv1D(16, 3, padding="causal", activation="relu")(x)
    for cell in cells:
        layer = getattr(layers, cell)(16, return_sequences=True)
        if bidirectional:
            layer = layers.Bidirectional(layer)
        x = layer(x)
    return layers.Dense(10)(x)


def unet(x):
    """Separable convolutions on the way down, and transposed ones on the way up."""
    skipped = []
    x = layers.Conv2D(16, 3, padding="same", activation="relu")(x)
    for width in (32, 48):
        skipped.append(x)
        x = layers.SeparableConv2D(width, 3, strides=2, padding="same")(x)
        x = layers.ReLU()(layers.BatchNormalization()(x))
    for width in (32, 16):
        x = layers.Conv2DTranspose(width, 3, strides=2, padding="same", activation="relu")(x)
        x = layers.Concatenate()([layers.BatchNormalization()(x), skipped.pop()])
    return layers.Conv2D(3, 1)(x)


def autoencoder(x):
    """Separable and transposed convolutions in one dimension, around a dense code."""
    for width in (16, 32):
        x = layers.SeparableConv1D(width, 3, strides=2, padding="same", depth_multiplier=2)(x)
        x = layers.LeakyReLU()(layers.BatchNormalization()(x))
    code = layers.Dense(16, activation="tanh")(layers.Flatten()(x))
    x = layers.Reshape((4, 32))(layers.Dense(128)(code))
    for width in (16, 8):
        x = layers.Conv1DTranspose(width, 3, strides=2, padding="same")(layers.ReLU()(x))
    return x
