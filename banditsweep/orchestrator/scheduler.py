"""Keeping the workers fed, and deciding what a lost task means for its trials."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from banditsweep.engine.trial import Trial
from banditsweep.errors import InputError
from banditsweep.machine import Machine
from banditsweep.orchestrator.backlog import Backlog, Task
from banditsweep.orchestrator.messages import (
    Advanced,
    Capacity,
    Event,
    Finished,
    Job,
    Lost,
    Mishap,
    Node,
    Pool,
)
from banditsweep.orchestrator.options import MB, WORKER_BYTES, Options, duration_text, size_text
from banditsweep.orchestrator.progress import Progress
from banditsweep.outcome import Outcome

# How often a trial that runs alone is tried before it fails. A crash or a full memory may be another's doing.
ATTEMPTS: dict[Mishap, int] = {"raised": 1, "time": 1, "memory": 2, "crashed": 3, "node": 10}
# Requests are rounded up to this, since Ray keeps a queue for each distinct one.
MEMORY_STEP = 512 * MB
# Tasks that queue beyond the workers hide the time between tasks, and show an autoscaler the demand.
LEAST_IN_FLIGHT_ON_CLUSTERS = 16
WAIT_FOR_NODE = 600.0  # seconds
WAIT_FOR_FIRST_GPU = 10.0
QUIET_SECONDS = 15.0

Result = tuple[Trial, Outcome, Machine]


@dataclass(slots=True)
class Running:
    job: Job
    task: Task
    rounds: int = 0  # finished, of all its trials
    seconds: float = 0.0  # that those took
    seconds_since: float = 0.0
    is_stalled: bool = False


class Scheduler:
    def __init__(
        self,
        backlog: Backlog,
        options: Options,
        progress: Progress,
        on_cluster: bool,
        started: Callable[[Sequence[Trial]], Sequence[Trial]] = list,
    ) -> None:
        """`started` gives a task's trials, or its first ones, as a worker is to get them."""
        self._backlog, self._options, self._progress = backlog, options, progress
        self._on_cluster, self._started = on_cluster, started
        self._running: dict[int, Running] = {}
        self._ids = itertools.count()
        self._nodes: set[Node] | None = None
        self._has_had_workers = False
        self._unfit_since: float | None = None
        self._heard = self._worked = time.monotonic()
        self.workers = 0

    @property
    def is_busy(self) -> bool:
        return bool(self._running or self._backlog)

    @property
    def trials_under_way(self) -> float:
        """The finished shares of the trials that are running."""
        return sum(running.rounds / running.task.group.rounds for running in self._running.values())

    def outlook(self, later_seconds: float) -> str:
        if self._nodes is None:
            return "starting Ray"
        if not self._backlog.is_measured:
            return "getting ready"
        running = list(map(self._seconds_left, self._running.values()))
        shared = (sum(running) + self._backlog.seconds + later_seconds) / max(1, self.workers)
        return f"about {duration_text(max(1, shared, *running))} left"

    def feed(self, pool: Pool) -> None:
        workers = max(1, self.workers)
        if self._options.workers == 0 or (self._on_cluster and self._options.workers):
            most = workers
        else:
            most = max(2 * workers, LEAST_IN_FLIGHT_ON_CLUSTERS * self._on_cluster)
        if self._nodes is None or not self._backlog or len(self._running) >= most:
            return
        in_hand = sum(map(self._seconds_left, self._running.values()))
        while self._backlog and len(self._running) < most:
            # On a cluster, what queues beyond the workers may bring more of them.
            is_ahead = len(self._running) >= (most // 2 if self._on_cluster and most > workers else workers)
            if (task := self._backlog.cut(workers, in_hand, is_ahead)) is None:
                return
            in_hand += self._backlog.forecast(task.group, len(task.trials))
            self._submit(pool, task)

    def handle(self, event: Event, deliver: Callable[[Trial, Outcome, Machine], None]) -> None:
        self._heard = time.monotonic()
        if isinstance(event, Capacity):
            self._count_workers(event.nodes)
            return
        self._worked = self._heard
        self._progress.pass_on(event.printed)
        if isinstance(event, Advanced):
            self._advance(event)
            return
        ended = self._running.pop(event.job)
        results = self._finish(ended, event) if isinstance(event, Finished) else self._lose(ended.task, event)
        for result in results:
            deliver(*result)

    def watch(self) -> None:
        """Say why nothing moves, when nothing does. Raises `InputError` once waiting is hopeless."""
        if self._nodes is None or self._options.workers == 0:
            return
        now = time.monotonic()
        for gpu, memory in sorted({(each.job.gpu, each.job.memory) for each in self._running.values()})[::-1]:
            if not any(node.cpus >= 1 and node.gpus >= gpu and node.memory >= memory for node in self._nodes):
                self._wait_for_node(gpu, memory, now)
                return
        self._unfit_since = None
        if now - self._heard > QUIET_SECONDS:
            self._progress.remind("Ray has stopped answering. The run ends in a minute unless it comes back.")
        elif self._on_cluster and now - self._worked > QUIET_SECONDS + 2 * self._report_every:
            self._progress.remind(
                "No task is under way: the cluster is busy with other work, or has yet to notice a lost "
                "node. Waiting; `ray status` shows more."
            )

    @property
    def _report_every(self) -> float:
        return max(0.5, self.workers / 100)

    def _seconds_left(self, running: Running) -> float:
        group = running.task.group
        left = len(running.task.trials) * group.rounds - running.rounds
        if running.seconds > 1 and running.rounds:
            return max(left * running.seconds / running.rounds, running.seconds_since)
        return max(self._backlog.forecast(group, 1) * left / group.rounds, running.seconds_since)

    def _submit(self, pool: Pool, task: Task) -> None:
        options, gpu = self._options, task.group.needs_gpu
        memory = min(
            options.memory, math.ceil((WORKER_BYTES + task.group.trial_bytes) / MEMORY_STEP) * MEMORY_STEP
        )
        job = Job(next(self._ids), gpu, memory, options.memory, options.time_limit, self._report_every)
        self._running[job.id] = Running(job, task)
        pool.submit(job, self._started(task.trials))

    def _count_workers(self, nodes: tuple[Node, ...]) -> None:
        self._nodes, needs_gpu = set(nodes), self._backlog.needs_gpu
        workers = sum(int(min(node.cpus, node.gpus) if needs_gpu else node.cpus) for node in nodes)
        workers = min(workers, self._options.workers or workers)
        if self._on_cluster and workers != self.workers:
            self._progress.say(f"The cluster has {workers} worker{'s' * (workers != 1)} for this sweep.")
        self.workers = workers
        self._has_had_workers |= workers > 0

    def _wait_for_node(self, gpu: bool, memory: int, now: float) -> None:
        need = f"a CPU{', a GPU' * gpu} and {size_text(memory)} of memory"
        lacks_gpu = gpu and not self._has_had_workers
        way_out = "use --device cpu" if lacks_gpu else "make the trials smaller"
        if not self._on_cluster:
            raise InputError(
                f"A task needs {need}, which this machine cannot give. Use a cluster, or {way_out}."
            )
        patience = self._options.wait or (WAIT_FOR_FIRST_GPU if lacks_gpu else WAIT_FOR_NODE)
        self._unfit_since = self._unfit_since or now
        if now - self._unfit_since > patience:
            raise InputError(
                f"No node of the cluster has {need}, and none joined in {duration_text(patience)}. Add one, "
                f"give an autoscaler longer with --wait, or {way_out}. Finished trials are saved."
            )
        self._progress.remind(
            f"No node has {need}. Waiting up to {duration_text(patience)} for one (--wait)."
        )

    def _advance(self, event: Advanced) -> None:
        running = self._running[event.job]
        self._progress.inform_once(event.news)
        self._reach(running, event.rounds, event.seconds)
        running.seconds_since = event.seconds - running.seconds
        if event.where and not running.is_stalled and not self._options.time_limit:
            running.is_stalled = True
            label = running.task.trials[0].setup.label
            self._progress.remind(
                f"{label} is slow or stuck, at {event.where}. --time-limit would end trials that hang."
            )

    def _reach(self, running: Running, rounds: int, seconds: float) -> None:
        if rounds > running.rounds:
            self._backlog.learn(
                running.task.group, rounds - running.rounds, max(0.0, seconds - running.seconds)
            )
            running.rounds, running.seconds = rounds, seconds

    def _finish(self, running: Running, event: Finished) -> list[Result]:
        task, done = running.task, len(event.outcomes)
        self._reach(running, done * task.group.rounds, event.seconds)
        for trial in task.trials[done:]:
            self._backlog.add(trial, task.is_search)
        return [(*pair, event.machine) for pair in zip(task.trials, event.outcomes, strict=False)]

    def _lose(self, task: Task, event: Lost) -> list[Result]:
        if event.culprit is not None:
            culprit = task.trials.pop(event.culprit)
            for trial in task.trials:
                self._backlog.add(trial, task.is_search)
            task.trials = [culprit]
        trials = task.trials
        is_alone = len(trials) == 1
        task.mishaps += 1
        if task.mishaps < ATTEMPTS[event.mishap] and (is_alone or event.mishap == "node"):
            self._backlog.add_again([task])
        elif is_alone:
            return [(trials[0], Outcome(error=event.cause), Machine.here())]
        else:
            halves = trials[: len(trials) // 2], trials[len(trials) // 2 :]
            self._backlog.add_again(replace(task, trials=half, mishaps=0) for half in halves)
        self._progress.remind(
            f"A task of {trials[0].setup.label} was lost, and is tried again. {event.cause}"
        )
        return []
