import math

from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.neural import NeuralPolicy
from banditsweep.algorithms.parts.backend import Array
from banditsweep.settings import log_range, setting


class SquareCB(NeuralPolicy):
    """Inverse gap weighting: the worse an arm looks, the less often it is tried.

    With b = argmax f, arm a has probability 1 / (K + γ √t (f(b) − f(a))), and b has the rest.
    Under the logistic and softmax losses f is the predicted reward, not the logit.

    Source: Foster and Rakhlin (2020), with γ growing as √t so that no horizon is needed.
    """

    class Settings(ModelSettings):
        gamma: float = setting(
            30.0, "Higher is greedier", ge=0, varies=True, search=log_range(1.0, 1000.0, 21)
        )

    uses_pulls = False

    def scores(self, predicted: Array) -> Array:
        xp, rewards = self.xp, self.model.loss.reward(predicted)
        gaps = xp.amax(rewards, axis=1, keepdims=True) - rewards
        # Propose a uniform arm and accept it with K times its probability; if not, play the best arm.
        draws = self.uniform("gap weighting", 2)
        proposed = xp.cast(draws[:, :1] * self.arms, "int64") == xp.arange(self.arms)
        accepted = draws[:, 1:] * (self.arms + self.settings.gamma * math.sqrt(self.round) * gaps) < self.arms
        return xp.where(proposed & accepted, math.inf, predicted)
