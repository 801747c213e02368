"""The rows of the batch `gguf`."""

from verdict_cases.architectures import gguf

F32, F16, BF16 = "float32", "float16", "bfloat16"
# K and most IQ types need rows that 256 divides. Other rows fall back to types with blocks of 32.
WIDE = {"hidden_size": 256, "intermediate_size": 512}
WIDE_EXPERTS = {"hidden_size": 256, "intermediate_size": 256}
TIED = {"tie_word_embeddings": True}
WINDOW = {"sliding_window": 16}
STRETCHED = {"rope_theta": 10000.0, "factor": 8.0, "original_max_position_embeddings": 32}
LLAMA3_ROPE = {**STRETCHED, "rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {**STRETCHED, "rope_type": "yarn", "beta_fast": 32.0, "beta_slow": 1.0}
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "short_factor": [1 + index / 20 for index in range(8)],
    "long_factor": [1 + index**2 / 8 for index in range(8)],
}
GRANITE = {"embedding_multiplier": 6.0, "residual_multiplier": 0.4, "attention_multiplier": 0.1, "logits_scaling": 4.0}
GEMMA = {**WINDOW, "head_dim": 32, "query_pre_attn_scalar": 32}
GEMMA3_TEXT = {**GEMMA, "num_hidden_layers": 6}
SIGLIP = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "image_size": 32,
    "patch_size": 8,
    "vision_use_head": False,
}
DEEPSEEK = {
    "num_key_value_heads": 4,
    "kv_lora_rank": 32,
    "q_lora_rank": 64,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 32,
    "head_dim": 16,
    "first_k_dense_replace": 1,
    "n_shared_experts": 1,
}
DELTA_NET = {
    "flags": ("--no-mtp",),  # transformers has no layers that predict further tokens.
    "num_hidden_layers": 4,
    "head_dim": 32,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
MULTIMODAL_ROPE = {
    "rope_type": "default",
    "rope_theta": 10000.0,
    "partial_rotary_factor": 0.25,
    "mrope_section": [2, 1, 1],
    "mrope_interleaved": True,
}
QWEN35 = {**DELTA_NET, "rope_parameters": MULTIMODAL_ROPE}
HYBRID = {
    "layer_types": ["mamba", "attention"],
    "published": {"layer_types": ["mamba", "attention"]},
    "mamba_n_heads": 8,
    "mamba_d_head": 16,
    "mamba_d_state": 16,
    "mamba_chunk_size": 16,
    "shared_intermediate_size": 96,
}
FALCON = {"new_decoder_architecture": True, "num_kv_heads": 2}
NOMIC = {
    "n_positions": 8192,
    "activation_function": "swiglu",
    "rotary_emb_base": 1000,
    "rotary_emb_fraction": 1.0,
    "rotary_emb_scale_base": None,
    **dict.fromkeys(
        ("causal", "prenorm", "rotary_emb_interleaved", "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias"), False
    ),
}
# With this `tie_word_embeddings`, transformers still ties T5 but does not scale its logits. llama.cpp never does.
T5 = {
    "tie_word_embeddings": False,
    "d_kv": 16,
    "d_ff": 128,
    "num_decoder_layers": 2,
    "decoder_start_token_id": 0,
    "n_positions": 256,
}

GGUF = (
    gguf("llama", "LlamaForCausalLM", F16, "pieces", **WIDE, num_key_value_heads=4),
    gguf("llama3", "LlamaForCausalLM", BF16, **WIDE, **TIED, rope_parameters=LLAMA3_ROPE),
    gguf("llama_biases", "LlamaForCausalLM", F32, attention_bias=True, mlp_bias=True),
    gguf("mistral", "MistralForCausalLM", BF16, "pieces", head_dim=32, sliding_window=None),
    gguf("mixtral", "MixtralForCausalLM", BF16, "pieces", **WIDE_EXPERTS),
    gguf("granite", "GraniteForCausalLM", BF16, **TIED, **GRANITE),
    gguf("qwen2", "Qwen2ForCausalLM", BF16, **WIDE, **TIED),
    gguf("qwen3", "Qwen3ForCausalLM", BF16, **WIDE, head_dim=128),
    gguf("qwen2moe", "Qwen2MoeForCausalLM", F32),
    gguf("qwen3moe", "Qwen3MoeForCausalLM", BF16, **WIDE_EXPERTS, moe_intermediate_size=256, norm_topk_prob=True),
    gguf("gemma", "GemmaForCausalLM", F16, "pieces", num_key_value_heads=1),
    gguf("gemma2", "Gemma2ForCausalLM", F32, "pieces", **GEMMA),
    gguf(
        "gemma3", "Gemma3ForCausalLM", BF16, "pieces", **WIDE, **WINDOW, num_hidden_layers=6, query_pre_attn_scalar=64
    ),
    gguf("olmo", "OlmoForCausalLM", F32, **TIED),
    gguf("olmo2", "Olmo2ForCausalLM", F32, **WIDE),
    gguf("phi2", "PhiForCausalLM", F16, intermediate_size=256, num_key_value_heads=4),
    gguf("phi3", "Phi3ForCausalLM", BF16, "pieces", **WIDE, original_max_position_embeddings=256),
    gguf(
        "phi3_long", "Phi3ForCausalLM", BF16, "pieces", rope_parameters=LONG_ROPE, original_max_position_embeddings=32
    ),
    gguf("starcoder2", "Starcoder2ForCausalLM", F32),
    gguf("gpt2", "GPT2LMHeadModel", F32, hidden_size=256, n_ctx=256),
    gguf("gptneox", "GPTNeoXForCausalLM", F16, **WIDE, published={"rotary_pct": 0.25}),
    gguf("falcon", "FalconForCausalLM", BF16, **FALCON),
    gguf("falcon_multi_query", "FalconForCausalLM", F16, num_kv_heads=1),
    gguf("bert", "BertModel", F32, "words", **WIDE),
    gguf("mamba", "MambaForCausalLM", F32, **WIDE),
    gguf("smollm3", "SmolLM3ForCausalLM", BF16, num_hidden_layers=4),
    gguf("gpt_oss", "GptOssForCausalLM", BF16, **WINDOW, rope_parameters=YARN, intermediate_size=64),
    gguf("deepseek2", "DeepseekV2ForCausalLM", BF16, **DEEPSEEK),
    gguf("deepseek3", "DeepseekV3ForCausalLM", BF16, **DEEPSEEK, **WIDE_EXPERTS, scoring_func="sigmoid"),
    gguf("glm4", "Glm4ForCausalLM", BF16),
    gguf(
        "glm4moe",
        "Glm4MoeForCausalLM",
        BF16,
        head_dim=16,
        attention_bias=True,
        use_qk_norm=True,
        num_nextn_predict_layers=0,
    ),
    gguf("command_r", "CohereForCausalLM", F16, **WIDE),
    gguf("cohere2", "Cohere2ForCausalLM", BF16, **WINDOW, num_hidden_layers=4, rotary_pct=1.0),
    gguf("stablelm", "StableLmForCausalLM", BF16, use_qkv_bias=True),
    gguf("bloom", "BloomForCausalLM", F16),
    gguf("olmoe", "OlmoeForCausalLM", BF16, num_key_value_heads=4),
    gguf("granitemoe", "GraniteMoeForCausalLM", BF16, **TIED, **GRANITE),
    gguf("nemotron", "NemotronForCausalLM", BF16, "pieces"),
    gguf("exaone4", "Exaone4ForCausalLM", BF16, sliding_window=None, layer_types=["full_attention"] * 2),
    gguf(
        "lfm2", "Lfm2ForCausalLM", BF16, **WIDE, layer_types=["conv", "full_attention"], block_auto_adjust_ff_dim=False
    ),
    gguf("mamba2", "Mamba2ForCausalLM", F32, num_heads=8, head_dim=16, state_size=16, n_groups=1, chunk_size=16),
    gguf("granite_hybrid", "GraniteMoeHybridForCausalLM", BF16, **GRANITE, **HYBRID),
    gguf("qwen3next", "Qwen3NextForCausalLM", BF16, **DELTA_NET),
    gguf("qwen35", "Qwen3_5ForCausalLM", BF16, **QWEN35, **TIED),
    gguf("qwen35moe", "Qwen3_5MoeForCausalLM", BF16, **QWEN35),
    gguf("llama4", "Llama4ForCausalLM", BF16, num_hidden_layers=4, intermediate_size_mlp=96, num_experts_per_tok=1),
    gguf(
        "gemma3_vision",
        "Gemma3ForConditionalGeneration",
        BF16,
        "pieces",
        text_config=GEMMA3_TEXT,
        vision_config=SIGLIP,
        mm_tokens_per_image=4,
    ),
    gguf(
        "ministral3",
        "Ministral3ForCausalLM",
        BF16,
        rope_parameters={**YARN, "llama_4_scaling_beta": 0.1, "mscale": 1.0, "mscale_all_dim": 1.0},
    ),
    gguf("t5", "T5ForConditionalGeneration", F32, "unigrams", **T5),
    gguf("flan_t5", "T5ForConditionalGeneration", F32, "unigrams", **T5, feed_forward_proj="gated-gelu"),
    gguf("xlm_roberta", "XLMRobertaModel", F32, "roberta", type_vocab_size=1, pad_token_id=1),
    gguf("nomic_bert", "NomicBertModel", F32, "words", published=NOMIC),
    gguf(
        "modernbert",
        "ModernBertModel",
        F32,
        num_hidden_layers=3,
        local_attention=16,
        published={"layer_norm_eps": 1e-5},
    ),
)
