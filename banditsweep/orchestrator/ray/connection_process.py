"""The process that holds the connection to Ray for the driver.

Ray reads its settings once for a process, blocks where it cannot be interrupted, and ends a process that
loses its cluster. Kept in here, none of that touches the driver or the user's own Python session. When its
standard input closes, which the driver's death also causes, this process ends all that it started.
"""

import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from banditsweep.errors import InputError
from banditsweep.orchestrator.ray import connecting

if TYPE_CHECKING:
    from banditsweep.orchestrator.ray.pool import RayPool

POLL_SECONDS = 0.02


def main() -> None:
    driver, folder = Connection(int(sys.argv[1])), Path(sys.argv[2])
    os.set_inheritable(driver.fileno(), False)
    sending = threading.Lock()

    def send(message: object) -> None:
        with sending:
            driver.send(message)

    def guarded(function: Callable[[], None]) -> None:
        try:
            function()
        except (EOFError, BrokenPipeError, ConnectionResetError):
            pass  # the driver has gone
        except Exception as error:
            send(error if isinstance(error, InputError) else InputError(f"Ray failed: {error!r}"))

    def serve() -> None:
        address, workers, trials = driver.recv()
        if address is None:
            connecting.start_embedded(workers, trials, folder)
        else:
            connecting.join(address)
        from banditsweep.orchestrator.ray.pool import RayPool

        pool = RayPool(folder / "session_latest" / "logs")
        threading.Thread(target=guarded, args=(lambda: _obey(driver, pool),), daemon=True).start()
        while True:
            if events := pool.poll(POLL_SECONDS):
                send(events)

    lifeline = threading.Thread(target=_end_with_driver, args=(folder,))
    lifeline.start()
    guarded(serve)
    lifeline.join()


def _obey(driver: Connection, pool: "RayPool") -> None:
    while True:
        method, *arguments = driver.recv()
        getattr(pool, method)(*arguments)
        del arguments  # it may be a whole data set


def _end_with_driver(folder: Path) -> None:
    os.read(0, 1)
    kill_descendants(psutil.Process())
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def kill_descendants(parent: psutil.Process) -> None:
    """Ray's workers leave their process group. All are paused first, so that none starts another unseen."""
    paused: set[psutil.Process] = set()
    while found := set(parent.children(recursive=True)) - paused:
        for process in found:
            with suppress(psutil.Error):
                process.suspend()
        paused |= found
    for process in paused:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + 1
    for process in paused:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.005)
