"""The first batch."""

from verdict_cases.architectures import keras, timm, torch, transformer
from verdict_cases.settings import MIXER, RESNET, SWIN, T5, VIT, WAVE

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
