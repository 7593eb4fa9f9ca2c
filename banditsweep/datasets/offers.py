"""Which arms are on offer in each round."""

from functools import lru_cache

import numpy as np

from banditsweep.seeding import generator


class Offers:
    """Each arm with the same `chance`, given that at least `least` are. It takes blocks in turn."""

    def __init__(self, chance: float, least: int, seed: int) -> None:
        self._chance, self._least = chance, least
        self._first, self._again = generator(seed, "offers"), generator(seed, "offers again")
        self._spare = np.zeros((0, 0), bool)

    def __call__(self, shape: tuple[int, ...], among: np.ndarray | None) -> np.ndarray:
        """[rounds, arms]. Each round of `among` has at least `least` arms."""
        offered = self._first.random(shape, np.float32) < self._chance
        if among is not None:
            offered &= among
        if len(short := np.flatnonzero(counted(offered) < self._least)):
            offered[short] = self._spares(len(short), shape) if among is None else self._enough(among[short])
        return offered

    def _spares(self, count: int, shape: tuple[int, ...]) -> np.ndarray:
        """A whole block's worth costs little more than one."""
        if len(self._spare) < count:
            self._spare = self._enough(np.ones(shape, bool))
        taken, self._spare = self._spare[:count], self._spare[count:]
        return taken

    def _enough(self, among: np.ndarray) -> np.ndarray:
        """As if drawn again until there are enough, which could take for ever: first how many, then which."""
        drawn, sizes = self._again.random((len(among), among.shape[1] + 1)), counted(among)
        counts = np.empty(len(among), int)
        for size in set(sizes.tolist()):
            rows = sizes == size
            counts[rows] = _law(size, self._chance, self._least).searchsorted(drawn[rows, 0], "right")
        keys = drawn[:, 1:] + ~among
        return keys <= np.sort(keys)[np.arange(len(keys)), counts + self._least - 1, None]


def counted(offered: np.ndarray) -> np.ndarray:
    """In each round. A product is many times as fast as numpy's sum along a short axis."""
    return (offered.astype(np.float32) @ np.ones(offered.shape[1], np.float32)).astype(int)


@lru_cache(maxsize=1024)
def _law(arms: int, chance: float, least: int) -> np.ndarray:
    """The binomial's cumulative probabilities of `least` to `arms`, given at least `least`."""
    counts = np.arange(least, arms)
    logs = np.append(0, np.log((arms - counts) / (counts + 1) * chance / (1 - chance)).cumsum())
    law = np.exp(logs - logs.max()).cumsum()
    return law / law[-1]
