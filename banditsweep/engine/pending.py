"""Rewards that are on their way, each with what `update` needs of its round."""

import numpy as np

from banditsweep.algorithms.kernels.arrays import Arms, Doubles, Flags2, Floats3, Integers, Integers2
from banditsweep.algorithms.kernels.memory import copy
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.models.network.replay import grown
from banditsweep.algorithms.policy import Round
from banditsweep.datasets.problem import Shape

NONE = 0  # in place of a slot; those count from 1
_BY_SLOT = ("contexts", "items", "offered", "arms", "rewards", "due", "following")


class Pending(Part):
    """A calendar: a ring of days, each a list of the slots that are due after that round, oldest first."""

    contexts: Floats3  # [slots, contexts in a round or 1, features]
    items: Integers2  # [slots, arms or 0]
    offered: Flags2
    arms: Integers  # [slots]
    rewards: Doubles
    due: Integers
    following: Integers  # in its day's list, or among the free slots
    free: int  # the first of those
    unused: int  # the first slot that was never taken
    count: int  # of those in use
    days: Integers2  # [a power of two, 2]: the first slot and the last
    last_round: int  # what is due after it is not kept

    def __init__(self, shape: Shape, whole_rounds: bool, last_round: int) -> None:
        self._shape, self._rows, self.last_round = shape, shape.contexts if whole_rounds else 1, last_round

    def make_room(self, first: int, due: np.ndarray) -> None:
        """For the rounds from number `first` on, whose rewards are `due`."""
        shape = self._shape
        if not self.unused:  # only now, since most trials never hold a reward back
            self.contexts = np.zeros((0, self._rows, shape.features), np.float32)
            self.items = np.zeros((0, shape.arms * bool(shape.items)), int)
            self.offered = np.zeros((0, shape.arms * shape.has_offers), bool)
            self.arms, self.due, self.following = np.zeros((3, 0), int)
            self.rewards, self.days, self.unused = np.zeros(0), np.zeros((1, 2), int), 1
        if (slots := 1 + self.count + len(due) * shape.choose) > len(self.arms):
            for name in _BY_SLOT:
                setattr(self, name, grown(getattr(self, name), slots + slots // 2))
        if (reach := int(due.max(initial=0, where=due <= self.last_round)) - first) >= len(self.days):
            booked = self.days[self.days[:, 0] != NONE]
            self.days = np.zeros((1 << reach.bit_length(), 2), int)
            self.days[self.due[booked[:, 0]] % len(self.days)] = booked

    @compiled
    def add(self, round: Round, arms: Arms, rewards: Doubles, due: int) -> None:
        """Those of `arms`, out of what each arm would pay."""
        day = self.days[due & (len(self.days) - 1)]
        for arm in arms[: len(arms) if due <= self.last_round else 0]:
            if self.free != NONE:
                slot, self.free = self.free, self.following[self.free]
            else:
                slot, self.unused = self.unused, self.unused + 1
            first = arm if len(round.contexts) > self.contexts.shape[1] else 0
            for row in range(self.contexts.shape[1]):
                copy(self.contexts[slot, row], round.contexts[first + row])
            if len(round.items):
                copy(self.items[slot], round.items)
            if len(round.offered):
                copy(self.offered[slot], round.offered)
            self.arms[slot], self.rewards[slot], self.due[slot] = arm, rewards[arm], due
            self.following[slot], self.count = NONE, self.count + 1
            if day[0] == NONE:
                day[0] = slot
            else:
                self.following[day[1]] = slot
            day[1] = slot

    @compiled
    def take(self, number: int) -> int:
        """The next slot that is due after this round, or `NONE`. It stays as it is until the next `add`."""
        if not self.count:
            return NONE
        day = self.days[number & (len(self.days) - 1)]
        slot = day[0]
        if slot != NONE:
            day[0], self.following[slot] = self.following[slot], self.free
            self.free, self.count = slot, self.count - 1
        return slot

    @staticmethod
    def bytes_needed(shape: Shape, waiting: int, whole_rounds: bool) -> int:
        """For so many rounds' rewards."""
        slot = 4 * shape.features * (shape.contexts if whole_rounds else 1) + 9 * shape.arms + 64
        return 2 * slot * shape.choose * (waiting + shape.block_rounds)
