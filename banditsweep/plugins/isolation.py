"""The state of the whole process that the user's code, torch and LAPACK depend on, set and put back."""

import gc
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np
import psutil
from threadpoolctl import ThreadpoolController

from banditsweep import preparation
from banditsweep.plugins.importing import one_thread_at_a_time
from banditsweep.seeding import generator

GARBAGE_BYTES = 32 << 20
_lowest_memory = 0  # since the last collection


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so look again only when more has been imported."""
    return ThreadpoolController()


@contextmanager
def isolated(imports: Iterable[str] = (), *, borrows_generators: bool = True) -> Iterator[None]:
    """Libraries run on one thread, and no other run in this process gets at them or at the generators."""
    with ExitStack() as restore:
        with preparation.under_way():
            for module in imports:
                import_module(module)  # now, so that its threads are limited and its import is not timed
            restore.enter_context(one_thread_at_a_time)
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        if borrows_generators:
            restore.enter_context(borrowed_generators())
        restore.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        restore.enter_context(np.errstate(all="ignore"))
        yield


@contextmanager
def borrowed_generators() -> Iterator[None]:
    """Put the global random generators back as they were."""
    with one_thread_at_a_time:
        states = generator_states()
        try:
            yield
        finally:
            set_generator_states(states)


def generator_states() -> dict[str, Any]:
    """Of the global ones."""
    states = {"random": random.getstate(), "numpy": np.random.get_state()}  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state().numpy()
        if torch.cuda.is_initialized():
            states["cuda"] = torch.cuda.get_rng_state().numpy()
    return states


def set_generator_states(states: dict[str, Any]) -> None:
    version, numbers, spare = states["random"]  # these may have been through JSON, which has no tuples
    random.setstate((version, tuple(numbers), spare))
    np.random.set_state(tuple(states["numpy"]))  # noqa: NPY002
    if (torch := sys.modules.get("torch")) and "torch" in states:
        torch.set_rng_state(torch.tensor(states["torch"]))
        if "cuda" in states and torch.cuda.is_available():
            torch.cuda.set_rng_state(torch.tensor(states["cuda"]))


def seed_global_generators(seed: int) -> None:
    derived = int(generator(seed, "global generators").integers(2**32))
    random.seed(derived)
    np.random.seed(derived)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        (torch if torch.cuda.is_available() else torch.default_generator).manual_seed(derived)


def free_old_copies() -> None:
    """A copy of a module refers to itself, so only a full collection frees it and its tables. Python counts
    objects and not bytes, and may not get to one for many trials. One after every trial would be slow.
    """
    global _lowest_memory
    process = psutil.Process()
    if (memory := process.memory_info().rss) > _lowest_memory + GARBAGE_BYTES:
        gc.collect()
        _lowest_memory = process.memory_info().rss
    _lowest_memory = min(_lowest_memory, memory)
