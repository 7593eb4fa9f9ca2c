"""Modules as users write them."""

import numpy as np
import torch
from torch import nn


class Mlp(nn.Module):
    def __init__(self, inputs, outputs, width):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, width), nn.ReLU(inplace=True), nn.Linear(width, outputs)
        )

    def forward(self, x):
        return self.layers(x)


class Cnn(nn.Module):
    """Its head is declared first, its stem is frozen, and it has a lazy layer, batch norm and dropout."""

    def __init__(self, inputs, outputs, channels: int = 3, dropout: float = 0.2):
        super().__init__()
        self.head = nn.LazyLinear(outputs)
        self.stem = nn.Conv2d(inputs // 5, 4, 1).requires_grad_(False)
        self.body = nn.Sequential(
            nn.Conv2d(4, channels, (3, 1), padding="same"),
            nn.BatchNorm2d(channels),
            nn.ReLU(),
            nn.Dropout(dropout),
        )

    def forward(self, x):
        return self.head(self.body(self.stem(x.view(len(x), -1, 5, 1))).flatten(1)).squeeze(-1)


class Odd(nn.Module):
    """Whatever could fool a shortcut to each row's gradient."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.gain, self.unused = nn.Parameter(torch.tensor(1.5)), nn.Linear(2, 2)
        self.tied, self.twice, self.turned = nn.Linear(inputs, 12), nn.Linear(12, 12), nn.Linear(12, 12)
        self.tokens, self.norm, self.groups = nn.Linear(6, 6), nn.LayerNorm(6), nn.GroupNorm(2, 4)
        self.conv = nn.Conv1d(2, 4, 2, stride=2, padding=1, dilation=2, groups=2, padding_mode="reflect")
        self.words, self.cell = nn.Embedding(3, 3, sparse=True), nn.GRU(3, 5, batch_first=True)
        self.head = nn.Linear(5, outputs)
        nn.init.zeros_(self.head.weight)

    def forward(self, x):
        h = self.gain * self.tied(x).tanh() + self.tied.weight.sum(1)
        h = self.turned(self.twice(self.twice(h).tanh()).flip(0)).flip(0)
        h = self.groups(self.conv(self.norm(self.tokens(h.view(-1, 2, 6)))))
        return self.head(self.cell(h + self.words((x[:, :4] > 0.3).long()))[0][:, -1])


class Counting(Mlp):
    """It keeps state that is no tensor, and gives a parameter new data."""

    calls = 0

    def forward(self, x):
        if self.training:
            self.calls += 1
            self.layers[0].weight.data = self.layers[0].weight.data * (1 - 0.1 / self.calls)
        return super().forward(x)


class Sampling(Mlp):
    def forward(self, x):
        return self.layers[2](nn.functional.dropout(self.layers[:2](x), 0.5, training=True))


class Pooled(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.conv = nn.Conv1d(1, outputs, 2)

    def forward(self, x):
        return self.conv(x[:, None]).mean(2)


class Sized(Mlp):
    def __init__(self, inputs, outputs, hidden=7, flaw="none"):
        super().__init__(inputs, outputs + (flaw == "shape"), hidden)
        self.flaw = flaw
        self.requires_grad_(flaw != "frozen").to(torch.float64 if flaw == "double" else torch.float32)

    def forward(self, x):
        x = x.to(self.layers[0].weight.dtype)
        return super().forward(x - x.mean(0) if self.flaw == "coupled" else x)


def clashing(inputs, outputs, layers=2):
    return nn.Linear(inputs, outputs)


class SequenceFirst(nn.Module):
    """With four arms, the first axis of its tokens is as long as a round."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.spread, self.token, self.head = nn.Linear(inputs, 8), nn.Linear(2, 2), nn.Linear(8, outputs)

    def forward(self, x):
        return self.head(
            self.token(self.spread(x).view(-1, 4, 2).transpose(0, 1)).tanh().transpose(0, 1).flatten(1)
        )


class Branching(nn.Module):
    def __init__(self, inputs, outputs, last="wide"):
        super().__init__()
        self.last, self.body, self.matrix = last, nn.Linear(inputs, 6), nn.Parameter(torch.ones(outputs, 6))
        self.deep, self.wide = (
            nn.utils.parametrizations.weight_norm(nn.Linear(6, outputs)),
            nn.Linear(inputs, outputs),
        )
        self.each = nn.ModuleList(nn.Linear(6, 1) for _ in range(outputs))

    def forward(self, x):
        hidden = self.body(x).relu()
        if self.last == "each":
            return torch.cat([head(hidden) for head in self.each], 1)
        return (
            hidden @ self.matrix.T if self.last == "matrix" else (self.deep(hidden) + self.wide(x)).squeeze()
        )


class Recurrent(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.register_buffer("mix", torch.tensor(np.random.randn(inputs, 4), dtype=torch.float32))  # noqa: NPY002
        self.cell, self.head = nn.LSTM(1, 4, batch_first=True), nn.Linear(4, outputs)

    def forward(self, x):
        return self.head(self.cell((x @ self.mix)[..., None])[0][:, -1])
