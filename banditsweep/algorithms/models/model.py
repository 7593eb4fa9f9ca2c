"""What a rule asks of a reward model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles
from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.policy import Round

if TYPE_CHECKING:
    from banditsweep.algorithms.models.network.network import Network


class Model(Part):
    """As it stands it expects 0 of every arm, and learns nothing. Each array of results is [arms].

    The plain methods at the end are those of `Policy`. By default they go to the models inside this one.
    """

    deviation: Doubles  # as `estimate` last gave it
    is_waiting: bool  # for `catch_up`
    inner: Sequence["Model"] = ()

    @compiled
    def predict(self, round: Round, mean: Doubles) -> None:
        mean[:] = 0

    @compiled
    def estimate(self, round: Round, mean: Doubles) -> None:
        """`predict`, and put each arm's standard deviation in `deviation`."""
        raise NotImplementedError

    @compiled
    def draw(self, round: Round, scale: float, draws: Draws, drawn: Doubles) -> None:
        """A draw from its posterior, widened by `scale`."""
        draw_each_arm(self, round, scale, draws, drawn)

    @compiled
    def as_rewards(self, mean: Doubles) -> None:
        """Turn what `predict` gave, which may be logits, into expected rewards."""

    @compiled
    def observe(self, round: Round, arm: int, reward: float) -> bool:
        """Learn, and return whether that ended in a fit. Other rounds may have been predicted since."""
        return False

    def networks(self) -> list["Network"]:
        return [network for model in self.inner for network in model.networks()]

    def expected(self, round: Round, mean: np.ndarray) -> np.ndarray:
        self.predict(round, mean)
        self.as_rewards(mean)
        return mean

    def needs_whole_round(self) -> bool:
        return any(model.needs_whole_round() for model in self.inner)

    def catch_up(self) -> None:
        raise NotImplementedError

    def make_room(self, rewards: int) -> None:
        for model in self.inner:
            model.make_room(rewards)

    def is_finite(self) -> bool:
        return all(model.is_finite() for model in self.inner)

    def diagnostics(self) -> dict[str, float]:
        return self.inner[0].diagnostics() if self.inner else {}

    def parameters(self) -> np.ndarray:
        return self.inner[0].parameters()

    def gradient_steps(self) -> int:
        return sum(model.gradient_steps() for model in self.inner)


@inline
def draw_each_arm(model: Model, round: Round, scale: float, draws: Draws, drawn: Doubles) -> None:
    model.estimate(round, drawn)
    for arm in range(len(drawn)):
        drawn[arm] += scale * model.deviation[arm] * draws.normal()


@inline
def row_of(round: Round, arm: int) -> int:
    """Where the arm's context lies in the round's."""
    return arm if len(round.contexts) > 1 else 0
