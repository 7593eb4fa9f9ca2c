"""How and where a run computes. None of this changes a result."""

import math
import os
import re
from dataclasses import dataclass

from banditsweep.errors import InputError, suggest

MB, GB = 1 << 20, 1 << 30
DEVICES = ("cpu", "cuda")
DEFAULT_MEMORY = {"cpu": 2 * GB, "cuda": 8 * GB}
# What a worker holds before its first trial: Python, Ray, numpy and numba.
WORKER_BYTES = 300 * MB
MOST_LOCAL_WORKERS_PER_CORE = 8


@dataclass(frozen=True)
class Options:
    workers: int | None  # None: every core
    address: str | None  # None: a Ray of our own, or the one that the caller has started
    device: str
    memory: int  # a worker's budget, in bytes
    time_limit: float | None  # seconds for a trial
    wait: float | None  # seconds to wait for a node that can run the work

    @classmethod
    def checked(
        cls,
        workers: int | None = None,
        address: str | None = None,
        device: str = "cpu",
        memory: str | int | None = None,
        time_limit: str | float | None = None,
        wait: str | float | None = None,
    ) -> "Options":
        if workers is not None and (type(workers) is not int or workers < 0):
            raise InputError(f"--workers must be a whole number, 0 or more; got {workers!r}.")
        if device not in DEVICES:
            raise InputError(f"--device cannot be {device!r}. {suggest(str(device), DEVICES)}")
        if address is not None and (not isinstance(address, str) or not address):
            raise InputError(f"--address must be host:port or 'auto'; got {address!r}.")
        if workers == 0:
            for name, value in (("--address", address), ("--time-limit", time_limit)):
                if value is not None:
                    raise InputError(
                        f"{name} needs workers, and --workers 0 has none. Leave one of them out."
                    )
        budget = DEFAULT_MEMORY[device] if memory is None else _bytes(memory)
        return cls(
            workers, address, device, budget, _seconds("--time-limit", time_limit), _seconds("--wait", wait)
        )

    def check_local_workers(self) -> None:
        most = MOST_LOCAL_WORKERS_PER_CORE * (os.cpu_count() or 1)
        if self.workers is not None and self.workers > most:
            raise InputError(
                f"--workers is at most {most} on this machine, {MOST_LOCAL_WORKERS_PER_CORE} for each "
                f"core; got {self.workers}. Leave it out to use every core, or give a cluster's --address."
            )


def size_text(size: float) -> str:
    return f"{size / GB:,.1f} GB" if size >= GB else f"{size / MB:.0f} MB"


def duration_text(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def overtime(limit: float) -> str:
    return f"It ran past the time limit of {duration_text(limit)} (--time-limit)"


def _bytes(memory: str | int) -> int:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([MGT])(i?B)?", str(memory).strip(), re.IGNORECASE)
    if match:
        size = int(float(match[1]) * {"M": MB, "G": GB, "T": GB << 10}[match[2].upper()])
    elif type(memory) is int:
        size = memory
    else:
        raise InputError(f"--memory is a size with its unit, such as 4GB or 800MB; got {memory!r}.")
    if size <= WORKER_BYTES:
        raise InputError(
            f"--memory must be above the {size_text(WORKER_BYTES)} that an idle worker takes; got "
            f"{memory!r}. Give a size such as 4GB."
        )
    return size


def _seconds(name: str, duration: str | float | None) -> float | None:
    if duration is None:
        return None
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(s|m|min|h|)", str(duration).strip())
    seconds = float(match[1]) * {"m": 60, "min": 60, "h": 3600}.get(match[2], 1) if match else math.nan
    if not 0 < seconds <= 1e8:
        raise InputError(f"{name} is a time above zero, such as 90s, 10m or 2h; got {duration!r}.")
    return seconds
