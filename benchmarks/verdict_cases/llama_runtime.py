"""Run a GGUF file and encode blocks with llama.cpp's own libraries."""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from verdict_cases.llama_tools import library

CONTEXT_LENGTH = 256
LLAMA = ctypes.CDLL(str(library("llama")))


class Options(ctypes.Structure):
    """Room for a model's or a context's options, whose fields change between versions. A context's start with n_ctx."""

    _fields_ = (("n_ctx", c_uint32), ("rest", c_uint64 * 64))


class Batch(ctypes.Structure):
    """`llama_batch`. Where a pointer is null, llama.cpp counts the positions and takes one sequence."""

    _fields_ = (
        ("n_tokens", c_int32),
        *((name, c_void_p) for name in ("token", "embd", "pos", "n_seq_id", "seq_id", "logits")),
    )


def declare(name: str, result: type | None, *arguments: type) -> Callable:
    return ctypes.CFUNCTYPE(result, *arguments)((name, LLAMA))


start_backend = declare("llama_backend_init", None)
model_options = declare("llama_model_default_params", Options)
context_options = declare("llama_context_default_params", Options)
load_model = declare("llama_model_load_from_file", c_void_p, c_char_p, Options)
make_context = declare("llama_init_from_model", c_void_p, c_void_p, Options)
has_encoder = declare("llama_model_has_encoder", c_bool, c_void_p)
get_memory = declare("llama_get_memory", c_void_p, c_void_p)
get_vocabulary = declare("llama_model_get_vocab", c_void_p, c_void_p)
count_tokens = declare("llama_vocab_n_tokens", c_int32, c_void_p)
get_width = declare("llama_model_n_embd", c_int32, c_void_p)
set_threads = declare("llama_set_n_threads", None, c_void_p, c_int32, c_int32)
set_embeddings = declare("llama_set_embeddings", None, c_void_p, c_bool)
encode = declare("llama_encode", c_int32, c_void_p, Batch)
decode = declare("llama_decode", c_int32, c_void_p, Batch)
get_logits = declare("llama_get_logits", POINTER(c_float), c_void_p)
get_embeddings = declare("llama_get_embeddings", POINTER(c_float), c_void_p)
quantize_chunk = declare(
    "ggml_quantize_chunk", c_size_t, c_int32, c_void_p, c_void_p, c_int64, c_int64, c_int64, c_void_p
)


def run(path: Path, tokens: np.ndarray) -> np.ndarray:
    """Each token's logits, or its last state in a model that only encodes. Nothing is freed, so call it in a fork."""
    start_backend()
    options = context_options()
    options.n_ctx = CONTEXT_LENGTH
    model = load_model(bytes(path), model_options())
    context = model and make_context(model, options)
    if not context:
        raise RuntimeError("llama.cpp does not load the file")
    set_threads(context, 1, 1)
    tokens = tokens.astype(np.int32)
    wanted = np.ones(len(tokens), np.int8)
    batch = Batch(len(tokens), token=tokens.ctypes.data, logits=wanted.ctypes.data)

    if not get_memory(context):
        set_embeddings(context, True)
        steps, get_output, width = [encode], get_embeddings, get_width(model)
    else:
        steps = [encode, decode] if has_encoder(model) else [decode]
        get_output, width = get_logits, count_tokens(get_vocabulary(model))
    for step in steps:
        if status := step(context, batch):
            raise RuntimeError(f"llama.cpp's computation ended with status {status}")
    return np.ctypeslib.as_array(get_output(context), (len(tokens), width)).copy()


def encode_row(values: np.ndarray, kind: int) -> bytes:
    """The row as it is stored in this ggml type."""
    values = np.ascontiguousarray(values, np.float32)
    room = ctypes.create_string_buffer(values.nbytes)
    size = quantize_chunk(kind, values.ctypes.data, room, 0, 1, values.size, None)
    return room.raw[:size]
