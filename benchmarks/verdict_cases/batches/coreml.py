"""The architectures that go through coremltools. Those in `PICKLED` have a PyTorch file as their EXPECTED."""

from dataclasses import replace

from verdict_cases.architectures import Architecture, timm, torch, transformer


def core_ml(source: Architecture, saved_as: str | None = None) -> Architecture:
    """The same torch model, for `coreml_pipeline`. `saved_as` is a key of `coreml_sources.PICKLES`."""
    settings = {"family": source.family, "settings": source.settings, "saved_as": saved_as}
    return replace(source, name=f"coreml_{source.name}", family="coreml", settings=settings)


def source_of(architecture: Architecture) -> Architecture:
    return replace(architecture, family=architecture.settings["family"], settings=architecture.settings["settings"])


PATCHES = {"img_size": 32, "patch_size": 8, "embed_dim": 32}
SOURCES = (
    timm("resnet", "resnet18", layers=(1, 1, 1, 1), channels=(8, 16, 16, 32)),
    timm("mobilenet_v3", "mobilenetv3_small_050"),
    timm("vit", "VisionTransformer", **PATCHES, depth=2, num_heads=4),
    timm("mixer", "MlpMixer", **PATCHES, num_blocks=2),
    timm("convnext", "ConvNeXt", depths=(1, 1, 1, 1), dims=(16, 16, 32, 32)),
    transformer("bert", "BertModel"),
    torch("style_transfer", "StyleTransfer", (3, 16, 16)),
    torch("super_resolution", "SuperResolution", (3, 8, 8)),
    torch("demucs", "SourceSeparator", (2, 148)),
)
PICKLED = (
    core_ml(timm("resnet_pt", "resnet18", layers=(2, 1, 1, 1), channels=(8, 16, 16, 32)), "state dict"),
    core_ml(transformer("roberta_pt", "RobertaModel"), "state dict"),
    core_ml(timm("vit_ckpt", "VisionTransformer", **PATCHES, depth=2, num_heads=4), "checkpoint"),
    core_ml(timm("resnet_ckpt", "resnet26", layers=(1, 1, 1, 1), channels=(8, 8, 16, 16)), "checkpoint"),
)
CORE_ML = (*map(core_ml, SOURCES), *PICKLED)
