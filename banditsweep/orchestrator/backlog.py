"""Packing trials into stacks. A stack is cut only when a worker is about to need it."""

import heapq
import math
from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

from banditsweep.algorithms.algorithm import Cost
from banditsweep.errors import InputError
from banditsweep.orchestrator.options import GB, WORKER_BYTES, Options, size_text
from banditsweep.sweeps.plan.trial import Setup, Trial

STACK_SECONDS = 60.0  # about the most that a crash should lose
SHORTEST_SPLIT = 0.05  # seconds; a shorter stack is not worth a task of its own
BUNDLE_SECONDS = 0.2
PRIOR_SECONDS = 0.05
GPU_STACK = 4096
GPU_GAIN = 100  # a guess at how much less a further trial costs there, until a stack has been timed


@dataclass(slots=True)
class Pace:
    """How the forecasts for one algorithm on one problem compare with what its stacks have taken."""

    overall: "Pace | None" = None  # that of all stacks, which stands in until there is enough of its own
    forecast: float = 0.0
    measured: float = 0.0
    waiting: float = 0.0  # forecast seconds of its trials that are in no stack yet

    @property
    def factor(self) -> float:
        prior = (
            min(self.overall.factor, 3.0) if self.overall else 1.0
        )  # one slow plug-in says little of others
        return (self.measured + PRIOR_SECONDS * prior) / (self.forecast + PRIOR_SECONDS)


@dataclass(slots=True, eq=False)
class Group:
    """Trials that may share a stack."""

    cost: Cost
    largest: int  # of its stacks, by cache and by memory
    pace: Pace
    trials: list[Trial] = field(default_factory=list)
    is_sorted: bool = False

    def forecast(self, trials: int) -> float:
        """The seconds that so many take, in stacks as large as can be."""
        return math.ceil(trials / self.largest) * self.cost.stack_seconds + trials * self.cost.trial_seconds


@dataclass(slots=True, eq=False)
class Batch:
    """The trials of one stack."""

    group: Group
    trials: list[Trial]
    mishaps: int = 0  # how often these very trials have been lost

    @property
    def seconds(self) -> float:
        return self.group.forecast(len(self.trials)) * self.group.pace.factor

    @property
    def bytes(self) -> int:
        return WORKER_BYTES + min(len(self.trials), self.group.largest) * self.group.cost.trial_bytes


class Backlog:
    """The trials that wait for a worker."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._groups: dict[Hashable, Group] = {}
        self._paces: dict[Hashable, Pace] = {}
        self._order: list[tuple[bool, float, int, Group]] = []  # a heap of the groups that have trials
        self._overall = Pace()
        self._arrivals = 0
        self._again: deque[Batch] = deque()
        self._last: tuple[Setup, Group] | None = None
        self._seconds: float | None = 0.0

    def __bool__(self) -> bool:
        return bool(self._order or self._again)

    @property
    def seconds(self) -> float:
        """How long one worker would take over it."""
        if self._seconds is None:
            self._seconds = sum(pace.waiting * pace.factor for pace in self._paces.values())
        return max(0.0, self._seconds) + sum(batch.seconds for batch in self._again)

    def group(self, setup: Setup) -> Group:
        """Raises `InputError` if one trial of it cannot fit in a worker's memory."""
        if self._last is None or self._last[0] is not setup:
            family = setup.algorithm.fingerprint, setup.problem.fingerprint
            shapes = setup.algorithm.stack_key(setup.settings)
            key = (*family, shapes, setup.rounds, setup.solo, *sorted(setup.record.items()))
            if key not in self._groups:
                group = self._new_group(setup, self._paces.setdefault(family, Pace(self._overall)))
                if group.largest == 1:  # then shapes keep nothing apart
                    group = self._groups.setdefault((*family, group.cost, *key[3:]), group)
                self._groups[key] = group
            self._last = setup, self._groups[key]
        return self._last[1]

    def add(self, trial: Trial, is_search: bool) -> None:
        group = self.group(trial.setup)
        if not group.trials:
            # Searches go first, since more work hangs on them; then the longest stacks.
            self._arrivals += 1
            longest = min(group.forecast(group.largest), max(STACK_SECONDS, group.forecast(1)))
            heapq.heappush(self._order, (not is_search, -longest * group.pace.factor, self._arrivals, group))
        group.trials.append(trial)
        group.is_sorted = False
        self._resized(group, len(group.trials) - 1)

    def add_again(self, batches: Iterable[Batch]) -> None:
        self._again.extend(batches)

    def learn(self, batch: Batch, share: float, seconds: float) -> None:
        """Note that a further `share` of a stack took `seconds`."""
        for pace in (batch.group.pace, self._overall):
            pace.forecast += share * batch.group.forecast(len(batch.trials))
            pace.measured += seconds
        self._seconds = None

    def cut(self, workers: int, running_seconds: float, ahead: bool = False) -> Batch | None:
        """The next stack, for one of `workers` that between them have `running_seconds` of work in hand.

        `ahead` means that it will queue. That is refused near the end, when a later cut would be better.
        """
        if self._again:
            return self._again.popleft()
        group = self._order[0][-1]
        size = self._size(group, (self.seconds + running_seconds) / workers)
        seconds = group.forecast(size) * group.pace.factor
        if ahead and self.seconds < workers * min(2 * seconds, STACK_SECONDS):
            return None
        if not group.is_sorted:
            # Trials with one seed share their data and their random draws within a stack.
            group.trials.sort(key=lambda trial: -trial.seed)
            group.is_sorted = True
        trials = group.trials[-size:]
        del group.trials[-size:]
        self._resized(group, len(group.trials) + size)
        if not group.trials:
            heapq.heappop(self._order)
        return Batch(group, trials[::-1])

    def _size(self, group: Group, fair_seconds: float) -> int:
        fixed = group.cost.stack_seconds * group.pace.factor
        each = max(group.cost.trial_seconds * group.pace.factor, 1e-9)
        longest = max(STACK_SECONDS, 2 * (fixed + each))
        if self._options.time_limit:
            longest = min(longest, self._options.time_limit / 2)
        # No longer than a worker's share of all that is left, unless a split mostly repeats fixed costs.
        seconds = min(longest, max(1.1 * fair_seconds, 1.5 * fixed + each, SHORTEST_SPLIT))
        most = max(1, min(group.largest, int((seconds - fixed) / each + 1e-6)))
        if group.largest == 1 and group.pace.forecast:
            # Trials that run alone share a task if they have proved so short that its cost would show.
            most = max(1, int(min(seconds, BUNDLE_SECONDS) / (fixed + each)))
        stacks = math.ceil(len(group.trials) / most)
        return math.ceil(len(group.trials) / stacks)

    def _resized(self, group: Group, before: int) -> None:
        change = group.forecast(len(group.trials)) - group.forecast(before)
        group.pace.waiting += change
        if self._seconds is not None:
            self._seconds += change * group.pace.factor

    def _new_group(self, setup: Setup, pace: Pace) -> Group:
        cost = setup.algorithm.cost(setup.settings, setup.problem.shape, setup.rounds, setup.record)
        budget = self._options.memory
        if (needed := WORKER_BYTES + cost.trial_bytes) > budget:
            raise InputError(
                f"One trial of {setup.label} needs about {size_text(needed)}, and a worker's memory budget "
                f"is {size_text(budget)}. Raise it with --memory {math.ceil(needed / GB)}GB, or make the "
                "trial smaller: fewer rounds, a narrower model, or less to record."
            )
        if self._options.device == "cuda" and cost.best_stack > 1:
            cost = replace(cost, best_stack=GPU_STACK, trial_seconds=cost.trial_seconds / GPU_GAIN)
        fits = (budget - WORKER_BYTES) // max(1, cost.trial_bytes)
        return Group(cost, 1 if setup.solo else min(cost.best_stack, fits), pace)
