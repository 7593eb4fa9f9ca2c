"""`trials.parquet` and `tuning.parquet`: the finished trials of the current sweep, labelled."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from banditsweep.results.analysis.snapshot import Entry, Search, Snapshot
from banditsweep.results.arrays import arrow_table
from banditsweep.results.store import Folder
from banditsweep.results.tables.columns import SettingColumns

_LABELS = [(name, pa.string()) for name in ("experiment", "dataset", "algorithm", "problem", "variant")]
_PLANNED = [*_LABELS, ("arms", pa.int64()), ("rounds", pa.int64())]
_REPORTED = [("solo", pa.bool_()), ("study", pa.string())]
_SEARCHED = [("study", pa.string()), ("point", pa.int64()), ("winner", pa.bool_())]
_PER_SEED = {"trial_id": pa.string(), "seed": pa.int64(), "status": pa.string(), "error": pa.string()}
_STORED = (
    *("regret", "reward", "select_seconds", "update_seconds", "gradient_steps", "stack_size"),
    *("diverged", "host", "hardware", "finished_at"),
)


class Tables:
    """Both tables, in which a setting has the same column."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        variants, studies = snapshot.manifest["variants"], snapshot.manifest["studies"]
        points = [point for study in studies for point in study["points"]]
        taken = {name for name, _ in _PLANNED + _REPORTED + _SEARCHED} | {*_PER_SEED, *_STORED}
        problems: list[Any] = [*variants, *studies]
        self._dataset = SettingColumns((spec["dataset_settings"] for spec in problems), "dataset_", taken)
        self._algorithm = SettingColumns((spec["settings"] for spec in problems + points), "", taken)

    @cached_property
    def trials(self) -> pa.Table:
        rows = []
        for entry in self._snapshot.entries:
            spec = entry.spec
            row = self._row(entry, spec["settings"]) | {
                key: spec.get(key) for key in ("rounds", "solo", "study")
            }
            if spec["error"]:
                seeds = spec["seeds"]
                row |= {"trial_id": [None] * len(seeds), "seed": seeds}
                row |= {"status": ["failed"] * len(seeds), "error": [spec["error"]] * len(seeds)}
            else:
                row |= self._finished(spec["trial_ids"], spec["seeds"])
            rows.append(row)
        return self._joined(rows, _REPORTED)

    @cached_property
    def tuning(self) -> pa.Table:
        rows = []
        for search in self._snapshot.searches:
            study = search.spec
            seen: set[tuple[str, ...]] = set()
            won = None if study["winner"] is None else study["points"][study["winner"]]["trial_ids"]
            for number, point in enumerate(study["points"]):
                ids = point["trial_ids"]
                if tuple(ids) not in seen:  # a sampler may ask twice for one point
                    seen.add(tuple(ids))
                    rows.append(
                        self._row(search, study["settings"] | point["settings"])
                        | {"rounds": point["rounds"], "study": study["name"], "point": number}
                        | {"winner": ids == won, **self._finished(ids, study["seeds"])}
                    )
        return self._joined(rows, _SEARCHED)

    def _row(self, item: Entry | Search, settings: dict[str, Any]) -> dict[str, Any]:
        return (
            {"experiment": item.experiment, "dataset": item.dataset, "algorithm": item.algorithm}
            | {"problem": item.problem, "variant": item.label, "arms": item.spec["arms"]}
            | self._algorithm.row(settings)
            | self._dataset.row(item.spec["dataset_settings"])
        )

    def _finished(self, ids: Sequence[str], seeds: Sequence[int]) -> dict[str, list[Any]]:
        stored = self._snapshot.rows
        kept = [i for i, trial_id in enumerate(ids) if trial_id in stored]
        found: dict[str, list[Any]] = {"trial_id": [ids[i] for i in kept], "seed": [seeds[i] for i in kept]}
        columns = {name: self._snapshot.column(name) for name in ("status", "error")}
        return found | {name: [column[stored[ids[i]]] for i in kept] for name, column in columns.items()}

    def _joined(self, rows: list[dict[str, Any]], own: Sequence[tuple[str, pa.DataType]]) -> pa.Table:
        """Each row stands for several seeds: spread it over them, and add what the store has on each."""
        settings = [*self._algorithm.fields, *self._dataset.fields]
        lists = [(name, pa.list_(kind)) for name, kind in _PER_SEED.items()]
        packed = arrow_table(rows, pa.schema([*lists, *_PLANNED, *own, *settings]))
        table = packed.drop_columns(list(_PER_SEED)).take(pc.list_parent_indices(packed["seed"]))
        for name in _PER_SEED:
            table = table.append_column(name, pc.list_flatten(packed[name]))
        index = self._snapshot.index
        stored = index.select(_STORED).take(pc.index_in(table["trial_id"], index["trial_id"]))
        for name in _STORED:
            table = table.append_column(name, stored[name])
        first = [
            "trial_id",
            "experiment",
            "dataset",
            "algorithm",
            "arms",
            "seed",
            "rounds",
            "status",
            "error",
        ]
        later = ["problem", "variant", *(name for name, _ in own), *(field.name for field in settings)]
        return table.select([*first, *_STORED, *later])


def write_tables(folder: Folder) -> None:
    """Rebuild both files from `sweep.json` and the store."""
    tables = Tables(Snapshot(folder))
    for name, table in (("trials", tables.trials), ("tuning", tables.tuning)):
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="zstd")
        folder.write(f"{name}.parquet", sink.getvalue().to_pybytes())
