"""The driver's end of the connection process."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from pathlib import Path

from banditsweep.engine.trial import Trial
from banditsweep.errors import InputError
from banditsweep.orchestrator.messages import Event, Job
from banditsweep.orchestrator.ray.pickling import PickledProblem, pickle_trials

JOIN_SECONDS = 20.0
START_SECONDS = 120.0
# Ray's sockets lie in its folder, and a socket's path has at most 107 bytes.
LONGEST_TEMPORARY_PATH = 24


class ConnectionPool:
    """Tasks on the cluster at `address`, or on a Ray of our own with at most one worker for each trial."""

    def __init__(self, address: str | None, workers: int | None, trials: int) -> None:
        self._address = address
        self._name = f"the Ray cluster at {address}" if address else "this machine's Ray"
        self._shared: set[str] = set()
        self._deadline: float | None = time.monotonic() + (JOIN_SECONDS if address else START_SECONDS)
        short = len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TEMPORARY_PATH
        self._folder = Path(tempfile.mkdtemp(prefix="bsw", dir=None if short else "/tmp"))
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._pipe, theirs = Pipe()
        with theirs:
            code = "from banditsweep.orchestrator.ray.connection_process import main; main()"
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", code, str(theirs.fileno()), self._folder],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the driver alone
                env={**os.environ, "PYTHONPATH": os.pathsep.join(str(Path(p).absolute()) for p in sys.path)},
            )
        self._pipe.send((address, workers, trials))

    def submit(self, job: Job, trials: Sequence[Trial]) -> None:
        problem = trials[0].setup.problem.base
        with self._losing_contact():
            if problem.fingerprint not in self._shared:
                self._shared.add(problem.fingerprint)
                self._pipe.send(("share", PickledProblem.of(problem)))
            self._pipe.send(("send", job, pickle_trials(trials), problem.fingerprint))

    def poll(self, timeout: float) -> list[Event]:
        with self._losing_contact():
            message = self._pipe.recv() if self._pipe.poll(timeout) else []
        if isinstance(message, InputError):
            raise message
        if message:
            self._deadline = None
        elif self._deadline is not None and time.monotonic() > self._deadline:
            raise self._failure("Gave up waiting for")
        return message

    def close(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()
        try:
            self._process.wait(1.5)
        except subprocess.TimeoutExpired:
            import psutil

            from banditsweep.orchestrator.ray.connection_process import kill_descendants

            kill_descendants(psutil.Process(self._process.pid))
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._pipe.close()
        self._log.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    @contextmanager
    def _losing_contact(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            raise self._failure("Lost contact with") from None

    def _failure(self, what: str) -> InputError:
        self._log.seek(0)
        said = "\n".join(line[:300] for line in self._log.read().decode(errors="replace").splitlines()[-3:])
        way_out = "Finished trials are saved; run the sweep again."
        if self._deadline is not None and self._address:
            way_out = (
                "Check that this is the port of its head, that RAY_AUTH_TOKEN is its token, and that "
                "this machine is one of its nodes."
            )
        return InputError(f"{what} {self._name}. {way_out}" + (f"\nRay said:\n{said}" if said else ""))
