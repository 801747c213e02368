"""Models made of torch.nn alone."""

import torch
from torch import nn
from torch.nn.utils.parametrizations import weight_norm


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
