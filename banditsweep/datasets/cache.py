"""Prepared arrays, kept in the user's cache folder under a hash of all that they were made from."""

import json
import mmap
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from banditsweep import __version__
from banditsweep.errors import InputError
from banditsweep.hashing import cache_folder, file_hash, hash_of, stamp_of

LAYOUT = 4  # raise it when entries gain an array or a fact


@dataclass(frozen=True)
class Prepared:
    arrays: dict[str, np.ndarray]
    facts: dict[str, Any]  # JSON types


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


def cached(recipe: list[Any], prepare: Callable[[Path], Prepared], files: Sequence[Path] = ()) -> Prepared:
    """What `prepare(scratch folder)` gives, computed once for each `recipe` and contents of `files`.

    Arrays are mapped read-only. An entry with any damage is made again.
    """
    contents = [file_hash(path) for path in files]
    key = hash_of(__version__, LAYOUT, recipe, contents)[:32]
    entry = cache_folder() / "prepared" / key
    if found := _read(entry):
        return found
    with workspace(key) as scratch:
        if found := _read(entry):  # another run made it while this one waited
            return found
        made = prepare(scratch)
        for path, before in zip(files, contents, strict=True):
            if file_hash(path) != before:
                raise InputError(f"{path} changed while it was being read. Run again once it is saved.")
        _write(made, scratch / uuid.uuid4().hex, entry)
        return _read(entry) or made


def _read(entry: Path) -> Prepared | None:
    """A process maps and checks an entry once, for as long as its files are not written to."""
    try:
        stamps = [stamp_of(file) for file in entry.iterdir()]
    except OSError:
        return None
    return _checked(entry) if None in stamps else _checked_once(entry, repr(stamps))


@lru_cache(maxsize=16)
def _checked_once(entry: Path, stamps: str) -> Prepared | None:
    return _checked(entry)


def _checked(entry: Path) -> Prepared | None:
    try:
        text = (entry / "facts.json").read_bytes()
        layouts, facts = json.loads(text)
        arrays = {name: _mapped(entry / f"{name}.bin", *layout) for name, layout in layouts.items()}
        return (
            Prepared(arrays, facts) if (entry / "checksum").read_text() == _checksum(text, arrays) else None
        )
    except (OSError, ValueError, TypeError, AttributeError):  # a damaged layout may be any JSON
        return None


def _mapped(path: Path, dtype: str, shape: list[int]) -> np.ndarray:
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if all(shape) else b""
    return np.frombuffer(data, dtype).reshape(shape)


def _write(made: Prepared, draft: Path, entry: Path) -> None:
    draft.mkdir()
    arrays = {name: np.ascontiguousarray(array) for name, array in made.arrays.items()}
    for name, array in arrays.items():
        array.tofile(draft / f"{name}.bin")
    text = json.dumps(
        [{name: [each.dtype.str, each.shape] for name, each in arrays.items()}, made.facts]
    ).encode()
    (draft / "facts.json").write_bytes(text)
    (draft / "checksum").write_text(_checksum(text, arrays))
    shutil.rmtree(entry, ignore_errors=True)
    entry.parent.mkdir(exist_ok=True)
    draft.rename(entry)


def _checksum(text: bytes, arrays: dict[str, np.ndarray]) -> str:
    """Of every byte: a failing disk changes no time stamp."""
    checksum = zlib.crc32(text)
    for array in arrays.values():
        checksum = zlib.crc32(array.data, checksum)
    return f"{checksum:08x}"
