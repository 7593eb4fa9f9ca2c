"""Recipes expanded along their axes: the problems are loaded, and each variant is checked against its own."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError

from banditsweep.datasets.problem import DataSet, Problem
from banditsweep.errors import InputError
from banditsweep.seeding import generator
from banditsweep.settings import Settings
from banditsweep.sweeps import limits
from banditsweep.sweeps.file.assignments import Rules
from banditsweep.sweeps.file.fields import at, explain, parse
from banditsweep.sweeps.file.pairings import DataRecipe, Recipe
from banditsweep.sweeps.file.reference import literal
from banditsweep.sweeps.file.smoke import SMOKE_ROUNDS, fitting_early
from banditsweep.sweeps.file.source import user_path
from banditsweep.sweeps.file.space import identity
from banditsweep.sweeps.plan.default_searches import suited
from banditsweep.sweeps.plan.trial import Setup
from banditsweep.sweeps.search.study import Study


@dataclass(eq=False)
class Site:
    """A data set at one value of each of its axes."""

    given: dict[str, Any]
    settings: dict[str, Any]  # all of them, as JSON types
    problem: Problem
    rounds: int
    title: str  # such as "yelp (arms = 10)"
    checked: set[Hashable] = field(default_factory=set)  # the stack keys that `Algorithm.check` has passed
    offered: dict[Hashable, set[str]] = field(default_factory=dict)  # diagnostics, by stack key


@dataclass(eq=False)
class Variant:
    """A recipe at one value of each axis. It has `settings` or an `error` once its searches are over."""

    recipe: Recipe
    site: Site
    given: dict[str, Any]
    rules: Rules  # the recipe's, with default searches that suit `given`
    smoke: bool
    source: "Variant | None" = None
    study: Study | None = None
    reported: bool = False
    wanted: bool = False
    redone: bool = False
    settings: Settings | None = None
    error: str | None = None
    trial_ids: list[str] = field(default_factory=list)
    heirs: list["Variant"] = field(default_factory=list)

    @property
    def title(self) -> str:
        return titled(self.recipe.label, self.recipe.rules.axes, self.given)

    def lineage(self) -> Iterator["Variant"]:
        """Itself, then each that it takes winners from."""
        variant: Variant | None = self
        while variant is not None:
            yield variant
            variant = variant.source

    def inherited(self, winner: Settings | None) -> dict[str, Any]:
        return {name: getattr(winner, name) for name in self.rules.inherited}

    def build(self, tuned: dict[str, Any]) -> Settings:
        """Its settings, given the tuned ones. Raises `InputError` if they break a rule or cannot run here."""
        rules, algorithm = self.rules, self.recipe.algorithm
        values = rules.tied(self.given | tuned)
        try:
            settings = rules.cls.model_validate(values)
        except ValidationError as error:
            raise InputError(explain(error, values)) from None
        settings = fitting_early(settings) if self.smoke else settings
        key = algorithm.stack_key(settings)
        if key not in self.site.checked:
            algorithm.check(settings, self.site.problem.shape)
            self.site.checked.add(key)
        return settings

    def diagnostics(self, settings: Settings) -> set[str]:
        """What `record` may ask for. A plug-in has to be run to find out, so the answer is kept."""
        algorithm = self.recipe.algorithm
        key = algorithm.stack_key(settings)
        if key not in self.site.offered:
            self.site.offered[key] = algorithm.diagnostics(settings, self.site.problem.shape)
        return self.site.offered[key]

    def search_setup(self, tuned: dict[str, Any], rounds: int) -> Setup:
        recipe = self.recipe
        label = f"{recipe.label} on {self.site.title}"
        return Setup(recipe.algorithm, self.build(tuned), self.site.problem, rounds, False, {}, label)

    def setup(self, settings: Settings) -> Setup:
        """Of its reported trials."""
        recipe, problem = self.recipe, self.site.problem
        record = recipe.experiment.record
        if record:
            offered = self.diagnostics(settings)
            record = {name: every for name, every in record.items() if name in offered}
        label = f"{recipe.label} on {self.site.title}"
        return Setup(
            recipe.algorithm, settings, problem, self.site.rounds, recipe.experiment.solo, record, label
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
        space = self.rules.space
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
            raise InputError(f"{self.recipe.place}: {reason}")


def titled(label: str, axes: list[str], given: dict[str, Any]) -> str:
    values = ", ".join(f"{name} = {literal(given[name])}" for name in axes if name in given)
    return f"{label} ({values})" if values else label


class Expansion:
    """Every variant of the sweep, by recipe. Equal problems are loaded once and equal searches are shared."""

    def __init__(self, recipes: list[Recipe], base: Path, smoke: bool) -> None:
        self._base = base
        self._smoke = smoke
        self._studies: dict[Hashable, Study] = {}
        self._problems: dict[Hashable, Problem] = {}
        self.notes: list[str] = []
        self.variants: dict[Recipe, list[Variant]] = {}
        # Reading data may take a while, so every mistake that can be seen without it comes first.
        datasets = {data: list(self._datasets(data)) for data in dict.fromkeys(each.data for each in recipes)}
        sites = {data: [self._site(data, *each) for each in found] for data, found in datasets.items()}
        for recipe in recipes:
            self.variants[recipe] = list(self._expand(recipe, sites[recipe.data]))

    def _datasets(self, data: DataRecipe) -> Iterator[tuple[dict[str, Any], DataSet]]:
        for given in data.rules.combinations():
            values = data.rules.tied(given)
            if isinstance(values.get("path"), str):
                values["path"] = str(self._base / user_path(values["path"]))
            yield given, cast(DataSet, parse(data.rules.cls, values, at("datasets", data.label)))

    def _site(self, data: DataRecipe, given: dict[str, Any], dataset: DataSet) -> Site:
        place = at("datasets", data.label)
        title = titled(data.label, data.rules.axes, given)
        key = (type(dataset), *(identity(value) for _, value in dataset))
        if key not in self._problems:
            try:
                self._problems[key] = dataset.load()
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
        problem = self._problems[key]
        if isinstance(data.rounds, int):
            rounds = min(data.rounds, problem.length or data.rounds)
            if rounds < data.rounds:
                way_out = " Set repeat = true to go on." if "repeat" in data.rules.cls.model_fields else ""
                self.notes.append(
                    f"{title} stops {problem.ending}, round {rounds:,} of {data.rounds:,}.{way_out}"
                )
        elif problem.length is None or problem.length > limits.ROUNDS:
            extent = "has no last round" if problem.length is None else f"is past {limits.ROUNDS:,} rounds"
            raise InputError(f'{place} {extent}, so rounds cannot be "all". Give it a number of rounds.')
        else:
            rounds = min(problem.length, SMOKE_ROUNDS) if self._smoke else problem.length
        # An axis stays in the tables even where it has no effect, or its rows could not be told apart.
        axes = {name: value for name, value in dataset if name in data.rules.axes}
        settings = {name: _json(value) for name, value in axes.items()} | dataset.used()
        if "path" in axes:
            settings["path"] = _json(given["path"])
        return Site(given, settings, problem, rounds, title)

    def _expand(self, recipe: Recipe, sites: list[Site]) -> Iterator[Variant]:
        origin = recipe.source
        sources = {_coordinates(origin, each): each for each in self.variants[origin]} if origin else {}
        for site in sites:
            for given in recipe.rules.combinations():
                variant = Variant(recipe, site, given, recipe.rules, self._smoke)
                if origin:
                    variant.source = sources.get(_coordinates(origin, variant))
                    if variant.source is None:
                        raise InputError(_ambiguity(origin, variant))
                source = (variant.source.rules, variant.source.given) if variant.source else None
                variant.rules = suited(
                    recipe.rules, given, recipe.experiment.tuning.sampler != "grid", source
                )
                if idle := [name for name in recipe.rules.space if name not in variant.rules.space]:
                    self.notes.append(
                        f"The search for {variant.title} leaves out {' and '.join(idle)}: no effect under "
                        "its other settings."
                    )
                if variant.rules.space:
                    variant.study = self._study(variant)
                yield variant

    def _study(self, variant: Variant) -> Study:
        recipe, site = variant.recipe, variant.site
        rules, tuning = variant.rules, recipe.experiment.tuning
        rungs = tuning.horizons(site.rounds, site.problem.length)
        if rungs != tuning.horizons(site.rounds, None):
            self.notes.append(f"Searches on {site.title} stop {site.problem.ending}, round {rungs[-1]:,}.")
        seeds = tuning.seed_list(recipe.experiment.seeds)
        content = (sorted(variant.given.items()), rules.ties, rules.space, rules.inherited, rungs, seeds)
        method = (tuning.sampler, tuning.trials, tuning.keep, tuning.sampler_seed)
        key = (recipe.data.label, recipe.label, id(site.problem), variant.source, repr(content), method)
        if key not in self._studies:
            self._studies[key] = Study(rules.space, tuning, rungs, seeds, self._smoke)
        return self._studies[key]


def _json(value: Any) -> Any:
    return value if isinstance(value, str | int | float | list | dict | None) else literal(value)


def _axes(origin: Recipe) -> tuple[list[str], list[str]]:
    """The data set's and the algorithm's settings along which `origin` has several winners."""
    data, own = (
        [name for name, rule in rules.given.items() if len(rule.values) > 1]
        for rules in (origin.data.rules, origin.rules)
    )
    return data, own


def _coordinates(origin: Recipe, variant: Variant) -> tuple[Any, ...]:
    data_axes, axes = _axes(origin)
    return (
        *(identity(variant.site.given.get(name, variant.site.settings.get(name))) for name in data_axes),
        *(
            ("tuned",)
            if name in variant.recipe.rules.tuned
            else identity(origin.rules.value(name, variant.given))
            for name in axes
        ),
    )


def _ambiguity(origin: Recipe, variant: Variant) -> str:
    data_axes, axes = _axes(origin)
    rules = {name: origin.data.rules.given[name] for name in data_axes}
    rules |= {name: origin.rules.given[name] for name in axes}
    listed = " and ".join(f"{rule.place} = {literal(rule.values)}" for rule in rules.values())
    return (
        f"{variant.recipe.place}: tuned_from is ambiguous. There is a winner for each of {listed}, and "
        f"{variant.title} on {variant.site.title} matches none of them. Keep to those values here, give "
        "a single value there, or remove tuned_from to search afresh."
    )
