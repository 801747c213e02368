"""The fifth batch."""

from verdict_cases.architectures import keras, timm, torch, transformer
from verdict_cases.settings import GEMMA3, LAYOUTLM, SMALL_ENCODER, SMALL_VISION, SWIN, TROCR

QWEN3_5 = {
    "head_dim": 16,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
GEMMA4 = {**GEMMA3, "global_head_dim": 16, "vocab_size_per_layer_input": 96, "hidden_size_per_layer_input": 8}
GRANITE = {"embedding_multiplier": 12.0, "residual_multiplier": 0.22, "attention_multiplier": 0.125}
BLIP = {
    "vision_config": SMALL_VISION,
    "text_config": {**SMALL_ENCODER, "vocab_size": 96, "max_position_embeddings": 40, "use_cache": False},
}
RT_DETR = {
    "backbone_config": {
        "model_type": "rt_detr_resnet",
        "embedding_size": 16,
        "hidden_sizes": [16, 32],
        "depths": [1, 1],
        "layer_type": "basic",
        "out_indices": [1, 2],
    },
    "encoder_in_channels": [16, 32],
    "feat_strides": [4, 8],
    "encoder_hidden_dim": 32,
    "encode_proj_layers": [1],
    "d_model": 32,
    "decoder_in_channels": [32, 32],
    "num_feature_levels": 2,
    "num_queries": 5,
    "num_labels": 9,
}
SAM = {"output_channels": 16, "mlp_dim": 64, "window_size": 3, "global_attn_indexes": [1]}
PARAKEET = {**SMALL_ENCODER, "num_mel_bins": 32, "subsampling_conv_channels": 8}
TINY_VIT = {"embed_dims": (8, 16, 32), "depths": (1, 1, 2), "num_heads": (1, 2, 4), "window_sizes": (4, 4, 4)}

FIFTH = (
    transformer("gte", "GteModel", fusions="bert"),
    transformer("layoutlm", "LayoutLMForTokenClassification", fusions="bert", untrained=True, **LAYOUTLM),
    transformer("jina_v3", "JinaEmbeddingsV3Model", fusions="bert"),
    transformer("qwen3_5", "Qwen3_5ForCausalLM", **QWEN3_5),
    transformer("gemma4", "Gemma4ForCausalLM", **GEMMA4),
    transformer("granite", "GraniteForCausalLM", logits_scaling=8.0, tie_word_embeddings=True, **GRANITE),
    transformer("olmo2", "Olmo2ForCausalLM"),
    transformer("blenderbot", "BlenderbotForConditionalGeneration", "translation", fusions="bart"),
    transformer("trocr", "VisionEncoderDecoderModel", "reading", fusions="bart", **TROCR),
    transformer("blip", "BlipForConditionalGeneration", "captioning", **BLIP),
    transformer("rt_detr", "RTDetrForObjectDetection", "image", **RT_DETR),
    transformer("sam_vision", "SamVisionModel", "image", **SAM),
    transformer("dinov3", "DINOv3ViTModel", "image", num_register_tokens=4, fusions="vit"),
    transformer("parakeet", "ParakeetForCTC", "features", encoder_config=PARAKEET),
    transformer("wav2vec2_bert", "Wav2Vec2BertForCTC", "features", feature_projection_input_dim=32),
    timm("convnext_v2", "convnextv2_atto", depths=(1, 1, 2, 1), dims=(8, 16, 24, 32)),
    timm("swin_v2", "SwinTransformerV2", **SWIN),
    timm("tiny_vit", "TinyVit", size=64, **TINY_VIT),
    timm("efficientvit", "efficientvit_b0", size=64, widths=(8, 16, 16, 32, 32), head_widths=(48, 64)),
    timm("repvit", "RepVit", embed_dim=(16, 32), depth=(2, 2)),
    timm("mnasnet", "mnasnet_050", untrained=True),
    torch("u2net", "SalientObjects", (3, 16, 16)),
    torch("arcface", "FaceEncoder", (3, 16, 16)),
    torch("style_transfer", "StyleTransfer", (3, 16, 16)),
    torch("silero_vad", "VoiceDetector", (1, 128)),
    keras("keras_blazeface", "blazeface"),
    keras("keras_movenet", "movenet"),
    keras("keras_nasnet", "nasnet"),
    keras("keras_pix2pix", "pix2pix", (16, 16, 3)),
    keras("keras_anomaly_detector", "anomaly_detector", (40,), untrained=True),
)
