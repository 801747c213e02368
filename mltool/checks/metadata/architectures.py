"""The architectures whose tensors follow from their settings in the usual way.

Each of their layers is stored once, their embedding has one row for each token, and all their heads have one size.
Others may run a stored layer twice, have empty layers, or pad their embedding.
"""

from __future__ import annotations


def _names(*lines: str) -> frozenset[str]:
    return frozenset(" ".join(lines).split())


# By general.architecture.
PLAIN_IN_GGUF = _names(
    "llama llama4 mistral3 smollm3 granite granitemoe olmo olmo2 olmoe stablelm internlm2 baichuan exaone exaone4",
    "qwen qwen2 qwen2moe qwen2vl qwen3 qwen3moe qwen3next qwen3vl qwen3vlmoe qwen35 qwen35moe",
    "gemma gemma2 gemma3 phi2 phi3 phimoe command-r cohere2 deepseek deepseek2 glm4 glm4moe gpt-oss dbrx",
    "gpt2 gptj gptneox falcon bloom mpt starcoder starcoder2 bert modern-bert nomic-bert t5 t5encoder",
    "mamba mamba2 jamba rwkv6 rwkv7 lfm2",
)

# By model_type.
PLAIN_IN_CONFIG = _names(
    "llama llama4_text mistral mixtral ministral smollm3 granite granitemoe olmo olmo2 olmo3 olmoe stablelm exaone4",
    "qwen2 qwen2_moe qwen2_vl_text qwen2_5_vl_text qwen3 qwen3_moe qwen3_next qwen3_vl_text qwen3_vl_moe_text",
    "gemma gemma2 gemma3_text phi phi3 phimoe cohere cohere2 deepseek_v2 deepseek_v3 glm4 glm4_moe gpt_oss",
    "gpt2 gptj gpt_neox gpt_bigcode falcon bloom opt starcoder2 mamba mamba2 jamba lfm2",
    "bert roberta xlm-roberta distilbert electra mpnet modernbert deberta-v2 t5 mt5 bart mbart whisper vit",
)
