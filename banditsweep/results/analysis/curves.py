"""A row for each round of each trial, made only for the trials and columns that are asked for."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from banditsweep.errors import InputError
from banditsweep.results import wording
from banditsweep.results.analysis.snapshot import Snapshot, Variant
from banditsweep.results.store.folder import recordings
from banditsweep.results.store.layout import PARAMETERS
from banditsweep.results.tables.columns import free_name

MOST_ROWS = 50_000_000  # in a DataFrame: about 2.5 GB
_PLAYED = {
    "arm": ("arms", pa.int32()),
    "reward": ("rewards", pa.float32()),
    "regret": ("regrets", pa.float32()),
    "cumulative_regret": ("regrets", pa.float64()),
}
_SEVERAL = {"chosen": ("arms", pa.list_(pa.int32())), "chosen_rewards": ("rewards", pa.list_(pa.float32()))}


class Curves:
    """Trials are named by their row of the store's index. Asking in that order reads each row group once."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        specs: list[Any] = [*snapshot.manifest["variants"], *snapshot.manifest["studies"]]
        self._played = _PLAYED | (_SEVERAL if any(spec["choose"] > 1 for spec in specs) else {})
        taken = {"trial_id", "round", *self._played}
        names = dict.fromkeys(name for spec in snapshot.manifest["variants"] for name in spec["record"])
        self._recorded = {free_name(name, "recorded_", taken): name for name in names}
        self.types = {column: kind for column, (_, kind) in self._played.items()} | {
            column: pa.list_(pa.float32()) if name == PARAMETERS else pa.float32()
            for column, name in self._recorded.items()
        }
        self._group = lru_cache(maxsize=8)(self._read_group)
        self._whole = lru_cache(maxsize=2 * len(self.types))(self._read_whole)

    def values(self, column: str, rows: np.ndarray, rounds: np.ndarray) -> pa.Array:
        """One column at these pairs of a trial and a round. A recording is null between its snapshots."""
        edges = [0, *(np.flatnonzero(rows[1:] != rows[:-1]) + 1), len(rows)] if len(rows) else []
        parts = []
        for start, end in pairwise(edges):
            whole, every = self._whole(column, int(rows[start]))
            if whole is None:
                parts.append(pa.nulls(end - start, self.types[column]))
            else:
                at = rounds[start:end]
                parts.append(
                    whole.take(pa.array(at // every - 1, mask=at % every != 0 if every > 1 else None))
                )
        return pa.concat_arrays(parts or [pa.nulls(0, self.types[column])])

    def _read_whole(self, column: str, row: int) -> tuple[pa.Array | None, int]:
        """All of a trial's values, and the rounds between them."""
        source = self._played[column][0] if column in self._played else "recordings"
        file, group, place = (self._snapshot.column(name)[row] for name in ("file", "row_group", "row"))
        cell = self._group(file, group, source)[place]
        if column == "cumulative_regret":
            return pa.array(cell.values.to_numpy().cumsum(dtype=np.float64)), 1
        if column in self._played:
            return _by_round(column, cell.values, len(cell) // self._snapshot.column("rounds")[row]), 1
        if (kept := recordings(cell).get(self._recorded[column])) is None:
            return None, 1
        flat = pa.array(kept.values.ravel())
        if self._recorded[column] != PARAMETERS:
            return flat, kept.every
        return _lists(flat, kept.values.shape[1]), kept.every

    def _read_group(self, file: str, group: int, source: str) -> pa.ChunkedArray:
        with self._snapshot.folder.reading(file) as parquet:
            return parquet.read_row_group(group, [source], use_threads=False)[source]


def _by_round(column: str, flat: pa.Array, choose: int) -> pa.Array:
    """Where a round plays several arms, `arm` is the first and `reward` their sum."""
    if column in _SEVERAL:
        return _lists(flat, choose)
    if choose == 1:
        return flat
    rounds = flat.to_numpy().reshape(-1, choose)
    return pa.array(rounds[:, 0] if column == "arm" else rounds.sum(axis=1))


def _lists(flat: pa.Array, width: int) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(0, len(flat) + 1, width, dtype=np.int32), flat)


def current_trials(snapshot: Snapshot) -> list[int]:
    """The trials of the current sweep that have curves, its searches included."""
    manifest, status = snapshot.manifest, snapshot.column("status")
    lists = [spec["trial_ids"] for spec in manifest["variants"]]
    lists += [point["trial_ids"] for study in manifest["studies"] for point in study["points"]]
    rows = {snapshot.rows.get(trial_id) for ids in lists for trial_id in ids}
    return sorted(row for row in rows if row is not None and status[row] == "ok")


def chosen_trials(
    snapshot: Snapshot,
    variants: Iterable[Variant] | None,
    trial_id: str | Iterable[str] | None,
    seed: int | Iterable[int] | None,
) -> list[int]:
    """The trials of `variants`, or of the whole sweep, that have these ids and seeds."""
    current = set(current_trials(snapshot))
    rows = current if variants is None else {row for variant in variants for row in variant.done.values()}
    if trial_id is not None:
        ids = [trial_id] if isinstance(trial_id, str) else list(trial_id)
        if unknown := [repr(each) for each in ids if snapshot.rows.get(each) not in current]:
            raise InputError(
                f"curves: no trial of this sweep has finished with the id {wording.listing(unknown, 3)}. "
                "Take ids from `trials` or `tuning` where status is 'ok'."
            )
        rows = rows & {snapshot.rows[each] for each in ids}
    if seed is not None:
        seeds = set(seed) if isinstance(seed, Iterable) else {seed}
        stored = snapshot.column("seed")
        if absent := seeds - {stored[row] for row in rows}:
            raise InputError(
                f"curves: no chosen trial finished with seed {wording.listing(sorted(map(repr, absent)))}. "
                "Take seeds from `trials` where status is 'ok'."
            )
        rows = {row for row in rows if stored[row] in seeds}
    return sorted(rows)


def curves_frame(snapshot: Snapshot, rows: Sequence[int], every: int) -> pd.DataFrame:
    if not isinstance(every, Integral) or every < 1:
        raise InputError(f"curves: every must be a whole number from 1, not {every!r}.")
    lengths = [snapshot.column("rounds")[row] for row in rows]
    if (size := sum(-(-length // every) for length in lengths)) > MOST_ROWS:
        raise InputError(
            f"curves: that is {size:,} rows, and a DataFrame may have {MOST_ROWS:,}. Choose trials with the "
            "filters, thin them with every=100, or aggregate with .sql()."
        )
    kept = [np.append(np.arange(every, length, every), length) for length in lengths]
    trials = np.repeat(np.array(rows, np.int64), [len(rounds) for rounds in kept])
    rounds = np.concatenate([np.empty(0, np.int64), *kept])
    curves = Curves(snapshot)
    columns = {"trial_id": snapshot.index["trial_id"].take(trials), "round": rounds}
    return pa.table(
        columns | {name: curves.values(name, trials, rounds) for name in curves.types}
    ).to_pandas()
