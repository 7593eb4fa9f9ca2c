"""What the round loop asks of a policy, and what it tells one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from banditsweep.algorithms.kernels.arrays import Floats2, Integers
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.datasets.problem import Shape

DIVERGED = -1  # in place of an arm, from a policy whose scores are NaN


@dataclass(frozen=True, slots=True)
class Game:
    """All that a policy is told before the first round."""

    shape: Shape
    seed: int
    device: str = "cpu"  # of its networks
    forced: int = 0  # so many first decisions take the arms in turn

    def draws(self, purpose: str) -> Draws:
        return Draws(self.seed, purpose)


class Round(NamedTuple):
    number: int  # of the decision, from 1
    contexts: Floats2  # [arms, features], or [1, features] where the arms share one
    items: Integers  # [arms] where arms have an identity apart from their place; else empty


class Policy(Part):
    """One trial's player. `update` is handed all that it needs, and relies on nothing that `select` left."""

    @compiled
    def select(self, round: Round) -> int:
        raise NotImplementedError

    @compiled
    def update(self, round: Round, arm: int, reward: float) -> bool:
        """Returns whether it needs a call of `catch_up` before anything else."""
        raise NotImplementedError

    def catch_up(self) -> None:
        """Do in Python what compiled code cannot, such as a refit with LAPACK."""

    def make_room(self, rewards: int) -> None:
        """Get ready to have learned from so many in all, since compiled code allocates nothing."""

    def is_finite(self) -> bool:
        return True

    def diagnostics(self) -> dict[str, float]:
        """Named numbers for `record`. It must not draw or change anything."""
        return {}

    def parameters(self) -> np.ndarray:
        """For `record`, where its algorithm offers them."""
        raise NotImplementedError

    def gradient_steps(self) -> int | None:
        """None if that is unknown."""
        return None
