"""A stack of networks with their stored samples and their trainer: the one model behind every neural rule."""

from collections.abc import Callable, Sequence

import numpy as np

from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.parts.draws import Draws
from banditsweep.algorithms.parts.losses import LOSSES
from banditsweep.algorithms.parts.minibatches import plan_fits
from banditsweep.algorithms.parts.network import Encoder, Layout, Network
from banditsweep.algorithms.parts.optimizer import Optimizer
from banditsweep.algorithms.parts.passes import Backward, Pass
from banditsweep.algorithms.parts.replay import Replay
from banditsweep.datasets.problem import Shape


class Minibatch:
    """Buffers for `samples` stored samples of each trial, and the pass over them."""

    def __init__(self, network: Network, replay: Replay, samples: int, *, every_arm: bool) -> None:
        xp, layout = network.xp, network.layout
        self.xp, self.samples, self._replay = xp, samples, replay
        self._table = xp.zeros(network.trials, samples, replay.width)
        self.columns = {name: self._table[..., column] for name, column in replay.columns.items()}
        self._inputs = self.columns["inputs"]
        self._arms_in_a_row = self._inputs.shape[2] > layout.inputs
        self.forward = Pass(network, samples, every_arm=every_arm)
        self._sorted = layout.shape.encoding == "disjoint" and not every_arm
        arms = self.forward.outputs.shape[2]
        self._one_hot = xp.put(np.eye(arms, dtype=np.float32)) if arms > 1 else None
        self.played: Array | None = None

    def load(self, rows: Array) -> Array:
        """Read these replay rows, perhaps in another order, and return the network's outputs for them."""
        arms, inputs = None, self._inputs
        if self._sorted:
            rows, arms = self._replay.sorted_by_arm(rows)
        elif self._one_hot is not None:
            self.played = self.xp.rows(self._one_hot, self._replay.arms(rows))
        self.xp.rows(self._replay.table, rows, out=self._table)
        if self._arms_in_a_row:
            inputs = inputs.reshape(len(rows), -1, self.forward.network.layout.inputs)
        return self.forward.forward(inputs, arms)


class Learner:
    """`predict` a round, `store` what was played, and `fit` when the schedule says so.

    Args:
        name: Keeps this network's random streams apart from those of a policy's other networks.
        rounds: The expected horizon, which only sizes the replay.
        extra: Further columns to store, with their widths. With `sigma` and `noise` among them, each fit
            adds fresh N(0, sigma²) to the rewards that it samples.
    """

    def __init__(
        self,
        shape: Shape,
        settings: Sequence[ModelSettings],
        seeds: Sequence[int],
        draws: Draws,
        rounds: int,
        name: str = "model",
        extra: dict[str, int] | None = None,
    ) -> None:
        xp, trials = draws.xp, len(seeds)
        self.xp, self.settings, self._draws, self.name = xp, settings[0], draws, name
        self.layout = Layout(self.settings, shape)
        self.network = Network(xp, self.layout, seeds, name)
        self.optimizer = Optimizer(self.network, settings)
        self.loss = LOSSES[self.settings.loss](xp)
        self.acting = Pass(self.network, 1, every_arm=True)
        self._encode = Encoder(xp, self.layout, trials)
        self._predicted = self.acting.outputs[:, 0]

        # A softmax compares the arms, so it trains on whole rounds.
        self.every_arm = self.settings.loss == "softmax"
        self._one_of_many = shape.encoding == "per_arm" and not self.every_arm
        self._inputs = self._encode.inputs.reshape(trials * (shape.arms if self._one_of_many else 1), -1)
        self._first_arm = xp.arange(trials) * shape.arms
        widths = {"inputs": self._inputs.shape[1], "target": 1, **(extra or {})}
        self.replay = Replay(xp, trials, widths, self.settings.window, rounds)
        self._fits = plan_fits(self.settings, draws, f"{name}/minibatches")
        self._due, self._steps = next(self._fits)
        self._full = self._buffers(self.settings.batch_size)
        self._last: tuple[Minibatch, Array] | None = None
        self.retarget: Callable[[Minibatch], Array] | None = None  # a policy's own targets for a minibatch

    def _buffers(self, samples: int) -> tuple[Minibatch, Backward, Array]:
        batch = Minibatch(self.network, self.replay, samples, every_arm=self.every_arm)
        backward = Backward(batch.forward)
        return batch, backward, backward.deltas[-1].reshape(batch.forward.outputs.shape)

    def predict(self, contexts: Array) -> Array:
        """f for each arm of this round: [trials, arms]. The next call overwrites it."""
        self.acting.forward(self._encode(contexts))
        return self._predicted

    def sample(self, arm: Array) -> Array:
        """What to keep of the round just predicted, if `arm` is played: [trials, numbers]."""
        return self.xp.rows(self._inputs, self._first_arm + arm) if self._one_of_many else self._inputs

    def store(self, arm: Array, target: Array, **columns: Array) -> None:
        if "inputs" not in columns:
            columns["inputs"] = self.sample(arm)
        columns["target"] = target
        self.replay.add(arm, columns)

    def fit(self) -> bool:
        """Train if a fit is due after the sample just stored, and say whether one was."""
        round, stored = self.replay.added, self.replay.size
        if round != self._due:
            return False
        steps, settings = self._steps, self.settings
        self._due, self._steps = next(self._fits)
        if "noise" in self.replay.columns:
            self._redraw_noise(steps)
        judged_after = settings.pass_steps(stored) if settings.stop_over == "pass" else 1
        total = 0.0
        for step in range(len(steps)):
            self._step(steps[step], round, stored)
            if settings.stop_loss:  # such trials run alone
                total += float(self.xp.host(self.last_loss())[0, 0])
                if (step + 1) % judged_after == 0:
                    if total < settings.stop_loss * judged_after:
                        break
                    total = 0.0
        return True

    def _redraw_noise(self, steps: Sequence[Array]) -> None:
        # Written to the replay before any step, so a sample drawn twice in a fit has one noise.
        noise = self.replay.table[:, self.replay.columns["noise"].start]
        for rows in steps:
            noise[rows] = self._draws.normal(f"{self.name}/redraw", self.settings.batch_size)[
                :, : rows.shape[1]
            ]

    def _step(self, rows: Array, round: int, stored: int) -> None:
        samples = rows.shape[1]
        batch, backward, errors = self._full if samples == self._full[0].samples else self._buffers(samples)
        outputs, columns = batch.load(rows), batch.columns
        targets = columns["target"] if self.retarget is None else self.retarget(batch)
        if "noise" in columns:
            targets = targets + columns["sigma"] * columns["noise"]
        self._last = batch, targets
        self.loss.derivative(outputs, targets, batch.played, errors)
        errors *= self.loss.factor * self.network.output_scale / samples
        backward.gradient(*self.optimizer.views)
        self.optimizer.step(round, stored)

    def last_loss(self) -> Array:
        """The mean over the latest minibatch, before its step and without the penalty: [trials, 1]."""
        if self._last is None:
            return self.xp.zeros(self.network.trials, 1) + np.nan
        batch, targets = self._last
        return self.loss.values(batch.forward.outputs, targets, batch.played)[..., 0].mean(
            axis=1, keepdims=True
        )

    def state(self) -> list[Array]:
        """What must stay finite. An infinite second moment would freeze a parameter without showing in it."""
        return [self.network.parameters, self._predicted, *self.optimizer.moments[1:]]
