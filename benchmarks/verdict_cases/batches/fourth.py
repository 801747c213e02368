"""The fourth batch."""

from verdict_cases.architectures import keras, timm, torch, transformer
from verdict_cases.settings import GEMMA3, T5, VIT

DETR = {
    "backbone_config": {
        "model_type": "resnet",
        "embedding_size": 8,
        "hidden_sizes": [16, 32],
        "depths": [1, 1],
        "out_indices": [2],
    },
    "num_queries": 5,
    "num_labels": 9,
}
DEPTH_ANYTHING = {
    "backbone_config": {
        "model_type": "dinov2",
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "image_size": 32,
        "patch_size": 8,
        "out_indices": [1, 2],
        "reshape_hidden_states": False,
    },
    "reassemble_hidden_size": 32,
    "reassemble_factors": [2, 1],
    "neck_hidden_sizes": [8, 16],
    "fusion_hidden_size": 16,
    "head_hidden_size": 8,
}
MOONSHINE = {"num_key_value_heads": 4, "num_hidden_layers": 1, "encoder_num_hidden_layers": 2}
SWIN2SR = {"patch_size": 1, "embed_dim": 16, "depths": [2], "num_attention_heads": [2], "window_size": 4}
# Each stage is its input width, hidden width, width, blocks, whether it downsamples, whether it is light, kernel size
# and layers.
HGNET = {
    "stem_type": "v2",
    "stem_chs": [8, 8],
    "agg": "se",
    "stage1": [8, 8, 16, 1, False, False, 3, 2],
    "stage2": [16, 8, 24, 1, True, False, 3, 2],
    "stage3": [24, 16, 32, 2, True, True, 5, 2],
    "stage4": [32, 16, 48, 1, True, True, 5, 2],
}
EVA02 = {**VIT, "embed_dim": 48, "num_heads": 3}
FASTVIT = {"layers": (1, 1, 1, 1), "embed_dims": (8, 16, 32, 32), "mlp_ratios": (2, 2, 2, 2)}
LEVIT = {"img_size": 64, "embed_dim": (32, 48), "key_dim": 8, "depth": (1, 1), "num_heads": (2, 4)}

FOURTH = (
    transformer("clip_text", "CLIPTextModelWithProjection", projection_dim=16, fusions="clip"),
    transformer("nomic_bert", "NomicBertModel", fusions="bert"),
    transformer("esm", "EsmForMaskedLM", position_embedding_type="rotary", untrained=True),
    transformer("gemma3", "Gemma3ForCausalLM", query_pre_attn_scalar=8, **GEMMA3),
    transformer("phi", "PhiForCausalLM"),
    transformer("gpt_bigcode", "GPTBigCodeForCausalLM", fusions="gpt2"),
    transformer("lfm2", "Lfm2ForCausalLM", layer_types=["conv", "full_attention"], block_multiple_of=16),
    transformer("mt5", "MT5ForConditionalGeneration", "translation", fusions="t5", **T5),
    transformer("mbart", "MBartForConditionalGeneration", "translation", scale_embedding=True, fusions="bart"),
    transformer("detr", "DetrForObjectDetection", "image", **DETR),
    transformer("depth_anything", "DepthAnythingForDepthEstimation", "image", fusions="vit", **DEPTH_ANYTHING),
    transformer("swin2sr", "Swin2SRForImageSuperResolution", "image", **SWIN2SR),
    transformer("ast", "ASTForAudioClassification", "spectrogram", max_length=48, num_mel_bins=32, fusions="vit"),
    transformer("moonshine", "MoonshineForConditionalGeneration", "transcription", **MOONSHINE),
    timm("mobilenet_v4", "mobilenetv4_conv_small_035"),
    timm("lcnet", "lcnet_035", untrained=True),
    timm("hgnet_v2", "HighPerfGpuNet", cfg=HGNET, use_lab=True, head_hidden_size=32),
    timm("fastvit", "fastvit_sa12", size=64, **FASTVIT),
    timm("levit", "Levit", size=64, **LEVIT),
    timm("eva02", "eva02_tiny_patch14_224", **EVA02),
    torch("diffusion_unet", "Denoiser", (4, 8, 8)),
    torch("ecapa_tdnn", "SpeakerEncoder", (16, 24)),
    torch("shufflenet_v2", "ShuffleNet", (3, 32, 32)),
    keras("keras_inception", "inception"),
    keras("keras_deeplab", "deeplab"),
    keras("keras_keyword_spotter", "keyword_spotter", (25, 10, 1)),
    keras("keras_dcgan", "generator", (16,)),
    keras("keras_recommender", "recommender", (2,), vocabulary=24, untrained=True),
)
