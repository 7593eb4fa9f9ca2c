"""Tasks and retries, on simulated workers."""

import heapq
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from banditsweep import InputError
from banditsweep.engine.trial import Trial
from banditsweep.machine import Machine
from banditsweep.orchestrator.attempt import MOST_SECONDS
from banditsweep.orchestrator.backlog import Backlog
from banditsweep.orchestrator.messages import Advanced, Capacity, Finished, Lost, Node
from banditsweep.orchestrator.options import GB, MB, WORKER_BYTES, Options
from banditsweep.orchestrator.progress import Progress
from banditsweep.orchestrator.scheduler import Scheduler
from banditsweep.outcome import Outcome

ROUNDS = 100


@dataclass
class Timed:
    """A setup whose trials take `seconds`, which the scheduler is not told."""

    label: str
    seconds: float
    size: int
    rounds = ROUNDS
    problem = SimpleNamespace(fingerprint="problem")

    @property
    def algorithm(self):
        return SimpleNamespace(fingerprint=self.label, has_network=self.label != "linear", networks={})

    def bytes_needed(self):
        return self.size


def trials(seeds, seconds=0.01, size=MB, name="a"):
    setup = Timed(name, seconds, size)
    return [Trial(f"{name}{seconds}/{index}", setup, seed) for index, seed in enumerate(seeds)]


class Simulation:
    """Workers that lose a task whenever `mishap` says so."""

    def __init__(self, work, workers=2, mishap=lambda seeds: None, culprit=None, on_cluster=False, **options):
        options = Options.checked(**options)
        backlog = Backlog(options)
        for trial in work:
            backlog.add(trial, is_search=False)
        self.scheduler = Scheduler(backlog, options, Progress(), on_cluster)
        self.now = self.busy = self.most_in_flight = 0
        self.tasks, self.jobs, self.results, self._ends = [], [], [], []
        self._free, self._mishap, self._culprit = [0.0] * workers, mishap, culprit
        self.scheduler.handle(Capacity((Node(workers, workers, 64 * GB),)), None)
        while self.scheduler.is_busy:
            self.scheduler.feed(self)
            self.scheduler.watch()
            self.most_in_flight = max(self.most_in_flight, len(self._ends))
            self.now, *_, event = heapq.heappop(self._ends)
            for end, job, seconds, count, _ in self._ends:
                if (spent := seconds - (end - self.now)) > 0:
                    self.scheduler.handle(
                        Advanced(job, int(ROUNDS * count * spent / seconds), spent, 0), None
                    )
            self.scheduler.handle(
                event, lambda trial, outcome, _: self.results.append((trial, outcome.error))
            )

    def submit(self, job, trials):
        self.tasks.append(list(trials))
        self.jobs.append(job)
        seconds, seeds = 0, []
        for trial in trials:
            if seconds <= MOST_SECONDS:
                seconds, seeds = seconds + trial.setup.seconds, [*seeds, trial.seed]
        self.busy += seconds
        heapq.heapreplace(self._free, end := max(self.now, self._free[0]) + seconds)
        event = Finished(job.id, [Outcome()] * len(seeds), seconds, Machine.here())
        if mishap := self._mishap(seeds):
            event = Lost(job.id, mishap, "the cause", culprit=self._culprit and seeds.index(self._culprit))
        heapq.heappush(self._ends, (end, job.id, seconds, len(seeds), event))

    @property
    def seeds(self):
        return [[trial.seed for trial in task] for task in self.tasks]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    kinds=st.lists(
        st.tuples(st.integers(1, 200), st.floats(1e-5, 50), st.integers(1, GB)), min_size=1, max_size=4
    ),
    workers=st.integers(1, 40),
)
def test_every_trial_runs_once_within_memory_and_with_few_tasks_in_flight(kinds, workers):
    work = [t for i, (count, *cost) in enumerate(kinds) for t in trials(range(count), *cost, name=f"{i}-")]
    run = Simulation(work, workers)
    assert sorted(trial.id for trial, _ in run.results) == sorted(trial.id for trial in work)
    assert run.most_in_flight <= 2 * workers
    for task, job in zip(run.tasks, run.jobs, strict=True):
        assert WORKER_BYTES + task[0].setup.size <= job.memory <= 2 * GB


@pytest.mark.parametrize("count", [64, 130, 192, 1000])
def test_workers_end_together(count):
    run = Simulation(trials(range(count), 0.05) + trials(range(5), 0.5, name="b"))
    assert run.busy / (2 * run.now) > 0.95


def test_each_kind_is_timed_on_one_trial_and_then_the_longest_go_first_in_tasks_of_about_a_second():
    run = Simulation(trials(range(1000), 0.01) + trials(range(4), 5, name="b"), workers=1)
    sizes = [(task[0].setup.label, len(task)) for task in run.tasks]
    assert sizes[:6] == [("a", 1), ("b", 1), ("b", 1), ("b", 1), ("b", 1), ("a", pytest.approx(100, abs=1))]
    assert len(sizes) < 30


def test_settings_that_are_far_slower_than_those_timed_are_shared_out_all_the_same():
    run = Simulation(trials(range(5), 1e-4) + trials(range(5, 45), 10), workers=4)
    assert run.busy / (4 * run.now) > 0.8


def test_trials_with_one_seed_share_tasks():
    run = Simulation(trials([0, 1, 2] * 640))
    assert sum(len(set(seeds)) > 1 for seeds in run.seeds) <= 2


def test_a_gpu_is_asked_for_first_and_only_where_there_is_a_network():
    run = Simulation(trials([0], name="linear") + trials([0]), device="cuda")
    assert [job.gpu for job in run.jobs] == [True, False]


@pytest.mark.parametrize(("name", "workers"), [("a", 1), ("linear", 16)])
def test_gpus_limit_the_workers_only_of_a_sweep_with_a_network(name, workers):
    backlog = Backlog(options := Options.checked(device="cuda"))
    backlog.add(*trials([0], name=name), is_search=False)
    scheduler = Scheduler(backlog, options, Progress(), on_cluster=True)
    scheduler.handle(Capacity((Node(16, 1, GB),)), None)
    assert scheduler.workers == workers


def test_a_cluster_is_shown_demand_unless_workers_are_capped():
    assert Simulation(trials(range(5000)), workers=1, on_cluster=True).most_in_flight == 16
    options = Options.checked(workers=3)
    scheduler = Scheduler(Backlog(options), options, Progress(), on_cluster=True)
    scheduler.handle(Capacity((Node(8, 0, GB),) * 2), None)
    assert scheduler.workers == 3


@pytest.mark.parametrize("culprit", [None, 37])
@pytest.mark.parametrize(("mishap", "tries"), [("crashed", 3), ("memory", 2), ("time", 1), ("raised", 1)])
def test_a_lost_task_fails_the_guilty_trial_alone(mishap, tries, culprit):
    run = Simulation(trials(range(200)), 1, lambda seeds: mishap if 37 in seeds else None, culprit)
    assert {trial.seed: error for trial, error in run.results if error} == {37: "the cause"}
    assert len(run.results) == 200
    assert sum(37 in seeds if culprit else seeds == [37] for seeds in run.seeds) == tries


def test_a_lost_node_costs_no_trial_and_splits_nothing():
    losses = iter(["node"] * 5)
    run = Simulation(trials(range(200)), 1, lambda seeds: next(losses, None) if 37 in seeds else None)
    lost = [seeds for seeds in run.seeds if 37 in seeds]
    assert lost == lost[:1] * 6 and len(lost[0]) > 1 and not any(error for _, error in run.results)


def test_the_time_left_follows_the_pace_of_a_trial_that_is_still_running():
    options = Options.checked(workers=1)
    backlog = Backlog(options)
    for trial in trials(range(4)):
        backlog.add(trial, is_search=False)
    scheduler = Scheduler(backlog, options, Progress(), on_cluster=False)
    scheduler.handle(Capacity((Node(1, 0, GB),)), None)
    scheduler.feed(SimpleNamespace(submit=lambda *_: None))
    assert scheduler.outlook(0) == "getting ready"
    scheduler.handle(Advanced(0, ROUNDS // 2, 10, 10), None)
    assert scheduler.outlook(0) == "about 70 s left"


def test_a_trial_that_this_machine_cannot_hold_is_refused():
    with pytest.raises(InputError, match="which this machine cannot give"):
        Simulation(trials([0], size=100 * GB), memory="1TB")
