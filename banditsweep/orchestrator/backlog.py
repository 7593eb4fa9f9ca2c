"""The trials that wait for a worker. A task is cut from them only when a worker is about to need it."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from banditsweep.engine.trial import Setup, Trial
from banditsweep.errors import InputError
from banditsweep.orchestrator.options import GB, WORKER_BYTES, Options, size_text

TASK_SECONDS = 1.0  # long enough to hide what a task costs, and little to lose in a crash
SHORTEST_SPLIT = 0.02  # seconds; less is not worth a task of its own, even at the end
MOST_TRIALS = 2000  # in a task


@dataclass(slots=True)
class Pace:
    """What the rounds of one algorithm on one problem have taken so far."""

    rounds: float = 0.0
    seconds: float = 0.0
    waiting: int = 0  # rounds of trials that are in no task yet


@dataclass(slots=True, eq=False)
class Group:
    """Trials of one algorithm and one length on one problem, which may share a task."""

    rounds: int
    pace: Pace
    needs_gpu: bool
    trial_bytes: int = 0  # of the largest
    trials: list[Trial] = field(default_factory=list)
    is_sorted: bool = False


@dataclass(slots=True, eq=False)
class Task:
    """Trials that one worker plays, one after another."""

    group: Group
    trials: list[Trial]
    is_search: bool
    mishaps: int = 0  # how often these very trials have been lost


class Backlog:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._groups: dict[Hashable, Group] = {}
        self._paces: dict[Hashable, Pace] = {}
        self._overall = Pace()  # stands in for one that is not measured yet
        self._order: list[tuple[bool, bool, float, int, Group]] = []  # a heap of the groups that have trials
        self._arrivals = itertools.count()
        self._again: deque[Task] = deque()
        self._last: tuple[Setup, Group] | None = None
        self._seconds: float | None = None

    def __bool__(self) -> bool:
        return bool(self._order or self._again)

    @property
    def needs_gpu(self) -> bool:
        """Whether any trial of the run does, also one that is finished or only forecast."""
        return any(group.needs_gpu for group in self._groups.values())

    @property
    def is_measured(self) -> bool:
        return self._overall.rounds > 0

    @property
    def seconds(self) -> float:
        """How long one worker would take over it."""
        if self._seconds is None:
            self._seconds = sum(pace.waiting * self._round_seconds(pace) for pace in self._paces.values())
        return max(0.0, self._seconds) + sum(
            self.forecast(task.group, len(task.trials)) for task in self._again
        )

    def forecast(self, group: Group, trials: int) -> float:
        """The seconds that so many take."""
        return trials * group.rounds * self._round_seconds(group.pace)

    def group(self, setup: Setup) -> Group:
        """Raises `InputError` if one trial of it cannot fit in a worker's memory."""
        if self._last is None or self._last[0] is not setup:
            algorithm = setup.algorithm  # a task has one, which reads the settings of all its trials
            networks = (id(algorithm), dict(setup.settings)["network"]) if algorithm.networks else ()
            family = algorithm.fingerprint, setup.problem.fingerprint, *networks
            if (key := (*family, setup.rounds)) not in self._groups:
                needs_gpu = self._options.device == "cuda" and setup.algorithm.has_network
                self._groups[key] = Group(setup.rounds, self._paces.setdefault(family, Pace()), needs_gpu)
            group = self._groups[key]
            group.trial_bytes = max(group.trial_bytes, self._checked_bytes(setup))
            self._last = setup, group
        return self._last[1]

    def add(self, trial: Trial, is_search: bool) -> None:
        group = self.group(trial.setup)
        if not group.trials:
            # Work for a GPU goes first, so that the lack of one shows at once. Then come searches, since more
            # work hangs on them, and then the longest trials.
            rank = not group.needs_gpu, not is_search, -math.inf, next(self._arrivals)
            heapq.heappush(self._order, (*rank, group))
        group.trials.append(trial)
        group.is_sorted = False
        self._resized(group, 1)

    def add_again(self, tasks: Iterable[Task]) -> None:
        self._again.extend(tasks)

    def learn(self, group: Group, rounds: float, seconds: float) -> None:
        for pace in (group.pace, self._overall):
            pace.rounds += rounds
            pace.seconds += seconds
        self._seconds = None

    def cut(self, workers: int, running_seconds: float, ahead: bool = False) -> Task | None:
        """The next task, for one of `workers` that between them have `running_seconds` of work in hand.

        `ahead` means that it will queue. That is refused where a later cut would be better: before the
        first timing, and near the end.
        """
        if self._again:
            return self._again.popleft()
        group, size = self._most_urgent(), 1  # until one has been timed
        if group.pace.rounds:
            share = (self.seconds + running_seconds) / workers
            fitting = min(TASK_SECONDS, max(share / 2, SHORTEST_SPLIT)) / max(self.forecast(group, 1), 1e-9)
            size = max(1, min(int(fitting), MOST_TRIALS, len(group.trials)))
        if ahead and (not group.pace.rounds or self.seconds < 2 * workers * self.forecast(group, size)):
            return None
        if not group.is_sorted:
            group.trials.sort(key=lambda trial: -trial.seed)  # trials with one seed share its rounds
            group.is_sorted = True
        trials = group.trials[-size:]
        del group.trials[-size:]
        self._resized(group, -size)
        is_reported = (self._order[0] if group.trials else heapq.heappop(self._order))[1]
        return Task(group, trials[::-1], is_search=not is_reported)

    def _most_urgent(self) -> Group:
        """A group counts as the longest until it has been timed, and then takes its true place."""
        while True:
            is_for_cpu, is_reported, minus_seconds, arrival, group = self._order[0]
            if minus_seconds > -math.inf or not group.pace.rounds:
                return group
            rank = is_for_cpu, is_reported, -self.forecast(group, 1), arrival
            heapq.heapreplace(self._order, (*rank, group))

    def _round_seconds(self, pace: Pace) -> float:
        pace = pace if pace.rounds else self._overall
        return pace.seconds / (pace.rounds or 1)

    def _resized(self, group: Group, trials: int) -> None:
        group.pace.waiting += trials * group.rounds
        if self._seconds is not None:
            self._seconds += self.forecast(group, trials)

    def _checked_bytes(self, setup: Setup) -> int:
        trial_bytes, budget = setup.bytes_needed(), self._options.memory
        if (needed := WORKER_BYTES + trial_bytes) > budget:
            raise InputError(
                f"One trial of {setup.label} needs about {size_text(needed)}, and a worker's memory budget "
                f"is {size_text(budget)}. Raise it with --memory {math.ceil(needed / GB)}GB, or make the "
                "trial smaller: fewer rounds, a narrower model, a shorter delay, or less to record."
            )
        return trial_bytes
