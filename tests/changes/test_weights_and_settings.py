"""Files without graphs, and two formats."""

import json

import pytest

import mltool
from tests.commands import EXAMPLES, on_terminal
from tests.compare.gguf_models import gguf_model
from tests.compare.scenarios import drawn
from tests.files import safetensors_file

TABLE = drawn({"table": (4, 6)})["table"]
CONFIG = {"model_type": "qwen2", "rope_theta": 1e6, "rms_norm_eps": 1e-6, "eos_token_id": 2, "num_hidden_layers": 0}
STATED = {
    "qwen2__rope__freq_base": 1e6,
    "qwen2__attention__layer_norm_rms_epsilon": 1e-6,
    "tokenizer__ggml__tokens": ["a", "b", "</s>", "<|end|>"],
    "tokenizer__ggml__eos_token_id": 2,
}


@pytest.fixture
def converted(tmp_path):
    def save(name="model", architecture="qwen2", tensors=None, **changed):
        stated = {key: value for key, value in (STATED | changed).items() if value is not None}
        return gguf_model(
            tmp_path / f"{name}.gguf",
            architecture,
            {"token_embd.weight": TABLE} if tensors is None else tensors,
            **stated,
        )

    return save


@pytest.fixture
def folder(write):
    write("hf/config.json", json.dumps(CONFIG))
    return write("hf/model.safetensors", safetensors_file({"model.embed_tokens.weight": TABLE})).parent


def changes(expected, actual, **options):
    return [(each.key, each.before, each.after) for each in mltool.diff_models(expected, actual, **options).changes]


def test_in_a_weights_file_a_name_counts():
    assert mltool.diff_models({"a": TABLE}, {"a": TABLE}).ok
    two = {"a": TABLE, "b": TABLE * 2}
    assert [each.pair.status for each in mltool.diff_models(two, {"a": TABLE, "c": TABLE * 2}).changes] == ["converted"]
    assert not mltool.diff_models({"a": TABLE}, {"b": TABLE}).ok


def test_a_vocabulary_says_which_tokens_differ(converted):
    old, new = ["a", "b", *"x" * 98], ["a", "B", *"x" * 98, "new"]
    paths = converted("old", tokenizer__ggml__tokens=old), converted(tokenizer__ggml__tokens=new)
    (change,) = mltool.diff_models(*paths).changes
    assert (change.index, change.before, change.after) == (1, "b", "B")
    shown = on_terminal("diff", *paths, columns=200).out
    assert '100 elements -> 101, 2 differ: [1] "b" -> "B", [100] absent -> "new"' in shown


def test_a_long_text_shows_where_it_differs(converted):
    lines = [f"line number {n} of the template" for n in range(1, 40)]
    texts = "\n".join(lines), "\n".join(lines).replace("number 17 of", "number 17 in")
    paths = [converted(str(at), tokenizer__chat_template=text) for at, text in enumerate(texts)]
    shown = on_terminal("diff", *paths, columns=200).out
    assert "at line 17:" in shown
    assert ("17 of" in shown, "17 in" in shown, "number 5" in shown) == (True, True, False)


def test_files_with_nothing_but_metadata(converted):
    assert mltool.diff_models(converted("old", tensors={}), converted(tensors={})).ok


def test_another_format_is_a_change_unless_it_is_allowed(folder, converted):
    assert changes(folder, converted())[0] == ("format", "safetensors", "gguf")
    assert changes(folder, converted(), allow_converted=True) == []
    shown = on_terminal("diff", EXAMPLES / "net.pb", EXAMPLES / "net.onnx", "--allow-converted", columns=200)
    assert (shown.status, "Graphs are not compared across formats" in shown.out) == (0, True)


@pytest.mark.parametrize(
    ("changed", "found"),
    [
        ({"qwen2__rope__freq_base": 1e4}, ("qwen2.rope.freq_base", 1e6, 1e4)),
        ({"qwen2__rope__freq_base": None}, ("qwen2.rope.freq_base", 1e6, None)),
        ({"qwen2__block_count": 3}, ("qwen2.block_count", 0, 3)),
        ({"tokenizer__ggml__eos_token_id": 1}, ("tokenizer.ggml.eos_token_id", 2, 1)),
    ],
)
def test_a_config_is_held_against_the_settings_of_a_gguf(folder, converted, changed, found):
    assert changes(folder, converted(**changed), allow_converted=True) == [found]
    assert changes(converted(**changed), folder, allow_converted=True)[0][1:] == found[:0:-1]


def test_what_the_converter_makes_up_is_left_out(write, folder, converted):
    write("hf/config.json", json.dumps({"max_position_embeddings": 8192}))
    assert changes(folder, converted(architecture="falcon", falcon__context_length=2048), allow_converted=True) == []
    assert changes(folder, converted(qwen2__context_length=2048), allow_converted=True)


def test_the_tokenizer_has_the_first_word_on_the_stop_token_and_the_template(write, folder, converted):
    write("hf/tokenizer_config.json", json.dumps({"eos_token": {"content": "<|end|>"}, "chat_template": "{{ a }}"}))
    right = {"tokenizer__ggml__eos_token_id": 3, "tokenizer__chat_template": "{{ a }}"}
    assert changes(folder, converted(**right), allow_converted=True) == []
    assert changes(folder, converted(), allow_converted=True) == [
        ("tokenizer.ggml.eos_token_id", "<|end|>", "</s>"),
        ("tokenizer.chat_template", "{{ a }}", None),
    ]
    write("hf/chat_template.jinja", "{{ b }}\n")
    assert changes(folder, converted(**right | {"tokenizer__chat_template": "{{ b }}\n"}), allow_converted=True) == []


def test_diff_const_points_to_what_it_leaves_out(converted, folder):
    assert (
        "The metadata differs; see mltool diff"
        in on_terminal("diff-const", converted("old"), converted(general__x=1), columns=200).out
    )
    assert "mltool diff" not in on_terminal("diff-const", converted("old"), converted()).out
    assert "mltool diff" in on_terminal("diff-const", folder, converted(), "--allow-converted", columns=200).out


@pytest.mark.parametrize(
    ("config", "stated", "found"),
    [
        ({"final_logit_softcapping": 30.0}, {}, ("qwen2.final_logit_softcapping", 30, None)),
        ({"embedding_multiplier": 1.0}, {}, None),
        ({"rope_scaling": {"type": "linear", "factor": 1}}, {}, ("qwen2.rope.scaling.type", "linear", None)),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, {}, None),
        ({}, {"qwen2__rope__scaling__type": "yarn"}, ("qwen2.rope.scaling.type", "default", "yarn")),
        (
            {"rope_scaling": {"rope_type": "yarn", "factor": 4}},
            {"qwen2__rope__scaling__type": "yarn"},
            ("qwen2.rope.scaling.factor", 4, None),
        ),
        (
            {"partial_rotary_factor": 0.25, "hidden_size": 64, "num_attention_heads": 2},
            {"qwen2__rope__dimension_count": 32},
            ("qwen2.rope.dimension_count", 8, 32),
        ),
        ({}, {"tokenizer__ggml__eos_token_id": None}, ("tokenizer.ggml.eos_token_id", 2, None)),
    ],
)
def test_a_setting_that_a_gguf_has_lost_or_gained(write, folder, converted, config, stated, found):
    write("hf/config.json", json.dumps(CONFIG | config))
    assert changes(folder, converted(**stated), allow_converted=True) == ([found] if found else [])


def test_the_tokenizers_and_stop_tokens_of_two_folders_count(write):
    def saved(name, stop=2, tokens="abc", merges=("a b",), version="4", template="{{ a }}"):
        write(f"{name}/config.json", json.dumps(CONFIG))
        write(f"{name}/generation_config.json", json.dumps({"eos_token_id": stop, "transformers_version": version}))
        vocabulary = {token: number for number, token in enumerate(tokens)}
        write(f"{name}/tokenizer.json", json.dumps({"model": {"vocab": vocabulary, "merges": merges}}))
        write(f"{name}/chat_template.jinja", template)
        return write(f"{name}/model.safetensors", safetensors_file({"table": TABLE})).parent

    assert changes(saved("old"), saved("new", merges=[["a", "b"]], version="5")) == []
    assert changes(saved("old"), saved("new", stop=1)) == [("generation_config.eos_token_id", 2, 1)]
    assert changes(saved("old"), saved("new", tokens="acb")) == [("tokenizer.model.vocab", "b", "c")]
    assert changes(saved("old"), saved("new", template="b")) == [("tokenizer_config.chat_template", "{{ a }}", "b")]
    write("new/vocab.txt", "a")
    assert [key for key, *_ in changes(saved("old"), saved("new"))] == ["sha256.vocab.txt"]
