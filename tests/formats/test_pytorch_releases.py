"""A training checkpoint against the weights that were released from it."""

import pickle

import numpy as np
import pytest

import mltool
from tests.commands import FIXTURES, run
from tests.files import normal, safetensors_file

SHAPES = {"stem.weight": (4, 3), "stem.bias": (4,), "layers.0.up.weight": (6, 4), "layers.1.up.weight": (6, 4)}
TRAINED = {name: normal(*shape, seed=seed) for seed, (name, shape) in enumerate(SHAPES.items())}
AVERAGED = {name: value * np.float32(0.99) for name, value in TRAINED.items()}
BUFFERS = {f"norm{n}.running_mean": normal(4, seed=10 + n) for n in range(6)}


def under(prefix, weights):
    return {prefix + name: value for name, value in weights.items()}


@pytest.fixture
def compare(tmp_path):
    def compared(checkpoint, release, *flags):
        path = tmp_path / "last.ckpt"
        path.write_bytes(checkpoint if isinstance(checkpoint, bytes) else pickle.dumps(checkpoint))
        (tmp_path / "release.safetensors").write_bytes(safetensors_file(release))
        return run("diff-const", path, tmp_path / "release.safetensors", "--allow-converted", "--json", *flags)

    return compared


def failing(result):
    return {row["actual"] or row["expected"] for row in result.rows if not row["ok"]}


def fixture_and_weights(file, prefix=""):
    path = FIXTURES / "pytorch" / file
    tensors = (each for each in mltool.load(path).constants if each.name.startswith(prefix))
    return path.read_bytes(), {each.name.removeprefix(prefix): each.numpy() for each in tensors}


def test_wrappers_the_optimizer_and_the_loss_may_go(compare):
    assert compare(*fixture_and_weights("checkpoint.pt", "model._orig_mod."), "--strict").status == 0


def test_a_lost_weight_is_not_excused_by_its_moments(compare):
    checkpoint, release = fixture_and_weights("checkpoint.pt", "model._orig_mod.")
    del release["head.bias"]
    assert failing(compare(checkpoint, release)) == {"model._orig_mod.head.bias"}


def test_each_name_of_a_tie_is_compared(compare):
    checkpoint, release = fixture_and_weights("checkpoint.pt", "model._orig_mod.")
    assert compare(checkpoint, release | {"head.weight": release["embed.weight"]}, "--strict").status == 0
    result = compare(checkpoint, release | {"head.weight": release["embed.weight"] + 1})
    assert [(row["actual"], row["status"]) for row in result.rows if not row["ok"]] == [("head.weight", "different")]


def test_a_buffer_that_the_state_dict_leaves_out_may_go(compare):
    module, release = fixture_and_weights("module.pt")
    del release["table"]
    assert compare(module, release).status == 0


@pytest.mark.parametrize("prefix", ["", "state_dict.module."])
def test_a_wrapper_around_each_layer(compare, prefix):
    wrapped = {prefix + name.replace(".up.", "._orig_mod.up."): value for name, value in TRAINED.items()}
    assert compare(wrapped, TRAINED, "--strict").status == 0
    swapped = {"layers.0.up.weight": TRAINED["layers.1.up.weight"], "layers.1.up.weight": TRAINED["layers.0.up.weight"]}
    assert failing(compare(wrapped, TRAINED | swapped)) == swapped.keys()


def test_a_name_of_one_word_goes_with_the_prefix_of_the_others(compare):
    tokens = {"cls_token": normal(1, 4, seed=20), "dist_token": normal(1, 4, seed=21)}
    checkpoint = {"state_dict": TRAINED | tokens}
    assert compare(checkpoint, TRAINED | tokens, "--strict").status == 0
    swapped = dict(zip(tokens, reversed(tokens.values()), strict=True))
    assert failing(compare(checkpoint, TRAINED | swapped)) == tokens.keys()


def test_a_name_alone_does_not_prove_optimizer_state(compare):
    checkpoint = {"model": TRAINED, "optimizer": {"master": normal(9, 9)}}
    assert [compare(checkpoint, TRAINED, *flags).status for flags in ((), ("--strict",))] == [0, 1]


def test_an_optimizer_that_holds_the_parameters_does_not_name_them(compare):
    checkpoint = {"optimizer": {"state": {}, "param_groups": [{"params": list(TRAINED.values())}]}, "model": TRAINED}
    release = {name: value for name, value in TRAINED.items() if name != "stem.weight"}
    assert failing(compare(checkpoint, release)) == {"model.stem.weight"}


def test_a_single_number_of_the_model_is_no_record(compare):
    number = np.array(0.5, np.float32)
    assert failing(compare({"model": TRAINED, "log_alpha": number, "loss": number + 1}, TRAINED)) == {"log_alpha"}
    assert failing(compare(TRAINED | {"loss": number}, TRAINED)) == {"loss"}


AVERAGES = {
    "timm": {"state_dict_ema": under("module.", AVERAGED)},
    "swa": {"swa_model": under("module.", AVERAGED) | {"n_averaged": np.array(7)}},
    "latent diffusion": {
        "model_ema": {name.replace(".", ""): value for name, value in AVERAGED.items()} | {"decay": np.array(0.9)}
    },
    "diffusers": {"ema": {"shadow_params": list(AVERAGED.values())}},
}


@pytest.mark.parametrize("average", AVERAGES.values(), ids=AVERAGES)
class TestWithAnAverage:
    @pytest.mark.parametrize("released", [TRAINED, AVERAGED], ids=["trained", "averaged"])
    def test_either_version_passes_with_a_doubt(self, compare, average, released):
        checkpoint = {"model": TRAINED | BUFFERS, **average}
        result = compare(checkpoint, released | BUFFERS)
        assert result.status == 0
        doubts = [row["doubt"] for row in result.rows if row["doubt"]]
        assert len(doubts) == len(SHAPES)
        assert all(doubt.startswith("ACTUAL has the weights under model,") == (released is TRAINED) for doubt in doubts)
        assert compare(checkpoint, released | BUFFERS, "--strict").status == 1

    def test_one_tensor_from_the_other_version_fails(self, compare, average):
        release = AVERAGED | {"stem.bias": TRAINED["stem.bias"]}
        assert failing(compare({"model": TRAINED, **average}, release)) == {"stem.bias"}

    def test_a_mix_fails_also_where_no_name_says_so(self, compare, average):
        release = (AVERAGED | {"stem.bias": TRAINED["stem.bias"]}).values()
        result = compare({"model": TRAINED, **average}, {f"w{n}": value for n, value in enumerate(release)})
        assert (result.status, "ACTUAL mixes the versions" in result.out) == (1, True)

    def test_a_weight_that_the_release_lacks_fails(self, compare, average):
        release = {name: value for name, value in AVERAGED.items() if name != "stem.weight"}
        assert "model.stem.weight" in failing(compare({"model": TRAINED, **average}, release))


def test_an_average_that_equals_its_model_leaves_no_doubt(compare):
    copies = {name: value.copy() for name, value in TRAINED.items()}
    assert compare({"model": TRAINED, "ema": copies}, TRAINED, "--strict").status == 0


def test_another_model_or_a_module_called_ema_is_no_average(compare):
    assert compare({"student": TRAINED, "teacher": AVERAGED}, TRAINED).status == 1
    checkpoint = {"model": TRAINED | {"ema.stem.weight": AVERAGED["stem.weight"]}}
    assert failing(compare(checkpoint, TRAINED)) == {"model.ema.stem.weight"}
