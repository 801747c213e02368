"""The second batch."""

from verdict_cases.architectures import keras, timm, torch, transformer
from verdict_cases.settings import MIXER, RESNET, VIT, WAVE

GMLP = {**MIXER, "mlp_ratio": 4}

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
