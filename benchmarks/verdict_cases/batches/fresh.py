"""The latest batch."""

from verdict_cases.architectures import keras, timm, torch, transformer
from verdict_cases.settings import SMALL_RESNET, SMALL_VISION, WAVE

CONDITIONAL_DETR = {"backbone_config": {**SMALL_RESNET, "out_indices": [2]}, "num_queries": 5, "num_labels": 9}
GLPN = {
    "num_encoder_blocks": 2,
    "depths": (1, 1),
    "sr_ratios": (2, 1),
    "hidden_sizes": (16, 32),
    "patch_sizes": (7, 3),
    "strides": (4, 2),
    "num_attention_heads": (2, 4),
    "decoder_hidden_size": 16,
}
CVT = {"embed_dim": (8, 16, 32), "num_heads": (1, 2, 4), "depth": (1, 2, 3), "num_labels": 10}
OLMO3 = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
PIT = {"img_size": 32, "patch_size": 8, "stride": 4, "base_dims": (8, 8), "depth": (1, 1), "heads": (2, 4)}
SWIFTFORMER = {"layers": (2, 1, 1, 2), "embed_dims": (8, 16, 24, 32)}
GERNET_STAGES = [
    {"type": "basic", "d": 1, "c": 16, "s": 2, "gs": 0, "br": 1.0},
    {"type": "bottle", "d": 1, "c": 32, "s": 2, "gs": 0, "br": 0.25},
    {"type": "bottle", "d": 2, "c": 32, "s": 2, "gs": 1, "br": 3.0},
]

FRESH = (
    transformer("megatron_bert", "MegatronBertForQuestionAnswering", fusions="bert", untrained=True),
    transformer("xlnet", "XLNetForSequenceClassification", d_inner=64, d_head=8, use_mems_eval=False),
    transformer("flaubert", "FlaubertModel", fusions="bert"),
    transformer("xglm", "XGLMForCausalLM", ffn_dim=64, fusions="gpt2"),
    transformer("olmo3", "Olmo3ForCausalLM", **OLMO3),
    transformer("hunyuan", "HunYuanDenseV1ForCausalLM", head_dim=8),
    transformer("plbart", "PLBartForConditionalGeneration", "translation", fusions="bart"),
    transformer("git", "GitForCausalLM", "captioning", vision_config=SMALL_VISION),
    transformer("conditional_detr", "ConditionalDetrForObjectDetection", "image", **CONDITIONAL_DETR),
    transformer("glpn", "GLPNForDepthEstimation", "image", **GLPN),
    transformer("cvt", "CvtForImageClassification", "image", **CVT),
    transformer("timesformer", "TimesformerForVideoClassification", "video", num_frames=4, fusions="vit"),
    transformer("unispeech_sat", "UniSpeechSatForSequenceClassification", "wave", classifier_proj_size=16, **WAVE),
    timm("swiftformer", "swiftformer_xs", size=64, **SWIFTFORMER),
    timm("focalnet", "FocalNet", embed_dim=16, depths=(1, 2), focal_levels=(2, 2), focal_windows=(3, 3)),
    timm("pit", "pit_ti_224", **PIT),
    timm("starnet", "starnet_s1", size=64, base_dim=8, depths=(1, 1, 2, 1)),
    timm("gernet", "ByobNet", blocks=GERNET_STAGES, stem_chs=8, num_features=48, untrained=True),
    torch("conv_tasnet", "SpeechSeparator", (1, 128)),
    torch("fastspeech", "Synthesizer", (10, 32)),
    torch("retinanet", "PyramidDetector", (3, 32, 32)),
    torch("rife", "FrameInterpolator", (6, 16, 16)),
    keras("keras_vit", "vision_transformer"),
    keras("keras_crnn", "captcha_reader", (32, 16, 1)),
    keras("keras_edsr", "edsr", (12, 12, 3)),
    keras("keras_pose_classifier", "pose_classifier", (17, 3)),
    keras("keras_time_series_fcn", "time_series_fcn", (32, 3), untrained=True),
)
