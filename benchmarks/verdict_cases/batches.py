"""The batches, which have no architecture in common. A new architecture is a row.

mltool was tuned on `first` to `sixth`. `fresh` was chosen by what people convert, without running mltool on it; its
first result is the one that tells how mltool does on a new model. `gguf`, `keras_files`, `openvino` and `coreml` stand
apart: they take architectures, some of which the others have too, through the tools of one format.
"""

from verdict_cases.architectures import keras, timm, torch, transformer
from verdict_cases.coreml_batch import CORE_ML
from verdict_cases.gguf_batch import GGUF
from verdict_cases.keras_file_batch import KERAS_FILES
from verdict_cases.openvino_batch import OPENVINO
from verdict_cases.settings import SWIN, VIT, WAVE

MIXER = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "num_blocks": 2}
GMLP = {**MIXER, "mlp_ratio": 4}
RESNET = {"layers": (1, 1, 1, 1), "channels": (8, 16, 16, 32)}
T5 = {"d_kv": 8, "d_ff": 64, "num_decoder_layers": 2}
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
GEMMA3 = {"head_dim": 8, "sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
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
SMALL_ENCODER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
SMALL_VISION = {**SMALL_ENCODER, "image_size": 32, "patch_size": 8}
LAYOUTLM = {"max_2d_position_embeddings": 24, "num_labels": 9}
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
SMALL_TEXT = {**SMALL_ENCODER, "vocab_size": 96, "max_position_embeddings": 40}
DEBERTA = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "position_biased_input": False}
GPT_OSS = {"head_dim": 8, "num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 8}
SMALL_SWIN = {"image_size": 32, "embed_dim": 16, "depths": [2, 2], "num_heads": [2, 4], "window_size": 4}
DONUT = {
    "encoder": {"model_type": "donut-swin", **SMALL_SWIN},
    "decoder": {**TROCR["decoder"], "model_type": "mbart", "scale_embedding": True},
}
OWL = {"vision_config": SMALL_VISION, "text_config": SMALL_TEXT, "projection_dim": 32}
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

FIRST = (
    transformer("roberta", "RobertaModel", fusions="bert"),
    transformer("distilbert", "DistilBertForSequenceClassification", hidden_dim=64, fusions="bert", untrained=True),
    transformer("albert", "AlbertForMaskedLM", embedding_size=16, fusions="bert"),
    transformer("deberta_v2", "DebertaV2Model", relative_attention=True, pos_att_type=["p2c", "c2p"]),
    transformer("gpt_neox", "GPTNeoXForCausalLM", fusions="gpt_neox"),
    transformer("qwen2", "Qwen2ForCausalLM", tie_word_embeddings=True),
    transformer("opt", "OPTForCausalLM", ffn_dim=64, word_embed_proj_dim=32, fusions="gpt2"),
    transformer("t5", "T5ForConditionalGeneration", "translation", fusions="t5", **T5),
    transformer("bart", "BartForConditionalGeneration", "translation", fusions="bart"),
    transformer("vit", "ViTModel", "image", fusions="vit"),
    transformer("clip_vision", "CLIPVisionModelWithProjection", "image", projection_dim=16, fusions="clip"),
    transformer("wav2vec2", "Wav2Vec2ForCTC", "wave", **WAVE),
    timm("seresnet", "seresnet18", untrained=True, **RESNET),
    timm("mobilenet_v2", "mobilenetv2_035", depth_multiplier=0.5),
    timm("densenet", "DenseNet", growth_rate=8, block_config=(2, 2), bn_size=2),
    timm("convnext", "ConvNeXt", depths=(1, 1, 2, 1), dims=(8, 16, 24, 32)),
    timm("swin", "SwinTransformer", **SWIN),
    timm("cait", "Cait", depth_token_only=1, **VIT),
    timm("mlp_mixer", "MlpMixer", **MIXER),
    torch("torch_transformer", "Translator", (6, 32)),
    torch("conv_bilstm", "ConvRecurrent", (8, 12), cell="LSTM", num_layers=2, bidirectional=True),
    keras("keras_mobilenet", "mobilenet.MobileNet", (64, 64, 3), alpha=0.125),
    keras("keras_convnext", "convnext.ConvNeXt", depths=[1, 1, 1, 1], projection_dims=[8, 16, 24, 32]),
    keras("keras_encoder", "encoder", (6, 32)),
    keras("keras_stacked_lstm", "recurrent", (6, 8), cells=("LSTM", "LSTM")),
    keras("keras_unet", "unet", (16, 16, 3), untrained=True),
)

SECOND = (
    transformer("electra", "ElectraForPreTraining", embedding_size=16, fusions="bert"),
    transformer("mpnet", "MPNetModel", fusions="bert"),
    transformer("roformer", "RoFormerForMaskedLM", embedding_size=32, fusions="bert", untrained=True),
    transformer("modernbert", "ModernBertModel", cls_token_id=1, sep_token_id=2, local_attention=4),
    transformer("phi3", "Phi3ForCausalLM"),
    transformer("qwen3", "Qwen3ForCausalLM", head_dim=8, fusions="qwen3"),
    transformer("gptj", "GPTJForCausalLM", rotary_dim=4, fusions="gpt2"),
    transformer("bloom", "BloomForCausalLM"),
    transformer("marian", "MarianMTModel", "translation", decoder_vocab_size=96, scale_embedding=True, fusions="bart"),
    transformer("beit", "BeitModel", "image", use_relative_position_bias=True, use_mask_token=True, fusions="vit"),
    transformer("deit", "DeiTForImageClassification", "image", fusions="vit"),
    transformer("wavlm", "WavLMModel", "wave", num_buckets=16, max_bucket_distance=32, **WAVE),
    timm("res2net", "res2net50_26w_4s", **RESNET),
    timm("rexnet", "RexNet", width_mult=0.25, depth_mult=0.3),
    timm("convmixer", "ConvMixer", dim=32, depth=3, kernel_size=3, patch_size=4, untrained=True),
    timm("poolformer", "MetaFormer", depths=(1, 1, 2, 1), dims=(8, 16, 24, 32), layer_scale_init_values=1e-5),
    timm("xcit", "Xcit", cls_attn_layers=1, **VIT),
    timm("pvt_v2", "PyramidVisionTransformerV2", depths=(1, 1), embed_dims=(16, 32), num_heads=2, sr_ratios=(2, 1)),
    timm("gmlp", "MlpMixer", block_layer="models.mlp_mixer.SpatialGatingBlock", mlp_layer="layers.GatedMlp", **GMLP),
    torch("wavenet", "WaveNet", (8, 24)),
    torch("conv_gru", "ConvRecurrent", (8, 12), cell="GRU", num_layers=2, bidirectional=True),
    keras("keras_mobilenet_v3", "mobilenet_v3.MobileNetV3Small", (64, 64, 3), alpha=0.25),
    keras("keras_densenet", "densenet.DenseNet", blocks=[1, 1, 1, 1]),
    keras("keras_grouped_attention", "gated_decoder", (6, 32)),
    keras("keras_bigru_rnn", "recurrent", (6, 8), cells=("GRU", "SimpleRNN"), bidirectional=True),
    keras("keras_separable_autoencoder", "autoencoder", (16, 8), untrained=True),
)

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

FRESH = (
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

BATCHES = {
    "first": FIRST,
    "second": SECOND,
    "third": THIRD,
    "fourth": FOURTH,
    "fifth": FIFTH,
    "sixth": SIXTH,
    "fresh": FRESH,
    "gguf": GGUF,
    "keras_files": KERAS_FILES,
    "openvino": OPENVINO,
    "coreml": CORE_ML,
}
