"""Pairings expanded along their axes. Each variant is checked against its problem."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, product
from typing import Any

from pydantic import ValidationError

from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game
from banditsweep.engine.trial import Setup
from banditsweep.errors import InputError
from banditsweep.seeding import generator
from banditsweep.settings import Settings
from banditsweep.sweeps import limits
from banditsweep.sweeps.file.assignments import Assignments
from banditsweep.sweeps.file.fields import explain
from banditsweep.sweeps.file.pairings import Pairing
from banditsweep.sweeps.file.reference import literal
from banditsweep.sweeps.file.smoke import fitting_early
from banditsweep.sweeps.file.space import identity
from banditsweep.sweeps.plan.default_searches import suited
from banditsweep.sweeps.plan.problems import PlannedProblem, titled
from banditsweep.sweeps.search.study import Study


@dataclass(eq=False)
class PlannedVariant:
    """A pairing at one value of each axis. It has `settings` or an `error` once its searches are over."""

    pairing: Pairing
    problem: PlannedProblem
    given: dict[str, Any]
    assignments: Assignments  # the pairing's, with default searches that suit `given`
    smoke: bool
    source: "PlannedVariant | None" = None
    study: Study | None = None
    reported: bool = False
    wanted: bool = False
    redone: bool = False
    settings: Settings | None = None
    error: str | None = None
    trial_ids: list[str] = field(default_factory=list)
    heirs: list["PlannedVariant"] = field(default_factory=list)

    @property
    def title(self) -> str:
        return titled(self.pairing.label, self.pairing.assignments.axes, self.given)

    @property
    def game(self) -> Game:
        """Like its trials', to try its algorithm on."""
        return self.pairing.algorithm.game(self.problem.loaded, self.problem.rounds)

    def lineage(self) -> Iterator["PlannedVariant"]:
        """Itself, then each that it takes winners from."""
        variant: PlannedVariant | None = self
        while variant is not None:
            yield variant
            variant = variant.source

    def inherited(self, winner: Settings | None) -> dict[str, Any]:
        return {name: getattr(winner, name) for name in self.assignments.inherited}

    def build(self, tuned: dict[str, Any]) -> Settings:
        """Its settings, given the tuned ones. Raises `InputError` if they are invalid or cannot run here."""
        assignments, algorithm = self.assignments, self.pairing.algorithm
        values = assignments.tied(self.given | tuned)
        try:
            settings = assignments.cls.model_validate(values)
        except ValidationError as error:
            raise InputError(explain(error, values)) from None
        settings = fitting_early(settings) if self.smoke else settings
        key = algorithm.check_key(settings)
        if key not in self.problem.checked:
            algorithm.check(settings, self.game)
            self.problem.checked.add(key)
        return settings

    def diagnostics(self, settings: Settings) -> set[str]:
        """What `record` may ask for. A plug-in has to be run to find out, so the answer is kept."""
        algorithm = self.pairing.algorithm
        key = algorithm.check_key(settings)
        if key not in self.problem.offered:
            self.problem.offered[key] = algorithm.diagnostics(settings, self.game)
        return self.problem.offered[key]

    def search_setup(self, tuned: dict[str, Any], rounds: int) -> Setup:
        pairing = self.pairing
        label = f"{pairing.label} on {self.problem.title}"
        return Setup(
            pairing.algorithm,
            self.build(tuned),
            self.problem.loaded,
            rounds,
            False,
            pairing.experiment.search_record,
            label,
        )

    def setup(self, settings: Settings) -> Setup:
        """Of its reported trials."""
        pairing, problem = self.pairing, self.problem.loaded
        record = pairing.experiment.record
        if record:
            offered = self.diagnostics(settings)
            record = {name: every for name, every in record.items() if name in offered}
        label = f"{pairing.label} on {self.problem.title}"
        return Setup(
            pairing.algorithm,
            settings,
            problem,
            self.problem.rounds,
            pairing.experiment.solo,
            record,
            label,
            pairing.experiment.keep_policies,
        )

    @cached_property
    def stand_in(self) -> Settings:
        """Valid settings that it might end with. Raises `InputError` if there are none."""
        return next(self._possibilities())

    def _possibilities(self) -> Iterator[Settings]:
        if self.settings is not None:
            yield self.settings
            return
        if self.study is not None and self.study.points:
            middle = len(self.study.points) // 2
            yield from (point.setup.settings for point in self.study.points[middle:])
            yield from (point.setup.settings for point in self.study.points[:middle])
            return
        space = self.assignments.space
        places = generator(0, "stand-in").random((100, len(space))).tolist() if space else [[]]
        reason, found = self.error, False
        winners = self.source._possibilities() if self.source else ()
        for winner in islice(winners, limits.POINTS // len(places)):
            for place in places:
                own = {name: space[name].at(unit) for name, unit in zip(space, place, strict=True)}
                try:
                    yield self.build(self.inherited(winner) | own)
                    found = True
                except InputError as error:
                    reason = reason or str(error)
        if not found:
            raise InputError(f"{self.pairing.place}: {reason}")


def expand(
    pairings: list[Pairing], problems: dict[Pairing, list[PlannedProblem]], smoke: bool, notes: list[str]
) -> dict[Pairing, list[PlannedVariant]]:
    """Each pairing must come after its source. `notes` gains what there is to say about the searches."""
    variants: dict[Pairing, list[PlannedVariant]] = {pairing: [] for pairing in pairings}
    studies: dict[Hashable, Study] = {}
    for pairing in pairings:
        origin, assignments = pairing.source, pairing.assignments
        sources = {_coordinates(origin, each): each for each in variants[origin]} if origin else {}
        for problem, given in product(problems[pairing], _combinations(assignments)):
            variant = PlannedVariant(pairing, problem, given, assignments, smoke)
            if origin:
                variant.source = sources.get(_coordinates(origin, variant))
                if variant.source is None:
                    raise InputError(_ambiguity(origin, variant))
            source = (variant.source.assignments, variant.source.given) if variant.source else None
            variant.assignments = suited(assignments, given, pairing.experiment.tuning.sampler, source)
            if idle := [name for name in assignments.space if name not in variant.assignments.space]:
                notes.append(
                    f"The search for {variant.title} leaves out {' and '.join(idle)}: no effect under "
                    "its other settings."
                )
            if variant.assignments.space:
                variant.study = _study(variant, studies, notes)
            variants[pairing].append(variant)
    return variants


def _combinations(assignments: Assignments) -> Iterable[dict[str, Any]]:
    """Along an axis of one network's argument, the other networks have one variant."""
    cls = assignments.cls
    if not issubclass(cls, ModelSettings) or not cls.own_networks or "network" not in assignments.given:
        return assignments.combinations()
    distinct: dict[str, dict[str, Any]] = {}
    for given in assignments.combinations():
        idle = cls.idle_under(given["network"]) - {tie.of for tie in assignments.ties.values()}
        distinct.setdefault(repr([value for name, value in given.items() if name not in idle]), given)
    return distinct.values()


def _study(variant: PlannedVariant, studies: dict[Hashable, Study], notes: list[str]) -> Study:
    """Equal searches are shared, through `studies`."""
    pairing, problem, own = variant.pairing, variant.problem, variant.assignments
    tuning = pairing.experiment.tuning
    wait, period = problem.loaded.conditions.wait, problem.loaded.conditions.period
    needed = max(10 * wait, 3 * period)
    rungs = tuning.horizons(problem.rounds, problem.loaded.length, needed)
    if rungs[0] <= max(wait, period) < problem.rounds:
        notes.append(
            f"Searches on {problem.title} judge points at round {rungs[0]:,}, before "
            f"{'rewards arrive' if rungs[0] <= wait else 'the arms have traded'}. Give [tuning] more rounds."
        )
    if rungs != tuning.horizons(problem.rounds, None, needed):
        notes.append(f"Searches on {problem.title} stop {problem.loaded.ending}, round {rungs[-1]:,}.")
    seeds = tuning.seed_list(pairing.experiment.seeds)
    content = (sorted(variant.given.items()), own.ties, own.space, own.inherited, rungs, seeds)
    method = (
        tuning.sampler,
        tuning.trials,
        tuning.keep,
        tuning.sampler_seed,
        tuning.criterion,
        repr(pairing.experiment.search_record),
    )
    key = (pairing.dataset, pairing.label, id(problem.loaded), variant.source, repr(content), method)
    if key not in studies:
        studies[key] = Study(own.space, tuning, rungs, seeds, variant.smoke)
    return studies[key]


def _axes(origin: Pairing) -> tuple[list[str], list[str]]:
    """The data set's and the algorithm's settings along which `origin` has several winners."""
    data, own = (
        [name for name, each in assignments.given.items() if len(each.values) > 1]
        for assignments in (origin.dataset_assignments, origin.assignments)
    )
    return data, own


def _coordinates(origin: Pairing, variant: PlannedVariant) -> tuple[Any, ...]:
    data_axes, axes = _axes(origin)
    data, tuned = variant.problem.settings | variant.problem.given, variant.pairing.assignments.tuned
    own = (("tuned",) if n in tuned else identity(origin.assignments.value(n, variant.given)) for n in axes)
    return *(identity(data.get(name)) for name in data_axes), *own


def _ambiguity(origin: Pairing, variant: PlannedVariant) -> str:
    data_axes, axes = _axes(origin)
    assignments = {name: origin.dataset_assignments.given[name] for name in data_axes}
    assignments |= {name: origin.assignments.given[name] for name in axes}
    listed = " and ".join(f"{each.place} = {literal(each.values)}" for each in assignments.values())
    return (
        f"{variant.pairing.place}: tuned_from is ambiguous. There is a winner for each of {listed}, and "
        f"{variant.title} on {variant.problem.title} matches none of them. Keep to those values here, give "
        "a single value there, or remove tuned_from to search afresh."
    )
