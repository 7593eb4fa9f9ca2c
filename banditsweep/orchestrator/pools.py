"""Choosing where tasks run."""

import os
import sys
from collections.abc import Callable

from banditsweep.errors import InputError
from banditsweep.orchestrator.inline import InlinePool
from banditsweep.orchestrator.messages import Advanced, Pool
from banditsweep.orchestrator.options import Options


def is_on_cluster(options: Options) -> bool:
    """Whether the work goes to a Ray that somebody else has started."""
    return options.workers != 0 and (_uses_callers_ray(options) or _address(options) is not None)


def check_this_machine(options: Options) -> None:
    options.check_local_workers()
    if options.device == "cuda":
        import torch

        if not torch.cuda.is_available():
            raise InputError(
                f"--device cuda needs a GPU, and torch {torch.__version__} finds none on this machine. Use "
                "--device cpu, a CUDA build of torch, or the --address of a cluster that has one."
            )


def open_pool(options: Options, trials: int, on_advance: Callable[[Advanced], None]) -> Pool:
    if options.workers == 0:
        return InlinePool(on_advance)
    if _uses_callers_ray(options):
        from ray.util.client import ray as client

        from banditsweep.orchestrator.ray.connecting import ON_A_NODE
        from banditsweep.orchestrator.ray.pool import RayPool

        if client.is_connected():
            raise InputError(f"A Ray Client connection (ray://) cannot carry a sweep. {ON_A_NODE}")
        return RayPool()
    from banditsweep.orchestrator.ray.connection_pool import ConnectionPool

    return ConnectionPool(_address(options), options.workers, trials)


def _uses_callers_ray(options: Options) -> bool:
    return options.address is None and "ray" in sys.modules and sys.modules["ray"].is_initialized()


def _address(options: Options) -> str | None:
    address = options.address or os.environ.get("RAY_ADDRESS") or "local"
    return None if address == "local" else address
