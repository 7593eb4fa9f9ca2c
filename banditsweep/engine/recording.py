"""Takes the diagnostics that `record` asks for."""

from functools import lru_cache

import numpy as np

from banditsweep.algorithms.algorithm import EXACT_PARAMETERS
from banditsweep.algorithms.policy import Policy
from banditsweep.outcome import Recording
from banditsweep.seeding import generator


class Recorder:
    def __init__(self, record: dict[str, int], rounds: int) -> None:
        self._record, self._rounds = record, rounds
        self._values: dict[str, np.ndarray] = {}  # [trials, snapshots, width]
        self._sketched = False
        self.due = min(record.values(), default=0)  # the next round after which to call `take`

    def take(self, policy: Policy) -> None:
        round = policy.round
        names = [name for name, every in self._record.items() if round % every == 0]
        named = policy.diagnostics() if names != ["parameters"] else {}
        for name in names:
            if name == "parameters" and name not in named:
                values = policy.xp.host(policy.parameters())
                self._sketched = values.shape[1] > EXACT_PARAMETERS
                values = sketch(values) if self._sketched else values
            else:
                values = (
                    policy.xp.host(named[name]).reshape(policy.trials, 1)
                    if name in named
                    else np.array([[np.nan]])
                )
            every = self._record[name]
            if name not in self._values:
                self._values[name] = np.empty(
                    (policy.trials, self._rounds // every, values.shape[1]), np.float32
                )
            self._values[name][:, round // every - 1] = values
        self.due = min(round - round % every + every for every in self._record.values())

    def of_trial(self, trial: int) -> dict[str, Recording]:
        return {
            name: Recording(self._record[name], values[trial], name == "parameters" and self._sketched)
            for name, values in self._values.items()
        }


def sketch(vectors: np.ndarray) -> np.ndarray:
    """A count sketch: the same linear map for every trial, which keeps squared distances in expectation."""
    buckets, signs = _hashes(vectors.shape[1])
    return np.stack([np.bincount(buckets, signs * vector, EXACT_PARAMETERS) for vector in vectors])


@lru_cache(maxsize=1)
def _hashes(length: int) -> tuple[np.ndarray, np.ndarray]:
    rng = generator(0, "parameter sketch")
    return rng.permutation(length) % EXACT_PARAMETERS, rng.choice(np.array([-1, 1], np.float32), length)
