"""Per-round data, streamed from the store a row group at a time and reduced as it passes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from banditsweep.measure import REGRET, Measure
from banditsweep.outcome import Recording
from banditsweep.results.analysis.snapshot import Snapshot, Variant
from banditsweep.results.analysis.statistics import Moments
from banditsweep.results.store.folder import recordings
from banditsweep.results.store.layout import PARAMETERS

POINTS = 200  # on a drawn curve


def stream(
    snapshot: Snapshot, variants: Sequence[Variant], columns: Sequence[str]
) -> Iterator[tuple[Variant, int, list[pa.ListScalar]]]:
    """Each finished seed of each variant, with its cells of `columns`, in the order of the store."""
    ids = snapshot.column("trial_id")
    users = defaultdict(list)
    for variant in variants:
        for seed, row in variant.done.items():
            users[ids[row]].append((variant, seed))
    for table in snapshot.folder.curves(snapshot.index, users, columns) if users else ():
        for row, trial_id in enumerate(table["trial_id"].to_pylist()):
            cells = [table[name][row] for name in columns]
            for variant, seed in users[trial_id]:
                yield variant, seed, cells


def values_at(
    snapshot: Snapshot, variants: Sequence[Variant], at: int | None, measure: Measure = REGRET
) -> list[dict[int, float]]:
    """Each variant's measure by seed. Cumulative regret at the last round needs no curves."""
    totals = {variant: snapshot.by_seed(variant, "regret") for variant in variants}
    others = [variant for variant in variants if measure != REGRET or (at or variant.rounds) < variant.rounds]
    for variant, seed, (cell,) in stream(
        snapshot, others, ["regrets" if measure.is_regret else "recordings"]
    ):
        regrets, recorded = (
            (cell.values.to_numpy(), {}) if measure.is_regret else (np.empty(0), recordings(cell))
        )
        totals[variant][seed] = measure.of(regrets, recorded, at or variant.rounds)
    return [totals[variant] for variant in variants]


class Band(Moments):
    """A mean over seeds at each of `rounds`."""

    def __init__(self, rounds: np.ndarray) -> None:
        super().__init__(len(rounds))
        self.rounds = rounds


@cache
def checkpoints(rounds: int, points: int) -> np.ndarray:
    """0, then at most `points` evenly spread rounds, of which the last is `rounds`."""
    return np.unique(np.linspace(0, rounds, points + 1).round().astype(np.int32))


def _windows(variant: Variant) -> np.ndarray:
    """The edges of the windows that a rate is averaged over. 1,500 choices give it an sd near 1%."""
    return checkpoints(variant.rounds, min(max(variant.rounds * len(variant.spec["seeds"]) // 1500, 10), 100))


def _window_sums(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, edges[:-1], dtype=np.float64)


def played(snapshot: Snapshot, variants: Sequence[Variant]) -> dict[Variant, dict[str, Band]]:
    """Cumulative `regret`; and `optimal` and `reward`, over the window that ends at each round."""
    found = {}
    for variant in variants:
        fine, coarse = checkpoints(variant.rounds, POINTS), _windows(variant)[1:]
        found[variant] = {"regret": Band(fine), "optimal": Band(coarse), "reward": Band(coarse)}
    for variant, _, cells in stream(snapshot, variants, ["regrets", "rewards"]):
        regrets, rewards = (cell.values.to_numpy() for cell in cells)
        own, coarse = found[variant], _windows(variant)
        own["regret"].add(np.append(0.0, _window_sums(regrets, own["regret"].rounds).cumsum()))
        own["optimal"].add(_window_sums(regrets == 0, coarse) / np.diff(coarse))
        own["reward"].add(_window_sums(rewards, coarse * (len(rewards) // len(regrets))) / np.diff(coarse))
    return found


def diagnostic(snapshot: Snapshot, variants: Sequence[Variant], name: str) -> dict[Variant, Band]:
    """One recorded number. A seed that lacks a snapshot leaves a gap there."""
    bands: dict[Variant, Band] = {}
    for variant, recording in _recorded(snapshot, variants, name):
        _add(bands, variant, recording, recording.values[:, 0])
    return _in_order(bands, variants)


def distances(snapshot: Snapshot, variants: Sequence[Variant]) -> tuple[dict[Variant, Band], bool]:
    """How far each seed's parameters are from the mean of the last ones; and if any is a sketch."""
    centres: dict[Variant, Moments] = {}
    sketched = False
    for variant, recording in _recorded(snapshot, variants, PARAMETERS):
        centres.setdefault(variant, Moments(recording.values.shape[1])).add(recording.values[-1])
        sketched |= recording.sketched
    bands: dict[Variant, Band] = {}
    for variant, recording in _recorded(snapshot, variants, PARAMETERS):
        _add(bands, variant, recording, np.linalg.norm(recording.values - centres[variant].mean, axis=1))
    return _in_order(bands, variants), sketched


def _recorded(
    snapshot: Snapshot, variants: Sequence[Variant], name: str
) -> Iterator[tuple[Variant, Recording]]:
    for variant, _, (cell,) in stream(snapshot, variants, ["recordings"]):
        if (kept := recordings(cell).get(name)) and len(kept.values):
            yield variant, kept


def _add(bands: dict[Variant, Band], variant: Variant, recording: Recording, values: np.ndarray) -> None:
    kept = checkpoints(len(values), 3 * POINTS)[1:]
    bands.setdefault(variant, Band(kept * recording.every)).add(values[kept - 1])


def _in_order(bands: dict[Variant, Band], variants: Sequence[Variant]) -> dict[Variant, Band]:
    return {variant: bands[variant] for variant in variants if variant in bands}
