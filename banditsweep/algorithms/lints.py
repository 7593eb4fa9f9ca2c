from banditsweep.algorithms.linear import LinearAlgorithm, LinearSettings
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.thompson import Thompson
from banditsweep.settings import log_range, setting


class LinTS(LinearAlgorithm):
    """Linear Thompson sampling: plays argmax θᵀx for θ drawn from N(θ̂, ν²A⁻¹).

    Source: Agrawal and Goyal (2013), with ν as a free setting.
    """

    class Settings(LinearSettings):
        nu: float = setting(0.25, "Scale of the draw", ge=0, search=log_range(0.01, 1.0, 7))

    def compose(self, settings: Settings, game: Game) -> Policy:
        return Thompson(self.model(settings, game.shape), game, settings.nu)
