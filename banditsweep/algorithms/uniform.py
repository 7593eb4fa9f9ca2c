from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.policy import Policy, Trials


class Random(Policy):
    """Plays every arm with equal probability."""

    contextual = False

    def __init__(self, trials: Trials) -> None:
        super().__init__(trials)
        self._equal = self.xp.zeros(self.trials, self.arms)

    def select(self, contexts: Array, items: Array | None) -> Array:
        return self.best(self._equal)
