"""Keeping the workers fed, and deciding what a lost stack means for its trials."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from banditsweep.engine.trial import Stack
from banditsweep.errors import InputError
from banditsweep.machine import Machine
from banditsweep.orchestrator.backlog import Backlog, Batch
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
from banditsweep.orchestrator.options import MB, Options, duration_text, size_text
from banditsweep.orchestrator.progress import Progress
from banditsweep.outcome import Outcome
from banditsweep.sweeps.plan.trial import Trial

# How often a trial that runs alone is tried before it fails. A crash or a full memory may be another's doing.
ATTEMPTS: dict[Mishap, int] = {"raised": 1, "time": 1, "memory": 2, "crashed": 3, "node": 10}
# Requests are rounded up to this, since Ray keeps a queue for each distinct one.
MEMORY_STEP = 512 * MB
# Stacks that queue beyond the workers hide the time between tasks, and show an autoscaler the demand.
LEAST_IN_FLIGHT_ON_CLUSTERS = 16
WAIT_FOR_NODE = 600.0  # seconds
WAIT_FOR_FIRST_GPU = 10.0
QUIET_SECONDS = 15.0

Result = tuple[Trial, Outcome, Machine]


@dataclass(slots=True)
class Running:
    job: Job
    batch: Batch
    share_done: float = 0.0
    seconds: float = 0.0  # that `share_done` took
    seconds_since: float = 0.0
    is_stalled: bool = False

    @property
    def seconds_left(self) -> float:
        if self.share_done > 0 and self.seconds > 1:
            return max(self.seconds * (1 / self.share_done - 1), self.seconds_since)
        return max(self.batch.seconds * (1 - self.share_done), self.seconds_since)


class Scheduler:
    def __init__(self, backlog: Backlog, options: Options, progress: Progress, on_cluster: bool) -> None:
        self._backlog, self._options, self._progress, self._on_cluster = (
            backlog,
            options,
            progress,
            on_cluster,
        )
        self._gpu = options.device == "cuda"
        self._running: dict[int, Running] = {}
        self._ids = itertools.count()
        self._nodes: set[Node] | None = None
        self._has_had_workers = False
        self._unfit_since: float | None = None
        self._heard = self._worked = time.monotonic()
        self.workers = 0

    @property
    def is_ready(self) -> bool:
        return self._nodes is not None

    @property
    def is_busy(self) -> bool:
        return bool(self._running or self._backlog)

    @property
    def trials_under_way(self) -> float:
        """The finished shares of the trials that are running."""
        return sum(running.share_done * len(running.batch.trials) for running in self._running.values())

    def seconds_left(self, later_seconds: float) -> float:
        running = [running.seconds_left for running in self._running.values()]
        return max([(sum(running) + self._backlog.seconds + later_seconds) / max(1, self.workers), *running])

    def feed(self, pool: Pool) -> None:
        workers = max(1, self.workers)
        if self._options.workers == 0 or (self._on_cluster and self._options.workers):
            most = workers
        else:
            most = max(2 * workers, LEAST_IN_FLIGHT_ON_CLUSTERS * self._on_cluster)
        if not (self.is_ready and self._backlog and len(self._running) < most):
            return
        in_hand = sum(running.seconds_left for running in self._running.values())
        while self._backlog and len(self._running) < most:
            if (batch := self._backlog.cut(workers, in_hand, ahead=len(self._running) >= workers)) is None:
                return
            in_hand += batch.seconds
            self._submit(pool, batch)

    def handle(self, event: Event, deliver: Callable[[Trial, Outcome, Machine], None]) -> None:
        self._heard = time.monotonic()
        if isinstance(event, Capacity):
            self._count_workers(event.nodes)
            return
        self._worked = self._heard
        self._progress.relay(event.printed)
        if isinstance(event, Advanced):
            self._advance(event)
            return
        ended = self._running.pop(event.job)
        results = (
            self._finish(ended, event) if isinstance(event, Finished) else self._lose(ended.batch, event)
        )
        for result in results:
            deliver(*result)

    def watch(self) -> None:
        """Say why nothing moves, when nothing does. Raises `InputError` once waiting is hopeless."""
        if self._nodes is None or self._options.workers == 0:
            return
        now = time.monotonic()
        needs = {running.job.memory for running in self._running.values()}
        usable = [node.memory for node in self._nodes if node.cpus >= 1 and node.gpus >= self._gpu]
        if unfit := [memory for memory in needs if memory > max(usable, default=0)]:
            self._wait_for_node(max(unfit), now)
            return
        self._unfit_since = None
        if now - self._heard > QUIET_SECONDS:
            self._progress.remind("Ray has stopped answering. The run ends in a minute unless it comes back.")
        elif self._on_cluster and now - self._worked > QUIET_SECONDS + 2 * self._report_every:
            self._progress.remind(
                "No stack is under way: the cluster is busy with other work, or has yet to notice a lost "
                "node. Waiting; `ray status` shows more."
            )

    @property
    def _report_every(self) -> float:
        return max(0.5, self.workers / 100)

    def _submit(self, pool: Pool, batch: Batch) -> None:
        options, setup = self._options, batch.trials[0].setup
        memory = min(options.memory, math.ceil(batch.bytes / MEMORY_STEP) * MEMORY_STEP)
        limits = memory, options.memory, options.time_limit
        job = Job(next(self._ids), batch.group.largest == 1, self._gpu, *limits, self._report_every)
        settings = [trial.setup.settings.model_dump() for trial in batch.trials]
        seeds = [trial.seed for trial in batch.trials]
        self._running[job.id] = Running(job, batch)
        pool.submit(
            job,
            Stack(setup.algorithm, settings, seeds, setup.rounds, setup.record, options.device),
            setup.problem,
        )

    def _count_workers(self, nodes: tuple[Node, ...]) -> None:
        self._nodes = set(nodes)
        workers = sum(int(min(node.cpus, node.gpus) if self._gpu else node.cpus) for node in nodes)
        workers = min(workers, self._options.workers or workers)
        if self._on_cluster and workers != self.workers:
            self._progress.say(f"The cluster has {workers} worker{'s' * (workers != 1)} for this sweep.")
        self.workers = workers
        self._has_had_workers |= workers > 0

    def _wait_for_node(self, memory: int, now: float) -> None:
        need = f"a CPU{', a GPU' * self._gpu} and {size_text(memory)} of memory"
        lacks_gpu = self._gpu and not self._has_had_workers
        way_out = "use --device cpu" if lacks_gpu else "lower --memory for smaller stacks"
        if not self._on_cluster:
            raise InputError(
                f"A stack needs {need}, which this machine cannot give. Use a cluster, or {way_out}."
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
        setup = running.batch.trials[0].setup
        if (share := event.rounds / setup.rounds) > running.share_done:
            self._reach(running, share, event.seconds)
        running.seconds_since = event.seconds - running.seconds
        if event.where and not running.is_stalled and not self._options.time_limit:
            running.is_stalled = True
            self._progress.remind(
                f"{setup.label} is slow or stuck, at {event.where}. --time-limit would end trials that hang."
            )

    def _reach(self, running: Running, share: float, seconds: float) -> None:
        self._backlog.learn(running.batch, share - running.share_done, max(0.0, seconds - running.seconds))
        running.share_done, running.seconds = share, seconds

    def _finish(self, running: Running, event: Finished) -> list[Result]:
        batch = running.batch
        if any(outcome.error is None for outcome in event.outcomes):
            self._reach(running, 1.0, event.seconds)
        return [(*pair, event.machine) for pair in zip(batch.trials, event.outcomes, strict=True)]

    def _lose(self, batch: Batch, event: Lost) -> list[Result]:
        trials = batch.trials
        is_alone = len(trials) == 1
        batch.mishaps += 1
        if batch.mishaps < ATTEMPTS[event.mishap] and (is_alone or event.mishap == "node"):
            self._backlog.add_again([batch])
        elif is_alone:
            return [(trials[0], Outcome(error=event.cause), Machine.here())]
        else:
            half = len(trials) // 2
            self._backlog.add_again([Batch(batch.group, trials[:half]), Batch(batch.group, trials[half:])])
        self._progress.remind(
            f"A stack of {trials[0].setup.label} was lost, and is tried again. {event.cause}"
        )
        return []
