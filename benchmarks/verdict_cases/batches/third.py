"""The third batch."""

from verdict_cases.architectures import keras, timm, torch, transformer
from verdict_cases.settings import RESNET, WAVE

MOBILEBERT = {"embedding_size": 16, "intra_bottleneck_size": 16, "num_feedforward_networks": 2}
SEGFORMER = {
    "num_encoder_blocks": 2,
    "depths": (1, 1),
    "sr_ratios": (2, 1),
    "hidden_sizes": (16, 32),
    "patch_sizes": (7, 3),
    "strides": (4, 2),
    "num_attention_heads": (2, 4),
    "decoder_hidden_size": 32,
}
MOBILEVIT = {"patch_size": 2, "hidden_sizes": (16, 16, 16), "neck_hidden_sizes": (8, 8, 16, 16, 24, 24, 32)}
# Each block is its kernel size, hidden width, width, ratio of squeeze and excitation, and stride.
GHOST_STAGES = ([(3, 16, 16, 0, 1)], [(3, 48, 24, 0, 2)], [(5, 48, 32, 0.25, 2), (5, 32, 32, 0.25, 1)])
REPVGG_STAGES = [{"type": "rep", "d": 2, "c": width} for width in (16, 32)]
EFFICIENTNET = {"width_coefficient": 0.25, "depth_coefficient": 0.3, "default_size": 64}

THIRD = (
    transformer("xlm_roberta", "XLMRobertaForTokenClassification", num_labels=9, fusions="bert", untrained=True),
    transformer("mobilebert", "MobileBertForQuestionAnswering", fusions="bert", **MOBILEBERT),
    transformer("convbert", "ConvBertModel", embedding_size=32, conv_kernel_size=3, fusions="bert"),
    transformer("mistral", "MistralForCausalLM", sliding_window=8),
    transformer("gemma2", "Gemma2ForCausalLM", head_dim=8, query_pre_attn_scalar=8, sliding_window=8),
    transformer("gpt_neo", "GPTNeoForCausalLM", attention_types=[[["global", "local"], 1]], fusions="gpt2"),
    transformer("falcon", "FalconForCausalLM"),
    transformer("m2m_100", "M2M100ForConditionalGeneration", "translation", fusions="bart"),
    transformer("pegasus", "PegasusForConditionalGeneration", "translation", scale_embedding=True, fusions="bart"),
    transformer("segformer", "SegformerForSemanticSegmentation", "image", num_labels=10, **SEGFORMER),
    transformer("mobilevit", "MobileViTForImageClassification", "image", output_stride=8, **MOBILEVIT),
    transformer("yolos", "YolosForObjectDetection", "image", image_size=(32, 48), num_detection_tokens=5),
    transformer("siglip_vision", "SiglipVisionModel", "image", fusions="clip"),
    transformer("hubert", "HubertForCTC", "wave", **WAVE),
    timm("efficientnet_v2", "tf_efficientnetv2_b0", channel_multiplier=0.25, depth_multiplier=0.3),
    timm("regnet_y", "regnety_002", depth=5, w0=8, wa=10.0, wm=1.6, stem_width=8, untrained=True),
    timm("resnext", "resnext50_32x4d", cardinality=4, base_width=16, **RESNET),
    timm("vgg", "VGG", size=56, cfg=(8, "M", 16, 16, "M", 32, 32, "M"), mlp_ratio=1 / 256),
    timm("repvgg", "ByobNet", blocks=REPVGG_STAGES, stem_type="rep", stem_chs=8),
    timm("ghostnet", "GhostNet", cfgs=GHOST_STAGES),
    timm("davit", "DaVit", depths=(1, 1), embed_dims=(16, 32), num_heads=(2, 4), window_size=4),
    torch("yolo", "Detector", (3, 32, 32)),
    torch("esrgan", "SuperResolution", (3, 8, 8)),
    keras("keras_efficientnet", "efficientnet.EfficientNet", (64, 64, 3), **EFFICIENTNET),
    keras("keras_resnet_v2", "resnet_v2"),
    keras("keras_xception", "xception"),
    keras("keras_text_cnn", "text_cnn", (12,), vocabulary=96),
    keras("keras_tabular", "tabular", (20,), untrained=True),
)
