"""The batch that goes to OpenVINO. Some of its architectures are in other batches too, with other weights."""

from verdict_cases.architectures import Architecture, timm, torch, transformer
from verdict_cases.settings import SWIN, VIT, WAVE


def openvino(source: Architecture, *, pickled: bool = False) -> Architecture:
    """`source` says how to make the torch model. A `pickled` one is saved with `torch.save`, and not as safetensors."""
    settings = {"source": source, "pickled": pickled}
    return Architecture(f"openvino_{source.name}", "openvino", source.maker, source.inputs, settings)


OPENVINO = (
    openvino(timm("resnet", "resnet18", layers=(1, 1, 1, 1), channels=(8, 16, 16, 32)), pickled=True),
    openvino(transformer("bert", "BertForSequenceClassification")),
    openvino(transformer("llama", "LlamaForCausalLM")),
    openvino(timm("mobilenet_v2", "mobilenetv2_035", depth_multiplier=0.3)),
    openvino(timm("vit", "VisionTransformer", **VIT), pickled=True),
    openvino(torch("bilstm", "ConvRecurrent", (8, 12), cell="LSTM", num_layers=2, bidirectional=True), pickled=True),
    openvino(torch("gru", "ConvRecurrent", (8, 12), cell="GRU", num_layers=1, bidirectional=False)),
    openvino(transformer("gpt2", "GPT2LMHeadModel")),
    openvino(timm("convnext", "ConvNeXt", depths=(1, 1, 2, 1), dims=(8, 16, 24, 32))),
    openvino(transformer("t5", "T5ForConditionalGeneration", "translation", d_kv=8, d_ff=64, num_decoder_layers=2)),
    openvino(torch("wavenet", "WaveNet", (8, 16))),
    openvino(timm("swin", "SwinTransformer", **SWIN)),
    openvino(transformer("wav2vec2", "Wav2Vec2ForCTC", "wave", **WAVE)),
)
