"""How often each arm has been pulled."""

from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.policy import Policy


class Pulls:
    """Counts by the arm's identity (its class, or its item), or by its place in the round's list."""

    def __init__(self, policy: Policy) -> None:
        xp = policy.xp
        by_item = policy.shape.items and getattr(policy.settings, "count", "identity") != "position"
        size = policy.shape.items if by_item else policy.arms
        self.counts = xp.zeros(policy.trials, size)  # [trials, identities]
        self._flat = self.counts.reshape(-1)
        self._first = xp.arange(policy.trials) * size
        self._first_arm = xp.arange(policy.trials) * policy.arms
        self._by_item = bool(by_item)
        self.items: Array = None  # this round's

    def cells(self, arm: Array) -> Array:
        """Where each trial's `arm` lies in a flattened array shaped like `counts`."""
        return self._first + (self.items.take(self._first_arm + arm) if self._by_item else arm)

    def add(self, arm: Array) -> Array:
        """Count a pull, and return the arm's count with it: [trials, 1]."""
        cells = self.cells(arm)
        self._flat[cells] = count = self._flat.take(cells) + 1
        return count[:, None]

    def of_round(self, table: Array) -> Array:
        """From an array shaped like `counts`, the entries of this round's arms: [trials, arms]."""
        return table.take(self._first[:, None] + self.items) if self._by_item else table
