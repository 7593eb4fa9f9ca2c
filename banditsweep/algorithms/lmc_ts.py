from typing import Literal

from banditsweep.algorithms.algorithm import NeuralAlgorithm
from banditsweep.algorithms.models.langevin import Langevin
from banditsweep.algorithms.models.settings import ModelSettings, Steps
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.greedy import Greedy
from banditsweep.settings import log_range, setting

_SHARED = {name: field.description or "" for name, field in ModelSettings.model_fields.items()}


class LMCTS(NeuralAlgorithm):
    """Langevin Monte Carlo Thompson sampling: greedy on parameters that are a draw from exp(−L / T).

    L is the loss summed over the n stored samples, plus any `regularization`. Each step is
    θ ← θ − η∇L + √(2ηT) ε, with ε from N(0, I), ∇L from a minibatch and η = `learning_rate` / n.

    Source: Xu, Zheng, Mazumdar, Azizzadenesheli and Anandkumar (2022), where T is 1 / β. Their code
    multiplies its `beta_inv` by the features and by ln(rounds), and takes 70 steps a round on Shuttle.
    Clipping keeps plain steps from diverging. With it at work, or with Adam, the draw is only approximate.
    """

    class Settings(ModelSettings):
        temperature: float = setting(0.0001, "T; higher explores more", ge=0, search=log_range(1e-6, 0.1, 21))
        optimizer: Literal["adam", "sgd"] = setting("sgd", _SHARED["optimizer"])
        learning_rate: float = setting(0.1, "Step size on the mean loss", gt=0)
        clip_norm: float = setting(1.0, _SHARED["clip_norm"], ge=0)
        steps: Steps = setting(4, _SHARED["steps"])

    def compose(self, settings: Settings, game: Game) -> Policy:
        return Greedy(Langevin(settings, game, settings.temperature), game)
