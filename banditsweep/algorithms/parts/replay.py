"""The stored samples of a stack."""

from banditsweep.algorithms.parts.backend import Array, Backend

_ARM_SHIFT = 40


class Replay:
    """A table with named columns. Trial t's sample in slot s is row s × trials + t.

    With a window, a new sample takes the slot of the oldest.
    """

    def __init__(self, xp: Backend, trials: int, widths: dict[str, int], window: int, expected: int) -> None:
        self.xp, self._trials, self._window = xp, trials, window
        self.columns, self.width = {}, 0
        for name, width in widths.items():
            self.columns[name] = slice(self.width, self.width + width)
            self.width += width
        self.added = self.size = 0
        self._allocate(max(1, min(expected, window or expected)))

    def _allocate(self, slots: int) -> None:
        self._slots = self.xp.zeros(slots, self._trials, self.width)
        self._arms = self.xp.zeros(slots, self._trials, dtype="int64")
        self.table = self._slots.reshape(-1, self.width)
        self._views = {name: self._slots[..., column] for name, column in self.columns.items()}

    def add(self, arm: Array, values: dict[str, Array]) -> None:
        slot = self.added % self._window if self._window else self.added
        if slot == len(self._slots):  # only outside a sweep, where the horizon is unknown
            slots, arms = self._slots, self._arms
            self._allocate(2 * slot)
            self._slots[:slot], self._arms[:slot] = slots, arms
        self._arms[slot] = arm
        for name, value in values.items():
            self._views[name][slot] = value
        self.added += 1
        self.size = max(self.size, slot + 1)

    def arms(self, rows: Array) -> Array:
        return self._arms.take(rows)

    def sorted_by_arm(self, rows: Array) -> tuple[Array, Array]:
        """Each trial's `rows` in order of their arms, and those arms."""
        keys = self.xp.sorted((self.arms(rows) << _ARM_SHIFT) | rows)
        return keys & ((1 << _ARM_SHIFT) - 1), keys >> _ARM_SHIFT
