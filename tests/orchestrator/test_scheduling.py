"""Packing and retries, on simulated workers."""

import heapq
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from banditsweep import InputError
from banditsweep.algorithms.algorithm import Cost
from banditsweep.machine import Machine
from banditsweep.orchestrator.backlog import Backlog
from banditsweep.orchestrator.messages import Advanced, Capacity, Finished, Lost, Node
from banditsweep.orchestrator.options import GB, MB, WORKER_BYTES, Options
from banditsweep.orchestrator.progress import Progress
from banditsweep.orchestrator.scheduler import Scheduler
from banditsweep.outcome import Outcome
from banditsweep.settings import Settings
from banditsweep.sweeps.plan.trial import Setup, Trial

PROBLEM = SimpleNamespace(fingerprint="problem", shape=None)


@dataclass
class Priced:
    fingerprint: str
    price: Cost

    def stack_key(self, settings):
        return self.fingerprint

    def cost(self, *_):
        return self.price


def trials(seeds, fixed=0.5, each=0.3, size=MB, best=64, solo=False, name="a"):
    setup = Setup(Priced(name, Cost(fixed, each, size, best)), Settings(), PROBLEM, 100, solo, {}, name)
    return [Trial(f"{name}{index}", setup, seed) for index, seed in enumerate(seeds)]


class Simulation:
    """Workers that take just as long as forecast, and lose a stack whenever `mishap` says so."""

    def __init__(self, work, workers=2, mishap=lambda stack: None, on_cluster=False, **options):
        options = Options.checked(**options)
        backlog = Backlog(options)
        for trial in work:
            backlog.add(trial, is_search=False)
        self.scheduler = Scheduler(backlog, options, Progress(), on_cluster)
        self.now = self.busy = self.most_in_flight = 0
        self.stacks, self.jobs, self.results, self._ends = [], [], [], []
        self._free, self._mishap = [0.0] * workers, mishap
        self.scheduler.handle(Capacity((Node(workers, workers, 64 * GB),)), None)
        while self.scheduler.is_busy:
            self.scheduler.feed(self)
            self.scheduler.watch()
            self.most_in_flight = max(self.most_in_flight, len(self._ends))
            self.now, _, _, event = heapq.heappop(self._ends)
            for end, job, seconds, _ in self._ends:
                if (spent := seconds - (end - self.now)) > 0:
                    self.scheduler.handle(Advanced(job, int(100 * spent / seconds), spent), None)
            self.scheduler.handle(
                event, lambda trial, outcome, _: self.results.append((trial, outcome.error))
            )

    def submit(self, job, stack, problem):
        self.stacks.append(stack)
        self.jobs.append(job)
        cost, size = stack.algorithm.price, len(stack.seeds)
        seconds = cost.stack_seconds * (size if job.apart else 1) + size * cost.trial_seconds
        self.busy += seconds
        heapq.heapreplace(self._free, end := max(self.now, self._free[0]) + seconds)
        mishap = self._mishap(stack)
        event = (
            Lost(job.id, mishap, "the cause")
            if mishap
            else Finished(job.id, [Outcome()] * size, seconds, Machine.here())
        )
        heapq.heappush(self._ends, (end, job.id, seconds, event))

    @property
    def sizes(self):
        return [len(stack.seeds) for stack in self.stacks]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    kinds=st.lists(
        st.tuples(
            st.integers(1, 200),
            st.floats(0, 50),
            st.floats(1e-5, 50),
            st.integers(1, GB),
            st.integers(1, 256),
        ),
        min_size=1,
        max_size=4,
    ),
    workers=st.integers(1, 40),
)
def test_every_trial_runs_once_within_memory_and_with_few_tasks_in_flight(kinds, workers):
    work = [t for i, (count, *cost) in enumerate(kinds) for t in trials(range(count), *cost, name=f"{i}-")]
    run = Simulation(work, workers)
    assert sorted(trial.id for trial, _ in run.results) == sorted(trial.id for trial in work)
    assert run.most_in_flight <= 2 * workers
    for stack, job in zip(run.stacks, run.jobs, strict=True):
        cost, size = stack.algorithm.price, 1 if job.apart else len(stack.seeds)
        assert size <= cost.best_stack
        assert WORKER_BYTES + size * cost.trial_bytes <= job.memory <= 2 * GB


@pytest.mark.parametrize("count", [20, 64, 130, 192, 1000])
def test_workers_end_together(count):
    run = Simulation(trials(range(count)) + trials(range(5), each=0.5, best=1, name="b"))
    assert run.busy / (2 * run.now) > 0.9


def test_one_worker_gets_whole_stacks_of_at_most_a_minute_the_longest_first():
    run = Simulation(trials(range(64)) + trials(range(20), each=5, name="b"), workers=1)
    assert run.sizes == [10, 10, 64]


def test_trials_with_one_seed_share_stacks():
    run = Simulation(trials([0, 1, 2] * 640))
    assert sum(len(set(stack.seeds)) > 1 for stack in run.stacks) <= 2


def test_solo_trials_run_apart_and_only_tiny_ones_share_a_task():
    assert set(Simulation(trials(range(9), solo=True)).sizes) == {1}
    run = Simulation(trials(range(1000), 1e-3, 1e-3, solo=True))
    assert all(job.apart for job in run.jobs) and len(run.jobs) < 30


def test_a_gpu_gets_stacks_of_thousands_and_is_asked_for():
    run = Simulation(trials(range(8192)), workers=1, device="cuda")
    assert run.sizes[0] == 4096 and all(job.gpu for job in run.jobs)


def test_a_cluster_is_shown_demand_unless_workers_are_capped():
    assert Simulation(trials(range(5000)), workers=1, on_cluster=True).most_in_flight == 16
    options = Options.checked(workers=3)
    scheduler = Scheduler(Backlog(options), options, Progress(), on_cluster=True)
    scheduler.handle(Capacity((Node(8, 0, GB),) * 2), None)
    assert scheduler.workers == 3


@pytest.mark.parametrize(("mishap", "tries"), [("crashed", 3), ("memory", 2), ("time", 1), ("raised", 1)])
def test_a_lost_stack_is_split_until_the_guilty_trial_stands_alone(mishap, tries):
    run = Simulation(trials(range(64)), workers=1, mishap=lambda stack: mishap if 37 in stack.seeds else None)
    assert {trial.seed: error for trial, error in run.results if error} == {37: "the cause"}
    assert len(run.results) == 64
    assert sum(stack.seeds == [37] for stack in run.stacks) == tries
    assert len(run.stacks) == 12 + tries


def test_a_lost_node_costs_no_trial_and_splits_nothing():
    losses = iter(["node"] * 5)
    run = Simulation(trials(range(64)), workers=1, mishap=lambda _: next(losses, None))
    assert run.sizes == [64] * 6 and not any(error for _, error in run.results)


def test_the_time_left_follows_the_pace_of_a_stack_that_is_still_running():
    options = Options.checked(workers=1)
    backlog = Backlog(options)
    for trial in trials(range(4), fixed=0, each=1, best=2):
        backlog.add(trial, is_search=False)
    scheduler = Scheduler(backlog, options, Progress(), on_cluster=False)
    scheduler.handle(Capacity((Node(1, 0, GB),)), None)
    scheduler.feed(SimpleNamespace(submit=lambda *_: None))
    assert scheduler.seconds_left(0) == pytest.approx(4)
    scheduler.handle(Advanced(0, rounds=50, seconds=10), None)
    assert scheduler.seconds_left(0) == pytest.approx(30, rel=0.05)


def test_a_stack_that_this_machine_cannot_hold_is_refused():
    with pytest.raises(InputError, match="which this machine cannot give"):
        Simulation(trials([0], size=100 * GB), memory="1TB")
