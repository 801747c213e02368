"""Networks that a Keras file stores in a way of their own. Each function takes the input, and gives the output."""

import keras
from keras import layers


def nested(x):
    """A functional model and a Sequential within another model."""
    inner = keras.Input(x.shape[1:], batch_size=x.shape[0])
    y = inner
    for _ in range(2):
        y = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(8, 3, use_bias=False)(y)))
    backbone = keras.Model(inner, layers.GlobalAveragePooling2D()(y), name="backbone")
    head = keras.Sequential([layers.Dense(8, "tanh"), layers.Dense(8, "tanh"), layers.Dense(4)], name="head")
    return head(backbone(x))


def shared(x):
    """One tower for two inputs, and one layer applied twice in a row."""
    tower = keras.Sequential([layers.Dense(16, "relu"), layers.Dense(16)], name="tower")
    again = layers.Dense(16, "tanh")
    difference = tower(x) - tower(keras.ops.flip(x, 1))
    return layers.Dense(4)(again(again(difference)) * 0.5)


class Block(layers.Layer):
    """A user's layer, whose sublayers the config does not show."""

    def __init__(self, width, **arguments):
        super().__init__(**arguments)
        self.first, self.second = layers.Conv2D(width, 3), layers.Conv2D(width, 3, padding="same")
        self.norms = [layers.BatchNormalization(), layers.BatchNormalization()]

    def call(self, x):
        x = keras.ops.relu(self.norms[0](self.first(x)))
        return keras.ops.relu(self.norms[1](self.second(x)))


def subclassed(x):
    return layers.Dense(4)(layers.GlobalAveragePooling2D()(Block(12)(Block(8)(x))))


def rescaled(x):
    """Numbers of the config that the converter folds into a kernel, and a norm that an activation keeps apart."""
    x = layers.Conv2D(8, 3, activation="relu")(layers.Rescaling(1 / 255)(x))
    x = layers.Conv2D(8, 3)(layers.BatchNormalization()(x))
    return layers.Dense(4)(layers.Flatten()(layers.MaxPooling2D(4)(x)))
