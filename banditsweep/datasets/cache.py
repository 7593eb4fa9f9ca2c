"""Prepared arrays, kept in the user's cache folder under a hash of all that they were made from."""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from banditsweep import __version__
from banditsweep.errors import InputError

ALWAYS_HASH_BYTES = 1 << 20


@dataclass(frozen=True)
class Prepared:
    arrays: dict[str, np.ndarray]
    facts: dict[str, Any]  # JSON types


def cache_folder() -> Path:
    if folder := os.environ.get("BANDITSWEEP_CACHE"):
        return Path(folder).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("banditsweep")


def hash_of(*parts: Any) -> str:
    """The SHA-256 of arrays and JSON values."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype.str}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(json.dumps(part, sort_keys=True).encode() + b"\0")
    return digest.hexdigest()


def file_hash(path: Path) -> str:
    """The SHA-256 of a file. A big one is read again only once the file system says that it has changed."""
    try:
        stat = path.stat()
        stamp = [str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        memo = cache_folder() / "hashes" / hash_of(stamp)
        with suppress(OSError):
            if len(known := memo.read_text()) == 64:
                return known
        # An edit within the same tick of the file system's clock would leave the stamp as it is.
        tick = 0.02 if stat.st_ctime_ns % 10**9 else 2.0
        settled = time.time() - stat.st_ctime > tick
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if settled and stat.st_size > ALWAYS_HASH_BYTES:
        with suppress(OSError):
            memo.parent.mkdir(parents=True, exist_ok=True)
            memo.write_text(digest)
    return digest


@contextmanager
def workspace(key: str) -> Iterator[Path]:
    """An empty folder in the cache, which one process at a time gets for `key`. It is removed afterwards."""
    from filelock import FileLock

    folder = cache_folder() / "work" / key
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            shutil.rmtree(folder, ignore_errors=True)  # what a killed run left
            folder.mkdir()
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"Cannot prepare data in {cache_folder()}: {error}. "
            "Set BANDITSWEEP_CACHE to a folder that you can write to, with room to spare."
        ) from None


def cached(recipe: list[Any], prepare: Callable[[Path], Prepared]) -> Prepared:
    """What `prepare(scratch folder)` gives, computed once for each `recipe`. Arrays are mapped read-only."""
    key = hash_of(__version__, recipe)[:32]
    entry = cache_folder() / "prepared" / key
    if found := _read(entry):
        return found
    with workspace(key) as scratch:
        if found := _read(entry):  # another run made it while this one waited
            return found
        made = prepare(scratch)
        _write(made, scratch / uuid.uuid4().hex, entry)
        return _read(entry) or made


def _read(entry: Path) -> Prepared | None:
    try:
        names, facts = json.loads((entry / "facts.json").read_bytes())
        arrays = {name: np.asarray(np.load(entry / f"{name}.npy", mmap_mode="r")) for name in names}
    except (OSError, ValueError, EOFError):  # absent or cut short
        return None
    return Prepared(arrays, facts)


def _write(made: Prepared, draft: Path, entry: Path) -> None:
    draft.mkdir()
    for name, array in made.arrays.items():
        with (draft / f"{name}.npy").open("wb") as file:
            np.save(file, np.ascontiguousarray(array))
            file.flush()
            os.fsync(file.fileno())  # else a power cut could leave zeros that read as data
    (draft / "facts.json").write_text(json.dumps([list(made.arrays), made.facts]))
    shutil.rmtree(entry, ignore_errors=True)
    entry.parent.mkdir(exist_ok=True)
    draft.rename(entry)
