"""The sixth batch."""

from verdict_cases.architectures import keras, timm, torch, transformer
from verdict_cases.settings import OWL, RESNET, T5, TROCR, WAVE

DEBERTA = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "position_biased_input": False}
GPT_OSS = {"head_dim": 8, "num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 8}
SMALL_SWIN = {"image_size": 32, "embed_dim": 16, "depths": [2, 2], "num_heads": [2, 4], "window_size": 4}
DONUT = {
    "encoder": {"model_type": "donut-swin", **SMALL_SWIN},
    "decoder": {**TROCR["decoder"], "model_type": "mbart", "scale_embedding": True},
}
DPT = {
    "backbone_out_indices": [0, 1],
    "reassemble_factors": [2, 1],
    "neck_hidden_sizes": [8, 16],
    "fusion_hidden_size": 16,
}
VITPOSE = {
    "backbone_config": {
        "model_type": "vitpose_backbone",
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "image_size": [32, 32],
        "patch_size": [8, 8],
        "out_indices": [2],
    },
    "num_labels": 17,
}
SPEECHT5 = {**WAVE, "max_speech_positions": 256, "max_text_positions": 40, "encoder_max_relative_position": 16}
CLAP = {
    "spec_size": 32,
    "num_mel_bins": 16,
    "patch_size": 4,
    "patch_embeds_hidden_size": 16,
    "depths": [2, 2],
    "num_attention_heads": [2, 4],
    "window_size": 4,
    "projection_dim": 16,
}
MAXVIT = {"img_size": 64, "embed_dim": (32, 32), "depths": (1, 1), "stem_width": 8, "head_hidden_size": 32}
MOBILEONE_STAGES = [{"type": "one", "d": 1, "c": width, "gs": group} for width, group in ((8, 1), (16, 0), (16, 1))]
MOBILEONE_STAGES += [{"type": "one", "d": 1, "c": 32, "s": 1, "block_kwargs": {"kernel_size": 1}}]
EDGENEXT = {"depths": (1, 2, 2, 2), "dims": (8, 16, 24, 32), "heads": (2, 2, 2, 2)}
HIERA = {"embed_dim": 16, "stages": (1, 2, 1), "q_pool": 2, "window_spec": (4, 2, 2), "global_att_blocks": (2,)}

SIXTH = (
    transformer("camembert", "CamembertForTokenClassification", num_labels=9, fusions="bert", untrained=True),
    transformer("deberta", "DebertaForSequenceClassification", pooler_hidden_size=32, **DEBERTA),
    transformer("siglip_text", "SiglipTextModel", fusions="clip"),
    transformer("smollm3", "SmolLM3ForCausalLM", no_rope_layer_interval=2),
    transformer("gpt_oss", "GptOssForCausalLM", experts_implementation="batched_mm", **GPT_OSS),
    transformer("stablelm", "StableLmForCausalLM", use_qkv_bias=True),
    transformer("codegen", "CodeGenForCausalLM", rotary_dim=4, fusions="gpt2"),
    transformer("long_t5", "LongT5ForConditionalGeneration", "translation", local_radius=3, fusions="t5", **T5),
    transformer("donut", "VisionEncoderDecoderModel", "reading", fusions="bart", **DONUT),
    transformer("owl_v2", "Owlv2ForObjectDetection", "captioning", fusions="clip", **OWL),
    transformer("dpt", "DPTForDepthEstimation", "image", fusions="vit", **DPT),
    transformer("vitpose", "VitPoseForPoseEstimation", "image", fusions="vit", **VITPOSE),
    transformer("speecht5", "SpeechT5ForSpeechToText", "transcription", **SPEECHT5),
    transformer("clap_audio", "ClapAudioModelWithProjection", "mel_image", **CLAP),
    timm("maxvit", "maxvit_tiny_tf_224", size=64, **MAXVIT),
    timm("mobileone", "ByobNet", blocks=MOBILEONE_STAGES, stem_type="one", stem_chs=8),
    timm("edgenext", "edgenext_xx_small", size=64, **EDGENEXT),
    timm("efficientformer", "efficientformer_l1", size=224, depths=(1, 1, 1, 2), embed_dims=(8, 16, 24, 32)),
    timm("sam2_hiera", "sam2_hiera_tiny", **HIERA),
    timm("resnest", "resnest14d", stem_width=8, untrained=True, **RESNET),
    torch("squeezenet", "SqueezeNet", (3, 32, 32)),
    torch("dbnet", "TextDetector", (3, 32, 32)),
    torch("vae_decoder", "LatentDecoder", (4, 4, 4)),
    torch("pointnet", "PointNet", (3, 24)),
    keras("keras_efficientdet", "efficientdet"),
    keras("keras_facenet", "facenet"),
    keras("keras_yolov4_tiny", "yolov4_tiny"),
    keras("keras_dtln", "noise_suppressor", (6, 32)),
    keras("keras_resnet8", "resnet8", untrained=True),
)
