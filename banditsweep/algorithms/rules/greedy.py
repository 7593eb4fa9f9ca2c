"""The rule that all others build on: score each arm, play the best, and pass its reward on."""

import sys
from typing import Any, ClassVar

import numpy as np

from banditsweep.algorithms.kernels.arrays import Arms, Doubles, Flags
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.policy import DIVERGED, Game, Policy, Round, is_offered

LOWEST = -sys.float_info.max


class Choice(Part):
    forced: int  # so many first decisions take the arms in turn
    ties: Draws
    rest: Flags  # [arms]
    kept = ("ties",)

    def __init__(self, game: Game) -> None:
        self.forced, self.ties = game.forced, game.draws("ties")
        self.rest = np.zeros(game.shape.arms, bool)

    @compiled
    def arm(self, round: Round, scores: Doubles) -> int:
        """The highest-scoring one on offer, with ties broken at random. The others' scores become −∞."""
        if round.number <= self.forced:
            arm = (round.number - 1) % len(scores)
            while not is_offered(round, arm):
                arm = (arm + 1) % len(scores)
            return arm
        for arm, offered in enumerate(round.offered):
            scores[arm] = (LOWEST if scores[arm] < LOWEST else scores[arm]) if offered else -np.inf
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

    @compiled
    def following(self, round: Round, scores: Doubles, arms: Arms) -> int:
        """Fill `arms` after the first, each from those that are left. Returns the last."""
        rest, arm = self.rest, int(arms[0])
        for each in range(len(rest)):
            rest[each] = is_offered(round, each)
        for place in range(1, len(arms)):
            rest[arm] = False
            arms[place] = arm = self.arm(Round(round.number, round.contexts, round.items, rest), scores)
            if arm == DIVERGED:
                break
        return arm

    def chances(self, round: Round, scores: np.ndarray) -> np.ndarray:
        """Of each arm being the one."""
        arm = self.arm(round, scores)
        if arm == DIVERGED:
            return scores * np.nan
        top = np.arange(len(scores)) == arm if round.number <= self.forced else scores == scores[arm]
        return top / top.sum()


class Greedy(Policy):
    """A rule overrides `score`, `learn` or both. A random `score` needs `is_sampling` or `chances` too."""

    model: Model
    scores: Doubles  # [arms]
    choice: Choice
    kept: ClassVar[tuple[str, ...]] = ("model", "choice")
    is_sampling = False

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
        return self.choice.arm(round, self.scores)

    @compiled
    def update(self, round: Round, arm: int, reward: float) -> bool:
        self.learn(round, arm, reward)
        return self.model.is_waiting

    @compiled
    def select_several(self, round: Round, arms: Arms) -> int:
        """From one set of scores, so from one draw."""
        arms[0] = arm = self.select(round)
        return self.choice.following(round, self.scores, arms) if arm != DIVERGED else arm

    def expected(self, round: Round) -> np.ndarray:
        return self.model.expected(round, np.empty_like(self.scores))

    def probabilities(self, round: Round) -> np.ndarray | None:
        if round.number <= self.choice.forced:
            return self.choice.chances(round, self.scores)
        is_random = self.is_sampling or any(network.is_random for network in self.model.networks())
        return None if is_random else self.chances(round)

    def chances(self, round: Round) -> np.ndarray:
        self.score(round, self.scores)
        return self.choice.chances(round, self.scores)

    @property
    def needs_whole_round(self) -> bool:  # type: ignore[override]
        return self.model.needs_whole_round()

    def own_objects(self) -> list[Any]:
        return [each for network in self.model.networks() for each in network.own_objects()]

    def lent(self) -> list[Any]:
        return [each for network in self.model.networks() for each in network.lent()]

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
