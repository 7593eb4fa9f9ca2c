"""Reading an output folder. It takes no lock and changes nothing, so it works during a run."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from banditsweep.errors import InputError
from banditsweep.manifest import Manifest
from banditsweep.outcome import Recording
from banditsweep.results.store import layout, migration
from banditsweep.results.store.place import Place, StoreError

# Long texts that many rows share are held once.
_SHARED = dict.fromkeys(("libraries", "inputs"), pa.dictionary(pa.int32(), pa.string()))
INDEX = pa.schema(
    [
        *((each.name, _SHARED.get(each.name, each.type)) for each in layout.SCALARS),
        *(("file", pa.string()), ("row_group", pa.int64()), ("row", pa.int64())),
    ]
)
REMEDY = "Run the sweep again: it sets the file aside and recomputes its trials."
log = logging.getLogger("banditsweep")


class Folder(Place):
    """An output folder, local or on S3."""

    def format(self) -> int | None:
        """None if no run has ever claimed this folder. Raises `InputError` if a newer release did."""
        if (marker := self.read(layout.MARKER)) is None:
            return None
        try:
            found = int(json.loads(marker)["format"])
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.url}/{layout.MARKER} is damaged. Delete it and run the sweep again."
            ) from None
        if found > layout.FORMAT:
            raise InputError(
                f"{self.url} has store format {found}, and this release of banditsweep reads up to format "
                f"{layout.FORMAT}. Upgrade banditsweep, or use another folder."
            )
        return found

    def has_store(self) -> bool:
        return self.format() is not None

    def manifest(self) -> Manifest:
        """The current sweep, resolved."""
        has_store = self.has_store()
        if manifest := as_manifest(self.read(layout.MANIFEST)):
            return manifest
        if has_store:
            raise InputError(
                f"{self.url}/{layout.MANIFEST} is missing or damaged. Run the sweep again to rebuild it: "
                "finished trials are reused."
            )
        raise InputError(
            f"{self.url} is not an output folder: it has no {layout.MANIFEST} of banditsweep's. "
            "Give the folder that `banditsweep run` wrote, by default runs/<name>."
        )

    def history(self) -> list[Manifest]:
        """Every sweep that was run here, the latest first."""
        earlier = [
            f"{layout.EARLIER}/{name}" for name in self.names(layout.EARLIER) if name.endswith(".json")
        ]
        manifests = filter(None, (as_manifest(self.read(name)) for name in [layout.MANIFEST, *earlier]))
        return sorted(manifests, key=lambda each: each.get("last_file", "~"), reverse=True)

    def files(self) -> list[str]:
        """The paths of the store's files on `filesystem`, oldest first."""
        return [
            self.path(f"store/{name}") for name in self.names("store") if layout.FILE_NAME.fullmatch(name)
        ]

    def last_file(self) -> str:
        """The name of the newest file; empty if there is none."""
        return file_name(max(self.files(), default=""))

    def rows(self, files: Sequence[str] | None = None) -> pa.Table:
        """Every row, oldest first: its scalar columns, and its `file`, `row_group` and `row` in that group.

        The rows of an unreadable file are missing, and a warning names it.
        """

        def read(file: str) -> pa.Table | None:
            try:
                with self._open(file) as parquet:
                    return _indexed(file, parquet)
            except FileNotFoundError:  # a run has just set it aside
                return None
            except (OSError, KeyError, ValueError, pa.ArrowException) as error:
                if (damage := self._damage(file)) is None:
                    raise StoreError(f"Cannot read {file}: {error}") from error
                log.warning(damage)
                return None

        tables = [table for table in self.map_files(read, files) if table is not None]
        return pa.concat_tables(tables) if tables else pa.Table.from_batches([], INDEX)

    def curves(self, index: pa.Table, trial_ids: Iterable[str], columns: Sequence[str]) -> Iterator[pa.Table]:
        """`trial_id` and `columns` of those of the trials that `index` has, a row group at a time."""
        wanted = set(trial_ids)
        places = index.select(["trial_id", "file", "row_group", "row"]).to_pydict()
        groups: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for trial_id, file, row_group, row in zip(*places.values(), strict=True):
            if trial_id in wanted:
                groups[file][row_group].append(row)
        names = list(dict.fromkeys(["trial_id", *columns]))
        for file, held in groups.items():
            with self.reading(file) as parquet:
                for row_group, rows in held.items():
                    table = _read(parquet, names, row_group)
                    yield table if len(rows) == len(table) else table.take(rows)

    @contextmanager
    def reading(self, file: str) -> Iterator[pq.ParquetFile]:
        """One of `files()`, open. A failure to read it is a `StoreError` that says if it is damaged."""
        try:
            with self._open(file) as parquet:
                yield parquet
        except (OSError, KeyError, ValueError, pa.ArrowException) as error:
            raise StoreError(self._damage(file) or f"Cannot read {file}: {error}") from error

    def is_damaged(self, file: str) -> bool:
        """Whether any byte of one of `files()` has changed since it was written."""
        data = self.read(file.removeprefix(f"{self.root}/"))
        return data is not None and not layout.is_intact(file, data)

    def map_files[T](self, function: Callable[[str], T], files: Sequence[str] | None = None) -> list[T]:
        """Apply a function to each file; on S3 several at once, since each waits on the network."""
        files = self.files() if files is None else files
        if self.is_local:
            return [function(file) for file in files]
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(function, files))

    def _open(self, file: str) -> pq.ParquetFile:
        # Reading ahead on other threads pays only where each read waits on the network.
        return pq.ParquetFile(
            file, filesystem=self.filesystem, page_checksum_verification=True, pre_buffer=not self.is_local
        )

    def _damage(self, file: str) -> str | None:
        if not self.is_damaged(file):
            return None
        return f"{self.url}{file.removeprefix(self.root)} is damaged. {REMEDY}"


def counted(rows: pa.Table, outdated: Mapping[str, str]) -> pa.Table:
    """Of `Folder.rows`, the one that counts for each trial: its latest success, or else its latest failure.

    A success that has a policy stays before later ones that have none. Left out are the rows that a later
    one has withdrawn, and those whose inputs are `outdated`.
    """
    ids, statuses = rows["trial_id"].to_pylist(), rows["status"].to_pylist()
    if not outdated and len(set(ids)) == len(ids) and layout.WITHDRAWN not in statuses:
        return rows
    chosen: dict[str, int] = {}
    kept = rows["policy_naming"].is_valid().to_pylist()
    places = zip(ids, statuses, as_list(rows["inputs"]), rows["file"].to_pylist(), strict=True)
    for row, (trial_id, status, inputs, file) in enumerate(places):
        if status == layout.WITHDRAWN:
            chosen.pop(trial_id, None)
        elif file_name(file) <= outdated.get(inputs, ""):
            continue
        elif (before := chosen.get(trial_id)) is None or (status == "ok", kept[row]) >= (
            statuses[before] == "ok",
            kept[before],
        ):
            chosen[trial_id] = row
    return rows.take(pa.array(sorted(chosen.values()), pa.int64()))


def as_manifest(data: bytes | None) -> Manifest | None:
    """None if the file is absent, damaged or somebody else's."""
    try:
        manifest = json.loads(data or b"")
        if {"variants", "studies"} <= manifest.keys():
            return cast(Manifest, migration.upgraded(manifest))
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    return None


def as_list(column: pa.ChunkedArray) -> list[Any]:
    """A column of the index, with one string for each text that rows share."""
    if not pa.types.is_dictionary(column.type):
        return column.to_pylist()
    chunks = [(chunk.dictionary.to_pylist(), chunk.indices.to_pylist()) for chunk in column.chunks]
    return [texts[index] for texts, indices in chunks for index in indices]


def recordings(cell: pa.ListScalar) -> dict[str, Recording]:
    """One trial's cell of the column `recordings`."""
    return {
        item["name"].as_py(): Recording(
            item["every"].as_py(),
            item["values"].values.to_numpy().reshape(-1, item["width"].as_py()),
            item["sketched"].as_py(),
        )
        for item in cell.values or ()
    }


def file_name(file: str) -> str:
    return file.rpartition("/")[2]


def _read(parquet: pq.ParquetFile, names: list[str], row_group: int | None = None) -> pa.Table:
    stored = set(parquet.schema_arrow.names)
    present = [name for name in names if name in stored]
    if row_group is None:
        table = parquet.read(present, use_threads=False)
    else:
        table = parquet.read_row_group(row_group, present, use_threads=False)
    for name in names:
        if name not in stored:
            table = table.append_column(name, migration.added_column(name, parquet, row_group))
    return table.select(names)


def _indexed(file: str, parquet: pq.ParquetFile) -> pa.Table:
    table = _read(parquet, layout.SCALARS.names)
    columns = [
        column.dictionary_encode() if name in _SHARED else column
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
    places = np.repeat(np.arange(len(sizes)), sizes), np.concatenate([np.arange(size) for size in sizes])
    return pa.Table.from_arrays([*columns, pa.repeat(file, len(table)), *map(pa.array, places)], schema=INDEX)
