"""The seventh batch."""

from verdict_cases.architectures import keras, timm, torch, transformer
from verdict_cases.settings import LAYOUTLM, OWL, WAVE

LAYOUTLM_V3 = {"coordinate_size": 6, "shape_size": 4, "input_size": 32, **LAYOUTLM}
QWEN3_MOE = {"num_local_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 24, "norm_topk_prob": True}
SPEECH_TO_TEXT = {"conv_channels": 48, "input_feat_per_channel": 32, "max_source_positions": 40}
CLIPSEG = {**OWL, "extract_layers": [0, 1], "reduce_dim": 16, "decoder_intermediate_size": 64}
RF_DETR = {
    "backbone_config": {
        "model_type": "rf_detr_dinov2",
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "image_size": 32,
        "patch_size": 4,
        "num_windows": 2,
        "out_indices": [2],
    },
    "d_model": 32,
    "c2f_num_blocks": 1,
    "decoder_layers": 2,
    "decoder_self_attention_heads": 4,
    "decoder_cross_attention_heads": 4,
    "group_detr": 2,
    "num_queries": 5,
    "num_labels": 9,
}
VITMATTE = {
    "backbone_config": {
        "model_type": "vitdet",
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_channels": 4,
        "image_size": 64,
        "window_size": 3,
        "window_block_indices": [0],
        "residual_block_indices": [1],
        "use_relative_position_embeddings": True,
        "out_indices": [2],
    },
    "convstream_hidden_sizes": [8, 16, 24],
    "fusion_hidden_sizes": [24, 16, 16, 8],
}
PATCHTST = {"num_input_channels": 3, "context_length": 48, "patch_length": 8, "patch_stride": 8, "ffn_dim": 64}
BIT = {"layers": (1, 2), "channels": (128, 128), "stem_chs": 32, "stem_type": "fixed"}
NFNET = {"depths": (1, 2, 1, 1), "channels": (32, 32, 64, 64), "stem_chs": 32, "group_size": 8, "num_features": 48}
COATNET = {"img_size": 64, "embed_dim": (16, 32, 32, 64), "depths": (1, 1, 1, 1), "stem_width": (8, 16)}
MOBILEVIT_V2_STAGES = [
    {
        "type": "bottle",
        "d": 1,
        "c": 16,
        "s": 2,
        "gs": 1,
        "br": 2.0,
        "block_kwargs": {"bottle_in": True, "linear_out": True},
    },
    {
        "type": "mobilevit2",
        "d": 1,
        "c": 16,
        "s": 1,
        "gs": 1,
        "br": 0.5,
        "block_kwargs": {"transformer_depth": 2, "patch_size": 2},
    },
]

SEVENTH = (
    transformer("longformer", "LongformerForMaskedLM", attention_window=4, onnx_export=True, fusions="bert"),
    transformer("eurobert", "EuroBertModel", head_dim=8, mask_token_id=3, untrained=True),
    transformer("layoutlm_v3", "LayoutLMv3ForTokenClassification", "document", fusions="bert", **LAYOUTLM_V3),
    transformer("qwen3_moe", "Qwen3MoeForCausalLM", experts_implementation="batched_mm", **QWEN3_MOE),
    transformer("starcoder2", "Starcoder2ForCausalLM", sliding_window=8),
    transformer("cohere", "CohereForCausalLM"),
    transformer("glm4", "Glm4ForCausalLM", head_dim=8),
    transformer("speech_to_text", "Speech2TextForConditionalGeneration", "dictation", fusions="bart", **SPEECH_TO_TEXT),
    transformer("clipseg", "CLIPSegForImageSegmentation", "captioning", fusions="clip", **CLIPSEG),
    transformer("rf_detr", "RfDetrForObjectDetection", "image", **RF_DETR),
    transformer("vitmatte", "VitMatteForImageMatting", "matting", **VITMATTE),
    transformer("videomae", "VideoMAEForVideoClassification", "video", num_frames=4, num_labels=10, fusions="vit"),
    transformer("conformer", "Wav2Vec2ConformerForCTC", "wave", max_source_positions=40, **WAVE),
    transformer("patchtst", "PatchTSTForPrediction", "series", **PATCHTST),
    timm("bit", "ResNetV2", conv_layer="layers.StdConv2d", **BIT),
    timm("nfnet", "eca_nfnet_l0", size=64, **NFNET),
    timm("coatnet", "coatnet_0_rw_224", size=64, **COATNET),
    timm("mobilevit_v2", "ByobNet", blocks=MOBILEVIT_V2_STAGES, stem_chs=8, downsample="", act_layer="silu"),
    timm("inception_next", "inception_next_atto", size=64, depths=(1, 1, 2, 1), dims=(8, 16, 24, 32)),
    timm("dla", "DLA", levels=(1, 1, 1, 2, 1, 1), channels=(8, 8, 16, 16, 24, 32), untrained=True),
    torch("hrnet", "HighResolution", (3, 64, 64)),
    torch("hifigan", "Vocoder", (16, 8)),
    torch("svtr", "TextRecognizer", (3, 16, 48)),
    torch("demucs", "SourceSeparator", (2, 148)),
    torch("nafnet", "ImageRestorer", (3, 16, 16)),
    keras("keras_ssd_mobilenet", "ssd_mobilenet", (64, 64, 3)),
    keras("keras_selfie_segmenter", "selfie_segmenter"),
    keras("keras_midas", "midas"),
    keras("keras_zero_dce", "zero_dce", (16, 16, 3)),
    keras("keras_mnist", "mnist", (28, 28, 1), untrained=True),
)
