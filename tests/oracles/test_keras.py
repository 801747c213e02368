"""Keras writes models and converts them, and says what is in them."""

import numpy as np
import pytest

import mltool
from tests.commands import run

tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
layers = keras.layers

pytestmark = pytest.mark.filterwarnings("ignore")


def trained(model):
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.dtype == "float32":
            is_positive = weight.name in ("gamma", "scale", "moving_variance", "variance")
            weight.assign(rng.uniform(0.5, 1.5, weight.shape) if is_positive else rng.normal(0, 0.4, weight.shape))
    return model


def functional(shape, *steps, dtype="float32"):
    x = y = keras.Input(shape, batch_size=1, dtype=dtype)
    for step in steps:
        y = step(y)
    return trained(keras.Model(x, y))


def convolutions():
    return functional(
        (12, 12, 3),
        layers.Rescaling(0.5, -1.0),
        layers.Conv2D(4, 3),
        layers.BatchNormalization(epsilon=0.05),
        layers.PReLU(shared_axes=[1, 2]),
        layers.SeparableConv2D(4, 3),
        layers.BatchNormalization(),
        layers.ReLU(),
        layers.DepthwiseConv2D(3, depth_multiplier=2, activation="relu"),
        layers.Conv2DTranspose(8, 2),
        layers.Flatten(),
        layers.Dense(3),
    )


def attention():
    attend = layers.MultiHeadAttention(2, 4)
    return functional(
        (5,),
        layers.Embedding(9, 8),
        layers.RMSNormalization(),
        lambda x: attend(x, x),
        layers.LayerNormalization(),
        layers.Dense(8, "tanh"),
        layers.EinsumDense("abc,cd->abd", (None, 3), bias_axes="d"),
        dtype="int32",
    )


def recurrent():
    return functional(
        (3, 4),
        layers.Bidirectional(layers.SimpleRNN(3, return_sequences=True)),
        layers.TimeDistributed(layers.Dense(5, "tanh")),
        layers.RNN([layers.LSTMCell(2), layers.GRUCell(3)]),
    )


def nested():
    twice = layers.Dense(4, "tanh")
    inner = functional((4,), twice, layers.Dense(4))
    head = keras.Sequential([layers.Dense(4, "tanh"), layers.Dropout(0.1), layers.Dense(2)])
    return functional((4,), twice, lambda x: x + x, lambda x: layers.Add()([x, x]), inner, head)


def transfer():
    """TFLite folds the Rescaling and the norm into kernels of the nested model."""
    backbone = functional((6, 6, 3), layers.Conv2D(4, 3, activation="relu"), layers.Conv2D(5, 3))
    return functional((6, 6, 3), layers.Rescaling(0.5, -1.0), backbone, layers.BatchNormalization())


class Subclassed(keras.Model):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.stem, self.norm = layers.Conv1D(4, 2, name="stem"), layers.BatchNormalization(name="norm")
        self.heads = [layers.Dense(3, "tanh"), layers.Dense(2)]

    def call(self, x):
        return self.heads[1](self.heads[0](keras.ops.relu(self.norm(self.stem(x)))))


def subclassed():
    model = Subclassed()
    model(np.ones((1, 4, 3), np.float32))
    return trained(model)


def saved(model, path):
    (model.save_weights if path.name.endswith(".weights.h5") else model.save)(path)
    return path


def verdict(expected, actual):
    return run("diff-const", expected, actual, "--allow-converted")


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5", "m.h5"])
@pytest.mark.parametrize("make", [convolutions, attention, recurrent, nested, subclassed])
def test_every_weight_answers_to_its_path(tmp_path, make, name):
    model = make()
    with mltool.load(saved(model, tmp_path / name)) as read:
        for weight in model.weights:
            np.testing.assert_array_equal(read.constant(weight.path).numpy(), weight.numpy(), weight.path)


@pytest.mark.parametrize("make", [convolutions, attention, recurrent, nested, transfer, subclassed])
def test_exports_pass_and_a_transposed_or_changed_weight_fails(tmp_path, make):
    model = make()
    sources = [saved(model, tmp_path / name) for name in ("m.keras", "m.h5")]
    # TFLite converts a loop only for a fixed batch size.
    signature = [tf.TensorSpec(model.input_shape, model.inputs[0].dtype)] if hasattr(model, "inputs") else None
    model.export(tmp_path / "export", input_signature=signature, verbose=False)
    lite = tmp_path / "m.tflite"
    lite.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "export")).convert())
    for source in sources:
        for target in (tmp_path / "export", lite):
            result = verdict(source, target)
            assert result.status == 0, result.out
    assert verdict(tmp_path / "export", sources[0]).status == 0
    for weight in (each for each in model.weights if each.dtype == "float32"):
        values = weight.numpy()
        is_square = values.ndim == 2 and values.shape[0] == values.shape[1]
        weight.assign(values.T if is_square else values + 0.25)
        assert verdict(saved(model, tmp_path / "faulty.keras"), lite).status == 1, weight.path
        weight.assign(values)


@pytest.mark.parametrize("make", [attention, recurrent, nested])
def test_a_model_that_is_built_again_is_the_same_model(tmp_path, make):
    result = run("diff", saved(make(), tmp_path / "first.keras"), saved(make(), tmp_path / "second.keras"))
    assert result.status == 0, result.out


def to_tflite(model, folder):
    model.export(folder / "export", verbose=False)
    (folder / "m.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(folder / "export")).convert())
    return folder / "m.tflite"


@pytest.mark.parametrize(("step", "text"), [(layers.Rescaling(0.25), "* 0.25"), (lambda x: x + 3.0, "+ 3")])
def test_a_number_that_a_conversion_dropped_is_a_doubt(tmp_path, step, text):
    dense = layers.Dense(3)
    model = functional((4,), step, dense)
    source, strict = saved(model, tmp_path / "m.keras"), ("--allow-converted", "--strict")
    assert run("diff-const", source, to_tflite(model, tmp_path), *strict).status == 0
    result = run("diff-const", source, to_tflite(keras.Sequential([keras.Input((4,)), dense]), tmp_path), *strict)
    assert result.status == 1
    assert text in result.out


@pytest.mark.parametrize("word", ["kernel", "bias"])
def test_the_projections_of_an_attention_are_told_apart(tmp_path, word):
    attend = layers.MultiHeadAttention(2, 4)
    model = functional((5, 8), lambda x: attend(x, x))
    source = saved(model, tmp_path / "m.keras")
    query, value = getattr(attend.query_dense, word), getattr(attend.value_dense, word)
    held = query.numpy()
    query.assign(value.numpy())
    value.assign(held)
    assert verdict(source, to_tflite(model, tmp_path)).status == 1


def test_a_weights_file_lacks_the_numbers_of_the_config(tmp_path):
    model = functional((2,), layers.Normalization(mean=[1.0, 2.0], variance=[3.0, 4.0]), layers.Dense(2))
    whole, weights = saved(model, tmp_path / "m.keras"), saved(model, tmp_path / "m.weights.h5")
    assert verdict(whole, weights).status == verdict(weights, whole).status == 0


def test_a_separable_convolution_costs_both_of_its_kernels(tmp_path):
    model = functional((6, 6, 3), layers.SeparableConv2D(5, 3, depth_multiplier=2), layers.ReLU())
    (summary,) = run("summary", saved(model, tmp_path / "m.keras"), "--by", "module", "--json").rows
    assert sum(module["macs"] or 0 for module in summary["modules"]) == 4 * 4 * (3 * 3 * 6 + 6 * 5)


def _adapted(word):
    lookup = layers.StringLookup()
    lookup.adapt(["a", word])
    return keras.Sequential([keras.Input((1,), dtype="string"), lookup])


def _with_a_keyword(keyword):
    x, other = keras.Input((2, 2)), keras.Input((2, 2))
    return trained(keras.Model([x, other], layers.MultiHeadAttention(1, 2)(x, x, **{keyword: other})))


def _with_an_output_key(key):
    x = keras.Input((2,))
    return keras.Model(x, {key: layers.ReLU()(x)})


def _with_an_integer(number):
    return functional((2,), lambda x: x + number, dtype="int32")


@pytest.mark.parametrize(
    ("make", "one", "other"),
    [
        (_adapted, "b", "c"),
        (_with_a_keyword, "key", "attention_mask"),
        (_with_an_output_key, "score", "logit"),
        (_with_an_integer, 2**24, 2**24 + 1),
    ],
)
def test_diff_sees_what_is_no_weight_and_no_setting(tmp_path, make, one, other):
    first, again, second = (saved(make(each), tmp_path / f"{at}.keras") for at, each in enumerate((one, one, other)))
    assert run("diff", first, again).status == 0
    assert run("diff", first, second).status == 1


def test_a_folder_has_the_vocabulary_of_its_archive(tmp_path):
    model = _adapted("b")
    model.save(tmp_path / "folder", zipped=False)
    assert run("diff", saved(model, tmp_path / "m.keras"), tmp_path / "folder").status == 0


def test_a_name_that_a_user_gave_an_input_counts(tmp_path):
    for name in ("image", "pixels"):
        trained(keras.Sequential([keras.Input((2,), name=name), layers.Dense(2)])).save(tmp_path / f"{name}.keras")
    assert run("diff", tmp_path / "image.keras", tmp_path / "pixels.keras").status == 1


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5", "m.h5"])
def test_the_state_of_training_is_no_weight(tmp_path, name):
    model = nested()
    model.compile("adam", "mse", metrics=["mae"])
    model.train_on_batch(np.ones((1, 4)), np.ones((1, 2)))
    np.savez(tmp_path / "plain.npz", **{each.path: each.numpy() for each in model.weights})
    result = verdict(saved(model, tmp_path / name), tmp_path / "plain.npz")
    assert result.status == 0, result.out
    assert (
        "optimizer state"
        in run("diff-const", tmp_path / name, tmp_path / "plain.npz", "--allow-converted", "--all").out
    )


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5"])
def test_int8_is_within_half_a_step_of_its_source(tmp_path, name):
    model = attention()
    source = saved(model, tmp_path / "source.keras")
    model.quantize("int8")
    result = verdict(source, saved(model, tmp_path / name))
    assert result.status == 0, result.out
    dense = next(layer for layer in model.layers if isinstance(layer, layers.Dense))
    dense.kernel_scale.assign(dense.kernel_scale * 1.5)
    assert verdict(source, saved(model, tmp_path / name)).status == 1


def test_int4_is_not_taken_for_int8(tmp_path):
    model = functional((8,), layers.Dense(4, name="only"))
    model.quantize("int4")
    result = run("inspect-tensor", saved(model, tmp_path / "m.keras"), "only/kernel", "--dequantize")
    assert result.status == 2
    assert "int4" in result.err


def test_bfloat16(tmp_path):
    dense = layers.Dense(4, dtype="bfloat16", name="only")
    with mltool.load(saved(functional((8,), dense), tmp_path / "m.keras")) as read:
        assert read.constant("only/kernel").dtype == "bfloat16"
        np.testing.assert_array_equal(read.constant("only/kernel").numpy(), dense.kernel.numpy())
