"""Per-round data, streamed from the store a row group at a time and reduced as it passes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from banditsweep.outcome import Recording
from banditsweep.results.analysis.snapshot import Entry, Snapshot
from banditsweep.results.analysis.statistics import Moments
from banditsweep.results.store.folder import recordings
from banditsweep.results.store.layout import PARAMETERS

POINTS = 200  # on a drawn curve


def stream(
    snapshot: Snapshot, entries: Sequence[Entry], columns: Sequence[str]
) -> Iterator[tuple[Entry, int, list[pa.ListScalar]]]:
    """Each finished seed of each entry, with its cells of `columns`, in the order of the store."""
    ids = snapshot.column("trial_id")
    users = defaultdict(list)
    for entry in entries:
        for seed, row in entry.done.items():
            users[ids[row]].append((entry, seed))
    for table in snapshot.folder.curves(snapshot.index, users, columns) if users else ():
        for row, trial_id in enumerate(table["trial_id"].to_pylist()):
            cells = [table[name][row] for name in columns]
            for entry, seed in users[trial_id]:
                yield entry, seed, cells


def regrets_at(snapshot: Snapshot, entries: Sequence[Entry], at: int | None) -> list[dict[int, float]]:
    """Each entry's cumulative regret by seed. The last round needs no curves."""
    totals = {entry: snapshot.by_seed(entry, "regret") for entry in entries}
    earlier = [entry for entry in entries if at is not None and at < entry.rounds]
    for entry, seed, (regrets,) in stream(snapshot, earlier, ["regrets"]):
        totals[entry][seed] = float(regrets.values.to_numpy()[:at].sum(dtype=np.float64))
    return [totals[entry] for entry in entries]


@dataclass(frozen=True, slots=True)
class Band:
    """A mean over seeds by round."""

    rounds: np.ndarray
    moments: Moments


@cache
def checkpoints(rounds: int, points: int) -> np.ndarray:
    """0, then at most `points` evenly spread rounds, of which the last is `rounds`."""
    return np.unique(np.linspace(0, rounds, points + 1).round().astype(np.int32))


def _windows(entry: Entry) -> np.ndarray:
    """The edges of the windows that a rate is averaged over. 1,500 choices give it an sd near 1%."""
    return checkpoints(entry.rounds, min(max(entry.rounds * len(entry.spec["seeds"]) // 1500, 10), 100))


def _window_sums(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, edges[:-1], dtype=np.float64)


class Series:
    """The curves that figures draw, each computed once."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._curves: dict[Entry, dict[str, Band]] = {}

    def curves(self, entries: Sequence[Entry]) -> dict[Entry, dict[str, Band]]:
        """Cumulative `regret`; and `optimal` and `reward`, over the window that ends at each round."""
        new: dict[Entry, dict[str, Band]] = {}
        for entry in entries:
            if entry.done and entry not in self._curves:
                fine, coarse = checkpoints(entry.rounds, POINTS), _windows(entry)[1:]
                at = {"regret": fine, "optimal": coarse, "reward": coarse}
                new[entry] = {name: Band(rounds, Moments(len(rounds))) for name, rounds in at.items()}
        for entry, _, cells in stream(self._snapshot, list(new), ["regrets", "rewards"]):
            regrets, rewards = (cell.values.to_numpy() for cell in cells)
            fine, coarse = checkpoints(entry.rounds, POINTS), _windows(entry)
            bands = new[entry]
            bands["regret"].moments.add(np.append(0.0, _window_sums(regrets, fine).cumsum()))
            bands["optimal"].moments.add(_window_sums(regrets == 0, coarse) / np.diff(coarse))
            bands["reward"].moments.add(_window_sums(rewards, coarse) / np.diff(coarse))
        self._curves |= new
        return {entry: self._curves[entry] for entry in entries if entry.done}

    def diagnostic(self, entries: Sequence[Entry], name: str) -> dict[Entry, Band]:
        """One recorded number. A seed that lacks a snapshot leaves a gap there."""
        bands: dict[Entry, Band] = {}
        for entry, recording in self._recorded(entries, name):
            _add(bands, entry, recording, recording.values[:, 0])
        return _in_order(bands, entries)

    def distances(self, entries: Sequence[Entry]) -> tuple[dict[Entry, Band], bool]:
        """How far each seed's parameters are from the mean of the last ones; and if any is a sketch."""
        centres: dict[Entry, Moments] = {}
        sketched = False
        for entry, recording in self._recorded(entries, PARAMETERS):
            centres.setdefault(entry, Moments(recording.values.shape[1])).add(recording.values[-1])
            sketched |= recording.sketched
        bands: dict[Entry, Band] = {}
        for entry, recording in self._recorded(entries, PARAMETERS):
            _add(bands, entry, recording, np.linalg.norm(recording.values - centres[entry].mean, axis=1))
        return _in_order(bands, entries), sketched

    def _recorded(self, entries: Sequence[Entry], name: str) -> Iterator[tuple[Entry, Recording]]:
        for entry, _, (cell,) in stream(self._snapshot, entries, ["recordings"]):
            if (kept := recordings(cell).get(name)) and len(kept.values):
                yield entry, kept


def _add(bands: dict[Entry, Band], entry: Entry, recording: Recording, values: np.ndarray) -> None:
    kept = checkpoints(len(values), 3 * POINTS)[1:]
    bands.setdefault(entry, Band(kept * recording.every, Moments(len(kept)))).moments.add(values[kept - 1])


def _in_order(bands: dict[Entry, Band], entries: Sequence[Entry]) -> dict[Entry, Band]:
    return {entry: bands[entry] for entry in entries if entry in bands}
