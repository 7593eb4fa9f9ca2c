"""The paper's noise schedule (its Eq. 6), and the two that it is compared with."""

import math
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import model_validator

from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.policy import Policy
from banditsweep.settings import Settings, setting


def noise_level(default: float, help: str, search: Any = None) -> Any:
    return setting(default, help, ge=0, varies=True, search=search)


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


def noise_scale(policy: Policy, pulls: Array) -> Array:
    """σ = max(α, min(ζ / ln(t + 1), β)) for each entry of `pulls`, which is [trials, any]."""
    xp, settings = policy.xp, policy.settings
    if settings.schedule == "fixed":
        return settings.beta + 0 * pulls
    if settings.schedule == "adaptive":
        sigma = settings.zeta / xp.log(pulls + 1)
    else:
        sigma = settings.zeta / math.log(policy.round + 1) + 0 * pulls
    return xp.maximum(
        xp.fmin(sigma, settings.beta), settings.alpha
    )  # fmin: with ζ = 0, an unpulled arm is 0 / 0
