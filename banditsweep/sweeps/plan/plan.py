"""A sweep as the orchestrator sees it: trials to run, and more of them as results come back."""

import math
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from banditsweep import __version__
from banditsweep.engine.trial import Setup, Trial
from banditsweep.errors import InputError
from banditsweep.hashing import hash_of
from banditsweep.manifest import Manifest
from banditsweep.measure import REGRET, Measure
from banditsweep.sweeps.file.source import Source, as_toml
from banditsweep.sweeps.plan import dry_run, specs
from banditsweep.sweeps.plan.ids import trials_of
from banditsweep.sweeps.plan.variants import PlannedVariant
from banditsweep.sweeps.search.history import History, trials_under, upgrade_notes
from banditsweep.sweeps.search.study import Point, Study, Told


class Plan:
    """Nothing here depends on the order of `tell`, so telling stored results replays every search."""

    def __init__(
        self,
        source: Source,
        device: str,
        smoke: bool,
        notes: list[str],
        reported: list[PlannedVariant],
        history: History,
    ) -> None:
        self.name, self.base = source.name, source.base
        self.notes = notes
        self._source = as_toml(source.content)
        self._smoke, self._history = smoke, history
        self._device = device
        self._variants = reported
        self.is_redo = any(variant.redone for variant in reported)
        self._results: Told = {}
        self._measured: dict[Measure, Told] = {REGRET: self._results}
        self._keeping: set[str] = set()
        self._fresh: dict[str, Trial] = {}
        self._wanted: dict[str, bool] = {}  # for every trial known
        self._reported: set[str] = set()
        self._redone: set[str] = set()
        self._users: dict[Study, list[PlannedVariant]] = defaultdict(
            list
        )  # all that take its winner directly
        self._wanted_studies: set[Study] = set()
        self._searches: dict[Study, Iterator[list[Point]]] = {}
        self._awaited: dict[str, list[Study]] = defaultdict(list)
        self._outstanding: dict[Study, int] = {}
        self._ready: deque[Study] = deque()
        self._journal: tuple[int, bytes] | None = None
        self._search_results = 0

        linked = self._link()
        parts = dict.fromkeys((variant.pairing.algorithm, variant.problem.loaded) for variant in linked)
        networks = [each.plugin for algorithm, _ in parts for each in algorithm.networks.values() if each]
        self.plugins = [part.plugin for pair in parts for part in pair if part.plugin] + networks
        fingerprints = [part.fingerprint for pair in (*parts, networks) for part in pair]
        judged = [study for study in self._users if study.tuning.criterion != REGRET]
        self.measures = list(dict.fromkeys(study.tuning.criterion for study in judged))  # beside regret
        self._measured |= {measure: {} for measure in self.measures}
        self._measured_seeds = {seed for study in judged for seed in study.seeds}
        self.content = hash_of(__version__, self.name, self._source, device, smoke, fingerprints)[:16]
        for variant in linked:
            if variant.source is None:
                self._begin(variant)
        self._advance()
        for variant in linked:
            variant.stand_in  # noqa: B018 (raises if it can never run)
        self.notes += dict.fromkeys(
            f"The search for {users[0].pairing.label} skips invalid points: {study.first_refusal}"
            for study, users in self._users.items()
            if study.first_refusal
        )

    def take(self) -> list[Trial]:
        """The trials that have become known since the last call.

        Each comes once, except that one first given as unwanted comes again if a wanted part turns out to
        need it and it has not been told, and any comes again if its policy turns out to be wanted.
        """
        self._advance()
        fresh, self._fresh = self._fresh, {}
        return list(fresh.values())

    def take_dropped(self) -> list[str]:
        """The trials that searches have dropped since the last call."""
        dropped = [trial_id for study in self._searches for trial_id in study.dropped]
        for study in self._searches if dropped else ():
            study.dropped.clear()
        return dropped

    def is_measured(self, trial: Trial) -> bool:
        """Whether `tell` needs its value under each of `measures`."""
        return trial.seed in self._measured_seeds

    def tell(
        self, trial_id: str, regret: float | None, error: str | None, measured: Mapping[Measure, float] = {}
    ) -> None:
        if trial_id in self._results:
            return
        for measure, told in self._measured.items():
            value = measured.get(measure) if measure != REGRET else regret
            if error is None and value is not None and math.isfinite(value):
                told[trial_id] = float(value)
            else:
                told[trial_id] = error or f"its {measure.noun} is not finite"
        for study in self._awaited.pop(trial_id, ()):
            self._search_results += 1
            self._outstanding[study] -= 1
            if not self._outstanding[study]:
                self._ready.append(study)

    def wants(self, trial_id: str) -> bool:
        """False for a trial outside `--only`."""
        return self._wanted.get(trial_id, False)

    def redoes(self, trial_id: str) -> bool:
        return trial_id in self._redone

    def redone_before(self) -> Iterable[str]:
        """All that has run under `--redo`'s labels, also what waits on a search or has left the sweep."""
        labels = {variant.pairing.labels for variant in self._variants if variant.redone}
        return trials_under(labels, self._history) if labels else ()

    def upgrade_notes(self, stored: Container[str]) -> list[str]:
        return upgrade_notes((variant for variant in self._variants if variant.wanted), self._history, stored)

    def is_reported(self, trial_id: str) -> bool:
        return trial_id in self._reported

    def forecast(self) -> list[tuple[Setup, int]]:
        """Stand-ins for the wanted trials that wait on a search, each with their number."""
        self._advance()
        coming = []
        for study, (variant, *_) in self._users.items():
            for rounds, count in study.to_come() if study in self._wanted_studies else ():
                setup = replace(
                    variant.setup(variant.stand_in), rounds=rounds, solo=False, record={}, keeps_policy=False
                )
                coming.append((setup, count))
        for variant in self._variants:
            if variant.wanted and variant.settings is None and variant.error is None:
                coming.append((variant.setup(variant.stand_in), len(variant.pairing.experiment.seeds)))
        return coming

    def manifest(self, id: str = "", outdated: Mapping[str, str] = {}) -> Manifest:
        """The arguments are for the store to settle."""
        self._advance()
        names = specs.study_names(self._users)
        return Manifest(
            id=id,
            content=self.content,
            outdated=dict(outdated),
            version=__version__,
            smoke=self._smoke,
            name=self.name,
            source=self._source,
            device=self._device,
            notes=self.notes,
            variants=[specs.variant_spec(variant, names) for variant in self._variants],
            studies=[specs.study_spec(study, users, names[study]) for study, users in self._users.items()],
        )

    def journal(self) -> bytes | None:
        """The contents of `studies.log`; None if nothing is tuned."""
        if not self._users:
            return None
        from banditsweep.sweeps.search.journal import write_journal

        self._advance()
        if self._journal is None or self._journal[0] != self._search_results:
            self._journal = self._search_results, write_journal(self._users)
        return self._journal[1]

    def describe(self, done: Container[str]) -> str:
        """The text of `--dry-run`."""
        self._advance()
        wanted = [trial_id for trial_id, wanted in self._wanted.items() if wanted]
        waiting = sum(count for _, count in self.forecast())
        return dry_run.describe(self._variants, done, wanted, waiting)

    def _link(self) -> list[PlannedVariant]:
        """Join variants to their sources and studies, and return all that are needed, sources first."""
        linked: dict[PlannedVariant, None] = {}
        for last in self._variants:
            for variant in reversed(list(last.lineage())):
                if last.wanted and variant.study:
                    self._wanted_studies.add(variant.study)
                if variant not in linked:
                    linked[variant] = None
                    if variant.source:
                        variant.source.heirs.append(variant)
                    if variant.study:
                        self._users[variant.study].append(variant)
        return list(linked)

    def _begin(self, variant: PlannedVariant) -> None:
        """Its source, if it has one, is settled."""
        study, source = variant.study, variant.source
        if source and source.error:
            if study:
                study.fail(source.error)
            self._settle(variant, {}, source.error)
            return
        inherited = variant.inherited(source.settings) if source else {}
        if study is None:
            self._settle(variant, inherited, None)
        elif study not in self._searches:
            self._searches[study] = study.search(
                lambda values, rounds: variant.search_setup(inherited | values, rounds),
                self._measured[study.tuning.criterion],
                self._device,
                self._history,
            )
            self._ready.append(study)

    def _advance(self) -> None:
        while self._ready:
            study = self._ready.popleft()
            batch = next(self._searches[study], None)
            if batch is None:
                for variant in self._users[study]:
                    inherited = variant.inherited(variant.source.settings) if variant.source else {}
                    self._settle(
                        variant,
                        inherited | (study.winner.values if study.winner else study.fallback or {}),
                        study.error,
                    )
                continue
            trials = [trial for point in batch for trial in point.trials]
            self._offer(trials, study in self._wanted_studies, any(v.redone for v in self._users[study]))
            awaited = {trial.id for trial in trials if trial.id not in self._results}
            for trial_id in awaited:
                self._awaited[trial_id].append(study)
            self._outstanding[study] = len(awaited)
            if not awaited:
                self._ready.append(study)

    def _settle(self, variant: PlannedVariant, tuned: dict[str, Any], error: str | None) -> None:
        variant.error = error
        if error is None:
            try:
                variant.settings = variant.build(tuned)
            except InputError as broken:
                variant.error = f"with the winner {tuned}: {broken}" if tuned else str(broken)
        if variant.reported and variant.settings is not None:
            trials = trials_of(
                variant.setup(variant.settings), variant.pairing.experiment.seeds, self._device
            )
            variant.trial_ids = [trial.id for trial in trials]
            self._reported.update(variant.trial_ids)
            self._offer(trials, variant.wanted, variant.redone)
        for heir in variant.heirs:
            self._begin(heir)

    def _offer(self, trials: list[Trial], wanted: bool, redone: bool) -> None:
        if redone:
            self._redone.update(trial.id for trial in trials)
        for trial in trials:
            before = self._wanted.get(trial.id)
            if trial.setup.keeps_policy and wanted and trial.id not in self._keeping:
                # It may have come before, for a search or an experiment that keeps nothing.
                self._keeping.add(trial.id)
                self._wanted[trial.id], self._fresh[trial.id] = True, trial
            elif before is None or (wanted and not before):
                self._wanted[trial.id] = wanted
                if trial.id not in self._results:
                    self._fresh[trial.id] = trial
