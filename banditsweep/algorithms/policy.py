"""What the round loop asks of a policy, and what it tells one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from banditsweep.algorithms.kernels.arrays import Arms, Flags, Floats2, Integers
from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.datasets.problem import Shape

DIVERGED = -1  # in place of an arm, from a policy whose scores are NaN
EVERY_ARM = np.zeros(0, bool)  # as a round's offer


@dataclass(frozen=True, slots=True)
class Game:
    """All that a policy is told before the first round."""

    shape: Shape
    seed: int
    device: str = "cpu"  # of its networks
    in_torch: bool = False  # they are torch modules, as they must be on any device but "cpu"
    forced: int = 0  # so many first decisions take the arms in turn
    # These two only for an algorithm that is `told` them
    rounds: int | None = None
    reward_range: tuple[float, float] | None = None

    def draws(self, purpose: str) -> Draws:
        return Draws(self.seed, purpose)


class Round(NamedTuple):
    number: int  # of the decision, from 1
    contexts: Floats2  # [arms, features], or [1, features] where the arms share one
    items: Integers  # [arms] where arms have an identity apart from their place; else empty
    offered: Flags = EVERY_ARM  # [arms], of which at least one is true; or empty


@inline
def with_contexts(round: Round, contexts: np.ndarray) -> Round:
    return Round(round.number, contexts, round.items, round.offered)


@inline
def is_offered(round: Round, arm: int) -> bool:
    return len(round.offered) == 0 or round.offered[arm]


def offer_of(round: Round, arms: int) -> np.ndarray:
    """[arms], a copy."""
    return round.offered.copy() if len(round.offered) else np.ones(arms, bool)


class Policy(Part):
    """One trial's player. `update` is handed all that it needs, and relies on nothing that `select` left."""

    needs_whole_round = False  # else `update` can do with the played arm's context as the round's only one

    @compiled
    def select(self, round: Round) -> int:
        raise NotImplementedError

    @compiled
    def update(self, round: Round, arm: int, reward: float) -> bool:
        """Returns whether it needs a call of `catch_up` before anything else."""
        raise NotImplementedError

    @compiled
    def select_several(self, round: Round, arms: Arms) -> int:
        """Fill `arms` with different ones, best first. Returns the last, or `DIVERGED`."""
        raise NotImplementedError

    def expected(self, round: Round) -> np.ndarray:
        """[arms]: the rewards that it expects, in the units that it learns from."""
        raise NotImplementedError

    def probabilities(self, round: Round) -> np.ndarray | None:
        """[arms]: of each being what `select` gives. None if only sampling can tell."""
        return None

    def own_objects(self) -> list[Any]:
        """Those of the user's making, whose attributes are state too."""
        return []

    def lent(self) -> list[Any]:
        """What those may hold of the policy's."""
        return []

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
