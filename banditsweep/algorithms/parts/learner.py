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
from banditsweep.algorithms.parts.passes import Gradient, Pass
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

    def load(self, rows: Array, noise: Array | None = None) -> Array:
        """Read these replay rows, perhaps in another order, and return the network's outputs for them."""
        arms, inputs, layout = None, self._inputs, self.forward.network.layout
        if self._sorted:
            rows, arms = self._replay.sorted_by_arm(rows)
        elif self._one_hot is not None:
            self.played = self.xp.rows(self._one_hot, self._replay.arms(rows))
        self.xp.rows(self._replay.table, rows, out=self._table)
        if self._arms_in_a_row:
            inputs = inputs.reshape(len(rows), -1, layout.inputs)
        if noise is not None:
            layout.perturb(inputs, noise[:, : inputs.shape[1]])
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
        self.actor = Network(xp, self.layout, seeds, name) if self.settings.average else self.network
        self.acting = Pass(self.actor, 1, every_arm=True)
        self._fits_done = 0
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
        contexts = self.settings.batch_size * widths["inputs"] // self.layout.inputs
        self._noise_shape = contexts, shape.features
        self._last: tuple[Minibatch, Array] | None = None
        self.retarget: Callable[[Minibatch], Array] | None = None  # a policy's own targets for a minibatch

    def _buffers(self, samples: int) -> tuple[Minibatch, Gradient, Array]:
        batch = Minibatch(self.network, self.replay, samples, every_arm=self.every_arm)
        gradient = Gradient(batch.forward, self.optimizer.gradient)
        return batch, gradient, 0 * gradient.errors + self.loss.factor * self.network.output_scale / samples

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
        if settings.stop_loss:
            self._fit_until_low(steps, round, stored)
        else:
            for step in range(len(steps)):
                self._step(steps[step], round, stored)
        if settings.average:
            # Early on it reaches back over a tenth of the fits at most, so as not to hold on to the start.
            self._fits_done += 1
            weight = max(1 / settings.average, 10 / (9 + self._fits_done))
            self.xp.tensor(self.actor.parameters).lerp_(self.xp.tensor(self.network.parameters), weight)
        return True

    def _fit_until_low(self, steps: Sequence[Array], round: int, stored: int) -> None:
        """Each trial stops on its own loss, and the stack goes on while any has not."""
        judged_after = self.settings.pass_steps(stored) if self.settings.stop_over == "pass" else 1
        stopped, total = np.zeros(self.network.trials, bool), np.zeros(self.network.trials)
        self._own_losses = own = np.zeros(self.network.trials, np.float32)
        for step in range(1, len(steps) + 1):
            self._step(steps[step - 1], round, stored, stopped)
            np.copyto(own, self.xp.host(self._batch_loss()), where=~stopped)
            total += own
            if step % judged_after == 0:
                stopped |= total < self.settings.stop_loss * judged_after
                total[:] = 0
                if stopped.all():
                    break
        if self.settings.input_noise:  # where a stream stands must not depend on when the others stopped
            for _ in range(step, len(steps)):
                self._input_noise()

    def _redraw_noise(self, steps: Sequence[Array]) -> None:
        # Written to the replay before any step, so a sample drawn twice in a fit has one noise.
        noise = self.replay.table[:, self.replay.columns["noise"].start]
        for rows in steps:
            drawn = self._draws.normal(f"{self.name}/redraw", self.settings.batch_size)
            noise[rows] = drawn[:, : rows.shape[1]]

    def _input_noise(self) -> Array:
        return self.settings.input_noise * self._draws.normal(f"{self.name}/input noise", *self._noise_shape)

    def _step(self, rows: Array, round: int, stored: int, stopped: np.ndarray | None = None) -> None:
        samples = rows.shape[1]
        batch, gradient, scale = self._full if samples == self._full[0].samples else self._buffers(samples)
        outputs = batch.load(rows, self._input_noise() if self.settings.input_noise else None)
        columns = batch.columns
        targets = columns["target"] if self.retarget is None else self.retarget(batch)
        if "noise" in columns:
            targets = targets + columns["sigma"] * columns["noise"]
        self._last = batch, targets
        self.loss.derivative(outputs, targets, batch.played, gradient.errors)
        gradient.errors *= scale
        gradient.compute()
        self.optimizer.step(round, stored, stopped)

    def _batch_loss(self) -> Array:
        assert self._last is not None
        batch, targets = self._last
        return (
            self.loss.values(batch.forward.outputs, targets, batch.played)[..., 0].sum(axis=1) / batch.samples
        )

    def last_loss(self) -> Array:
        """The mean over a trial's latest minibatch, before the step and without the penalty: [trials, 1]."""
        if self._last is None:
            return self.xp.zeros(self.network.trials, 1) + np.nan
        return (self.xp.put(self._own_losses) if self.settings.stop_loss else self._batch_loss())[:, None]

    def state(self) -> list[Array]:
        """What must stay finite. An infinite second moment would freeze a parameter without showing in it."""
        return [self.network.parameters, self._predicted, *self.optimizer.moments[1:]]
