"""Reading an output folder. It takes no lock and changes nothing, so it works during a run."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from banditsweep.errors import InputError
from banditsweep.manifest import Manifest
from banditsweep.results.store import layout
from banditsweep.results.store.place import Place, StoreError

T = TypeVar("T")
INDEX = pa.schema([*layout.SCALARS, ("file", pa.string()), ("row_group", pa.int64())])
REMEDY = "Run the sweep again: it sets the file aside and recomputes its trials."
log = logging.getLogger("banditsweep")


class Folder(Place):
    """An output folder, local or on S3."""

    def has_store(self) -> bool:
        """Whether a run has ever claimed this folder. Raises `InputError` if a newer release did."""
        if (marker := self.read(layout.MARKER)) is None:
            return False
        try:
            found = int(json.loads(marker)["format"])
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.url}/{layout.MARKER} is damaged. Delete it and run the sweep again."
            ) from None
        if found > layout.FORMAT:
            raise InputError(
                f"{self.url} has store format {found}, and this release of banditsweep reads format "
                f"{layout.FORMAT}. Upgrade banditsweep, or use another folder."
            )
        return True

    def manifest(self) -> Manifest:
        """The current sweep, resolved."""
        has_store = self.has_store()
        try:
            manifest = json.loads(self.read(layout.MANIFEST) or b"")
        except ValueError:
            manifest = None
        if isinstance(manifest, dict) and {"variants", "studies"} <= manifest.keys():
            return manifest  # type: ignore[return-value]
        if has_store:
            raise InputError(
                f"{self.url}/{layout.MANIFEST} is missing or damaged. Run the sweep again to rebuild it: "
                "finished trials are reused."
            )
        raise InputError(
            f"{self.url} is not an output folder: it has no {layout.MANIFEST} of banditsweep's. "
            "Give the folder that `banditsweep run` wrote, by default runs/<name>."
        )

    def files(self) -> list[str]:
        """The paths of the store's files on `filesystem`, oldest first."""
        return [
            self.path(f"store/{name}") for name in self.names("store") if layout.FILE_NAME.fullmatch(name)
        ]

    def index(self) -> pa.Table:
        """One row for each stored trial: its scalar columns, and the `file` and `row_group` that hold it.

        Of repeated ids the first success counts, or else the last failure. The trials of an unreadable file
        are missing, and a warning names it.
        """
        return self._index(layout.SCALARS.names)

    def curves(self, trial_ids: Iterable[str], columns: Sequence[str]) -> Iterator[pa.Table]:
        """`trial_id` and `columns` of those of the trials that are stored, a row group at a time."""
        wanted = set(trial_ids)
        places = self._index(["trial_id", "status"]).select(["trial_id", "file", "row_group"]).to_pydict()
        groups: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
        for trial_id, file, row_group in zip(*places.values(), strict=True):
            if trial_id in wanted:
                groups[file][row_group].add(trial_id)
        names = list(dict.fromkeys(["trial_id", *columns]))
        for file, held in groups.items():
            with self.reading(file) as parquet:
                for row_group, ids in held.items():
                    table = parquet.read_row_group(row_group, names, use_threads=False)
                    rows = [row for row, found in enumerate(table["trial_id"].to_pylist()) if found in ids]
                    yield table if len(rows) == len(table) else table.take(_integers(rows))

    @contextmanager
    def reading(self, file: str) -> Iterator[pq.ParquetFile]:
        """One of `files()`, open. A failure to read it is a `StoreError` that says if it is damaged."""
        try:
            with self._open(file) as parquet:
                yield parquet
        except (OSError, ValueError, pa.ArrowException) as error:
            raise StoreError(self._damage(file) or f"Cannot read {file}: {error}") from error

    def provenance(self) -> list[dict[str, Any]]:
        """Each distinct `{"hardware": …, "libraries": {name: version}}` that stored trials ran on."""
        found = self._each(lambda _, parquet: json.loads(parquet.metadata.metadata[layout.PROVENANCE]))
        return list({json.dumps(entry): entry for entries in found for entry in entries}.values())

    def is_damaged(self, file: str) -> bool:
        """Whether any byte of one of `files()` has changed since it was written."""
        data = self.read(file.removeprefix(f"{self.root}/"))
        return data is not None and not layout.is_intact(file, data)

    def map_files(self, function: Callable[[str], T]) -> list[T]:
        """Apply a function to each of `files()`; on S3 several at once, since each waits on the network."""
        if self.is_local:
            return [function(file) for file in self.files()]
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(function, self.files()))

    def _open(self, file: str) -> pq.ParquetFile:
        return pq.ParquetFile(file, filesystem=self.filesystem, page_checksum_verification=True)

    def _damage(self, file: str) -> str | None:
        if not self.is_damaged(file):
            return None
        return f"{self.url}{file.removeprefix(self.root)} is damaged. {REMEDY}"

    def _each(self, read: Callable[[str, pq.ParquetFile], T]) -> list[T]:
        def attempt(file: str) -> T | None:
            try:
                with self._open(file) as parquet:
                    return read(file, parquet)
            except FileNotFoundError:  # a run has just set it aside
                return None
            except (OSError, KeyError, ValueError, pa.ArrowException) as error:
                if (damage := self._damage(file)) is None:
                    raise StoreError(f"Cannot read {file}: {error}") from error
                log.warning(damage)
                return None

        return [found for found in self.map_files(attempt) if found is not None]

    def _index(self, names: list[str]) -> pa.Table:
        schema = pa.schema([INDEX.field(name) for name in (*names, "file", "row_group")])

        def read(file: str, parquet: pq.ParquetFile) -> pa.Table:
            table = parquet.read(names, use_threads=False)
            sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
            row_groups = _integers(np.repeat(np.arange(len(sizes)), sizes))
            columns = [table[name] for name in names]
            return pa.Table.from_arrays([*columns, _repeated(file, len(table)), row_groups], schema=schema)

        tables = self._each(read)
        table = pa.concat_tables(tables) if tables else pa.Table.from_batches([], schema)
        ids = table["trial_id"].to_pylist()
        if len(set(ids)) == len(ids):
            return table
        statuses = table["status"].to_pylist()
        chosen: dict[str, int] = {}
        for row, trial_id in enumerate(ids):
            if trial_id not in chosen or statuses[chosen[trial_id]] != "ok":
                chosen[trial_id] = row
        return table.take(_integers(sorted(chosen.values())))


# These two build arrays from buffers because `pa.array` imports pandas, which would double `status`'s time.
def _integers(values: Any) -> pa.Array:
    numbers = np.asarray(values, np.int64)
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers)])


def _repeated(text: str, times: int) -> pa.Array:
    data = text.encode()
    offsets = np.arange(times + 1, dtype=np.int32) * len(data)
    return pa.Array.from_buffers(
        pa.string(), times, [None, pa.py_buffer(offsets), pa.py_buffer(data * times)]
    )
