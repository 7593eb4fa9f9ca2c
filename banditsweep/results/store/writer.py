"""Adding trials to a store. Only a run's driver does this."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import starmap
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from banditsweep.errors import InputError
from banditsweep.machine import Machine
from banditsweep.outcome import Outcome, Recording
from banditsweep.results.store import layout
from banditsweep.results.store.folder import Folder, file_name
from banditsweep.results.store.place import SCRATCH

# A reader holds one row group at a time, and the writer one file.
ROW_GROUP_BYTES = 8 << 20
FILE_BYTES = 32 << 20
ROW_BYTES = 1000  # about, without curves
ENCODERS = 4

# These get a dictionary, which halves the size of arms and of rewards that are 0 or 1.
_REPETITIVE = [f"{name}.list.element" for name in ("arms", "rewards", "regrets")]
_REPETITIVE += ["settings", "libraries", "inputs"]

Rows = Sequence[dict[str, Any]]  # each has a trial's columns by name, and its rough size in "bytes"


class Writer:
    """Claims a folder, and stores trials in it in batches.

    with Writer(Folder(out)) as writer:
        writer.add(trial_id, outcome, seed=0, rounds=1000)
    """

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._added_bytes = self._stored_bytes = 0  # one thread may add while another flushes
        self._rows: list[dict[str, Any]] = []
        self._held = ExitStack()
        self._last_file = ""

    @property
    def waiting_trials(self) -> int:
        """How many are added and not yet stored."""
        return sum(row["status"] != layout.WITHDRAWN for row in self._rows.copy())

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
        naming: str = "",
        machine: Machine | None = None,
    ) -> None:
        """Keep a trial for the next `flush`. `settings` and `inputs` are JSON; no `machine` means this."""
        is_ok = outcome.error is None
        row = {
            "status": "ok" if is_ok else "failed",
            # An error may quote a file name that is not valid Unicode.
            "error": outcome.error and outcome.error.encode(errors="backslashreplace"),
            "diverged": outcome.diverged,
            "rounds": rounds,
            "seed": seed,
            "regret": outcome.regret,
            "reward": outcome.reward,
            "seconds": outcome.seconds,
            "select_seconds": outcome.select_seconds,
            "update_seconds": outcome.update_seconds,
            "gradient_steps": outcome.gradient_steps,
            "compiled": outcome.compiled if is_ok else None,
            "stack_size": 1,
            "settings": settings,
            "inputs": inputs,
            "arms": outcome.arms,
            "rewards": outcome.rewards,
            "regrets": outcome.regrets,
            "recordings": tuple(starmap(_recording_row, outcome.recordings.items())),
            "policy_naming": naming if outcome.policy else None,
            "policy": outcome.policy,
        }
        self._keep(trial_id, row, machine, outcome.nbytes)

    def withdraw(self, trial_id: str) -> None:
        """From the next `flush` on, what is stored of this trial so far no longer counts."""
        self._keep(trial_id, {"status": layout.WITHDRAWN, "settings": "{}", "inputs": "{}"}, None, 0)

    def _keep(self, trial_id: str, row: dict[str, Any], machine: Machine | None, curve_bytes: int) -> None:
        machine = machine or Machine.here()
        row["host"], row["hardware"], row["libraries"] = machine.host, machine.hardware, machine.libraries
        row["trial_id"], row["finished_at"] = trial_id, time.time_ns() // 1000
        row["bytes"] = ROW_BYTES + curve_bytes
        self._rows.append(row)
        self._added_bytes += row["bytes"]

    def flush(self) -> None:
        """Store what was added. After a `StoreError` the rest is still held, and this may be called again."""
        files = list(_batches(self._rows.copy(), FILE_BYTES))
        # Encoding is most of a driver's work, and pyarrow does it without the interpreter's lock.
        with ThreadPoolExecutor(ENCODERS) as pool:
            encoded = pool.map(_encode_rows, files) if len(files) > 1 else map(_encode_rows, files)
            for rows, data in zip(files, encoded, strict=True):
                self._store(data)
                del self._rows[: len(rows)]
                self._stored_bytes += sum(row["bytes"] for row in rows)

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


def _recording_row(name: str, recording: Recording) -> tuple[Any, ...]:
    return name, recording.every, recording.values.shape[1], recording.sketched, np.ravel(recording.values)


def _encode_rows(rows: Rows) -> bytes:
    return _encode(pa.Table.from_pylist(group, layout.SCHEMA) for group in _batches(rows, ROW_GROUP_BYTES))


def _encode(groups: Iterable[pa.Table]) -> bytes:
    """A whole file, in memory: a Parquet writer that is stopped still leaves a valid, short file."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        layout.SCHEMA,
        compression="zstd",
        use_dictionary=_REPETITIVE,
        dictionary_pagesize_limit=4096,  # a column that outgrows this is written plain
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


def _batches(rows: Rows, limit: int) -> Iterator[Rows]:
    start = size = 0
    for end, row in enumerate(rows, 1):
        size += row["bytes"]
        if size >= limit or end == len(rows):
            yield rows[start:end]
            start, size = end, 0
