"""The user's rewards in the units that the built-in algorithms' defaults are made for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from banditsweep.datasets.scaling import tame_range

RESCALE_HELP = "Algorithms learn from rewards rescaled to about unit size; a plain class never does"
TAIL = 0.1  # of the rewards on either side of the median; the spread leaves these out
MOST_SPREADS = 20  # in the whole range, so that a rare, large reward stays within a network's reach
MOST_CODED = 0.2  # of the rows
JACKPOTS = 10  # rows in which a wild reward must recur to be real; from fewer, nothing could learn of it


@dataclass(frozen=True)
class RewardScale:
    """Each number moves with the rewards, so what an algorithm learns from is the same in any units."""

    low: float
    high: float
    centre: float
    spread: float
    is_stretched: bool  # the spread is set by a few rewards far from the rest
    clips: bool  # some rewards lie outside low to high, and are taken for mistakes

    @classmethod
    def of(cls, rewards: np.ndarray, *, may_clip: bool) -> Self:
        """Fitted to [rounds, arms], with all arms pooled, so that it says nothing of which is better."""
        low, high = _believable(rewards) if may_clip else (rewards.min(), rewards.max())
        tame, is_stretched = rewards.clip(low, high).ravel(), False
        centre, spread = low, (high - low) or 1.0  # two values become 0 and 1
        if ((tame != low) & (tame != high)).any():
            centre = np.median(tame)
            sides = (tame[tame > centre] - centre, centre - tame[tame < centre])
            reach = sum(np.quantile(side, 1 - TAIL) for side in sides if len(side))
            spread = max(reach, (high - low) / MOST_SPREADS)
            is_stretched = bool(spread > 10 * reach)
        clips = bool(rewards.min() < low or rewards.max() > high)
        return cls(float(low), float(high), float(centre), float(spread), is_stretched, clips)

    def centred(self, rewards: np.ndarray) -> np.ndarray:
        return ((rewards.clip(self.low, self.high) if self.clips else rewards) - self.centre) / self.spread

    def bounded(self, rewards: np.ndarray) -> np.ndarray:
        """Within 0 to 1, for the logistic loss."""
        return (rewards.clip(self.low, self.high) - self.low) / ((self.high - self.low) or 1.0)

    def describe(self) -> list[str]:
        if (self.centre, self.spread, self.clips) == (0, 1, False):
            return []
        shift = f"{'−' if self.centre >= 0 else '+'} {abs(self.centre):.6g}"
        held = f", with wild values held to between {self.low:.6g} and {self.high:.6g}" * self.clips
        stretched = (
            f"Rewards run from {self.low:.6g} to {self.high:.6g}, far beyond their usual range, so "
            "algorithms will hardly see the usual differences. If the extremes are codes, remove them."
        )
        return [
            f"Algorithms other than plain classes learn from (reward {shift}) / {self.spread:.6g}{held}. "
            "Results are in your units."
        ] + [stretched] * self.is_stretched


def _believable(rewards: np.ndarray) -> tuple[float, float]:
    """The range of a table's rewards, without what looks like a slip or a code such as 99999."""
    low, high = tame_range(rewards, MOST_CODED)
    rewards = rewards[((rewards >= low) & (rewards <= high)).any(axis=1)]  # wild for every arm: a code
    low, high = tame_range(rewards)
    wild_rows = np.count_nonzero(((rewards < low) | (rewards > high)).any(axis=1))
    return (rewards.min(), rewards.max()) if wild_rows >= max(JACKPOTS, len(rewards) / 1000) else (low, high)
