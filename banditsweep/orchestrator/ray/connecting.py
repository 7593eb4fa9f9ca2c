"""Starting a Ray of our own, or joining a cluster. Only the connection process does either."""

import logging
import os
import secrets
import socket
from pathlib import Path
from unittest import mock

from banditsweep.errors import InputError
from banditsweep.orchestrator.options import GB

ON_A_NODE = "Run banditsweep on one of the cluster's nodes, or send it there with `ray job submit`."


def start_embedded(workers: int | None, trials: int, folder: Path) -> None:
    """Start Ray on loopback alone. Left to itself, it binds every interface and probes cloud addresses."""
    _stay_quiet()
    os.environ.pop("RAY_REDIS_ADDRESS", None)
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # which means "loopback only", on Linux too
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        # An idle worker is kept, for a new one would load the engine again.
        RAY_kill_idle_workers_interval_ms="0",
        # The raylet would sleep for a second whenever it starts a moment before its object store.
        RAY_raylet_client_connect_timeout_milliseconds="20",
        RAY_raylet_client_num_connect_attempts="1500",
        RAY_task_events_report_interval_ms="0",
        RAY_enable_metrics_collection="0",
        OMP_NUM_THREADS="1",
        OPENBLAS_NUM_THREADS="1",
        MKL_NUM_THREADS="1",
    )
    import ray
    from ray._private.node import Node
    from ray._private.utils import estimate_available_memory, get_num_cpus

    # The API server is what probes, and has no public switch. The two monitors would only delay the start.
    unwanted = dict.fromkeys(("start_api_server", "start_monitor", "start_log_monitor"), mock.DEFAULT)
    with mock.patch.multiple(Node, **unwanted):
        ray.init(
            address="local",
            num_cpus=min(workers or max(1, int(get_num_cpus())), trials),
            include_dashboard=False,
            object_store_memory=min(4 * GB, estimate_available_memory() // 6),
            log_to_driver=False,
            logging_level=logging.ERROR,
            _temp_dir=str(folder),
        )


def join(address: str) -> None:
    if "://" in address:
        raise InputError(
            f"A cluster's address is its head's host:port, or 'auto'; "
            f"{address.partition('://')[0]}:// addresses cannot carry a sweep. {ON_A_NODE}"
        )
    if address != "auto":
        _knock(address)
    _stay_quiet()
    import ray

    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except ray.exceptions.AuthenticationError:
        raise InputError(
            f"The Ray cluster at {address} wants a token, and ours is wrong or missing. Set "
            "RAY_AUTH_TOKEN to the one that its head was started with."
        ) from None
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}. {str(error).strip()}") from None


def _knock(address: str) -> None:
    """Ray would try a dead address for many minutes."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"A cluster's address is its head's host:port, or 'auto'; got {address!r}.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"No Ray cluster answers at {address}: {error}. Check the address that `ray start --head` "
            "printed, or leave out --address and RAY_ADDRESS to run on this machine."
        ) from None


def _stay_quiet() -> None:
    # Under `uv run`, Ray would otherwise upload the working folder.
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0")
