from dataclasses import replace
from typing import Any

import numpy as np

from banditsweep.algorithms.model import ModelSettings, Steps
from banditsweep.algorithms.neural import NeuralPolicy
from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.parts.learner import Minibatch
from banditsweep.algorithms.parts.ridge import Ridge
from banditsweep.algorithms.policy import Load, Trials
from banditsweep.datasets.problem import Shape
from banditsweep.settings import log_range, setting

_CHUNK = 512


class NeuralLinear(NeuralPolicy):
    """Thompson sampling from a Bayesian linear regression on the network's last hidden layer, z.

    Λ = ZᵀZ + ridge · I and μ = Λ⁻¹Zᵀy. Each round draws σ² ~ InvGamma(a0 + n / 2, b0 + (yᵀy − μᵀΛμ) / 2),
    then β ~ N(μ, σ²Λ⁻¹), and plays argmax βᵀz. Arms that are classes have a regression each. After each
    fit z is recomputed for every stored sample, so its own defaults fit rarely and for longer.

    Source: Riquelme, Tucker and Snoek (2018), whose a0, b0 and ridge are 6, 6 and 0.25.
    """

    class Settings(ModelSettings):
        ridge: float = setting(0.25, "Prior precision", gt=0, varies=True, search=[0.025, 0.25, 2.5])
        a0: float = setting(6.0, "Prior shape of σ²", ge=1, varies=True)
        b0: float = setting(0.05, "Prior scale of σ²", gt=0, varies=True, search=log_range(0.006, 6.0, 7))
        embedding: int | None = setting(
            None, "Adds a last hidden layer of this size to serve as z", ge=1, le=65_536
        )
        train_every: int = setting(100, "Rounds between fits", ge=1)
        steps: Steps = setting(50, ModelSettings.model_fields["steps"].description or "")

        def hidden_sizes(self) -> list[int]:
            return super().hidden_sizes() + ([self.embedding] if self.embedding else [])

    imports = ("torch", "scipy.linalg")
    uses_pulls = False

    def __init__(self, trials: Trials) -> None:
        super().__init__(trials)
        self.head = Ridge(self.xp, self.settings.ridge, *self._head_sizes(trials.settings[0], self.shape))
        # n and yᵀy − μᵀΛμ of each regression
        self.counts, self.residuals = self.xp.zeros(2, self.trials, self.head.heads, dtype="float64")
        self._chunk = Minibatch(self.model.actor, self.model.replay, _CHUNK, every_arm=self.model.every_arm)

    def scores(self, predicted: Array) -> Array:
        xp, settings = self.xp, self.settings
        self._hidden = xp.cast(self.model.acting.values[-2], "float64")
        variance = (settings.b0 + self.residuals / 2) / self.draws.gamma(
            "variance", settings.a0 + self.counts / 2
        )
        noise = xp.cast(self.normal("posterior", self.head.noise_size), "float64")
        return self.head.sample(self._hidden, xp.sqrt(variance), noise)

    def target(self, arm: Array, reward: Array) -> Array:
        head = self.head.head_of(arm)
        self.residuals.reshape(-1)[head] += self.head.update(arm, self.of_arm(self._hidden, arm), reward)[
            :, 0
        ]
        self.counts.reshape(-1)[head] += 1
        return reward

    def after_fit(self, arm: Array) -> None:
        xp, size = self.xp, self.head.size
        moments, counts = self._moments()
        design = moments[..., :size, :size] + self.settings.ridge[:, :, None, None] * xp.put(np.eye(size))
        explained = self.head.restart(design, moments[..., :size, size:])
        self.residuals[...] = (moments[..., size, size] - explained).clip(min=0)
        self.counts[...] = xp.put(counts)

    def _moments(self) -> tuple[Array, np.ndarray]:
        """For each regression, [z, y]ᵀ[z, y] over its stored samples, and their number."""
        xp, replay, batch, heads = self.xp, self.model.replay, self._chunk, self.head.heads
        rows, arms = replay.sorted_by_arm(
            xp.arange(replay.size) * self.trials + xp.arange(self.trials)[:, None]
        )
        head_of_row = xp.host(arms) * (heads > 1)
        bounds = np.array([np.searchsorted(each, np.arange(heads + 1)) for each in head_of_row])
        moments = xp.zeros(self.trials, heads, self.head.size + 1, self.head.size + 1, dtype="float64")
        samples = xp.zeros(_CHUNK, self.head.size + 1, dtype="float64")
        for start in range(0, replay.size, _CHUNK):
            chunk = (xp.arange(_CHUNK) + start).clip(max=replay.size - 1)  # the padding is never summed
            batch.load(rows[:, chunk])
            hidden = batch.forward.values[-2].reshape(self.trials, _CHUNK, -1, self.head.size)
            for trial, edges in enumerate((bounds - start).clip(0, _CHUNK).tolist()):
                one_row = hidden.shape[2] == 1
                samples[:, :-1] = (
                    hidden[trial, :, 0] if one_row else hidden[trial, xp.arange(_CHUNK), arms[trial, chunk]]
                )
                samples[:, -1:] = batch.columns["target"][trial]
                for head in range(heads):
                    if len(part := samples[edges[head] : edges[head + 1]]):
                        moments[trial, head] += part.mT @ part
        return moments, np.diff(bounds)

    @staticmethod
    def _head_sizes(settings: Any, shape: Shape) -> tuple[int, int]:
        return 1 if shape.encoding == "per_arm" else shape.arms, settings.hidden_sizes()[-1]

    @classmethod
    def load(cls, settings: Any, shape: Shape, rounds: int) -> Load:
        load, (heads, size) = super().load(settings, shape, rounds), cls._head_sizes(settings, shape)
        refit = settings.samples_after(rounds) * size**2 / 50_000 + heads * size**3 / 3000
        chunk = super().load(settings.model_copy(update={"batch_size": _CHUNK}), shape, 1).hot_bytes
        return replace(
            load,
            stack_micros=load.stack_micros + 60,
            trial_micros=load.trial_micros + (heads + 4) * size**2 / 4000 + refit / settings.train_every,
            trial_bytes=load.trial_bytes + 64 * heads * size**2 + chunk + 48 * settings.samples_after(rounds),
        )
