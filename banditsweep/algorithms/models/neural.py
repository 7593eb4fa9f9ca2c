"""A network with its stored samples and its schedule of fits: the model behind every neural algorithm."""

import math
from typing import Any, ClassVar

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.kernels.system import clock, handle_signals
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.models.network.architecture import Architecture
from banditsweep.algorithms.models.network.batch import Batch
from banditsweep.algorithms.models.network.losses import Loss
from banditsweep.algorithms.models.network.mlp import Mlp
from banditsweep.algorithms.models.network.network import Network
from banditsweep.algorithms.models.network.replay import Replay
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Round
from banditsweep.datasets.problem import Shape

SIGNAL_SECONDS = 0.05  # between looks for Ctrl-C, which Python cannot see from outside a fit


class Neural(Model):
    """`name` keeps its random streams apart from those of a policy's other networks. With `every_arm`,
    training gives every arm of a sample an output, as the softmax loss always does.
    """

    network: Network
    actor: Network  # the network itself, or its moving average
    loss: Loss
    replay: Replay
    acting: Batch  # a round
    training: Batch
    noise: Draws
    fits: int
    steps: int
    next_look: float
    # As in `ModelSettings`
    learning_rate: float
    lr_decay: float
    train_every: int
    early_rounds: int
    early_train_every: int
    stop_loss: float
    stops_over_pass: bool
    input_noise: float
    average: int
    kept: ClassVar[tuple[str, ...]] = ("network", "replay", "noise", "fits", "steps", "latest_loss")
    _restored_loss = math.nan

    def __init__(
        self, settings: ModelSettings, game: Game, name: str = "model", every_arm: bool = False
    ) -> None:
        self.game, self.name, every_arm = game, name, every_arm or settings.loss == "softmax"
        self.architecture = architecture = Architecture(settings, game.shape)
        self.acting = Batch(architecture, 1, every_arm=True)
        self.training = Batch(architecture, settings.batch_size, every_arm)
        self.network = self.new_network(max(game.shape.arms, len(self.training.inputs)))
        self.actor = (
            self.new_network(max(game.shape.arms, settings.batch_size), self.network)
            if settings.average
            else self.network
        )
        self.loss, self.replay = Loss(settings.loss), Replay(settings, game, name, every_arm)
        self.noise, self.stops_over_pass = game.draws(f"{name}/input noise"), settings.stop_over == "pass"
        self.learning_rate, self.lr_decay = settings.learning_rate, settings.lr_decay
        self.train_every, self.early_rounds = settings.train_every, settings.early_rounds
        self.early_train_every, self.stop_loss = settings.early_train_every, settings.stop_loss
        self.input_noise, self.average = settings.input_noise, settings.average

    def new_network(self, rows: int, leader: Network | None = None) -> Network:
        kind: type = Mlp
        if self.game.in_torch:
            from banditsweep.algorithms.models.in_torch.gpu import GpuNetwork
            from banditsweep.algorithms.models.in_torch.network import TorchNetwork

            kind = TorchNetwork if self.game.device == "cpu" else GpuNetwork
        return kind(self.architecture, self.game, self.name, rows, leader)

    @compiled
    def predict(self, round: Round, mean: Doubles) -> None:
        self.acting.load_round(round, 0, 1)
        self.actor.predict(self.acting, mean)

    @compiled
    def as_rewards(self, mean: Doubles) -> None:
        self.loss.as_rewards(mean)

    @compiled
    def observe(self, round: Round, arm: int, reward: float) -> bool:
        self.replay.add(round, arm, reward, 0.0)
        return self.fit()

    @compiled
    def fit(self) -> bool:
        """Train if a fit is due after the sample just stored, and say whether one was."""
        replay, batch = self.replay, self.training
        if replay.added % (self.early_train_every if replay.added <= self.early_rounds else self.train_every):
            return False
        rate = self.learning_rate / (math.sqrt(1 + replay.added / self.lr_decay) if self.lr_decay else 1)
        judged_after = replay.steps_in_a_pass(batch) if self.stops_over_pass else 1
        total = 0.0
        for step in range(replay.steps_in_a_pass(batch) if replay.is_pass else replay.steps):
            if clock() > self.next_look:
                handle_signals()
                self.next_look = clock() + SIGNAL_SECONDS
            replay.load(batch, step)
            if self.input_noise:
                batch.add_noise(self.input_noise, replay.contexts.shape[1], self.noise)
            self.amend(batch)
            self.network.step(batch, rate, replay.stored)
            self.steps += 1
            self.after_step(rate)
            if self.stop_loss:
                total += self.network.last_loss(batch)
                if (step + 1) % judged_after == 0:
                    if total < self.stop_loss * judged_after:
                        break
                    total = 0.0
        self.fits += 1
        if self.average:  # early on it reaches back over a tenth of the fits at most, to let go of the start
            self.actor.follow(max(1 / self.average, 10 / (9 + self.fits)))
        return True

    @compiled
    def amend(self, batch: Batch) -> None:
        """For a subclass to change a minibatch before its step."""

    @compiled
    def after_step(self, rate: float) -> None:
        """For a subclass to change the parameters after each step of the optimiser."""

    @property
    def latest_loss(self) -> float:
        return self.network.last_loss(self.training) if self.training.samples else self._restored_loss

    @latest_loss.setter
    def latest_loss(self, loss: float) -> None:
        self._restored_loss = loss

    def kept_values(self) -> dict[str, Any]:
        return super().kept_values() | ({"actor": self.actor} if self.average else {})

    def networks(self) -> list[Network]:
        return [self.network, self.actor] if self.average else [self.network]

    def needs_whole_round(self) -> bool:
        return self.replay.each > 1

    def make_room(self, rewards: int) -> None:
        self.replay.make_room(rewards)

    def is_finite(self) -> bool:
        return self.network.is_finite()

    def diagnostics(self) -> dict[str, float]:
        return {"loss": self.latest_loss}

    def parameters(self) -> np.ndarray:
        return self.actor.parameters()

    def gradient_steps(self) -> int:
        return self.steps

    @staticmethod
    def bytes_needed(
        settings: ModelSettings, shape: Shape, rounds: int, copies: int = 0, every_arm: bool = False
    ) -> int:
        """`copies` counts further arrays of the parameters' size."""
        architecture, every_arm = Architecture(settings, shape), every_arm or settings.loss == "softmax"
        copies += 5 if settings.optimizer == "adam" else 3
        copies += bool(settings.regularization) + bool(settings.clip_norm) + bool(settings.average)
        rows = architecture.rows(settings.batch_size, every_arm) + 3 * shape.arms
        sample = 4 * shape.features * (shape.contexts if every_arm else 1) + 24
        return architecture.bytes_needed(rows, copies) + min(rounds, settings.window or rounds) * sample
