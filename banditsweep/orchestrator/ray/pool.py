"""Tasks on a Ray that this process is connected to."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle
import ray
from ray import exceptions

from banditsweep import __version__
from banditsweep.errors import InputError
from banditsweep.orchestrator.messages import Advanced, Capacity, Event, Job, Lost, Node
from banditsweep.orchestrator.options import overtime
from banditsweep.orchestrator.ray.pickling import PickledProblem, pickle_trials

if TYPE_CHECKING:
    from banditsweep.engine.trial import Trial

COUNT_NODES_EVERY = 2.0  # seconds
NODE_LOST = "Its node was lost"


def _task() -> Callable[..., Iterator[Any]]:
    # Nested, so that it travels by value and can speak up on a node where banditsweep is absent or differs.
    def play_trials(version: str, *arguments: Any) -> Iterator[Any]:
        import pickle
        import platform

        node = ray.get_runtime_context().get_node_id()
        try:
            import banditsweep

            if banditsweep.__version__ != version:
                raise ImportError(f"it has banditsweep {banditsweep.__version__}")
            from banditsweep.orchestrator.ray.pickling import PickledProblem
            from banditsweep.orchestrator.ray.worker import work
        except ImportError as error:
            yield node, f"The node {platform.node()} cannot run this sweep: {error}."
            return
        job, trials, problem = arguments
        for event in work(pickle.loads(job), trials, PickledProblem(*problem)):
            yield node, event

    return play_trials


@dataclass(slots=True)
class Flight:
    job: Job
    trials: bytes
    fingerprint: str
    node: str | None = None  # known once it has reported
    started: float | None = None  # when the trial under way did


class RayPool:
    """`send` and `share` may be called from one thread while another polls."""

    def __init__(self, logs: Path | None = None) -> None:
        """`logs` is the folder of Ray's own, where the workers are on this machine."""
        self._logs = logs
        self._logs_read: set[Path] = set()
        # Ray would retry a task that is killed for memory for ever, and end a GPU worker after each task.
        self._task = ray.remote(max_retries=0, max_calls=0, num_cpus=1)(_task())
        self._variants: dict[tuple[bool, int], Any] = {}
        self._dead: set[str] = set()
        self._losses = 0
        self._sending = threading.RLock()
        self._problems: dict[str, Any] = {}
        self._flights: dict[Any, Flight] = {}
        self._sent = threading.Event()
        self._counted = -COUNT_NODES_EVERY

    def submit(self, job: Job, trials: "Sequence[Trial]") -> None:
        problem = trials[0].setup.problem.base
        if problem.fingerprint not in self._problems:
            self.share(PickledProblem.of(problem))
        self.send(job, pickle_trials(trials), problem.fingerprint)

    def share(self, problem: PickledProblem) -> None:
        self._problems[problem.fingerprint] = ray.put(tuple(problem))

    def send(self, job: Job, trials: bytes, fingerprint: str) -> None:
        with self._sending:
            # Ray has a queue for each request, which a lost node jams. A kilobyte less opens another.
            memory = job.memory - 1024 * self._losses
            if (needs := (job.gpu, memory)) not in self._variants:
                self._variants[needs] = self._task.options(num_gpus=int(job.gpu), memory=memory)
            arguments = cloudpickle.dumps(job), trials, self._problems[fingerprint]
            self._flights[self._variants[needs].remote(__version__, *arguments)] = Flight(
                job, trials, fingerprint
            )
        self._sent.set()

    def poll(self, timeout: float) -> list[Event]:
        if time.monotonic() - self._counted >= COUNT_NODES_EVERY:
            return self._count_nodes()
        self._sent.clear()
        if not (streams := list(self._flights)):
            self._sent.wait(timeout)
            return []
        ready, rest = ray.wait(streams, timeout=timeout)
        if ready and rest:
            ready += ray.wait(rest, num_returns=len(rest), timeout=0)[0]
        return [self._receive(stream) for stream in ready]

    def close(self) -> None:
        for stream in self._flights:
            ray.cancel(stream, force=True)
        self._flights.clear()
        self._problems.clear()

    def _count_nodes(self) -> list[Event]:
        listed = ray.nodes()
        self._counted = time.monotonic()
        alive = {node["NodeID"]: node["Resources"] for node in listed if node["Alive"]}
        dead = {node["NodeID"] for node in listed} - alive.keys()
        lost = self._recall(dead) if dead - self._dead else []
        self._dead = dead
        nodes = tuple(Node(*(has.get(key, 0) for key in ("CPU", "GPU", "memory"))) for has in alive.values())
        return [Capacity(nodes), *lost]

    def _recall(self, dead: set[str]) -> list[Lost]:
        """Take back the tasks that are on a dead node, or may be on their way to one.

        If a machine vanishes without closing its connections, Ray leaves them hanging for many minutes.
        """
        lost = []
        with self._sending:
            self._losses += 1
            for stream, flight in list(self._flights.items()):
                if flight.node is None or flight.node in dead:
                    ray.cancel(stream, force=True)
                    del self._flights[stream]
                    if flight.node is None:
                        self.send(flight.job, flight.trials, flight.fingerprint)
                    else:
                        lost.append(Lost(flight.job.id, "node", NODE_LOST))
        return lost

    def _receive(self, stream: Any) -> Event:
        flight = self._flights[stream]
        try:
            flight.node, event = ray.get(next(stream))
        except exceptions.RayError as error:
            event = self._explain(flight, error)
        if isinstance(event, str):
            raise InputError(f"{event} Install banditsweep {__version__} and its libraries on every node.")
        if isinstance(event, Advanced):
            flight.started = time.monotonic() - event.trial_seconds
        else:
            del self._flights[stream]
        return event

    def _explain(self, flight: Flight, error: Exception) -> Lost:
        job = flight.job
        if isinstance(error, exceptions.RayTaskError):
            return Lost(job.id, "raised", f"A worker could not load it: {error.cause!r}")
        if isinstance(error, exceptions.NodeDiedError | exceptions.ObjectLostError):
            return Lost(job.id, "node", NODE_LOST)
        if isinstance(error, exceptions.OutOfMemoryError):
            return Lost(job.id, "memory", "Ray stopped it because its node ran out of memory")
        if not isinstance(error, exceptions.WorkerCrashedError):
            raise InputError(f"Ray cannot go on: {error}\nFinished trials are saved; run the sweep again.")
        last_words = self._last_words()
        if job.time_limit and flight.started and time.monotonic() - flight.started > job.time_limit:
            return Lost(job.id, "time", overtime(job.time_limit))
        cause = (
            last_words
            or "the code exited the process or crashed, or the system killed it, as for lack of memory"
        )
        return Lost(job.id, "crashed", f"Its worker process died: {cause}")

    def _last_words(self) -> str:
        """What Python printed as a worker died, if that has not been told yet."""
        for log in set(self._logs.glob("worker-*.err") if self._logs else ()) - self._logs_read:
            text = log.read_text(errors="replace")
            if match := re.search(r"^Fatal Python error: (.*)", text, re.MULTILINE):
                self._logs_read.add(log)
                return match[1]
        return ""
