"""The eighth batch."""

from verdict_cases.architectures import keras, timm, torch, transformer
from verdict_cases.settings import OWL, SMALL_RESNET, T5, WAVE

TABLE_TRANSFORMER = {"backbone_config": {**SMALL_RESNET, "out_indices": [2]}, "num_queries": 5, "num_labels": 6}
UPERNET = {
    "backbone_config": {
        "model_type": "convnext",
        "num_stages": 2,
        "hidden_sizes": [8, 16],
        "depths": [1, 1],
        "out_indices": [1, 2],
    },
    "hidden_size": 16,
    "pool_scales": [1, 2],
    "use_auxiliary_head": False,
    "num_labels": 9,
}
DATA2VEC = {**WAVE, "num_conv_pos_embeddings": 2, "conv_pos_kernel_size": 5}
MGP_STR = {"image_size": (32, 32), "max_token_length": 7, "num_bpe_labels": 50, "num_wordpiece_labels": 40}
PATCHTSMIXER = {"num_input_channels": 3, "context_length": 48, "d_model": 16, "num_layers": 2}
EFFICIENTFORMER_V2 = {"img_size": 64, "depths": (1, 1, 2, 2), "embed_dims": (8, 16, 24, 32), "mlp_ratios": 2}
TWINS = {"img_size": 32, "embed_dims": (16, 32), "num_heads": (2, 4), "depths": (2, 2), "wss": (4, 4)}
DARKNET_STAGES = [{"type": "dark", "d": 1, "c": width, "br": 0.5} for width in (16, 32, 48)]

EIGHTH = (
    transformer("ernie", "ErnieForSequenceClassification", use_task_id=True, fusions="bert", untrained=True),
    transformer("squeezebert", "SqueezeBertModel", embedding_size=32, fusions="bert"),
    transformer("rembert", "RemBertForMaskedLM", input_embedding_size=16, output_embedding_size=48, fusions="bert"),
    transformer("biogpt", "BioGptForCausalLM", fusions="gpt2"),
    transformer("mpt", "MptForCausalLM", max_seq_len=40),
    transformer("ernie4_5", "Ernie4_5ForCausalLM", head_dim=8),
    transformer("umt5", "UMT5ForConditionalGeneration", "translation", fusions="t5", **T5),
    transformer("chinese_clip", "ChineseCLIPModel", "captioning", fusions="clip", **OWL),
    transformer("table_transformer", "TableTransformerForObjectDetection", "image", **TABLE_TRANSFORMER),
    transformer("upernet", "UperNetForSemanticSegmentation", "image", **UPERNET),
    transformer("mgp_str", "MgpstrForSceneTextRecognition", "image", fusions="vit", **MGP_STR),
    transformer("data2vec_audio", "Data2VecAudioForCTC", "wave", **DATA2VEC),
    transformer("patchtsmixer", "PatchTSMixerForPrediction", "series", **PATCHTSMIXER),
    timm("efficientformer_v2", "efficientformerv2_s0", size=64, **EFFICIENTFORMER_V2),
    timm("fasternet", "fasternet_t0", embed_dim=8, depths=(1, 1, 2, 1), feature_dim=48),
    timm("twins", "twins_svt_small", **TWINS),
    timm("mambaout", "mambaout_femto", depths=(1, 1, 2, 1), dims=(8, 16, 24, 32)),
    timm("darknet", "ByobNet", blocks=DARKNET_STAGES, stem_chs=8, act_layer="leaky_relu", untrained=True),
    torch("bisenet", "BilateralSegmenter", (3, 32, 32)),
    torch("quartznet", "SeparableRecognizer", (16, 24)),
    torch("r2plus1d", "ActionRecognizer", (3, 4, 16, 16)),
    torch("atari_policy", "ActorCritic", (4, 44, 44)),
    keras("keras_yamnet", "yamnet", (24, 16, 1)),
    keras("keras_face_mesh", "face_mesh"),
    keras("keras_fast_scnn", "fast_scnn"),
    keras("keras_espcn", "espcn", (16, 16, 1)),
    keras("keras_deep_and_cross", "deep_and_cross", (20,), untrained=True),
)
