"""Compiles the methods of parts, once for each machine, and keeps the machine code on disk.

numba's own cache will not do: it misses an edit to a function that another file calls, two processes can
cross its index, and it raises where it cannot write. The private names that this takes are why
numba's version is bounded.
"""

import hashlib
import os
import pickle
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
from filelock import FileLock, Timeout
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.serialize import dumps
from numba.extending import register_jitable

from banditsweep import preparation
from banditsweep.algorithms.kernels.lowering import signature_of
from banditsweep.hashing import cache_folder, hash_of
from banditsweep.plugins.audit import watched_by

# Without numba's runtime nothing can allocate, and no array's references are counted.
OPTIONS = {"error_model": "numpy", "_nrt": False, "fastmath": {"contract"}, "no_cfunc_wrapper": True}
KEPT_SECONDS = 30 * 86_400  # after which code that is not in use is deleted
NAME_LENGTH = 20  # of a version's folder

_PACKAGE = Path(__file__).parents[2]
# Read on import, since a file may be edited while this process still runs the old code.
_SOURCES = hash_of(
    [
        file.read_text("utf-8")
        for name in ("algorithms", "engine")
        for file in sorted((_PACKAGE / name).rglob("[!.]*.py"))
    ]
)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A small function that compiled methods call. From Python it is the plain function."""
    return register_jitable(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function)


def processor_features() -> str:
    """Of the processor that code is compiled for, such as "+avx2,-avx512f"."""
    return cpu_target.target_context.codegen().magic_tuple()[-1]


def load_or_compile(methods: list[Any]) -> None:
    """Give each method its `code`: an `entry` for Python and an `address` for other compiled methods."""
    # The user's code may be under way, and what the compiler reads is no input of its.
    with preparation.under_way(), global_compiler_lock, watched_by(None):
        cpu_target.target_context.refresh()
        folder, waiting = _folder(), sorted(methods, key=lambda method: method.__qualname__)
        with suppress(OSError):
            os.utime(folder)  # it is in use
        # What another process is at is left for a second pass, so that a node's workers share the work.
        for patience in (0, -1):
            for method in list(waiting):
                with suppress(Timeout):
                    method.code = code = _cached(method, folder, patience)
                    method.address = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
                    method.entry = code.entry_point
                    waiting.remove(method)


def _folder() -> Path:
    """Its name changes with all that machine code depends on."""
    processor = cpu_target.target_context.codegen().magic_tuple()
    options = [numba.config.BOUNDSCHECK, int(numba.config.OPT)]
    name = hash_of(_SOURCES, numba.__version__, llvmlite.__version__, sys.version, processor, options)[
        :NAME_LENGTH
    ]
    return Path(numba.config.CACHE_DIR or cache_folder()) / "compiled" / name


def _cached(method: Any, folder: Path, patience: float) -> CompileResult:
    if not method.__module__.startswith("banditsweep."):  # whose source the folder's name does not cover
        return _compile(method)
    file = folder / f"{method.__module__}.{method.__qualname__}"
    if code := _read(file):
        return code
    preparation.announce(
        "Compiling the algorithms for this machine. That is done once, and takes up to a minute."
    )
    with _locked(file, patience):
        if not (code := _read(file)):
            code = _compile(method)
            _write(file, dumps(code._reduce()))
        return code


def _compile(method: Any) -> CompileResult:
    dispatcher = numba.njit(nogil=True, **OPTIONS)(method.__wrapped__)
    dispatcher.compile(signature_of(method))
    return next(iter(dispatcher.overloads.values()))


@contextmanager
def _locked(file: Path, patience: float) -> Iterator[None]:
    """Where no lock can be had, each process compiles for itself."""
    with ExitStack() as held:
        try:
            if not file.parent.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                _delete_old(file.parent.parent)
            held.enter_context(FileLock(f"{file}.lock", timeout=patience))
        except Timeout:
            raise
        except (OSError, NotImplementedError):
            pass
        yield


def _read(file: Path) -> CompileResult | None:
    """None if it is absent or damaged."""
    try:
        data = file.read_bytes()
    except OSError:
        return None
    if hashlib.sha256(data[32:]).digest() != data[:32]:
        return None
    return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(data[32:]))


def _write(file: Path, data: bytes) -> None:
    with suppress(OSError):
        unfinished = file.with_name(f"{file.name}.{os.getpid()}")
        unfinished.write_bytes(hashlib.sha256(data).digest() + data)
        unfinished.replace(file)


def _delete_old(folders: Path) -> None:
    for folder in folders.glob("[0-9a-f]" * NAME_LENGTH):
        if time.time() - folder.stat().st_mtime > KEPT_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
