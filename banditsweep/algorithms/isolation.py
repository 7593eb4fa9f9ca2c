"""The process-wide state that a policy runs under, so that its results depend on nothing around it."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from importlib import import_module

import numpy as np
from threadpoolctl import ThreadpoolController

from banditsweep.algorithms.policy import Policy
from banditsweep.seeding import generator


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so look again only when more has been imported."""
    return ThreadpoolController()


@contextmanager
def isolated(kind: type[Policy]) -> Iterator[None]:
    """One thread, no warnings of overflow, and denormals flushed under a network. All is restored after."""
    for module in kind.imports:
        import_module(module)  # now, so that its threads are limited and its import is not timed
    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            restore.callback(torch.set_flush_denormal, bool(np.float32(1e-38) / np.float32(10) == 0))
            torch.set_num_threads(1)
            torch.set_flush_denormal("torch" in kind.imports)
            if "torch" in kind.imports:
                restore.enter_context(torch.inference_mode())
        restore.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        restore.enter_context(np.errstate(all="ignore"))
        yield


@contextmanager
def borrowed_generators() -> Iterator[None]:
    """Put the global random generators back as they were."""
    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        yield


def seed_global_generators(seed: int) -> None:
    derived = int(generator(seed, "global generators").integers(2**32))
    random.seed(derived)
    np.random.seed(derived)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        (torch if torch.cuda.is_available() else torch.default_generator).manual_seed(derived)
