"""The conditions of a real deployment, as settings of every data set. `conditioned.py` applies them."""

from typing import Any, Literal

from banditsweep.settings import Settings, setting

MAX_REWARD = 1e30  # rewards are float32
MOST_ROUNDS = 10**9
NOISE_HELP = "Standard deviation of the Gaussian noise on a reward"
# Each has no effect while that other setting has that value.
QUALIFIERS = {"delay_draw": ("delay", 0), "drift_every": ("drift", "none")}


def _condition(default: Any, help: str, **limits: Any) -> Any:
    return setting(default, help, neutral=default, **limits)


class Conditions(Settings):
    """Every data set takes these: late, noisy and drifting rewards, and arms that come and go."""

    delay: int = _condition(
        0, "The reward of round t arrives after the choice of round t + delay", ge=0, le=MOST_ROUNDS
    )
    delay_draw: Literal["fixed", "uniform", "geometric"] = _condition(
        "fixed", "Or each round draws its delay with that mean: from 0 to twice it, or with a long tail"
    )
    batch: int = _condition(
        1, "Rewards are held back, and arrive together after every batch-th round", ge=1, le=MOST_ROUNDS
    )
    choose: int = _condition(1, "Arms played in a round. Regret is against the best so many", ge=1)
    available: float = _condition(
        1.0, "The chance that an arm is on offer in a round. Regret is against the best on offer", gt=0, le=1
    )
    flip: float = _condition(0.0, "The chance that a reward of 0 or 1 is seen as the other", ge=0, le=1)
    reward_noise: float = _condition(0.0, NOISE_HELP, ge=0, le=MAX_REWARD)
    drift: Literal["none", "abrupt", "gradual"] = _condition(
        "none", "The arms trade what they pay: at the end of each period, or little by little through it"
    )
    drift_every: int = _condition(2000, "Rounds in such a period", ge=1, le=MOST_ROUNDS)
    shuffle: bool = _condition(True, "If false, a table's rows come in their order")

    @property
    def wait(self) -> int:
        """Rounds from the first choice to its reward, or about so many where delays are drawn."""
        return self.delay + self.batch - 1

    @property
    def period(self) -> int:
        """Of any drift."""
        return self.drift_every * (self.drift != "none")

    def used(self) -> dict[str, Any]:
        idle = [name for name, (other, off) in QUALIFIERS.items() if getattr(self, other) == off]
        return {name: value for name, value in super().used().items() if name not in idle}
