"""Takes the diagnostics that `record` asks for."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from banditsweep.algorithms.models.network.replay import grown
from banditsweep.algorithms.policy import Policy
from banditsweep.errors import InputError
from banditsweep.outcome import Recording
from banditsweep.seeding import generator

EXACT_PARAMETERS = 8192  # more than this are recorded as a sketch of this size
MOST_SNAPSHOTS = 5000


def recorded_numbers(record: dict[str, int], rounds: int) -> int:
    """At most. Raises `InputError` past the limit."""
    if rounds // record.get("parameters", rounds) > MOST_SNAPSHOTS:
        raise InputError(
            f"record.parameters = {record['parameters']} takes more than {MOST_SNAPSHOTS:,} snapshots in "
            f"{rounds:,} rounds. Use {-(-rounds // MOST_SNAPSHOTS):,} or more."
        )
    return sum(
        rounds // every * (EXACT_PARAMETERS if name == "parameters" else 1) for name, every in record.items()
    )


class Recorder:
    due: int  # the next round after which to call `take`

    def __init__(self, record: dict[str, int], rounds: int) -> None:
        self._record, self._rounds = record, rounds
        self.recordings: dict[str, Recording] = {}
        self._wait(0)

    def go_on(self, earlier: dict[str, Recording], round: int) -> None:
        """From the recordings of the same trial up to `round`."""
        for name, recording in earlier.items():
            table = grown(recording.values, self._rounds // recording.every)
            self.recordings[name] = replace(recording, values=table)
        self._wait(round)

    def _wait(self, round: int) -> None:
        self.due = min(
            (round - round % every + every for every in self._record.values()), default=self._rounds + 1
        )

    @np.errstate(all="ignore")  # the trial may be about to diverge
    def take(self, policy: Policy, round: int) -> None:
        periods = {name: every for name, every in self._record.items() if round % every == 0}
        named = policy.diagnostics() if list(periods) != ["parameters"] or not policy.is_compiled else {}
        for name, every in periods.items():
            values = (
                policy.parameters()
                if name == "parameters" and name not in named
                else np.array([named.get(name, np.nan)])
            )
            if name not in self.recordings:
                table = np.empty((self._rounds // every, min(len(values), EXACT_PARAMETERS)), np.float32)
                self.recordings[name] = Recording(every, table, sketched=len(values) > EXACT_PARAMETERS)
            self.recordings[name].values[round // every - 1] = (
                sketch(values) if len(values) > EXACT_PARAMETERS else values
            )
        self._wait(round)


def sketch(vector: np.ndarray) -> np.ndarray:
    """A count sketch: the same linear map for every trial, which keeps squared distances in expectation."""
    buckets, signs = _hashes(len(vector))
    return np.bincount(buckets, signs * vector, EXACT_PARAMETERS)


@lru_cache(maxsize=1)
def _hashes(length: int) -> tuple[np.ndarray, np.ndarray]:
    rng = generator(0, "parameter sketch")
    return rng.permutation(length) % EXACT_PARAMETERS, rng.choice(np.array([-1, 1], np.float32), length)
