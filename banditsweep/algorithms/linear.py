"""LinUCB and linear Thompson sampling, exact and with a diagonal design matrix."""

from typing import Any, ClassVar

from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.parts.ridge import DiagonalRidge, Regression, Ridge
from banditsweep.algorithms.policy import Load, Policy, Trials
from banditsweep.datasets.problem import Shape
from banditsweep.settings import Settings, log_range, setting


class LinearSettings(Settings):
    ridge: float = setting(
        1.0, "The design matrix A starts at ridge · I", gt=0, varies=True, search=[0.1, 1.0, 10.0]
    )
    intercept: bool = setting(True, "Append a constant 1 to the context")


class LinearPolicy(Policy):
    """One regression for each arm where arms share a context, and one for all where each brings its own."""

    records = ("parameters",)
    imports = ("scipy.linalg", "scipy.sparse")
    regression: ClassVar[type[Regression]] = Ridge

    def __init__(self, trials: Trials) -> None:
        super().__init__(trials)
        heads, rows, size = self._sizes(self.settings, self.shape)
        self.head = self.regression(self.xp, self.settings.ridge, heads, size)
        self._contexts = self.xp.zeros(self.trials, rows, size, dtype="float64") + 1
        self._features = self._contexts[..., : self.shape.features]

    def scores(self, contexts: Array) -> Array:
        raise NotImplementedError

    def select(self, contexts: Array, items: Array | None) -> Array:
        self._features[...] = contexts
        self.last_scores = self.scores(self._contexts)
        return self.best(self.last_scores)

    def update(self, arm: Array, reward: Array) -> None:
        self.head.update(arm, self.of_arm(self._contexts, arm), reward)

    def state(self) -> list[Array]:
        return [self.last_scores, self.head.mean]

    def parameters(self) -> Array:
        return self.head.mean.reshape(self.trials, -1)

    @staticmethod
    def _sizes(settings: Any, shape: Shape) -> tuple[int, int, int]:
        heads, rows = (1, shape.arms) if shape.encoding == "per_arm" else (shape.arms, 1)
        return heads, rows, shape.features + settings.intercept

    @classmethod
    def load(cls, settings: Any, shape: Shape, rounds: int) -> Load:
        heads, rows, size = cls._sizes(settings, shape)
        head = size * (size + 1 if cls.regression is Ridge else 4)
        held = 8 * ((heads + 2) * head + 3 * shape.arms * size)
        return Load(35, 0.8 + (heads + rows / 4 + 5) * head / 3000 + shape.arms / 30, held, held)


class LinUCB(LinearPolicy):
    """Ridge regression with an upper confidence bound: plays argmax θᵀx + α √(xᵀA⁻¹x).

    Source: Li, Chu, Langford and Schapire (2010). The benchmark adds its `eps` to A at every update,
    which we do not copy.
    """

    class Settings(LinearSettings):
        alpha: float = setting(1.0, "Width of the bound", ge=0, varies=True, search=log_range(0.03, 3.0, 7))

    def scores(self, contexts: Array) -> Array:
        mean, deviation = self.head.estimate(contexts)
        return mean + self.settings.alpha * deviation


class LinTS(LinearPolicy):
    """Linear Thompson sampling: plays argmax θᵀx for θ drawn from N(θ̂, ν²A⁻¹).

    Source: Agrawal and Goyal (2013), with ν as a free setting.
    """

    class Settings(LinearSettings):
        nu: float = setting(0.25, "Scale of the draw", ge=0, varies=True, search=log_range(0.01, 1.0, 7))

    def scores(self, contexts: Array) -> Array:
        noise = self.xp.cast(self.normal("posterior", self.head.noise_size), "float64")
        return self.head.sample(contexts, self.settings.nu, noise)


class ApproxLinUCB(LinUCB):
    """`linucb` with the diagonal of A in place of A, in the mean as well as in the bound.

    Source: the benchmark. A round costs d operations for each arm in place of d².
    """

    regression = DiagonalRidge


class ApproxLinTS(LinTS):
    """`lints` with the diagonal of A in place of A, in the mean as well as in the draw.

    Source: the benchmark.
    """

    regression = DiagonalRidge
