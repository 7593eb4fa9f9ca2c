"""`NeuralPolicy`: an exploration rule of the user's own, in Python, on the shared network."""

from functools import cache
from typing import Any, ClassVar

import numpy as np

from banditsweep.algorithms.models.gradient_variance import with_variance
from banditsweep.algorithms.models.means import Pulls
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Round
from banditsweep.algorithms.rules.greedy import Greedy


class NeuralPolicy:
    """Plays the arm with the highest score. Override any of the four hooks, which are always called.

    Attributes:
        settings: Each setting by name.
        round: The current round, from 1.
        arms: Their number.
        pulls: [arms], how often each of this round's arms has been pulled.
        played_pulls: In `target` and `after_fit`: the played arm's count, this pull included.
        variance: [arms], NeuralUCB's s². Set `uses_variance = True` to have it computed; a setting named
            `ridge` is its prior, which is otherwise 1.
        model: `model.network.layers` are views of each layer's `weight` and `bias`, to read or change.
        xp: The library of these arrays: numpy, or torch on a GPU.
    """

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    uses_variance: ClassVar[bool] = False
    variance: Any

    def __init__(self, settings: ModelSettings, game: Game) -> None:
        self.settings, self.arms, self.round = settings, game.shape.arms, 0
        self.model = model = Neural(settings, game)
        self.xp, self._given = model.network.library, model.network.from_host
        self._pulls, self._played_pulls, self._items = Pulls(game.shape), 0, np.zeros(0, int)
        self._draws = cache(game.draws)

    def scores(self, predicted: Any) -> Any:
        """From the network's outputs, [arms], the scores whose highest is played. Called in every round."""
        return predicted

    def target(self, arm: int, reward: Any) -> Any:
        """The reward to store and train on. Called once for each reward, before any fit that follows it."""
        return reward

    def after_fit(self, arm: int) -> None:
        """Called after each fit, with the arm whose reward came last."""

    def diagnostics(self) -> dict[str, Any]:
        """Named numbers for `record`, beside `loss`. It must not draw or change anything."""
        return {}

    @property
    def pulls(self) -> Any:
        counts = self._pulls.counts
        return self._given((counts[self._items] if self._pulls.by_item else counts).astype(float))

    @property
    def played_pulls(self) -> Any:
        return self.model.network.as_number(self._played_pulls)

    def normal(self, purpose: str, count: int) -> Any:
        """The next standard normal draws of the trial's stream for `purpose`."""
        self._draws(purpose).fill_normal(drawn := np.empty(int(count), np.float32))
        return self._given(drawn)

    def uniform(self, purpose: str, count: int) -> Any:
        """Likewise, between 0 and 1."""
        self._draws(purpose).fill_uniform(drawn := np.empty(int(count), np.float32))
        return self._given(drawn)


class HookedRule(Greedy):
    """A `NeuralPolicy` as the round loop plays it."""

    def __init__(self, hooks: NeuralPolicy) -> None:
        model = hooks.model
        ridge = getattr(hooks.settings, "ridge", 1.0)
        super().__init__(with_variance(model, ridge) if hooks.uses_variance else model, model.game)
        self.hooks, self.network = hooks, model.network

    def select(self, round: Round) -> int:
        hooks, scores, network = self.hooks, self.scores, self.network
        hooks.round, hooks._items = round.number, round.items
        if hooks.uses_variance:
            self.model.estimate(round, scores)
            hooks.variance = network.from_host(self.model.deviation**2)
        else:
            self.model.predict(round, scores)
        own = network.to_host(hooks.scores(network.from_host(scores.copy())))
        if own.shape != scores.shape:
            raise ValueError(
                f"scores() must return a score for each arm, of shape {scores.shape}; got {own.shape}"
            )
        scores[:] = own
        return self.choice.arm(round.number, scores)

    def update(self, round: Round, arm: int, reward: float) -> bool:
        hooks = self.hooks
        hooks._items, hooks._played_pulls = round.items, hooks._pulls.add(round, arm)
        target = _one_number(hooks.target(arm, self.network.as_number(reward)), "target()")
        if self.model.observe(round, arm, target):
            hooks.after_fit(arm)
        return False

    def diagnostics(self) -> dict[str, float]:
        own = {
            name: _one_number(value, f"The diagnostic {name!r}")
            for name, value in self.hooks.diagnostics().items()
        }
        return {**self.hooks.model.diagnostics(), **own}


def _one_number(value: Any, source: str) -> float:
    try:
        return value if isinstance(value, float) else float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise ValueError(f"{source} must give one number, got {value!r}") from None
