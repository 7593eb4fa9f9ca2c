"""Exploring by noise: on the rewards, on the parameters, or on the scores."""

import math
from typing import ClassVar

from banditsweep.algorithms.kernels.arrays import Doubles, Floats, zeros
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.models.means import Pulls, SampleMeans, identity
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.policy import Game, Round
from banditsweep.algorithms.rules.greedy import Greedy
from banditsweep.algorithms.rules.schedule import Schedule


class _Noise(Greedy):
    schedule: Schedule
    pulls: Pulls
    draws: Draws
    sigma: float  # the latest
    kept: ClassVar[tuple[str, ...]] = ("pulls", "draws", "sigma")

    def __init__(self, model: Model, game: Game, schedule: Schedule, purpose: str) -> None:
        super().__init__(model, game)
        self.schedule, self.pulls, self.draws = schedule, schedule.pulls, game.draws(purpose)

    def diagnostics(self) -> dict[str, float]:
        return {**super().diagnostics(), "sigma": self.sigma}


class RewardNoise(_Noise):
    """The model learns from the reward plus N(0, σ²), drawn once."""

    def __init__(self, model: Model, game: Game, schedule: Schedule) -> None:
        super().__init__(model, game, schedule, "reward noise")

    @compiled
    def learn(self, round: Round, arm: int, reward: float) -> None:
        self.sigma = self.schedule.sigma(self.pulls.add(round, arm), round.number)
        self.model.observe(round, arm, reward + self.sigma * self.draws.normal())


class FreshRewardNoise(RewardNoise):
    """The reward is stored with its σ, and each fit adds fresh noise."""

    model: Neural

    @compiled
    def learn(self, round: Round, arm: int, reward: float) -> None:
        self.sigma = self.schedule.sigma(self.pulls.add(round, arm), round.number)
        self.model.replay.add(round, arm, reward, self.sigma)
        self.model.fit()


class ParameterNoise(_Noise):
    """After each fit the network's weights gain N(0, σ²), and keep it."""

    model: Neural
    everything: bool  # every parameter, and not the hidden layers' weights alone
    is_summed: bool  # σ² is the sum over all arms pulled so far, and not the played arm's
    pulled: int  # how many those are
    summed: float
    kept = ("pulled", "summed")

    def __init__(
        self, model: Neural, game: Game, schedule: Schedule, everything: bool, is_summed: bool
    ) -> None:
        super().__init__(model, game, schedule, "parameter noise")
        self.everything, self.is_summed = everything, is_summed

    @compiled
    def learn(self, round: Round, arm: int, reward: float) -> None:
        pulls = self.pulls.add(round, arm)
        sigma = self.schedule.sigma(pulls, round.number)
        if self.is_summed:
            self.pulled += pulls == 1
            self.summed += sigma**2 - (self.schedule.sigma(pulls - 1, round.number) ** 2 if pulls > 1 else 0)
            sigma = math.sqrt(max(self.summed, 0) if self.schedule.follows_pulls else self.pulled * sigma**2)
        if self.model.observe(round, arm, reward):
            self.sigma = sigma
            self.model.network.perturb(sigma, self.everything, self.draws)


class ScoreNoise(_Noise):
    """Each arm's sample mean plus N(0, σ²), with that arm's σ."""

    noise: Floats  # [arms]
    is_sampling = True

    def __init__(self, model: SampleMeans, game: Game, schedule: Schedule) -> None:
        super().__init__(model, game, schedule, "scores")
        self.noise = zeros(game.shape.arms)

    @compiled
    def score(self, round: Round, scores: Doubles) -> None:
        self.model.predict(round, scores)
        self.draws.fill_normal(self.noise)
        for arm in range(len(scores)):
            pulls = self.pulls.counts[identity(self.pulls, round, arm)]
            scores[arm] += self.schedule.sigma(pulls, round.number) * self.noise[arm]
