"""Algorithms as users write them."""

import collections
import random
from random import gauss

import numpy as np
import torch
from scipy.stats import norm

from banditsweep import NeuralPolicy

NOISE = np.random.default_rng(5)
TABLE = np.arange(100_000.0)
CALLS = 0
STATS = {"late": []}


def _counter():
    count = 0

    def step(seen=[]):  # noqa: B006
        nonlocal count
        count += 1
        seen.append(count)
        return count + len(seen)

    return step


STEP = _counter()


class Scattered:
    """Its state lies wherever Python lets it."""

    history = []  # noqa: RUF012

    def __init__(self, arms, features, rng):
        self.rng, self.table, self.both = rng, TABLE, np.zeros((2, arms))
        self.sums, self.counts, self.late = *self.both, STATS["late"]
        self.by_name = collections.defaultdict(lambda: 0)

    def select(self, contexts):
        global CALLS
        CALLS += 1
        type(self).latest = getattr(type(self), "latest", 0) + 1
        numbers = (
            CALLS + 3 * self.latest + 5 * STEP() + 7 * len(self.history) + self.by_name[0] + self.both.sum()
        )
        luck = NOISE.random() + self.rng.random() + random.random() + np.random.rand()  # noqa: NPY002
        luck += abs(gauss(0, 1) + norm.rvs()) + len(STATS["late"]) / 7
        return int(numbers * numbers / 7 + 99 * luck) % len(contexts)

    def update(self, context, arm, reward):
        self.sums[arm] += reward
        self.counts[arm] += 1
        self.by_name[arm] += 1
        self.history.append(arm)
        self.late += [arm] * (len(self.history) > 15)

    def predict(self, contexts):
        return self.sums / np.maximum(self.counts, 1)


class InTorch:
    """It gathers gradients over rounds, and acts through a view of its weights."""

    def __init__(self, arms, features, rng):
        self.net, self.seen = torch.nn.Linear(features, 1), 0
        self.weights, self.optimizer = (
            self.net.weight.detach()[0],
            torch.optim.Adam(self.net.parameters(), 0.2),
        )

    def predict(self, contexts):
        return torch.tensor(contexts) @ self.weights

    def select(self, contexts):
        return int((self.predict(contexts) + 0.05 * torch.randn(len(contexts))).argmax())

    def update(self, context, arm, reward):
        (self.net(torch.tensor(context)) - reward).square().sum().backward()
        self.seen += 1
        if self.seen % 4 == 0:
            self.optimizer.step()
            self.optimizer.zero_grad()


class Rule(NeuralPolicy):
    uses_variance = True

    def __init__(self, *given):
        super().__init__(*given)
        self.bonus, self.row = np.zeros(self.arms), None

    def scores(self, predicted):
        return predicted + self.bonus + self.variance * self.normal("mine", self.arms) / (1 + self.pulls)

    def after_fit(self, arm):
        self.row = self.model.network.layers[0].weight[1] if self.row is None else self.row
        self.row *= 0.5
        self.bonus[arm] -= 0.01


class Decaying:
    def __init__(self, arms, features, rng):
        self.rng, self.round = np.random.default_rng(rng.integers(99)), 0

    def select(self, contexts):
        self.round += 1
        return self.rng.integers(len(contexts)) if self.rng.random() < 1 / self.round else 0

    def update(self, context, arm, reward):
        pass


class Slates(Decaying):
    def select(self, contexts, available, choose):
        return self.rng.permutation(np.flatnonzero(available))[:choose]


class Unpicklable(Decaying):
    def __init__(self, arms, features, rng, step=1):
        self.turns = (turn * step % arms for turn in range(10**9))

    def select(self, contexts):
        return next(self.turns)


class Told(Decaying):
    def __init__(self, arms, features, rng, rounds, encoding, reward_range, share=0.5):
        self.told, self.left = (rounds, len(encoding), *reward_range), rounds * share

    def select(self, contexts):
        self.left -= 1
        return int(self.left < 0)

    def diagnostics(self):
        return dict(zip(("horizon", "letters", "low", "high"), self.told, strict=True))


class LinUCB:
    uses_intercept = True

    def __init__(self, arms, features, rng):
        self.design, self.moment = np.eye(features), np.zeros(features)

    def select(self, contexts):
        spread = contexts @ np.linalg.inv(self.design)
        self.scores = spread @ self.moment + np.sqrt((spread * contexts).sum(1))
        return self.scores.argmax()

    def update(self, context, arm, reward):
        self.design += np.outer(context.astype(float), context)
        self.moment += reward * context


class Eliminating(Decaying):
    def __init__(self, arms, features, rng, size=40):
        self.rng, self.alive = rng, set(range(size))

    def select(self, contexts):
        chosen = self.rng.choice(list(self.alive))
        self.alive.discard(chosen) if len(self.alive) > 3 else None
        return chosen % len(contexts)


class InTurn(Decaying):
    turn = 0

    def __init__(self, arms, features, rng, log=""):
        self.log = open(log, "w")  # noqa: SIM115, PTH123

    def select(self, contexts):
        InTurn.turn = (InTurn.turn + 1) % 3
        return InTurn.turn

    def update(self, context, arm, reward):
        print(arm, file=self.log, flush=True)
