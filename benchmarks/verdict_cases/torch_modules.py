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
