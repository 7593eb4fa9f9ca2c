"""Each loss, as a value for reporting and as a derivative for training.

`outputs` is [trials, samples, 1] or [trials, samples, arms]; in the second case `played` marks each
sample's arm with a 1. `targets` is [trials, samples, 1].
"""

from banditsweep.algorithms.parts.backend import Array, Backend


def _softmax(xp: Backend, logits: Array) -> tuple[Array, Array]:
    """The probabilities, and the logarithm of their normaliser."""
    top = xp.amax(logits, axis=-1, keepdims=True)
    odds = xp.exp(logits - top)
    total = odds.sum(axis=-1, keepdims=True)
    return odds / total, top + xp.log(total)


class Squared:
    """(f − r)²"""

    factor = 2.0

    def __init__(self, xp: Backend) -> None:
        self.xp = xp

    def reward(self, outputs: Array) -> Array:
        """The reward that the outputs predict."""
        return outputs

    def derivative(self, outputs: Array, targets: Array, played: Array | None, out: Array) -> None:
        """Less the constant `factor`."""
        self.xp.subtract(self.reward(outputs), targets, out=out)
        if played is not None:
            out *= played

    def values(self, outputs: Array, targets: Array, played: Array | None) -> Array:
        if played is not None:
            outputs = (outputs * played).sum(axis=-1, keepdims=True)
        return self._value(outputs, targets)

    def _value(self, outputs: Array, targets: Array) -> Array:
        return (outputs - targets) ** 2


class Logistic(Squared):
    """Cross-entropy between the reward and sigmoid(f)."""

    factor = 1.0

    def reward(self, outputs: Array) -> Array:
        return 1 / (1 + self.xp.exp(-outputs))

    def _value(self, outputs: Array, targets: Array) -> Array:
        return self.xp.logaddexp(outputs, 0 * outputs) - targets * outputs


class Softmax(Squared):
    """With p = softmax(f) over the arms: −ln p for a hit, and −ln(1 − p) for a miss."""

    factor = 1.0

    def reward(self, outputs: Array) -> Array:
        return _softmax(self.xp, outputs)[0]

    def derivative(self, outputs: Array, targets: Array, played: Array | None, out: Array) -> None:
        others = self.reward(outputs - 1e30 * played)  # type: ignore[operator]
        self.xp.subtract(self.reward(outputs), others + targets * (played - others), out=out)

    def values(self, outputs: Array, targets: Array, played: Array | None) -> Array:
        hit = (outputs * played).sum(axis=-1, keepdims=True)
        miss = _softmax(self.xp, outputs - 1e30 * played)[1]  # type: ignore[operator]
        return _softmax(self.xp, outputs)[1] - targets * hit - (1 - targets) * miss


LOSSES = {"squared": Squared, "logistic": Logistic, "softmax": Softmax}
