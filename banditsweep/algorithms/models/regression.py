"""What the two kinds of ridge regression share."""

from banditsweep.algorithms.kernels.arrays import Floats
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.models.model import Model
from banditsweep.datasets.problem import Shape


def heads_of(shape: Shape) -> int:
    """A regression for each arm where arms are classes, and one for all where each brings its own context."""
    return 1 if shape.encoding == "per_arm" else shape.arms


class Regression(Model):
    """Each head has θ = A⁻¹b, for A = ridge · I + Σ w xxᵀ and b = Σ w r x."""

    features: int
    heads: int
    ridge: float

    @compiled
    def add(self, head: int, context: Floats, reward: float, weight: float) -> float:
        """A negative weight takes a sample out again, and it then returns the least share of A that is left
        in any direction. Unless that is positive, the head has to be cleared.
        """
        raise NotImplementedError

    @compiled
    def fade(self, share: float) -> None:
        """Multiply every sample's weight by `share`."""
        raise NotImplementedError

    @compiled
    def clear(self, head: int) -> None:
        """Forget all samples."""
        raise NotImplementedError
