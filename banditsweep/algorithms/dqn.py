from typing import Any

from banditsweep.algorithms.algorithm import NeuralAlgorithm
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.q_learning import q_learning
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.epsilon import Epsilon
from banditsweep.datasets.problem import Shape
from banditsweep.errors import InputError
from banditsweep.settings import log_range, setting


class DQN(NeuralAlgorithm):
    """Q-learning: trains f towards r + discount · max f⁻ over the next round's arms, and is ε-greedy.

    f⁻ is a copy of f, renewed every `target_every` rounds. ε falls as `epsilon` / √t. A round is stored
    once the next one's contexts are known, so the schedule of fits runs one round late.

    Source: Mnih et al. (2015), a baseline of the adaptive-noise paper, which does not say what the next
    state is.
    """

    class Settings(ModelSettings):
        discount: float = setting(0.1, "Weight of the next round's value", ge=0, lt=1, search=[0.1, 0.5, 0.9])
        epsilon: float = setting(
            1.0,
            "Probability of a uniform arm in round 1",
            ge=0,
            le=1,
            search=log_range(0.01, 1.0, 7),
        )
        target_every: int = setting(100, "Rounds between renewals of the target network", ge=1)

    def compose(self, settings: Settings, game: Game) -> Policy:
        model = q_learning(settings, game, settings.discount, settings.target_every)
        return Epsilon(model, game, settings.epsilon, decays=True)

    def check(self, settings: Any, game: Game) -> None:
        if settings.loss != "squared":
            raise InputError(
                'dqn learns values that exceed 1, so it needs loss = "squared". Set that in its own entry.'
            )
        super().check(settings, game)

    def may_need_whole_rounds(self, settings: Any) -> bool:
        return True

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        following = min(rounds, settings.window or rounds) * (4 * shape.contexts * shape.features + 12)
        return Neural.bytes_needed(settings, shape, rounds, copies=1) + following
