"""A sweep as the orchestrator sees it: trials to run, and more of them as results come back."""

import math
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from banditsweep.errors import InputError, suggest
from banditsweep.manifest import Manifest
from banditsweep.sweeps import describing, manifests
from banditsweep.sweeps.fields import at
from banditsweep.sweeps.idle import idle_notes
from banditsweep.sweeps.recipes import Recipe, Recipes
from banditsweep.sweeps.schema import matching, read_file
from banditsweep.sweeps.sizing import check_size
from banditsweep.sweeps.smoke import SMOKE_VARIANTS, shrink
from banditsweep.sweeps.source import as_toml, read_source
from banditsweep.sweeps.study import Point, Results, Study
from banditsweep.sweeps.trial import Setup, Trial, trials_of
from banditsweep.sweeps.variants import Expansion, Variant


def plan_sweep(
    sweep: str | Path | Mapping[str, Any],
    *,
    set: Sequence[str] | Mapping[str, Any] = (),
    only: Sequence[str] = (),
    smoke: bool = False,
    device: str = "cpu",
) -> "Plan":
    """Read and check a sweep and load its problems. Anything wrong with it raises `InputError`."""
    source = read_source(sweep, set)
    content = source.content
    recipes = Recipes(*read_file(content), source.base)
    check_size(recipes)
    notes = list(idle_notes(recipes, content))
    if smoke:
        content = shrink(content)
        recipes = Recipes(*read_file(content), source.base)
    wanted = _chosen(recipes.reported, [only] if isinstance(only, str) else only)

    expansion = Expansion(recipes.needed, source.base, smoke)
    reported = []
    for recipe in recipes.reported:
        variants = expansion.variants[recipe]
        for variant in variants[:: math.ceil(len(variants) / SMOKE_VARIANTS) if smoke else 1]:
            variant.reported, variant.wanted = True, recipe in wanted
            reported.append(variant)
    notes += [*expansion.notes, *_data_notes(reported)]
    return Plan(source.name, as_toml(content), device, list(dict.fromkeys(notes)), reported)


class Plan:
    """Nothing here depends on the order of `tell`, so telling stored results replays every search."""

    def __init__(
        self, name: str, source: str, device: str, notes: list[str], reported: list[Variant]
    ) -> None:
        self.name = name
        self.notes = notes
        self._source = source
        self._device = device
        self._variants = reported
        self._results: Results = {}
        self._fresh: dict[str, Trial] = {}
        self._wanted: dict[str, bool] = {}  # for every trial known
        self._reported: set[str] = set()
        self._users: dict[Study, list[Variant]] = defaultdict(list)  # all that take its winner directly
        self._wanted_studies: set[Study] = set()
        self._searches: dict[Study, Iterator[list[Point]]] = {}
        self._awaited: dict[str, list[Study]] = defaultdict(list)
        self._outstanding: dict[Study, int] = {}
        self._ready: deque[Study] = deque()
        self._journal: tuple[int, bytes] | None = None
        self._search_results = 0

        linked = self._link()
        for variant in linked:
            if variant.source is None:
                self._begin(variant)
        self._advance()
        for variant in linked:
            variant.stand_in  # noqa: B018 (raises if it can never run)
        _check_records(reported)
        self.notes += dict.fromkeys(
            f"The search for {users[0].recipe.label} skips points that break a rule: {study.broken_rule}"
            for study, users in self._users.items()
            if study.skipped
        )

    def take(self) -> list[Trial]:
        """The trials that have become known since the last call.

        Each comes once, except that one first given as unwanted comes again if a wanted part turns out to
        need it and it has not been told.
        """
        self._advance()
        fresh, self._fresh = self._fresh, {}
        return list(fresh.values())

    def tell(self, trial_id: str, regret: float | None, error: str | None) -> None:
        if trial_id in self._results:
            return
        if error is None and regret is not None and math.isfinite(regret):
            self._results[trial_id] = float(regret)
        else:
            self._results[trial_id] = error or "its regret is not finite"
        for study in self._awaited.pop(trial_id, ()):
            self._search_results += 1
            self._outstanding[study] -= 1
            if not self._outstanding[study]:
                self._ready.append(study)

    def wants(self, trial_id: str) -> bool:
        """False for a trial outside `--only`."""
        return self._wanted.get(trial_id, False)

    def is_reported(self, trial_id: str) -> bool:
        return trial_id in self._reported

    def forecast(self) -> list[tuple[Setup, int]]:
        """Stand-ins for the wanted trials that wait on a search, each with their number."""
        self._advance()
        coming = []
        for study, (variant, *_) in self._users.items():
            for rounds, count in study.to_come() if study in self._wanted_studies else ():
                setup = replace(variant.setup(variant.stand_in), rounds=rounds, solo=False, record={})
                coming.append((setup, count))
        for variant in self._variants:
            if variant.wanted and variant.settings is None and variant.error is None:
                coming.append((variant.setup(variant.stand_in), len(variant.recipe.experiment.seeds)))
        return coming

    def manifest(self) -> Manifest:
        self._advance()
        names = manifests.study_names(self._users)
        return Manifest(
            name=self.name,
            source=self._source,
            device=self._device,
            notes=self.notes,
            variants=[manifests.variant_entry(variant, names) for variant in self._variants],
            studies=[
                manifests.study_entry(study, users, names[study]) for study, users in self._users.items()
            ],
        )

    def journal(self) -> bytes | None:
        """The contents of `studies.log`; None if nothing is tuned."""
        if not self._users:
            return None
        from banditsweep.sweeps.journal import write_journal

        self._advance()
        if self._journal is None or self._journal[0] != self._search_results:
            self._journal = self._search_results, write_journal(self._users)
        return self._journal[1]

    def describe(self, done: Container[str]) -> str:
        """The text of `--dry-run`."""
        self._advance()
        wanted = [trial_id for trial_id, wanted in self._wanted.items() if wanted]
        waiting = sum(count for _, count in self.forecast())
        return describing.describe(self._variants, done, wanted, waiting)

    def _link(self) -> list[Variant]:
        """Join variants to their sources and studies, and return all that are needed, sources first."""
        linked: dict[Variant, None] = {}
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

    def _begin(self, variant: Variant) -> None:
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
                self._results,
                self._device,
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
                        variant, inherited | (study.winner.values if study.winner else {}), study.error
                    )
                continue
            trials = [trial for point in batch for trial in point.trials]
            self._offer(trials, study in self._wanted_studies)
            awaited = {trial.id for trial in trials if trial.id not in self._results}
            for trial_id in awaited:
                self._awaited[trial_id].append(study)
            self._outstanding[study] = len(awaited)
            if not awaited:
                self._ready.append(study)

    def _settle(self, variant: Variant, tuned: dict[str, Any], error: str | None) -> None:
        variant.error = error
        if error is None:
            try:
                variant.settings = variant.build(tuned)
            except InputError as broken:
                variant.error = f"with the winner {tuned}: {broken}" if tuned else str(broken)
        if variant.reported and variant.settings is not None:
            trials = trials_of(variant.setup(variant.settings), variant.recipe.experiment.seeds, self._device)
            variant.trial_ids = [trial.id for trial in trials]
            self._reported.update(variant.trial_ids)
            self._offer(trials, variant.wanted)
        for heir in variant.heirs:
            self._begin(heir)

    def _offer(self, trials: list[Trial], wanted: bool) -> None:
        for trial in trials:
            before = self._wanted.get(trial.id)
            if before is None or (wanted and not before):
                self._wanted[trial.id] = wanted
                if trial.id not in self._results:
                    self._fresh[trial.id] = trial


def _chosen(recipes: list[Recipe], only: Sequence[str]) -> set[Recipe]:
    """Labels of one kind add up, labels of different kinds narrow each other, and "!label" leaves out."""
    labels = {recipe: (recipe.data.label, recipe.label, recipe.experiment.label) for recipe in recipes}
    kinds = list(zip(*labels.values(), strict=True))
    known = dict.fromkeys(label for kind in kinds for label in kind)
    named: dict[int, set[str]] = defaultdict(set)
    excluded: set[str] = set()
    for pattern in only:
        negated, matches = matching(pattern, known, "--only")
        kind = next(index for index, kind in enumerate(kinds) if not set(kind).isdisjoint(matches))
        (excluded if negated else named[kind]).update(matches)
    chosen = {
        recipe
        for recipe, own in labels.items()
        if excluded.isdisjoint(own) and not any(some.isdisjoint(own) for some in named.values())
    }
    if not chosen:
        raise InputError(f"--only: nothing in the sweep is {' and '.join(only)}. Leave one of them out.")
    return chosen


def _data_notes(variants: Iterable[Variant]) -> Iterator[str]:
    """What the problems have to say; under the label alone, where that holds at several values of an axis."""
    titles: dict[tuple[str, str], set[str]] = defaultdict(set)
    for site, data, experiment in dict.fromkeys(
        (v.site, v.recipe.data, v.recipe.experiment) for v in variants
    ):
        for sentence in site.problem.describe(site.rounds, experiment.seeds):
            titles[data.label, sentence].add(site.title)
    for (label, sentence), where in titles.items():
        yield f"{where.pop() if len(where) == 1 else label}: {sentence}"


def _check_records(variants: list[Variant]) -> None:
    """Each name in an experiment's `record` must be offered by one of its algorithms, and must fit."""
    offered: dict[Any, set[str]] = defaultdict(set)
    for variant in variants:
        recipe, shape = variant.recipe, variant.site.problem.shape
        if not recipe.experiment.record:
            continue
        offered[recipe.experiment] |= variant.diagnostics(variant.stand_in)
        setup = variant.setup(variant.stand_in)
        for name, every in setup.record.items():
            if every > setup.rounds:
                raise InputError(
                    f"{at(recipe.experiment.record_place, name)} = {every:,} would record nothing in the "
                    f"{setup.rounds:,} rounds of {variant.site.title}. Record more often."
                )
        try:
            recipe.algorithm.cost(setup.settings, shape, setup.rounds, setup.record)
        except InputError as error:
            raise InputError(f"{recipe.place}: {error}") from None
    for experiment, names in offered.items():
        for name in experiment.record:
            if name not in names:
                raise InputError(
                    f"{at(experiment.record_place, name)}: no algorithm of {experiment.label} offers that "
                    f"diagnostic. {suggest(name, sorted(names))}"
                )
