"""The driver: it joins a plan, which hands out trials, to the workers and the store."""

import json
from collections import ChainMap
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import lru_cache
from importlib import import_module

from banditsweep.engine.trial import Setup, Trial
from banditsweep.machine import Machine
from banditsweep.orchestrator import pools
from banditsweep.orchestrator.backlog import Backlog
from banditsweep.orchestrator.inputs import InputLedger
from banditsweep.orchestrator.interrupts import Interrupts
from banditsweep.orchestrator.messages import Advanced, Pool
from banditsweep.orchestrator.options import Options, duration_text
from banditsweep.orchestrator.progress import Progress
from banditsweep.orchestrator.publisher import Publisher
from banditsweep.orchestrator.resuming import Resumer
from banditsweep.orchestrator.reuse import Reuse, Stored
from banditsweep.orchestrator.saver import Saver
from banditsweep.orchestrator.scheduler import Scheduler
from banditsweep.orchestrator.tally import Tally
from banditsweep.outcome import Outcome
from banditsweep.results.store import Folder, StoreError, Writer
from banditsweep.sweeps.plan.plan import Plan

POLL_SECONDS = 0.2
SECONDS_TO_SAVE = 2.5  # after an interrupt


class Driver:
    """One run of one plan. Call either `rehearse` or `run`, once."""

    def __init__(
        self, plan: Plan, folder: Folder, others: Sequence[Folder], options: Options, progress: Progress
    ) -> None:
        self._plan, self._folder, self._others = plan, folder, others
        self._options, self._progress = options, progress
        self._on_cluster = pools.is_on_cluster(options)
        self._backlog = Backlog(options)
        self._scheduler = Scheduler(
            self._backlog, options, progress, self._on_cluster, lambda trials: self._resumer.started(trials)
        )
        self._tally = Tally(progress)
        self._writer = Writer(folder)
        self._ledger = InputLedger(plan.base, plan.plugins)
        self._interrupts = Interrupts()
        self._done: set[str] = set()  # found finished
        self._met = 0  # stored trials that are part of this sweep
        self._settings_text = lru_cache(maxsize=4096)(_settings_text)

    def rehearse(self) -> str:
        """Describe what a run would do, and write nothing."""
        self._open_stores()
        self._forecast()
        return self._plan.describe(self._done)

    def run(self) -> tuple[Tally, str]:
        """Also returns the id of the sweep. Raises `InputsChanged`, with all that is sound saved."""
        with self._interrupts, self._writer:
            for name in self._writer.set_aside_damaged():
                self._progress.say(
                    f"{self._folder.url}/store/{name} is damaged. It is set aside in store/_damaged, "
                    "and its trials are computed again."
                )
            self._open_stores()
            later, _ = self._forecast()
            if self._backlog and not self._on_cluster:
                pools.check_this_machine(self._options)
            self._saver = Saver(self._writer, self._progress.say)
            self._publisher = Publisher(
                self._plan, self._folder, self._saver, self._reuse, self._tally.known, self._progress.say
            )
            try:
                self._compute(self._tally.queued + later)
                self._save(journal=True)
                self._saver.wait()
            except BaseException as error:
                self._save_what_is_finished(error)
                raise
        self._sum_up()
        return self._tally, self._publisher.sweep_id

    def _open_stores(self) -> None:
        self._reuse = reuse = Reuse(self._folder, self._others, self._ledger, self._progress.say)
        for trial_id in self._plan.redone_before():
            reuse.withdraw(trial_id)
        self._take()
        stored = ChainMap(*(store.trials for store in reuse.stores))
        for note in self._plan.upgrade_notes(stored):
            self._progress.inform(note)

    def _compute(self, trials: int) -> None:
        if not self._backlog:
            self._publisher.begin(will_change=any(store.taken for store in self._reuse.others))
            return
        done = f" ({self._tally.reused:,} already done)" if self._tally.reused else ""
        self._resumer = Resumer(self._reuse, self._options.device)
        self._progress.inform(f"Running {trials:,} trial{'s' * (trials != 1)}{done} into {self._folder.url}")
        with (
            closing(pools.open_pool(self._options, trials, self._on_advance)) as pool,
            closing(self._progress),
            closing(self._resumer),
        ):
            # A cluster that cannot serve leaves an earlier sweep's tables and report as they were.
            while self._on_cluster and not (
                self._publisher.is_first or self._scheduler.workers or self._tally.computed
            ):
                self._step(pool)
            self._publisher.begin(will_change=True)
            self._withdraw()
            self._saver.do(self._writer.flush)
            if self._options.workers != 0:
                self._saver.do(import_module, "pandas")  # pyarrow will want it, and Ray is still starting
            while self._scheduler.is_busy:
                self._step(pool)
                self._copy_reused()
                self._saver.keep_up()
                self._publisher.refresh(self._tally.known)

    def _step(self, pool: Pool) -> None:
        self._scheduler.feed(pool)
        self._scheduler.watch()
        events = pool.poll(POLL_SECONDS)
        computed = self._tally.computed
        with self._interrupts.deferred():
            for event in events:
                self._scheduler.handle(event, self._record)
        if self._tally.computed > computed:
            self._take()
            self._resumer.drop(self._plan.take_dropped())
            if self._options.workers != 0:
                self._scheduler.feed(pool)  # before anything slow
        self._show()

    def _take(self) -> None:
        """Settle or queue each trial that the plan knows of, until it waits on one that is not finished."""
        plan, stored_here = self._plan, self._reuse.own.trials
        while trials := plan.take():
            to_measure: dict[str, Stored] = {}
            for trial in trials:
                is_reported, is_wanted = plan.is_reported(trial.id), plan.wants(trial.id)
                if plan.redoes(trial.id):
                    self._reuse.withdraw(trial.id)
                if stored := self._reuse.find(trial, is_reported):
                    self._done.add(trial.id)
                    self._tally.reused += is_wanted
                elif is_wanted:
                    self._backlog.add(trial, is_search=not is_reported)
                    self._reuse.will_compute(trial)
                    self._tally.queued += 1
                self._met += trial.id in stored_here  # after `will_compute`, which may withdraw it
                if is_wanted and not stored:
                    continue
                # An old failure outside --only stands, so that its study ends as it did before.
                if stored := stored or stored_here.get(trial.id):
                    if stored.error is None and plan.is_measured(trial):
                        to_measure[trial.id] = stored
                    else:
                        plan.tell(trial.id, stored.regret, stored.error)
            for trial_id, measured in self._reuse.measured(to_measure, plan.measures).items():
                plan.tell(trial_id, to_measure[trial_id].regret, None, measured)
        for news in self._reuse.news():
            self._progress.inform(news)

    def _forecast(self) -> tuple[int, float]:
        """The number and seconds of the trials still to come. Refuses any that cannot fit in memory."""
        groups = [(self._backlog.group(setup), count) for setup, count in self._plan.forecast()]
        return sum(count for _, count in groups), sum(self._backlog.forecast(*each) for each in groups)

    def _record(self, trial: Trial, outcome: Outcome, machine: Machine) -> None:
        setup, is_reported = trial.setup, self._plan.is_reported(trial.id)
        settings = self._settings_text(setup)
        self._ledger.hold(inputs := self._ledger.text(setup, outcome.inputs, self._resumer.finished(trial)))
        if outcome.policy and not setup.keeps_policy:
            self._resumer.hold(trial, outcome, inputs)
            outcome.policy = None
        self._withdraw()
        self._writer.add(
            trial.id,
            outcome,
            seed=trial.seed,
            rounds=setup.rounds,
            settings=settings,
            inputs=inputs,
            naming=setup.problem.naming if outcome.policy else "",
            machine=machine,
        )
        measured = {}
        if outcome.regrets is not None and self._plan.is_measured(trial):
            measured = {
                m: m.of(outcome.regrets, outcome.recordings, setup.rounds) for m in self._plan.measures
            }
        self._plan.tell(trial.id, outcome.regret, outcome.error, measured)
        self._tally.count(trial, outcome, machine, is_reported)

    def _on_advance(self, event: Advanced) -> None:
        self._interrupts.check()
        self._scheduler.handle(event, self._record)
        with suppress(StoreError):  # it is raised again once the task is over
            self._saver.keep_up()
        self._show()

    def _show(self) -> None:
        if self._progress.is_due():
            later, later_seconds = self._forecast()
            tally, scheduler = self._tally, self._scheduler
            outlook = scheduler.outlook(later_seconds)
            self._progress.show(
                tally.computed, scheduler.trials_under_way, tally.queued + later, tally.failed, outlook
            )

    def _withdraw(self) -> None:
        while self._reuse.withdrawing:
            self._writer.withdraw(self._reuse.withdrawing.pop())

    def _copy_reused(self) -> None:
        for store in self._reuse.others:
            if ids := store.taken[store.copied :]:
                store.copied = len(store.taken)
                self._saver.do(self._writer.copy, store.folder, store.index, ids)

    def _save(self, journal: bool) -> None:
        self._withdraw()
        self._saver.do(self._writer.flush)
        self._copy_reused()
        self._publisher.end(self._tally.computed > 0, journal)
        self._saver.finish()

    def _save_what_is_finished(self, error: BaseException) -> None:
        """Write what can be written quickly; the next run rebuilds the rest."""
        is_interrupt = isinstance(error, KeyboardInterrupt)
        with suppress(Exception, KeyboardInterrupt), self._interrupts.deferred():
            try:
                if self._tally.computed and not self._publisher.has_begun:
                    self._publisher.begin(will_change=True)
                if self._publisher.has_begun:
                    self._save(journal=False)
            finally:
                self._saver.finish()
                self._saver.wait(SECONDS_TO_SAVE if is_interrupt else 30)
        self._saver.abandon()
        if is_interrupt:
            saved = self._tally.computed - self._writer.waiting_trials
            self._progress.say(
                f"Interrupted. {saved:,} of {self._tally.queued:,} trials are saved in {self._folder.url}; "
                f"the same command{', less --redo,' * self._plan.is_redo} goes on from there."
            )

    def _sum_up(self) -> None:
        progress, tally = self._progress, self._tally
        for store in self._reuse.others:
            progress.inform(
                f"Took {len(store.taken):,} of the {len(store.trials):,} trials in {store.folder.url}."
            )
        progress.inform(f"{tally.summary()}; {duration_text(progress.seconds)}.")
        if left_out := len(self._reuse.own.trials) - self._met:
            progress.inform(
                f"The tables leave out {left_out:,} stored trials that are not part of this sweep."
            )
        if len({(machine.hardware, machine.libraries) for machine in tally.machines}) > 1:
            progress.say(
                "The nodes differ in their processors or library versions, so another run may differ in its "
                "rounding, and times are not comparable. The report lists them."
            )


def _settings_text(setup: Setup) -> str:
    return json.dumps(setup.settings.used(), sort_keys=True, separators=(",", ":"))
