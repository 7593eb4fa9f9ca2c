"""The rule that all others build on: score each arm, play the best, and pass its reward on."""

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.policy import DIVERGED, Game, Policy, Round


class Choice(Part):
    forced: int  # so many first decisions take the arms in turn
    ties: Draws

    def __init__(self, game: Game) -> None:
        self.forced, self.ties = game.forced, game.draws("ties")

    @compiled
    def arm(self, decision: int, scores: Doubles) -> int:
        """The highest-scoring one, with ties broken at random."""
        if decision <= self.forced:
            return (decision - 1) % len(scores)
        top, best, tied, has_nan = -np.inf, 0, 0, False
        for arm, score in enumerate(scores):
            best, top = (arm, score) if score > top else (best, top)
            has_nan |= score != score
        for score in scores:
            tied += score == top
        if has_nan:
            return DIVERGED
        for _ in range(self.ties.below(tied) if tied > 1 else 0):
            best += 1
            while scores[best] != top:
                best += 1
        return best


class Greedy(Policy):
    """A rule overrides `score`, `learn` or both."""

    model: Model
    scores: Doubles  # [arms]
    choice: Choice

    def __init__(self, model: Model, game: Game) -> None:
        self.model, self.scores, self.choice = model, np.zeros(game.shape.arms), Choice(game)

    @compiled
    def score(self, round: Round, scores: Doubles) -> None:
        self.model.predict(round, scores)

    @compiled
    def learn(self, round: Round, arm: int, reward: float) -> None:
        self.model.observe(round, arm, reward)

    @compiled
    def select(self, round: Round) -> int:
        self.score(round, self.scores)
        return self.choice.arm(round.number, self.scores)

    @compiled
    def update(self, round: Round, arm: int, reward: float) -> bool:
        self.learn(round, arm, reward)
        return self.model.is_waiting

    def catch_up(self) -> None:
        self.model.catch_up()

    def make_room(self, rewards: int) -> None:
        self.model.make_room(rewards)

    def is_finite(self) -> bool:
        return self.model.is_finite()

    def diagnostics(self) -> dict[str, float]:
        return self.model.diagnostics()

    def parameters(self) -> np.ndarray:
        return self.model.parameters()

    def gradient_steps(self) -> int | None:
        return self.model.gradient_steps()
