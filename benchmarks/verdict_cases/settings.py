"""Small sizes of architectures that several batches have."""

VIT = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 2, "num_heads": 4}
SWIN = {"img_size": 32, "embed_dim": 16, "depths": (2, 2), "num_heads": (2, 4), "window_size": 4}
WAVE = {
    "conv_dim": (16, 16, 16),
    "conv_stride": (5, 2, 2),
    "conv_kernel": (10, 3, 3),
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 4,
}
MIXER = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "num_blocks": 2}
RESNET = {"layers": (1, 1, 1, 1), "channels": (8, 16, 16, 32)}
T5 = {"d_kv": 8, "d_ff": 64, "num_decoder_layers": 2}
GEMMA3 = {"head_dim": 8, "sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
SMALL_ENCODER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
SMALL_VISION = {**SMALL_ENCODER, "image_size": 32, "patch_size": 8}
LAYOUTLM = {"max_2d_position_embeddings": 24, "num_labels": 9}
TROCR = {
    "encoder": {"model_type": "vit", "qkv_bias": False, **SMALL_VISION},
    "decoder": {
        "model_type": "trocr",
        "vocab_size": 96,
        "d_model": 32,
        "decoder_layers": 1,
        "decoder_attention_heads": 4,
        "decoder_ffn_dim": 64,
        "max_position_embeddings": 40,
        "use_cache": False,
    },
}
SMALL_TEXT = {**SMALL_ENCODER, "vocab_size": 96, "max_position_embeddings": 40}
OWL = {"vision_config": SMALL_VISION, "text_config": SMALL_TEXT, "projection_dim": 32}
SMALL_RESNET = {"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]}
