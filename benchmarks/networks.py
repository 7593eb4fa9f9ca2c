"""Modules and rules as a user would write them."""

import math

from torch import nn

from banditsweep import NeuralPolicy


class Mlp(nn.Sequential):
    def __init__(self, inputs, outputs, width=100):
        super().__init__(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))


class Cnn(nn.Sequential):
    def __init__(self, inputs, outputs, channels=8):
        side = math.isqrt(inputs)
        super().__init__(
            nn.Unflatten(1, (1, side, side)),
            nn.Conv2d(1, channels, 3, padding=1),
            nn.BatchNorm2d(channels),
            nn.ReLU(),
            nn.Conv2d(channels, channels, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(channels * (side // 2) ** 2, 32),
            nn.ReLU(),
            nn.Linear(32, outputs),
        )


class Langevin(NeuralPolicy):
    def after_step(self, parameters, rate):
        for each in parameters:
            each += (0.002 * rate / self.samples) ** 0.5 * self.normal("langevin", each.shape)


class FeelGood(Langevin):
    def extra_loss(self, predicted, arms, targets):
        return -0.01 * predicted.amax(1).clamp(max=1)
