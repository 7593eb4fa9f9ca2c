"""Hashes of values and of files, and the user's cache folder, where those of large files are kept."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from banditsweep.errors import InputError

ALWAYS_HASH_BYTES = 1 << 20
_known: dict[Path, str] = {}  # what this process has put in the cache folder, or has tried to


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


def stamp_of(path: Path) -> list[Any] | None:
    """What changes when a file is written to. None just after that, when a further edit within the same tick
    of the file system's clock would leave it as it is.
    """
    stat = path.stat()
    tick = 0.02 if stat.st_ctime_ns % 10**9 else 2.0
    if time.time() - stat.st_ctime <= tick:
        return None
    return [str(path), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def file_hash(path: Path) -> str:
    """The SHA-256 of a file. A big one is read again only once the file system says that it has changed."""
    try:
        if path.stat().st_size <= ALWAYS_HASH_BYTES or (stamp := stamp_of(path.resolve())) is None:
            return _digest(path)
        memo = cache_folder() / "hashes" / hash_of(stamp)
        if memo in _known:
            return _known[memo]
        with suppress(OSError):
            if len(known := memo.read_text()) == 64:
                return known
        digest = _digest(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    _known[memo] = digest
    with suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(digest)
    return digest


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
