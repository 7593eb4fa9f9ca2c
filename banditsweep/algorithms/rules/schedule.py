"""The paper's noise schedule (its Eq. 6), and the two that it is compared with."""

import math
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import model_validator

from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.models.means import Pulls
from banditsweep.algorithms.policy import Game
from banditsweep.settings import Settings, setting


def noise_level(default: float, help: str, search: Any = None) -> Any:
    return setting(default, help, ge=0, search=search)


# A grid over all three would be mostly clones, since a bound that does not bind changes nothing. So the
# default searches move the bounds out of the way and spend their points on ζ.
ALPHA, BETA, ZETA = "Smallest σ", "Largest σ; no effect above ζ / ln 2", "Scale of σ = ζ / ln(pulls + 1)"


class NoiseSettings(Settings):
    alpha: float
    beta: float
    zeta: float
    schedule: Literal["adaptive", "fixed", "decaying"] = setting(
        "adaptive", "σ follows the arm's pulls, stays at β, or follows the round in place of the pulls"
    )
    count: Literal["identity", "position"] = setting(
        "identity", "Count pulls by class or item, or by place in the round's list as the authors' code does"
    )

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        if self.alpha > self.beta and self.schedule != "fixed":
            raise ValueError(f"alpha must not exceed beta, got alpha = {self.alpha} and beta = {self.beta}")
        return self

    def used(self) -> dict[str, Any]:
        unused = ("alpha", "zeta") if self.schedule == "fixed" else ()
        return {name: value for name, value in super().used().items() if name not in unused}

    @classmethod
    def search_under(cls, known: Mapping[str, Any]) -> dict[str, Any]:
        spaces = super().search_under(known)
        idle: tuple[str, ...] = ()
        if known.get("schedule") == "fixed":
            spaces["beta"], idle = spaces["zeta"], ("alpha", "zeta")  # β is then the scale of σ
        elif "alpha" in known and known["alpha"] == known.get("beta"):
            idle = ("zeta",)
        return {name: space for name, space in spaces.items() if name not in idle}


class Schedule(Part):
    """σ = max(α, min(ζ / ln(t + 1), β)), where t is an arm's pulls or the round. With α = β it is fixed."""

    alpha: float
    beta: float
    zeta: float
    follows_pulls: bool

    def __init__(
        self, pulls: Pulls, alpha: float, beta: float, zeta: float = 0, follows_pulls: bool = True
    ) -> None:
        self.pulls, self.alpha, self.beta, self.zeta = pulls, alpha, beta, zeta
        self.follows_pulls = follows_pulls

    @classmethod
    def of(cls, settings: NoiseSettings, game: Game) -> Self:
        alpha = settings.beta if settings.schedule == "fixed" else settings.alpha
        pulls = Pulls(game.shape, settings.count)
        return cls(pulls, alpha, settings.beta, settings.zeta, settings.schedule == "adaptive")

    @compiled
    def sigma(self, pulls: int, round: int) -> float:
        t = pulls if self.follows_pulls else round
        return max(self.alpha, min(self.zeta / math.log(t + 1), self.beta)) if t else self.beta
