"""`trials.parquet` and `tuning.parquet`: the finished trials of the current sweep, labelled."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from banditsweep.results.analysis.snapshot import Search, Snapshot, Variant
from banditsweep.results.store import Folder, layout
from banditsweep.results.tables.columns import SettingColumns

_STORED = [
    *("status", "error", "regret", "reward", "seconds", "select_seconds", "update_seconds", "gradient_steps"),
    *("compiled", "stack_size", "diverged", "host", "hardware", "finished_at"),
]
_COMMON = [
    *((name, pa.string()) for name in ("trial_id", "experiment", "dataset", "algorithm")),
    *((name, pa.int64()) for name in ("arms", "seed", "rounds")),
    *((name, layout.SCALARS.field(name).type) for name in _STORED),
    *((name, pa.string()) for name in ("problem", "variant")),
]
_REPORTED = [("solo", pa.bool_()), ("study", pa.string())]
_SEARCHED = [("study", pa.string()), ("point", pa.int64()), ("winner", pa.bool_())]

# A variant or a search's point: what it belongs to, its settings, its other columns, and its trials' ids.
_Group = tuple[Variant | Search, dict[str, Any], dict[str, Any], list[str]]


def trials_table(snapshot: Snapshot) -> pa.Table:
    groups: list[_Group] = []
    for variant in snapshot.variants:
        own = {name: variant.spec.get(name) for name in ("rounds", "solo", "study", "error")}
        groups.append((variant, variant.spec["settings"], own, variant.spec["trial_ids"]))
    return _table(snapshot, groups, _REPORTED)


def tuning_table(snapshot: Snapshot) -> pa.Table:
    groups: list[_Group] = []
    for search in snapshot.searches:
        study = search.spec
        seen: set[tuple[str, ...]] = set()
        won = None if study["winner"] is None else study["points"][study["winner"]]["trial_ids"]
        for number, point in enumerate(study["points"]):
            ids = point["trial_ids"]
            if tuple(ids) not in seen:  # a sampler may ask twice for one point
                seen.add(tuple(ids))
                own = {"rounds": point["rounds"], "study": study["name"], "point": number}
                own["winner"] = ids == won
                groups.append((search, study["settings"] | point["settings"], own, ids))
    return _table(snapshot, groups, _SEARCHED)


def write_tables(folder: Folder) -> None:
    """Rebuild both files from `sweep.json` and the store."""
    snapshot = Snapshot(folder)
    for name, table in (("trials", trials_table(snapshot)), ("tuning", tuning_table(snapshot))):
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(sink, table.schema) as parquet:
            if len(table):
                parquet.write_table(table)
        folder.write(f"{name}.parquet", sink.getvalue().to_pybytes())


def _table(snapshot: Snapshot, groups: list[_Group], own: list[tuple[str, pa.DataType]]) -> pa.Table:
    """A row for each finished seed of each group, with what the store has on it."""
    algorithm, dataset = _setting_columns(snapshot)
    schema = pa.schema([*_COMMON, *own, *algorithm.fields, *dataset.fields])
    shared, sizes = [], []  # for each group
    seeds: list[int] = []
    rows: list[int | None] = []  # of the store
    for owner, settings, columns, ids in groups:
        shared.append(
            {"experiment": owner.experiment, "dataset": owner.dataset, "algorithm": owner.algorithm}
            | {"problem": owner.problem, "variant": owner.label, "arms": owner.spec["arms"], **columns}
            | algorithm.row(settings)
            | dataset.row(owner.spec["dataset_settings"])
        )
        if columns.get(
            "error"
        ):  # its search failed, so it has no trials, but each seed gets a row that says so
            finished = dict.fromkeys(owner.spec["seeds"])
        else:
            pairs = zip(owner.spec["seeds"], map(snapshot.rows.get, ids), strict=False)
            finished = {seed: row for seed, row in pairs if row is not None}
        sizes.append(len(finished))
        seeds += finished
        rows += finished.values()
    if not rows:
        return pa.Table.from_batches([], schema)
    stored = snapshot.index.select(["trial_id", *_STORED]).take(pa.array(rows, pa.int64()))
    found = dict(zip(stored.column_names, stored.columns, strict=True), seed=seeds)
    planned = pa.schema(field for field in schema if field.name == "error" or field.name not in found)
    labels = pa.Table.from_pylist(shared, planned).take(np.repeat(np.arange(len(sizes)), sizes))
    found |= zip(labels.column_names, labels.columns, strict=True)
    found |= {
        "status": stored["status"].fill_null("failed"),
        "error": pc.coalesce(stored["error"], labels["error"]),
    }
    return pa.table(found, schema=schema)


def _setting_columns(snapshot: Snapshot) -> tuple[SettingColumns, SettingColumns]:
    """The algorithms' and the data sets'. They cover the whole sweep, so both tables name a setting alike."""
    studies = snapshot.manifest["studies"]
    specs: list[Any] = [*snapshot.manifest["variants"], *studies]
    points = [point for study in studies for point in study["points"]]
    taken = {name for name, _ in _COMMON + _REPORTED + _SEARCHED}
    dataset = SettingColumns((spec["dataset_settings"] for spec in specs), "dataset_", taken)
    return SettingColumns((spec["settings"] for spec in specs + points), "", taken), dataset
