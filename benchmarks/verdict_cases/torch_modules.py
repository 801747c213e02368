"""Models made of plain torch modules."""

import torch
from timm.models.hrnet import HighResolutionNet
from torch import nn
from torch.nn.utils.parametrizations import weight_norm
from torchvision.models import ShuffleNetV2
from torchvision.models.detection.retinanet import RetinaNetHead
from torchvision.models.squeezenet import Fire
from torchvision.models.video.resnet import BasicBlock as VideoBlock
from torchvision.models.video.resnet import Conv2Plus1D, R2Plus1dStem
from torchvision.ops import Conv2dNormActivation, FeaturePyramidNetwork, SqueezeExcitation


class Translator(nn.Module):
    """nn.Transformer, with self-attention and cross-attention."""

    def __init__(self) -> None:
        super().__init__()
        self.target = nn.Linear(32, 32)
        self.transformer = nn.Transformer(32, 4, 2, 1, dim_feedforward=64, batch_first=True)
        self.head = nn.Linear(32, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.transformer(x, self.target(x[:, :4])))


class ConvRecurrent(nn.Module):
    """A convolution, a recurrent layer and a head, as in speech and text recognition."""

    def __init__(self, cell: str, num_layers: int, bidirectional: bool) -> None:
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(8, 16, 3), nn.BatchNorm1d(16), nn.PReLU(16))
        self.rnn = getattr(nn, cell)(16, 16, num_layers, batch_first=True, bidirectional=bidirectional)
        self.head = nn.Linear(16 * (1 + bidirectional), 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        states, _ = self.rnn(self.front(x).transpose(1, 2))
        return self.head(states)


class WaveNet(nn.Module):
    """Gated, dilated convolutions and an upsampler, all under weight norm."""

    def __init__(self) -> None:
        super().__init__()
        self.start = weight_norm(nn.Conv1d(8, 16, 1))
        self.gates = nn.ModuleList(weight_norm(nn.Conv1d(16, 32, 3, dilation=n, padding=n)) for n in (1, 2, 4))
        self.residuals = nn.ModuleList(weight_norm(nn.Conv1d(16, 16, 1)) for _ in self.gates)
        self.norm = nn.GroupNorm(4, 16)
        self.up = weight_norm(nn.ConvTranspose1d(16, 8, 4, stride=2))
        self.head = weight_norm(nn.Linear(8, 4))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.start(x)
        for gate, residual in zip(self.gates, self.residuals, strict=True):
            signal, opening = gate(x).chunk(2, dim=1)
            x = x + residual(signal.tanh() * opening.sigmoid())
        return self.head(self.up(self.norm(x)).transpose(1, 2))


def conv_block(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs, eps=1e-3), nn.SiLU())


class CrossStage(nn.Module):
    """YOLOv8's C2f, with one bottleneck."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.split = conv_block(inputs, outputs)
        self.bottleneck = nn.Sequential(conv_block(half, half, 3), conv_block(half, half, 3))
        self.join = conv_block(3 * half, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        first, second = self.split(x).chunk(2, dim=1)
        return self.join(torch.cat([first, second, second + self.bottleneck(second)], dim=1))


class Detector(nn.Module):
    """As in YOLOv8: a pooling pyramid, an upsampling neck, and boxes from distributions over bins."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv_block(3, 8, 3, 2), conv_block(8, 16, 3, 2), CrossStage(16, 16))
        self.coarse = nn.Sequential(conv_block(16, 32, 3, 2), CrossStage(32, 32), conv_block(32, 16))
        self.pool = nn.MaxPool2d(3, 1, 1)
        self.pyramid = nn.Sequential(conv_block(48, 32), nn.Upsample(scale_factor=2))
        self.neck = CrossStage(48, 16)
        self.boxes = nn.Sequential(conv_block(16, 16, 3), nn.Conv2d(16, 4 * 8, 1))
        self.classes = nn.Sequential(conv_block(16, 16, 3), nn.Conv2d(16, 10, 1))
        self.expectation = nn.Conv2d(8, 1, 1, bias=False).requires_grad_(False)
        self.expectation.weight.copy_(torch.arange(8.0).view(1, 8, 1, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        fine = self.fine(x)
        coarse = self.coarse(fine)
        pooled = self.pool(coarse)
        x = self.pyramid(torch.cat([coarse, pooled, self.pool(pooled)], dim=1))
        x = self.neck(torch.cat([x, fine], dim=1))
        bins = self.boxes(x).flatten(2).unflatten(1, (4, 8)).transpose(1, 2).softmax(dim=1)
        return torch.cat([self.expectation(bins).squeeze(1), self.classes(x).flatten(2).sigmoid()], dim=1)


class ResidualDense(nn.Module):
    """Each convolution reads all that came before it, and the result is scaled down."""

    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(16 + 8 * n, 8, 3, padding=1) for n in range(3))
        self.last = nn.Conv2d(40, 16, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        features = x
        for conv in self.convs:
            features = torch.cat([features, nn.functional.leaky_relu(conv(features), 0.2)], dim=1)
        return x + 0.2 * self.last(features)


class SuperResolution(nn.Module):
    """ESRGAN's residual dense blocks, and an upsampler by pixel shuffle."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, 16, 3, padding=1)
        self.body = nn.Sequential(ResidualDense(), ResidualDense(), nn.Conv2d(16, 16, 3, padding=1))
        self.up = nn.Sequential(nn.Conv2d(16, 64, 3, padding=1), nn.PixelShuffle(2), nn.LeakyReLU(0.2))
        self.last = nn.Conv2d(16, 3, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.first(x)
        return self.last(self.up(x + self.body(x)))


class TimedResidual(nn.Module):
    """A residual block with group norms, to which the embedding of the time step is added."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.GroupNorm(4, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))
        self.time = nn.Sequential(nn.SiLU(), nn.Linear(32, outputs))
        self.second = nn.Sequential(nn.GroupNorm(4, outputs), nn.SiLU(), nn.Conv2d(outputs, outputs, 3, padding=1))
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        return self.shortcut(x) + self.second(self.first(x) + self.time(time)[:, :, None, None])


class SpatialTransformer(nn.Module):
    """Attention among the pixels, and a feed-forward layer gated by GELU."""

    def __init__(self) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.GroupNorm(4, 32, eps=1e-6), nn.Conv2d(32, 32, 1))
        self.norm = nn.LayerNorm(32)
        self.projections = nn.ModuleList(nn.Linear(32, 32, bias=False) for _ in "qkv")
        self.out = nn.Linear(32, 32)
        self.widen = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 128))
        self.narrow = nn.Linear(64, 32)
        self.leave = nn.Conv2d(32, 32, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pixels = self.enter(x).flatten(2).transpose(1, 2)
        normed = self.norm(pixels)
        heads = [project(normed).reshape(x.shape[0], -1, 4, 8).transpose(1, 2) for project in self.projections]
        pixels = pixels + self.out(nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
        hidden, gate = self.widen(pixels).chunk(2, dim=2)
        pixels = pixels + self.narrow(hidden * nn.functional.gelu(gate))
        return x + self.leave(pixels.transpose(1, 2).reshape(x.shape))


class Denoiser(nn.Module):
    """Stable Diffusion's U-Net with one level and no text. The input's first number stands for the time step."""

    def __init__(self) -> None:
        super().__init__()
        self.time = nn.Sequential(nn.Linear(16, 32), nn.SiLU(), nn.Linear(32, 32))
        self.first = nn.Conv2d(4, 16, 3, padding=1)
        self.down = TimedResidual(16, 16)
        self.shrink = nn.Conv2d(16, 16, 3, stride=2, padding=1)
        self.middle = TimedResidual(16, 32)
        self.attention = SpatialTransformer()
        self.grow = nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(32, 32, 3, padding=1))
        self.up = TimedResidual(48, 16)
        self.last = nn.Sequential(nn.GroupNorm(4, 16), nn.SiLU(), nn.Conv2d(16, 4, 3, padding=1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        angles = x.flatten(1)[:, :1] * 10_000 ** (-torch.arange(8.0) / 8)
        time = self.time(torch.cat([angles.cos(), angles.sin()], dim=1))
        skipped = self.down(self.first(x), time)
        x = self.grow(self.attention(self.middle(self.shrink(skipped), time)))
        return self.last(self.up(torch.cat([x, skipped], dim=1), time))


def time_delay(inputs: int, outputs: int, size: int = 1, dilation: int = 1) -> nn.Module:
    conv = nn.Conv1d(inputs, outputs, size, dilation=dilation, padding=dilation * (size // 2))
    return nn.Sequential(conv, nn.ReLU(), nn.BatchNorm1d(outputs))


class ExcitedTimeDelay(nn.Module):
    """Each slice of the channels also reads the slice before it. Squeeze and excitation follows."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.first = time_delay(32, 32)
        self.slices = nn.ModuleList(time_delay(8, 8, 3, dilation) for _ in range(3))
        self.last = time_delay(32, 32)
        self.excite = nn.Sequential(nn.Conv1d(32, 8, 1), nn.ReLU(), nn.Conv1d(8, 32, 1), nn.Sigmoid())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = list(self.first(x).chunk(4, dim=1))
        for n, layer in enumerate(self.slices, start=1):
            parts[n] = layer(parts[n] if n == 1 else parts[n] + parts[n - 1])
        hidden = self.last(torch.cat(parts, dim=1))
        return x + hidden * self.excite(hidden.mean(dim=2, keepdim=True))


class SpeakerEncoder(nn.Module):
    """ECAPA-TDNN, which pools by a mean and a deviation under attention."""

    def __init__(self) -> None:
        super().__init__()
        self.first = time_delay(16, 32, 5)
        self.blocks = nn.ModuleList(ExcitedTimeDelay(dilation) for dilation in (2, 3))
        self.join = time_delay(64, 48)
        self.attention = nn.Sequential(time_delay(48, 16), nn.Tanh(), nn.Conv1d(16, 48, 1), nn.Softmax(dim=2))
        self.head = nn.Sequential(nn.BatchNorm1d(96), nn.Linear(96, 16))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        states = [self.first(x)]
        for block in self.blocks:
            states.append(block(states[-1]))
        x = self.join(torch.cat(states[1:], dim=1))
        shares = self.attention(x)
        mean = (shares * x).sum(dim=2)
        deviation = (shares * (x - mean.unsqueeze(2)) ** 2).sum(dim=2).clamp(min=1e-12).sqrt()
        return self.head(torch.cat([mean, deviation], dim=1))


class ShuffleNet(ShuffleNetV2):
    """torchvision's, with fewer and narrower blocks."""

    def __init__(self) -> None:
        super().__init__([2, 2, 2], [8, 16, 32, 48, 64], num_classes=10)


def dilated_block(inputs: int, outputs: int, dilation: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


def resize_like(x: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    return nn.functional.interpolate(x, size=target.shape[2:], mode="bilinear")


class ResidualU(nn.Module):
    """A small U-Net with a dilated bottom, added to its own input."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.enter = dilated_block(inputs, 16)
        self.fine = dilated_block(16, 8)
        self.coarse = nn.Sequential(nn.MaxPool2d(2, ceil_mode=True), dilated_block(8, 8))
        self.bottom = dilated_block(8, 8, 2)
        self.coarse_up = dilated_block(16, 8)
        self.fine_up = dilated_block(16, 16)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.enter(x)
        fine = self.fine(x)
        coarse = self.coarse(fine)
        coarse = self.coarse_up(torch.cat([self.bottom(coarse), coarse], dim=1))
        return x + self.fine_up(torch.cat([resize_like(coarse, fine), fine], dim=1))


class SalientObjects(nn.Module):
    """U2-Net, which removes backgrounds: a U-Net of U-Nets, with a mask from each level."""

    def __init__(self) -> None:
        super().__init__()
        self.down = ResidualU(3)
        self.middle = nn.Sequential(nn.MaxPool2d(2, ceil_mode=True), ResidualU(16))
        self.up = ResidualU(32)
        self.sides = nn.ModuleList(nn.Conv2d(16, 1, 3, padding=1) for _ in range(2))
        self.fuse = nn.Conv2d(2, 1, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        fine = self.down(x)
        coarse = self.middle(fine)
        fine = self.up(torch.cat([resize_like(coarse, fine), fine], dim=1))
        masks = [self.sides[0](fine), resize_like(self.sides[1](coarse), fine)]
        return self.fuse(torch.cat(masks, dim=1)).sigmoid()


class ImprovedResidual(nn.Module):
    """A batch norm before, between and after the convolutions, and no activation after the sum."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.BatchNorm2d(inputs),
            nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.PReLU(outputs),
            nn.Conv2d(outputs, outputs, 3, stride, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.shortcut = nn.Identity()
        if stride > 1:
            self.shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x) + self.shortcut(x)


class FaceEncoder(nn.Module):
    """InsightFace's IResNet, as trained with ArcFace. The scale of its last norm is fixed at one."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.PReLU(8))
        self.blocks = nn.Sequential(*(ImprovedResidual(*each) for each in ((8, 8, 2), (8, 8, 1), (8, 16, 2))))
        self.head = nn.Sequential(nn.BatchNorm2d(16), nn.Flatten(), nn.Linear(16 * 4 * 4, 32), nn.BatchNorm1d(32))
        self.head[-1].weight.requires_grad_(False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.blocks(self.stem(x)))


def reflected_block(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride)
    return nn.Sequential(nn.ReflectionPad2d(size // 2), conv, nn.InstanceNorm2d(outputs, affine=True))


class StyleTransfer(nn.Module):
    """Fast neural style, as in PyTorch's examples and the ONNX model zoo."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Sequential(reflected_block(3, 8, 9), nn.ReLU(), reflected_block(8, 16, stride=2), nn.ReLU())
        self.residuals = nn.ModuleList(
            nn.Sequential(reflected_block(16, 16), nn.ReLU(), reflected_block(16, 16)) for _ in range(2)
        )
        self.up = nn.Sequential(nn.Upsample(scale_factor=2), reflected_block(16, 8), nn.ReLU())
        self.last = nn.Sequential(nn.ReflectionPad2d(4), nn.Conv2d(8, 3, 9))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.down(x)
        for residual in self.residuals:
            x = x + residual(x)
        return self.last(self.up(x))


class VoiceDetector(nn.Module):
    """Silero VAD: a Fourier transform by convolution, an encoder, and an LSTM cell that runs for two steps here."""

    def __init__(self) -> None:
        super().__init__()
        basis = torch.fft.fft(torch.eye(32))[:17]
        self.register_buffer("basis", (torch.cat([basis.real, basis.imag]) * torch.hann_window(32)).unsqueeze(1))
        self.encoder = nn.Sequential()
        for inputs, outputs, stride in ((17, 16, 1), (16, 8, 2), (8, 8, 2), (8, 16, 1)):
            self.encoder.extend([nn.Conv1d(inputs, outputs, 3, stride, padding=1), nn.ReLU()])
        self.cell = nn.LSTMCell(16, 16)
        self.head = nn.Sequential(nn.ReLU(), nn.Conv1d(16, 1, 1), nn.Sigmoid())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        real, imaginary = nn.functional.conv1d(x, self.basis, stride=16).chunk(2, dim=1)
        frames = self.encoder((real**2 + imaginary**2).sqrt())
        first = self.cell(frames[:, :, 0])
        second = self.cell(frames[:, :, 1], first)
        return self.head(torch.stack([first[0], second[0]], dim=2))


class SqueezeNet(nn.Sequential):
    """torchvision's SqueezeNet 1.1, which has no setting for its widths."""

    def __init__(self) -> None:
        super().__init__(nn.Conv2d(3, 16, 3, 2), nn.ReLU())
        for inputs, width in ((16, 16), (32, 24)):
            self.append(nn.MaxPool2d(3, 2, ceil_mode=True))
            self.extend([Fire(inputs, 8, width, width), Fire(2 * width, 8, width, width)])
        self.extend([nn.Dropout(), nn.Conv2d(48, 10, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()])


class TextDetector(nn.Module):
    """DBNet, as in PaddleOCR and docTR: a feature pyramid, joined at its finest level, and a map of probabilities."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = Conv2dNormActivation(3, 8, stride=2, activation_layer=nn.Hardswish)
        self.stages = nn.ModuleList(
            nn.Sequential(
                Conv2dNormActivation(width, width, stride=2, groups=width, activation_layer=nn.Hardswish),
                SqueezeExcitation(width, 4, scale_activation=nn.Hardsigmoid),
                Conv2dNormActivation(width, width + 8, 1, activation_layer=nn.Hardswish),
            )
            for width in (8, 16, 24)
        )
        self.laterals = nn.ModuleList(nn.Conv2d(width, 24, 1, bias=False) for width in (16, 24, 32))
        self.smooth = nn.ModuleList(nn.Conv2d(24, 8, 3, padding=1, bias=False) for _ in self.stages)
        self.head = nn.Sequential(Conv2dNormActivation(24, 8), nn.ConvTranspose2d(8, 8, 2, 2), nn.BatchNorm2d(8))
        self.head.extend([nn.ReLU(), nn.ConvTranspose2d(8, 1, 2, 2), nn.Sigmoid()])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.stem(x)
        levels = []
        for stage, lateral in zip(self.stages, self.laterals, strict=True):
            x = stage(x)
            levels.append(lateral(x))
        for n in (1, 0):
            levels[n] = levels[n] + nn.functional.interpolate(levels[n + 1], scale_factor=2)
        maps = [nn.functional.interpolate(conv(levels[n]), scale_factor=2**n) for n, conv in enumerate(self.smooth)]
        return self.head(torch.cat(maps, dim=1))


def normed_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.GroupNorm(4, inputs, eps=1e-6), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))


class NormedResidual(nn.Module):
    """Two convolutions, each after a group norm."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(normed_conv(inputs, outputs), normed_conv(outputs, outputs))
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.shortcut(x) + self.body(x)


class LatentDecoder(nn.Module):
    """The decoder of Stable Diffusion's autoencoder, with one head of attention in its middle."""

    def __init__(self) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.Conv2d(4, 4, 1), nn.Conv2d(4, 32, 3, padding=1), NormedResidual(32, 32))
        self.norm = nn.GroupNorm(4, 32, eps=1e-6)
        self.projections = nn.ModuleList(nn.Linear(32, 32) for _ in "qkv")
        self.out = nn.Linear(32, 32)
        self.up = nn.Sequential(NormedResidual(32, 32), nn.Upsample(scale_factor=2), nn.Conv2d(32, 32, 3, padding=1))
        self.last = nn.Sequential(NormedResidual(32, 16), normed_conv(16, 3))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.enter(x / 0.18215)
        pixels = self.norm(x).flatten(2).transpose(1, 2).unsqueeze(1)
        attended = nn.functional.scaled_dot_product_attention(*(project(pixels) for project in self.projections))
        x = x + self.out(attended[:, 0]).transpose(1, 2).reshape(x.shape)
        return self.last(self.up(x))


def point_block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv1d(inputs, outputs, 1), nn.BatchNorm1d(outputs), nn.ReLU())


def pooled_points(inputs: int, outputs: int) -> nn.Module:
    points = (point_block(inputs, 16), point_block(16, 48), nn.AdaptiveMaxPool1d(1), nn.Flatten())
    return nn.Sequential(*points, nn.Linear(48, 24), nn.BatchNorm1d(24), nn.ReLU(), nn.Linear(24, outputs))


class PointNet(nn.Module):
    """A classifier of point clouds, which predicts a matrix to align the points and one to align their features."""

    def __init__(self) -> None:
        super().__init__()
        self.align_points = pooled_points(3, 3 * 3)
        self.features = point_block(3, 8)
        self.align_features = pooled_points(8, 8 * 8)
        self.head = pooled_points(8, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.features((self.align_points(x).view(-1, 3, 3) + torch.eye(3)) @ x)
        return self.head((self.align_features(x).view(-1, 8, 8) + torch.eye(8)) @ x)


def leaky_conv(inputs: int, outputs: int, size: int, dilation: int = 1) -> nn.Module:
    conv = nn.Conv1d(inputs, outputs, size, dilation=dilation, padding=dilation * (size // 2))
    return nn.Sequential(nn.LeakyReLU(0.1), conv)


class ReceptiveFields(nn.Module):
    """The mean of residual stacks that differ in their kernel size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.stacks = nn.ModuleList(
            nn.ModuleList(leaky_conv(width, width, size, dilation) for dilation in (1, 3)) for size in (3, 5, 7)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        results = []
        for first, second in self.stacks:
            hidden = x + first(x)
            results.append(hidden + second(hidden))
        return sum(results[1:], results[0]) / len(results)


class Vocoder(nn.Sequential):
    """HiFi-GAN's generator, as in Piper and VITS. Its weight norm is removed, as it is before an export."""

    def __init__(self) -> None:
        super().__init__(nn.Conv1d(16, 32, 7, padding=3))
        for width, rate in ((16, 4), (8, 2)):
            up = nn.ConvTranspose1d(2 * width, width, 2 * rate, rate, rate // 2)
            self.extend([nn.LeakyReLU(0.1), up, ReceptiveFields(width)])
        self.extend([nn.LeakyReLU(), nn.Conv1d(8, 1, 7, padding=3, bias=False), nn.Tanh()])


class GlobalMixer(nn.Module):
    """SVTR's transformer block, with one matrix for queries, keys and values."""

    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(24), nn.Linear(24, 3 * 24))
        self.out = nn.Linear(24, 24)
        self.mlp = nn.Sequential(nn.LayerNorm(24), nn.Linear(24, 48), nn.SiLU(), nn.Linear(48, 24))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = self.qkv(x).reshape(x.shape[0], -1, 3, 4, 6).permute(2, 0, 3, 1, 4)
        shares = (query * 6**-0.5 @ key.transpose(2, 3)).softmax(dim=3)
        x = x + self.out((shares @ value).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class TextRecognizer(nn.Module):
    """PaddleOCR's recognizer: separable convolutions that flatten the line, an SVTR neck, and a head for CTC."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = nn.Sequential(Conv2dNormActivation(3, 8, stride=2, activation_layer=nn.Hardswish))
        for width in (8, 16):
            depthwise = Conv2dNormActivation(width, width, stride=(2, 1), groups=width, activation_layer=nn.Hardswish)
            self.backbone.extend([depthwise, Conv2dNormActivation(width, 2 * width, 1, activation_layer=nn.Hardswish)])
        self.backbone.append(nn.AvgPool2d(2))
        self.enter = nn.Sequential(conv_block(32, 8, 3), conv_block(8, 24))
        self.mixers = nn.Sequential(GlobalMixer(), GlobalMixer(), nn.LayerNorm(24, eps=1e-6))
        self.leave = conv_block(24, 32)
        self.join = nn.Sequential(conv_block(64, 8, 3), conv_block(8, 16))
        self.head = nn.Linear(16, 37)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.backbone(x)
        mixed = self.mixers(self.enter(x).flatten(2).transpose(1, 2)).transpose(1, 2).unsqueeze(2)
        x = self.join(torch.cat([x, self.leave(mixed)], dim=1))
        return self.head(x.flatten(2).transpose(1, 2)).softmax(dim=2)


class SourceSeparator(nn.Module):
    """Demucs: a U-Net over the waveform with gated linear units, and a bidirectional LSTM at its bottom."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            nn.Sequential(nn.Conv1d(inputs, width, 8, 4), nn.ReLU(), nn.Conv1d(width, 2 * width, 1), nn.GLU(1))
            for inputs, width in ((2, 8), (8, 16))
        )
        self.lstm = nn.LSTM(16, 16, 2, bidirectional=True)
        self.narrow = nn.Linear(32, 16)
        self.decoder = nn.ModuleList(
            nn.Sequential(nn.Conv1d(width, 2 * width, 3, padding=1), nn.GLU(1), nn.ConvTranspose1d(width, 8, 8, 4))
            for width in (16, 8)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        fine = self.encoder[0](x)
        coarse = self.encoder[1](fine)
        x = self.narrow(self.lstm(coarse.permute(2, 0, 1))[0]).permute(1, 2, 0)
        x = self.decoder[0](x + coarse).relu()
        return self.decoder[1](x + fine).unflatten(1, (4, 2))


class ChannelNorm(nn.LayerNorm):
    """A layer norm over the channels of an image, written out as NAFNet does."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x - x.mean(dim=1, keepdim=True)
        x = x / (x.pow(2).mean(dim=1, keepdim=True) + self.eps).sqrt()
        return self.weight.view(1, -1, 1, 1) * x + self.bias.view(1, -1, 1, 1)


class ActivationFree(nn.Module):
    """Products of one half of the channels with the other take the place of activations."""

    def __init__(self, width: int) -> None:
        super().__init__()
        depthwise = nn.Conv2d(2 * width, 2 * width, 3, padding=1, groups=2 * width)
        self.spatial = nn.Sequential(ChannelNorm(width, 1e-6), nn.Conv2d(width, 2 * width, 1), depthwise)
        self.attention = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, width, 1))
        self.out = nn.Conv2d(width, width, 1)
        self.widen = nn.Sequential(ChannelNorm(width, 1e-6), nn.Conv2d(width, 2 * width, 1))
        self.narrow = nn.Conv2d(width, width, 1)
        self.beta = nn.Parameter(torch.zeros(1, width, 1, 1))
        self.gamma = nn.Parameter(torch.zeros(1, width, 1, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = torch.mul(*self.spatial(x).chunk(2, dim=1))
        x = x + self.out(hidden * self.attention(hidden)) * self.beta
        return x + self.narrow(torch.mul(*self.widen(x).chunk(2, dim=1))) * self.gamma


class ImageRestorer(nn.Module):
    """NAFNet with one level, which removes blur and noise."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), ActivationFree(8))
        self.middle = nn.Sequential(nn.Conv2d(8, 16, 2, 2), ActivationFree(16))
        self.grow = nn.Sequential(nn.Conv2d(16, 32, 1, bias=False), nn.PixelShuffle(2))
        self.up = nn.Sequential(ActivationFree(8), nn.Conv2d(8, 3, 3, padding=1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        fine = self.down(x)
        return x + self.up(fine + self.grow(self.middle(fine)))


class HighResolution(nn.Module):
    """timm's HRNet with a head for segmentation or landmarks. Its own classifier has no setting for its widths."""

    def __init__(self) -> None:
        super().__init__()
        widths = (8, 16, 24, 32)
        stages = {
            f"stage{n}": {
                "num_modules": 1,
                "num_branches": n,
                "block_type": "BASIC" if n > 1 else "BOTTLENECK",
                "num_blocks": (1,) * n,
                "num_channels": widths[:n],
                "fuse_method": "SUM",
            }
            for n in (1, 2, 3, 4)
        }
        self.backbone = HighResolutionNet({"stem_width": 8, **stages}, head="")
        self.head = nn.Sequential(Conv2dNormActivation(sum(widths), 32, 1), nn.Conv2d(32, 10, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        finest, *others = self.backbone.forward_features(x)
        return self.head(torch.cat([finest, *(resize_like(each, finest) for each in others)], dim=1))


class BilateralSegmenter(nn.Module):
    """BiSeNet, as used to parse faces: a spatial path, a context path with attention, and their fusion."""

    def __init__(self) -> None:
        super().__init__()
        self.spatial = nn.Sequential(Conv2dNormActivation(3, 8, 7, 2), Conv2dNormActivation(8, 16, 3, 2))
        self.context = Conv2dNormActivation(16, 32, 3, 2)
        self.refine = Conv2dNormActivation(32, 16)
        self.attention = Conv2dNormActivation(16, 16, 1, activation_layer=nn.Sigmoid, inplace=None)
        self.average = Conv2dNormActivation(32, 16, 1)
        self.fuse = Conv2dNormActivation(32, 32, 1)
        self.excite = SqueezeExcitation(32, 8)
        self.head = nn.Sequential(Conv2dNormActivation(32, 16), nn.Conv2d(16, 9, 1, bias=False))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        spatial = self.spatial(x)
        context = self.context(spatial)
        refined = self.refine(context)
        refined = refined * self.attention(refined.mean((2, 3), keepdim=True))
        refined = refined + self.average(context.mean((2, 3), keepdim=True))
        fused = self.fuse(torch.cat([spatial, resize_like(refined, spatial)], dim=1))
        return resize_like(self.head(fused + self.excite(fused)), x)


def separable_in_time(inputs: int, outputs: int, size: int) -> nn.Module:
    depthwise = nn.Conv1d(inputs, inputs, size, padding=size // 2, groups=inputs, bias=False)
    return nn.Sequential(depthwise, nn.Conv1d(inputs, outputs, 1, bias=False), nn.BatchNorm1d(outputs, eps=1e-3))


class SeparableRecognizer(nn.Module):
    """NeMo's QuartzNet: residual blocks of separable convolutions, and a CTC head."""

    def __init__(self) -> None:
        super().__init__()
        self.start = separable_in_time(16, 24, 5)
        self.blocks = nn.ModuleList(
            nn.Sequential(separable_in_time(24, 24, size), nn.ReLU(), separable_in_time(24, 24, size))
            for size in (5, 7)
        )
        self.residuals = nn.ModuleList(
            nn.Sequential(nn.Conv1d(24, 24, 1, bias=False), nn.BatchNorm1d(24, eps=1e-3)) for _ in self.blocks
        )
        self.decoder = nn.Conv1d(24, 29, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.start(x).relu()
        for block, residual in zip(self.blocks, self.residuals, strict=True):
            x = (block(x) + residual(x)).relu()
        return self.decoder(x).transpose(1, 2).log_softmax(dim=-1)


class ActionRecognizer(nn.Module):
    """torchvision's R(2+1)D, which convolves a video in space and then in time."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = R2Plus1dStem()
        downsample = nn.Sequential(nn.Conv3d(64, 16, 1, 2, bias=False), nn.BatchNorm3d(16))
        self.layer1 = nn.Sequential(VideoBlock(64, 16, Conv2Plus1D, 2, downsample), VideoBlock(16, 16, Conv2Plus1D))
        self.fc = nn.Linear(16, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.fc(self.layer1(self.stem(x)).mean((2, 3, 4)))


class ActorCritic(nn.Module):
    """The policy that Stable Baselines trains on Atari games. It gives the logits of the actions, and a value."""

    def __init__(self) -> None:
        super().__init__()
        self.cnn = nn.Sequential(
            nn.Conv2d(4, 8, 8, 4), nn.ReLU(), nn.Conv2d(8, 16, 4, 2), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.ReLU()
        )
        self.linear = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU())
        self.action_net = nn.Linear(32, 6)
        self.value_net = nn.Linear(32, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        features = self.linear(self.cnn(x))
        return torch.cat([self.action_net(features), self.value_net(features)], dim=1)


class TemporalBlock(nn.Module):
    """A block of Conv-TasNet. It gives a residual and a skip connection."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.conv_layers = nn.Sequential(
            nn.Conv1d(16, 32, 1),
            nn.PReLU(),
            nn.GroupNorm(1, 32, eps=1e-8),
            nn.Conv1d(32, 32, 3, padding=dilation, dilation=dilation, groups=32),
            nn.PReLU(),
            nn.GroupNorm(1, 32, eps=1e-8),
        )
        self.res_out = nn.Conv1d(32, 16, 1)
        self.skip_out = nn.Conv1d(32, 16, 1)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        hidden = self.conv_layers(x)
        return self.res_out(hidden), self.skip_out(hidden)


class SpeechSeparator(nn.Module):
    """Conv-TasNet, which masks a learned transform of a wave."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Conv1d(1, 24, 8, 4, bias=False)
        self.input_norm = nn.GroupNorm(1, 24, eps=1e-8)
        self.input_conv = nn.Conv1d(24, 16, 1)
        self.blocks = nn.ModuleList(TemporalBlock(dilation) for dilation in (1, 2, 4))
        self.output = nn.Sequential(nn.PReLU(), nn.Conv1d(16, 24, 1), nn.Sigmoid())
        self.decoder = nn.ConvTranspose1d(24, 1, 8, 4, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        encoded = self.encoder(x)
        x = self.input_conv(self.input_norm(encoded))
        skips = []
        for block in self.blocks:
            residual, skip = block(x)
            x = x + residual
            skips.append(skip)
        return self.decoder(encoded * self.output(sum(skips)))


class FeedForwardTransformer(nn.Module):
    """A block of FastSpeech: attention, and convolutions in place of the dense layers."""

    def __init__(self) -> None:
        super().__init__()
        self.slf_attn = nn.MultiheadAttention(32, 2, batch_first=True)
        self.attn_norm = nn.LayerNorm(32)
        self.pos_ffn = nn.Sequential(nn.Conv1d(32, 48, 5, padding=2), nn.ReLU(), nn.Conv1d(48, 32, 1))
        self.ffn_norm = nn.LayerNorm(32)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.attn_norm(x + self.slf_attn(x, x, x, need_weights=False)[0])
        return self.ffn_norm(x + self.pos_ffn(x.transpose(1, 2)).transpose(1, 2))


class Synthesizer(nn.Module):
    """FastPitch, from embedded phonemes to a spectrogram. Each phoneme lasts two frames."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = FeedForwardTransformer()
        self.pitch_predictor = nn.Sequential(nn.Conv1d(32, 16, 3, padding=1), nn.ReLU(), nn.Conv1d(16, 1, 1))
        self.pitch_emb = nn.Conv1d(1, 32, 3, padding=1)
        self.decoder = FeedForwardTransformer()
        self.proj = nn.Linear(32, 20)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.encoder(x)
        x = x + self.pitch_emb(self.pitch_predictor(x.transpose(1, 2))).transpose(1, 2)
        return self.proj(self.decoder(x.repeat_interleave(2, dim=1)))


class PyramidDetector(nn.Module):
    """torchvision's RetinaNet, without its boxes' decoding. One head reads each level of a feature pyramid."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.ModuleList(Conv2dNormActivation(*widths, stride=2) for widths in ((3, 8), (8, 16), (16, 24)))
        self.fpn = FeaturePyramidNetwork([16, 24], 8)
        self.head = RetinaNetHead(8, num_anchors=3, num_classes=5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        fine = self.body[1](self.body[0](x))
        levels = self.fpn({"fine": fine, "coarse": self.body[2](fine)})
        return torch.cat(list(self.head(list(levels.values())).values()), dim=2)


class ScaledResidual(nn.Module):
    """RIFE's residual convolution, with a learned scale for each channel."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(16, 16, 3, padding=1)
        self.beta = nn.Parameter(torch.ones(1, 16, 1, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.leaky_relu(self.conv(x) * self.beta + x, 0.2)


class FrameInterpolator(nn.Module):
    """One level of RIFE 4. It warps two frames along the flow that it predicts, and blends them."""

    def __init__(self) -> None:
        super().__init__()
        self.conv0 = nn.Sequential(nn.Conv2d(6, 8, 3, 2, 1), nn.LeakyReLU(0.2), nn.Conv2d(8, 16, 3, 2, 1))
        self.convblock = nn.Sequential(nn.LeakyReLU(0.2), *(ScaledResidual() for _ in range(3)))
        self.lastconv = nn.Sequential(nn.ConvTranspose2d(16, 4 * 5, 4, 2, 1), nn.PixelShuffle(2))

    @staticmethod
    def warp(frame: torch.Tensor, flow: torch.Tensor) -> torch.Tensor:
        steps = torch.linspace(-1, 1, 16)
        grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy")) + flow / 7.5
        return nn.functional.grid_sample(frame, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        backward, forward, mask = self.lastconv(self.convblock(self.conv0(x))).split(2, dim=1)
        mask = mask.sigmoid()
        return self.warp(x[:, :3], backward) * mask + self.warp(x[:, 3:], forward) * (1 - mask)
