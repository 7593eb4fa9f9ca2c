"""Neural Linear's model: Bayesian linear regression on a network's last hidden layer."""

import math
from dataclasses import replace

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles, Doubles2, Floats2, padded, zeros
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.kernels.products import DoubleProducts
from banditsweep.algorithms.kernels.vectors import add_scaled
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.models.network.batch import Batch
from banditsweep.algorithms.models.network.network import Network
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.ridge import Ridge
from banditsweep.algorithms.policy import Round, with_contexts

CHUNK = 128  # stored samples that are embedded at once
BAND = 24  # rows of the moments that are formed at once; whole vectors and whole tiles


class LastLayer(Model):
    """The noise's variance has the prior InvGamma(a0, b0). After each fit the regressions start again."""

    model: Neural
    embedder: Network  # a copy of the network that acts, with room for a chunk
    regression: Ridge
    a0: float
    b0: float
    batch: Batch
    hidden: Floats2  # [rows, size]
    samples: Doubles2  # [CHUNK, size + 1]: z, then y
    chunk_moments: Doubles2
    products: DoubleProducts
    kept = ("model", "regression")

    def __init__(self, model: Neural, ridge: float, a0: float, b0: float) -> None:
        shape, size = model.game.shape, model.network.embedding_size()
        self.model, self.ridge, self.a0, self.b0 = model, ridge, a0, b0
        self.regression = Ridge(replace(shape, features=size), ridge, intercept=False)
        self.inner, self.deviation = [model, self.regression], self.regression.deviation
        self.embedder = model.new_network(max(CHUNK, shape.arms), model.actor)
        self.batch = Batch(model.architecture, CHUNK, every_arm=False)
        self.hidden = zeros(max(CHUNK, shape.arms), size)
        stride = padded(size + 1, np.float64)
        self.samples = zeros(CHUNK, stride, dtype=np.float64)
        self.chunk_moments = zeros(size + 1, stride, dtype=np.float64)
        self.products = DoubleProducts(CHUNK, stride)

    @compiled
    def predict(self, round: Round, mean: Doubles) -> None:
        self.regression.predict(with_contexts(round, self.hidden[: self.embed(round)]), mean)

    @compiled
    def embed(self, round: Round) -> int:
        """Into `hidden`. Returns how many rows that is."""
        self.model.acting.load_round(round, 0, 1)
        self.embedder.embed(self.model.acting, self.hidden)
        return self.model.acting.rows

    @compiled
    def draw(self, round: Round, scale: float, draws: Draws, drawn: Doubles) -> None:
        regression, embedded = self.regression, with_contexts(round, self.hidden[: self.embed(round)])
        if regression.heads > 1:
            regression.estimate(embedded, drawn)
        for head in range(regression.heads):
            variance = (self.b0 + regression.residuals[head] / 2) / draws.gamma(
                self.a0 + regression.counts[head] / 2
            )
            if regression.heads > 1:
                drawn[head] += scale * math.sqrt(variance) * regression.deviation[head] * draws.normal()
            else:
                regression.draw(embedded, scale * math.sqrt(variance), draws, drawn)

    @compiled
    def observe(self, round: Round, arm: int, reward: float) -> bool:
        self.is_waiting = self.model.observe(round, arm, reward)
        if not self.is_waiting:
            self.batch.load_round(round, arm, arm + 1)
            self.embedder.embed(self.batch, self.hidden)
            self.regression.observe(with_contexts(round, self.hidden[:1]), arm, reward)
        return self.is_waiting

    @compiled
    def moments(self, head: int, total: Doubles2) -> int:
        """The upper triangle of [z, y]ᵀ[z, y] over a regression's stored samples. Returns their number."""
        replay, batch, count, waiting = self.model.replay, self.batch, 0, 0
        total[:] = 0
        for slot in range(replay.stored):
            if self.regression.heads == 1 or replay.arms[slot] == head:
                batch.slots[waiting], batch.arms[waiting] = slot, replay.arms[slot]
                count, waiting = count + 1, waiting + 1
            if waiting == CHUNK or (waiting and slot == replay.stored - 1):
                batch.load(replay.contexts, replay.each, waiting)
                self.add_moments(total)
                waiting = 0
        return count

    @compiled
    def add_moments(self, total: Doubles2) -> None:
        batch, hidden, size, part = self.batch, self.hidden, self.hidden.shape[1], self.chunk_moments
        samples = self.samples[: batch.samples]
        self.embedder.embed(batch, hidden)
        for row in range(len(samples)):
            for unit in range(size):
                samples[row, unit] = hidden[row, unit]
            samples[row, size] = self.model.replay.targets[batch.slots[row]]
        for first in range(0, size + 1, BAND):
            last = min(first + BAND, size + 1)
            self.products.multiply(part[first:last, first:], samples[:, first:last].T, samples[:, first:])
        for row in range(size + 1):
            add_scaled(total[row], 1.0, part[row])

    def on_restore(self) -> None:
        self.embedder.follow(1.0)

    def catch_up(self) -> None:
        self.embedder.follow(1.0)
        total = np.zeros_like(self.chunk_moments)
        for head in range(self.regression.heads):
            count = self.moments(head, total)
            self.regression.restart(head, total, count, self.ridge)
        self.is_waiting = False
