"""Adding trials to a store. Only a run's driver does this."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from banditsweep.errors import InputError
from banditsweep.machine import Machine
from banditsweep.outcome import Outcome
from banditsweep.results.store import layout
from banditsweep.results.store.folder import Folder, file_name
from banditsweep.results.store.place import SCRATCH

# A reader holds one row group at a time, and the writer one file.
ROW_GROUP_BYTES = 8 << 20
FILE_BYTES = 32 << 20
ROW_BYTES = 1000  # about, without curves
ENCODERS = 4


class Row(NamedTuple):
    trial_id: str
    outcome: Outcome
    seed: int | None
    rounds: int | None
    settings: str
    inputs: str
    machine: Machine
    withdraws: bool
    finished_at: int  # microseconds since 1970
    size: int  # bytes, about


class Writer:
    """Claims a folder, and stores trials in it in batches.

    with Writer(Folder(out)) as writer:
        writer.add(trial_id, outcome, seed=0, rounds=1000)
    """

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._added_bytes = self._stored_bytes = 0  # one thread may add while another flushes
        self._rows: list[Row] = []
        self._held = ExitStack()
        self._last_file = ""

    @property
    def waiting_trials(self) -> int:
        """How many are added and not yet stored."""
        return sum(not row.withdraws for row in self._rows.copy())

    @property
    def waiting_bytes(self) -> int:
        return self._added_bytes - self._stored_bytes

    def __enter__(self) -> Self:
        """Raises `InputError` if the folder is in use, is newer, or has files that a run would replace."""
        folder = self.folder
        if (found := folder.format()) is None:
            _refuse_foreign_files(folder)
        with ExitStack() as held:
            if folder.is_local:
                _lock(folder, held)
                for name in folder.names(SCRATCH):  # drafts of a run that was killed
                    folder.delete(f"{SCRATCH}/{name}")
            if found != layout.FORMAT:
                folder.write(layout.MARKER, json.dumps({"format": layout.FORMAT}).encode())
            self._last_file = folder.last_file()
            self._held = held.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._held:
            if kind is None:
                self.flush()

    def add(
        self,
        trial_id: str,
        outcome: Outcome,
        *,
        seed: int,
        rounds: int,
        settings: str = "{}",
        inputs: str = "{}",
        machine: Machine | None = None,
    ) -> None:
        """Keep a trial for the next `flush`. The texts are JSON, and `machine` defaults to this one."""
        size = (
            ROW_BYTES
            + 12 * rounds
            + sum(recording.values.nbytes for recording in outcome.recordings.values())
        )
        now = time.time_ns() // 1000
        self._rows.append(
            Row(
                trial_id, outcome, seed, rounds, settings, inputs, machine or Machine.here(), False, now, size
            )
        )
        self._added_bytes += size

    def withdraw(self, trial_id: str) -> None:
        """From the next `flush` on, what is stored of this trial so far no longer counts."""
        now = time.time_ns() // 1000
        self._rows.append(
            Row(trial_id, Outcome(), None, None, "{}", "{}", Machine.here(), True, now, ROW_BYTES)
        )
        self._added_bytes += ROW_BYTES

    def flush(self) -> None:
        """Store what was added. After a `StoreError` the rest is still held, and this may be called again."""
        files = list(_batches(self._rows.copy(), FILE_BYTES))
        # Encoding is most of a driver's work, and pyarrow does it without the interpreter's lock.
        with ThreadPoolExecutor(ENCODERS) as pool:
            for rows, data in zip(files, pool.map(_encode_rows, files), strict=True):
                self._store(data)
                del self._rows[: len(rows)]
                self._stored_bytes += sum(row.size for row in rows)

    def copy(self, source: Folder, index: pa.Table, trial_ids: Iterable[str]) -> None:
        """Store trials of another folder as they are."""
        tables: list[pa.Table] = []
        for table in source.curves(index, trial_ids, layout.SCHEMA.names):
            tables.append(table)
            if sum(held.nbytes for held in tables) >= FILE_BYTES:
                self._store(_encode(tables))
                tables = []
        if tables:
            self._store(_encode(tables))

    def set_aside_damaged(self) -> list[str]:
        """Move every file whose bytes have changed out of the store, and return their names."""
        folder = self.folder
        damaged = folder.map_files(lambda file: file_name(file) if folder.is_damaged(file) else "")
        for name in filter(None, damaged):
            folder.move(f"store/{name}", f"{layout.DAMAGED}/{name}.damaged")
        return list(filter(None, damaged))

    def _store(self, data: bytes) -> None:
        self._last_file = layout.new_file_name(data, self._last_file)
        self.folder.write(f"store/{self._last_file}", data)


def _encode_rows(rows: Sequence[Row]) -> bytes:
    return _encode(_table(group) for group in _batches(rows, ROW_GROUP_BYTES))


def _encode(groups: Iterable[pa.Table]) -> bytes:
    """A whole file, in memory: a Parquet writer that is stopped still leaves a valid, short file."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        layout.SCHEMA,
        compression="zstd",
        # A dictionary halves the size of arms and of rewards that are 0 or 1; others soon outgrow this limit.
        dictionary_pagesize_limit=4096,
        write_statistics=False,
        write_page_checksum=True,
    ) as parquet:
        for group in groups:
            parquet.write_table(group)
    return sink.getvalue().to_pybytes()


def _refuse_foreign_files(folder: Folder) -> None:
    if folder.is_local and Path(folder.root).is_file():
        raise InputError(f"{folder.url} is a file, and the output must be a folder. Give another with --out.")
    clashes = sorted(set(folder.names()) & set(layout.OWN_NAMES))
    if clashes and not folder.files():
        try:
            folder.manifest()
        except InputError:
            raise InputError(
                f"{folder.url} is not an output folder, and a run would replace its {', '.join(clashes)}. "
                "Give another folder with --out, or move those files."
            ) from None


def _lock(folder: Folder, held: ExitStack) -> None:
    """The operating system drops this lock when its holder dies, however that happens."""
    from filelock import FileLock, Timeout

    with folder.failing("write"):
        Path(folder.path("store")).mkdir(parents=True, exist_ok=True)
        try:
            held.enter_context(FileLock(folder.path(layout.LOCK), timeout=0, thread_local=False))
        except Timeout:
            raise InputError(
                f"Another run is writing to {folder.url}. Wait for it to end, or give another folder with "
                f"--out. `banditsweep status` shows how far it is."
            ) from None


def _batches(rows: Sequence[Row], limit: int) -> Iterator[Sequence[Row]]:
    start = size = 0
    for end, row in enumerate(rows, 1):
        size += row.size
        if size >= limit or end == len(rows):
            yield rows[start:end]
            start, size = end, 0


def _table(rows: Sequence[Row]) -> pa.Table:
    outcomes = [row.outcome for row in rows]
    columns: dict[str, Any] = {
        "status": [
            layout.WITHDRAWN if r.withdraws else "ok" if r.outcome.error is None else "failed" for r in rows
        ],
        # An error may quote a file name that is not valid Unicode.
        "error": [o.error and o.error.encode(errors="backslashreplace") for o in outcomes],
        "host": [row.machine.host for row in rows],
        "hardware": [row.machine.hardware for row in rows],
        "libraries": [row.machine.libraries for row in rows],
        "recordings": [
            [
                (name, kept.every, kept.values.shape[1], kept.sketched, np.ravel(kept.values))
                for name, kept in outcome.recordings.items()
            ]
            for outcome in outcomes
        ],
    }
    for name in layout.SCHEMA.names:
        if name not in columns:
            columns[name] = [getattr(source, name) for source in (rows if name in Row._fields else outcomes)]
    return pa.table(columns, schema=layout.SCHEMA)
