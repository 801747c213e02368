"""From a Hugging Face folder to GGUF, by llama.cpp's converter, and from there to a seeded choice of block types."""

import random
from functools import partial
from pathlib import Path

import torch

from verdict_cases import llama_tools
from verdict_cases.architectures import Architecture
from verdict_cases.gguf_faults import GGUF_FAULTS
from verdict_cases.gguf_file import GgufFile
from verdict_cases.gguf_models import save_source
from verdict_cases.gguf_tokenizers import sentences
from verdict_cases.recording import FLOAT16, NotApplicable, Precision, Recorder

# llama.cpp keeps keys and values in float16, also for a float32 file. Before a product with blocks it rounds the
# activations to 8 bits, so there a fault must do more than flip some of those roundings.
OUTTYPES = {
    "f32": FLOAT16,
    "bf16": Precision(faithful=0.05, broken=0.02),
    "q8_0": Precision(faithful=0.1, broken=0.03),
}
# Random weights have no redundancy, so the output loses about three times what a tensor does. Unrelated ones give 1.4.
BLOCKS_OF_32 = {
    "Q4_0": Precision(faithful=0.45, broken=0.04),
    "IQ4_NL": Precision(faithful=0.45, broken=0.04),
}
BLOCKS_OF_256 = {
    "Q6_K": Precision(faithful=0.2, broken=0.04),
    "Q5_K_M": Precision(faithful=0.3, broken=0.04),
    "Q4_K_M": Precision(faithful=0.45, broken=0.04),
    "IQ4_XS": Precision(faithful=0.45, broken=0.04),
    "Q3_K_M": Precision(faithful=0.6, broken=0.04),
    "Q2_K": Precision(faithful=0.85, broken=0.04),
}
KINDS = BLOCKS_OF_32 | BLOCKS_OF_256
SHARE_WITH_FUSED_QKV = 0.5
SHARE_WITH_IMPORTANCE = 0.4


def convert(architecture: Architecture, manifest: Path) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(architecture.random("weights").getrandbits(32))
    source = save_source(architecture, manifest.parent)
    recorder = Recorder(architecture, manifest, source, GgufFile, GGUF_FAULTS, share_against_export=1)
    export = manifest.parent / "f16.gguf"
    write = partial(run_converter, recorder, ["--outtype", "f16"])
    if not recorder.record("f16", export, write, FLOAT16, export=None):
        return
    convert_again(export, recorder, architecture.random("outtypes"))
    quantize(export, recorder, architecture.random("quantizers"))


def run_converter(recorder: Recorder, options: list[str], path: Path) -> None:
    llama_tools.convert(recorder.source.path, [*options, *recorder.architecture.flags], path)


def convert_again(export: Path, recorder: Recorder, choices: random.Random) -> None:
    """These are made from the source too, and so are not held against the first file."""
    outtype = choices.choice(list(OUTTYPES))
    write = partial(run_converter, recorder, ["--outtype", outtype])
    recorder.record(outtype, export.with_stem(outtype), write, OUTTYPES[outtype], export=None)
    file = GgufFile(export)
    fusions = {
        "fuse-qkv": choices.random() < SHARE_WITH_FUSED_QKV and any(".attn_q." in name for name in file.tensors),
        "fuse-gate-up-exps": llama_tools.can_fuse_experts(file.contents.architecture),
    }
    for option, is_chosen in fusions.items():
        if is_chosen:
            write = partial(fuse, recorder, option, export)
            recorder.record(option, export.with_stem(f"f16.{option}"), write, FLOAT16, export=None)


def fuse(recorder: Recorder, option: str, export: Path, path: Path) -> None:
    run_converter(recorder, ["--outtype", "f16", f"--{option}"], path)
    if GgufFile(path).tensors.keys() == GgufFile(export).tensors.keys():
        raise NotApplicable("nothing was fused")


def quantize(export: Path, recorder: Recorder, choices: random.Random) -> None:
    kinds = [choices.choice(list(BLOCKS_OF_32))]
    is_wide = GgufFile(export).tensors["token_embd.weight"].values.shape[-1] % 256 == 0
    kinds += choices.sample(list(BLOCKS_OF_256), 4 if is_wide else 1)
    # llama-imatrix needs a model that only predicts the next token.
    is_causal = recorder.architecture.maker.endswith(("ForCausalLM", "LMHeadModel"))
    for kind in kinds:
        name, write = kind, partial(llama_tools.quantize, export, kind, None)
        if is_causal and choices.random() < SHARE_WITH_IMPORTANCE:
            name, write = f"{kind}-imatrix", partial(quantize_by_importance, export, kind)
        recorder.record(name, export.with_stem(f"f16.{name}"), write, KINDS[kind], export)


def quantize_by_importance(export: Path, kind: str, path: Path) -> None:
    importance = export.with_stem("importance")
    if not importance.exists():
        text = importance.with_suffix(".txt")
        text.write_text(" ".join(sentences()))
        llama_tools.measure_importance(export, text, importance)
    llama_tools.quantize(export, kind, importance, path)
