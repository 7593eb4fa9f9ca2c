"""DQN's model: a network that learns the reward plus the discounted value of the next round."""

from typing import Any

import numpy as np

from banditsweep.algorithms.kernels.arrays import Floats, Floats2, Integers, zeros
from banditsweep.algorithms.kernels.memory import copy
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.kernels.state import Misfit
from banditsweep.algorithms.models.network.batch import Batch, cell
from banditsweep.algorithms.models.network.mlp import Mlp
from banditsweep.algorithms.models.network.network import Network
from banditsweep.algorithms.models.network.replay import grown
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Round, with_contexts

CHUNK_ROWS = 64  # of the next rounds that are valued at once, so that they stay in the cache


def q_learning(settings: ModelSettings, game: Game, discount: float, target_every: int) -> Neural:
    if not game.in_torch:
        return QLearning(settings, game, discount, target_every)
    from banditsweep.algorithms.models.in_torch.models import TorchQLearning

    return TorchQLearning(settings, game, discount, target_every)


class QLearning(Neural):
    """Each observation is stored once the next one is known, whose contexts are its next state."""

    frozen: Mlp  # the target network
    discount: float
    target_every: int
    observed: int
    last_contexts: Floats2
    last_arm: int
    last_reward: float
    following: Floats2  # [slots × contexts in a round, features]
    next_rounds: Batch
    # A sample's next round keeps its value for as long as the target network stays the same.
    values: Floats  # [slots]
    valued_by: Integers  # [slots]: which target network, from 1
    kept = ("frozen", "observed", "last_contexts", "last_arm", "last_reward")

    def __init__(self, settings: ModelSettings, game: Game, discount: float, target_every: int) -> None:
        super().__init__(settings, game)
        self.discount, self.target_every = discount, target_every
        chunk = (
            max(1, CHUNK_ROWS // self.architecture.rows(1, True))
            if not game.in_torch
            else settings.batch_size
        )
        self.next_rounds = Batch(self.architecture, chunk, every_arm=True)
        self.frozen = self.new_network(len(self.next_rounds.inputs), self.network)  # type: ignore[assignment]
        self.last_contexts = zeros(game.shape.contexts, game.shape.features)
        self.following, self.values = zeros(0, game.shape.features), zeros(0)
        self.valued_by = np.zeros(0, int)

    def make_room(self, rewards: int) -> None:
        super().make_room(rewards)
        slots = len(self.replay.arms)
        self.following = grown(self.following, slots * len(self.last_contexts))
        self.values, self.valued_by = grown(self.values, slots), grown(self.valued_by, slots)

    def networks(self) -> list[Network]:
        return [*super().networks(), self.frozen]

    def needs_whole_round(self) -> bool:
        return len(self.last_contexts) > 1

    def kept_values(self) -> dict[str, Any]:
        stored = self.replay.stored
        return super().kept_values() | {
            "following": self.following[: stored * len(self.last_contexts)],
            "values": self.values[:stored],
            "valued_by": self.valued_by[:stored],
        }

    def on_restore(self) -> None:
        if self.last_arm >= self.acting.arm_count:
            raise Misfit("last_arm")

    @compiled
    def observe(self, round: Round, arm: int, reward: float) -> bool:
        contexts, has_fit = round.contexts, False
        if self.observed:
            slot = self.replay.add(
                with_contexts(round, self.last_contexts), self.last_arm, self.last_reward, 0.0
            )
            for row in range(len(contexts)):
                copy(self.following[slot * len(contexts) + row], contexts[row])
            self.valued_by[slot] = 0
            has_fit = self.fit()
        for row in range(len(contexts)):
            copy(self.last_contexts[row], contexts[row])
        self.last_arm, self.last_reward, self.observed = arm, reward, self.observed + 1
        if self.observed % self.target_every == 0:
            self.frozen.follow(1.0)
        return has_fit

    @compiled
    def amend(self, batch: Batch) -> None:
        following, current, waiting = self.next_rounds, 1 + self.observed // self.target_every, 0
        for sample in range(batch.samples):
            if self.valued_by[batch.slots[sample]] != current:
                self.valued_by[batch.slots[sample]], following.slots[waiting] = current, batch.slots[sample]
                waiting += 1
            if waiting == len(following.slots) or (waiting and sample == batch.samples - 1):
                following.load(self.following, len(self.last_contexts), waiting)
                self.frozen.forward(following, False)
                for index in range(waiting):
                    best = following.outputs[cell(following, index, 0)]
                    for arm in range(1, following.arm_count):
                        best = max(best, following.outputs[cell(following, index, arm)])
                    self.values[following.slots[index]] = best
                waiting = 0
        for sample in range(batch.samples):
            batch.targets[sample] += self.discount * self.values[batch.slots[sample]]
