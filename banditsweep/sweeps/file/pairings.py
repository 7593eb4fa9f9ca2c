"""Which rules hold for each algorithm on each data set of each experiment. No data is read here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel

from banditsweep.algorithms import registry as algorithm_registry
from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.algorithms.model import ModelSettings
from banditsweep.datasets import registry as dataset_registry
from banditsweep.datasets.problem import DataSet
from banditsweep.errors import InputError, suggest
from banditsweep.plugins.plugin import tell_copies_apart
from banditsweep.settings import Settings
from banditsweep.sweeps.file.assignments import (
    Inherited,
    Layer,
    Rule,
    Rules,
    Search,
    merge,
    read_layer,
    without_default_grids,
)
from banditsweep.sweeps.file.fields import at, parse, table
from banditsweep.sweeps.file.schema import DataRounds, Experiment, SweepFile, check_lineage, select

_DATASET_KEYS = ("use", "rounds")
_ALGORITHM_KEYS = ("use", "tuned_from", "tune", "on")
_OVERRIDE_KEYS = ("tune", "on")


@dataclass(frozen=True, eq=False)
class DataRecipe:
    label: str
    use: str
    rules: Rules
    rounds: int | str
    rounds_place: str

    @property
    def revision(self) -> int:
        return cast(type[DataSet], self.rules.cls).revision


@dataclass(frozen=True, eq=False)
class Recipe:
    experiment: Experiment
    data: DataRecipe
    label: str
    use: str
    algorithm: Algorithm
    rules: Rules
    source: "Recipe | None"  # whose winners it takes

    @property
    def labels(self) -> tuple[str, str, str]:
        return self.experiment.label, self.data.label, self.label

    @property
    def place(self) -> str:
        inside = "" if self.experiment.label == "main" else f" in {self.experiment.place}"
        return f"{at('algorithms', self.label)} on {self.data.label}{inside}"


class _Names(BaseModel):
    model_config = Settings.model_config

    use: str | None = None
    tuned_from: str | None = None


class Recipes:
    """Reads every table of settings, whether or not it is used."""

    def __init__(self, file: SweepFile, experiments: dict[str, Experiment], base: Path) -> None:
        self._file = file
        self._experiments = experiments
        self.left_out: dict[str, list[str]] = {}  # the labels that an experiment's override does not fit
        self.written: dict[str, None] = {}  # the places of all rules
        self._data: dict[tuple[str, str], DataRecipe] = {}
        self._recipes: dict[tuple[str, str, str], Recipe] = {}
        self._layers: dict[tuple[type, str], Layer] = {}

        self._dataset_uses = {
            label: _names(entry, at("datasets", label)).use or label for label, entry in file.datasets.items()
        }
        self._datasets = {
            label: _resolve(dataset_registry, use, base, "datasets", label)
            for label, use in self._dataset_uses.items()
        }
        names = {label: _names(entry, at("algorithms", label)) for label, entry in file.algorithms.items()}
        self._parents = {label: each.tuned_from for label, each in names.items()}
        check_lineage(self._parents, "algorithms")
        self._uses = {}
        for label in names:
            lineage = self.lineage(label)
            self._uses[label] = next((use for kin in lineage[::-1] if (use := names[kin].use)), lineage[0])
        self._algorithms: dict[str, Algorithm] = {
            label: _resolve(algorithm_registry, use, base, "algorithms", label)
            for label, use in self._uses.items()
        }
        tell_copies_apart([*self._algorithms.values(), *self._datasets.values()], base)
        self._read_every_table()
        self.reported = [
            self._recipe(experiment, dataset, algorithm)
            for experiment in experiments.values()
            for dataset in experiment.datasets
            for algorithm in experiment.algorithms
        ]

    @property
    def needed(self) -> list[Recipe]:
        """The reported recipes and those that they take winners from, each after its source."""
        return list(self._recipes.values())

    def lineage(self, label: str) -> list[str]:
        """An algorithm's entry, after each that it is `tuned_from`."""
        parent = self._parents[label]
        return [label] if parent is None else [*self.lineage(parent), label]

    def _read_every_table(self) -> None:
        """A mistake is refused even in a table that this run would not use."""
        for label in self._datasets:
            self._dataset_layer(label)
        for place, written in self._with_on(self._file.model, "model"):
            self._layer(ModelSettings, written, place, _OVERRIDE_KEYS, ModelSettings.default_search())
        for label, algorithm in self._algorithms.items():
            for place, written in self._with_on(self._file.algorithms[label], at("algorithms", label)):
                self._own_layer(algorithm, written, place, _ALGORITHM_KEYS)
        for experiment in self._experiments.values():
            datasets = {label: self._datasets[label] for label in experiment.datasets}
            self._check_overrides(experiment.dataset, at(experiment.place, "dataset"), datasets, ("rounds",))
            algorithms = {label: self._algorithms[label].settings for label in experiment.algorithms}
            for place, written in self._with_on(experiment.algorithm, at(experiment.place, "algorithm")):
                self._check_overrides(written, place, algorithms, _OVERRIDE_KEYS)
                if isinstance(tune := written.get("tune"), dict):
                    self._check_overrides(tune, at(place, "tune"), algorithms, ("*",))

    def _check_overrides(
        self, written: dict[str, Any], place: str, classes: dict[str, Any], keys: tuple[str, ...]
    ) -> None:
        for name in (name for name in written if name not in keys):
            self.written[at(place, name)] = None
            without = [label for label, cls in classes.items() if name not in cls.model_fields]
            if len(without) == len(classes):
                valid = [
                    *dict.fromkeys(known for cls in classes.values() for known in cls.model_fields),
                    *keys,
                ]
                raise InputError(
                    f"{at(place, name)} is not a setting of {' or '.join(classes)}. {suggest(name, valid)}"
                )
            if without:
                self.left_out[at(place, name)] = without

    def _with_on(
        self, written: dict[str, Any], place: str, dataset: str | None = None
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        """A table, then the parts of its `on` that hold for `dataset` (all of them, if that is None)."""
        yield place, written
        parts = table(written.get("on", {}), at(place, "on"))
        for pattern in sorted(parts, key=lambda key: key in self._datasets):  # a label beats a pattern
            inner = at(place, "on", pattern)
            if dataset in [None, *select([pattern], self._datasets, at(place, "on"))]:
                if misplaced := table(parts[pattern], inner).keys() & {"on", "use", "tuned_from"}:
                    raise InputError(
                        f"{at(inner, misplaced.pop())} cannot differ by data set. Make a second entry, "
                        "and say in [experiments] where each runs."
                    )
                yield inner, parts[pattern]

    def _layer(
        self,
        cls: type[Settings],
        written: dict[str, Any],
        place: str,
        keys: tuple[str, ...],
        spaces: dict[str, Any] | None = None,
    ) -> Layer:
        if (cls, place) not in self._layers:
            layer = self._layers[cls, place] = read_layer(cls, written, place, keys=keys, spaces=spaces)
            self.written |= dict.fromkeys(rule.place for rule in layer.rules.values())
            if written.get("tune") is True:
                self.written[at(place, "tune")] = None
        return self._layers[cls, place]

    def _own_layer(self, algorithm: Algorithm, written: dict[str, Any], place: str, keys: Any) -> Layer:
        cls = algorithm.settings
        shared = ModelSettings.model_fields if issubclass(cls, ModelSettings) else {}
        own = [name for name in cls.model_fields if name not in shared]
        spaces = {name: space for name, space in cls.default_search().items() if name in own}
        if (
            written.get("tune") is True
            and own
            and not spaces
            and algorithm.use not in algorithm_registry.NAMES
        ):
            raise InputError(
                f"{at(place, 'tune')} = true needs a default search, and {algorithm.use} declares none. "
                f"Say what to try, as in tune.{own[0]} = [0.01, 0.1, 1.0]."
            )
        return self._layer(cls, written, place, keys, spaces)

    def _dataset_layer(self, label: str) -> Layer:
        entry, place = self._file.datasets[label], at("datasets", label)
        _rounds(entry, place)
        return self._layer(self._datasets[label], entry, place, _DATASET_KEYS)

    def _data_recipe(self, experiment: Experiment, label: str) -> DataRecipe:
        if (experiment.label, label) not in self._data:
            cls, place = self._datasets[label], at(experiment.place, "dataset")
            override = self._layer(cls, _known(experiment.dataset, cls), place, ())
            horizons = {
                at(place, "rounds"): _rounds(experiment.dataset, place),
                at(experiment.place, "rounds"): experiment.rounds,
                at("datasets", label, "rounds"): self._file.datasets[label].get("rounds"),
                "rounds": self._file.rounds,
            }
            where, rounds = next((key, value) for key, value in horizons.items() if value)
            rules = Rules(cls, merge([self._dataset_layer(label), override]))
            self._data[experiment.label, label] = DataRecipe(
                label, self._dataset_uses[label], rules, rounds, where
            )
        return self._data[experiment.label, label]

    def _recipe(self, experiment: Experiment, dataset: str, label: str) -> Recipe:
        if known := self._recipes.get((experiment.label, dataset, label)):
            return known
        algorithm = self._algorithms[label]
        cls = algorithm.settings
        model = [
            self._layer(cls, written, place, _OVERRIDE_KEYS, ModelSettings.default_search())
            for place, written in self._with_on(self._file.model, "model", dataset)
            if issubclass(cls, ModelSettings)
        ]
        *ancestors, own = (
            [
                self._own_layer(algorithm, written, place, _ALGORITHM_KEYS)
                for place, written in self._with_on(
                    self._file.algorithms[kin], at("algorithms", kin), dataset
                )
            ]
            for kin in self.lineage(label)
        )
        overrides = [
            self._own_layer(algorithm, _known(written, cls, "tune"), place, _OVERRIDE_KEYS)
            for place, written in self._with_on(
                experiment.algorithm, at(experiment.place, "algorithm"), dataset
            )
        ]
        below = [*model, *(layer for ancestor in ancestors for layer in ancestor)]

        source, above = None, [*own, *overrides]
        origin = self._experiments[experiment.tuned_from] if experiment.tuned_from else None
        if origin and dataset in origin.datasets and label in origin.algorithms:
            source, below, above = self._recipe(origin, dataset, label), [*below, *own], overrides
        elif origin and _searched(merge(own if ancestors else [*model, *own])) - merge(overrides).keys():
            raise InputError(
                f"{at(experiment.place, 'tuned_from')}: {origin.place} does not run {label} on {dataset}, so "
                "it has no winner to reuse. Add them there, or leave one of them out here."
            )
        elif (parent := self._parents[label]) is not None and _searched(merge([*below, *overrides])):
            source = self._recipe(experiment, dataset, parent)
        if source:
            below = [_as_inherited(merge(below), source.rules, cls)]
        merged = merge([*below, *above])
        rules = Rules(cls, merged if experiment.tuning.sampler == "grid" else without_default_grids(merged))
        data = self._data_recipe(experiment, dataset)
        recipe = Recipe(
            experiment, data, label, self._uses[label], algorithm, rules, source if rules.inherited else None
        )
        self._recipes[experiment.label, dataset, label] = recipe
        return recipe


def _searched(rules: dict[str, Rule]) -> set[str]:
    return {name for name, rule in rules.items() if isinstance(rule, Search)}


def _as_inherited(rules: dict[str, Rule], source: Rules, cls: type[Settings]) -> Layer:
    """`rules`, with whatever is tuned there or in `source` taken from the source's winner.

    Under another `use` the winner may lack a setting, whose search then stays.
    """
    common = cls.model_fields.keys() & source.cls.model_fields.keys()
    tuned = {
        name: Inherited(rule.declared, rule.place)
        for name, rule in [*rules.items(), *source.by_name.items()]
        if isinstance(rule, Search | Inherited) and name in common
    }
    return Layer(rules | tuned)


def _known(written: dict[str, Any], cls: type[Settings], *keys: str) -> dict[str, Any]:
    """The part of an experiment's overrides that concerns `cls`."""
    known = _only(written, [*cls.model_fields, *keys])
    if isinstance(known.get("tune"), dict):
        known["tune"] = _only(known["tune"], [*cls.model_fields, "*"])
    return known


def _only(written: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: value for key, value in written.items() if key in keys}


def _names(entry: dict[str, Any], place: str) -> _Names:
    return parse(_Names, _only(entry, _Names.model_fields), place)


def _rounds(entry: dict[str, Any], place: str) -> int | str | None:
    return parse(DataRounds, _only(entry, DataRounds.model_fields), place).rounds


def _resolve(registry: Any, use: str, base: Path, section: str, label: str) -> Any:
    try:
        return registry.resolve(use, base)
    except InputError as error:
        hint = " A label of your own needs `use` to say what it is." if use == label else ""
        raise InputError(f"{at(section, label)}: {error}{hint}") from None
