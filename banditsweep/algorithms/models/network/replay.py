"""A network's stored samples, and which of them each step of a fit trains on."""

from typing import Any

import numpy as np

from banditsweep.algorithms.kernels.arrays import Floats, Floats2, Integers
from banditsweep.algorithms.kernels.draws import Draws, as_index, as_normals, random_bits
from banditsweep.algorithms.kernels.memory import copy
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.kernels.state import Misfit
from banditsweep.algorithms.models.network.batch import Batch
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Round


def grown(array: np.ndarray, length: int) -> np.ndarray:
    """With zeros after it, which take no memory until they are written."""
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class Replay(Part):
    """Each sample has a slot. With a window, a new sample takes that of the oldest."""

    contexts: Floats2  # [slots × each, features]
    each: int  # the played arm's context, or all arms' where the loss compares them
    arms: Integers  # [slots]
    targets: Floats
    sigmas: Floats  # of the fresh noise that each fit adds to a target
    added: int
    stored: int
    window: int
    newest: int  # samples that join every minibatch
    is_pass: bool
    steps: int  # in a fit, unless it is a pass
    order: Integers  # of the pass under way
    draws: Draws
    noise: Draws
    kept = ("added", "stored", "draws")

    def __init__(self, settings: ModelSettings, game: Game, name: str, every_arm: bool) -> None:
        self.each, self._arm_count = game.shape.contexts if every_arm else 1, game.shape.arms
        self.window, self.newest = settings.window, settings.newest_rows
        self.is_pass, self.steps = (True, 0) if settings.steps == "pass" else (False, settings.steps)
        self.contexts = np.zeros((0, game.shape.features), np.float32)
        self.arms = self.order = np.zeros(0, int)
        self.targets = self.sigmas = np.zeros(0, np.float32)
        self.draws, self.noise = game.draws(f"{name}/minibatches"), game.draws(f"{name}/redraw")

    def make_room(self, samples: int) -> None:
        if (slots := min(samples, self.window or samples)) > len(self.arms):
            self.contexts, self.order = grown(self.contexts, slots * self.each), np.zeros(slots, int)
            self.arms, self.targets, self.sigmas = (
                grown(each, slots) for each in (self.arms, self.targets, self.sigmas)
            )

    def kept_values(self) -> dict[str, Any]:
        samples = {name: getattr(self, name)[: self.stored] for name in ("arms", "targets", "sigmas")}
        return super().kept_values() | samples | {"contexts": self.contexts[: self.stored * self.each]}

    def on_restore(self) -> None:
        is_counted = self.stored == min(self.added, self.window or self.added) <= len(self.arms)
        if not is_counted or (self.arms[: self.stored] >= self._arm_count).any():
            raise Misfit("replay")

    @compiled
    def add(self, round: Round, arm: int, target: float, sigma: float) -> int:
        """Returns its slot."""
        slot = self.added % self.window if self.window else self.added
        if slot >= len(self.arms):
            raise IndexError("the replay has not been given room for this sample")
        first = arm if len(round.contexts) > self.each else 0
        for row in range(self.each):
            copy(self.contexts[slot * self.each + row], round.contexts[first + row])
        self.arms[slot], self.targets[slot], self.sigmas[slot] = arm, target, sigma
        self.added, self.stored = self.added + 1, max(self.stored, slot + 1)
        return slot

    @compiled
    def steps_in_a_pass(self, batch: Batch) -> int:
        return -(-self.stored // (len(batch.slots) - self.newest))

    @compiled
    def load(self, batch: Batch, step: int) -> None:
        """The minibatch of this step of the fit that follows the latest sample."""
        slots, stored, newest, order = batch.slots, self.stored, self.newest, self.order
        key, position, samples = self.draws.key, self.draws.position + 1 - newest, len(slots)
        for index in range(newest):
            slots[index] = (self.added - 1 - index) % stored
        if self.is_pass:  # Fisher and Yates's shuffle, as far as this step needs it
            for slot in range(0 if step else stored):
                order[slot] = slot
            done = step * (samples - newest)
            samples = min(samples, newest + stored - done)
            for index in range(newest, samples):
                here = done + index - newest
                there = here + as_index(random_bits(key, position + index), stored - here)
                slots[index], order[there] = order[there], order[here]
        else:
            for index in range(newest, samples):
                slots[np.uint64(index)] = as_index(random_bits(key, position + index), stored)
        self.draws.position += samples - newest
        for index in range(samples):
            batch.arms[index] = self.arms[slots[index]]
        batch.load(self.contexts, self.each, samples)
        for index in range(samples):
            batch.targets[index] = self.targets[slots[index]]
            sigma = self.sigmas[slots[index]]
            if sigma:  # keyed by fit and slot, so a sample keeps it through a fit
                bits = random_bits(self.noise.key, (self.added << 32) + slots[index])
                batch.targets[index] += sigma * as_normals(bits)[0]
