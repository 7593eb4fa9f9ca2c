"""A sweep, read and checked: its labels are resolved, and each of its tables of settings is read once."""

from collections.abc import Iterable, Iterator
from typing import Any

from banditsweep.algorithms import registry as algorithm_registry
from banditsweep.algorithms.algorithm import Algorithm, NeuralAlgorithm
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.datasets import registry as dataset_registry
from banditsweep.errors import InputError, suggest
from banditsweep.plugins.plugin import tell_copies_apart
from banditsweep.settings import Settings
from banditsweep.sweeps.file.assignments import Assignments, read_assignments
from banditsweep.sweeps.file.fields import at, parse, table
from banditsweep.sweeps.file.networks import networks_in
from banditsweep.sweeps.file.schema import EntryKeys, Experiment, SweepFile, check_lineage, read_file, select
from banditsweep.sweeps.file.source import Source

# What a table may hold besides settings.
_DATASET_KEYS = ("use", "rounds")
_ALGORITHM_KEYS = ("use", "tuned_from", "tune", "on")
_OVERRIDE_KEYS = ("tune", "on")


class Sweep:
    """No data is read here. A mistake is refused even in a table that this run would not use."""

    def __init__(self, source: Source) -> None:
        self.content = source.content
        file, self.experiments = read_file(source.content)
        self._file = file
        self.left_out: dict[str, list[str]] = {}  # the labels that an experiment's override does not fit
        self.written: dict[str, None] = {}  # the places of all assignments
        self._read: dict[tuple[type, str], Assignments] = {}

        self.dataset_uses = {label: _names(file, "datasets", label).use or label for label in file.datasets}
        self.datasets = _resolved(dataset_registry, self.dataset_uses, source, "datasets")
        names = {label: _names(file, "algorithms", label) for label in file.algorithms}
        self.parents = {label: each.tuned_from for label, each in names.items()}
        check_lineage(self.parents, "algorithms")
        self.uses = {}
        for label in names:
            lineage = self.lineage(label)
            self.uses[label] = next((use for kin in lineage[::-1] if (use := names[kin].use)), lineage[0])
        self.algorithms: dict[str, Algorithm] = _resolved(algorithm_registry, self.uses, source, "algorithms")
        for label, algorithm in self.algorithms.items():
            entries = [file.model, *(file.algorithms[kin] for kin in self.lineage(label))]
            overrides = [each.algorithm for each in self.experiments.values() if label in each.algorithms]
            self.algorithms[label] = _with_networks(
                algorithm, networks_in(entries, overrides), source, at("algorithms", label)
            )
        named = [
            *networks_in([file.model]),
            *(name for each in self.algorithms.values() for name in each.networks),
        ]
        self._any_model = _with_networks(NeuralAlgorithm(""), named, source, "model").settings
        networks = [each for algorithm in self.algorithms.values() for each in algorithm.networks.values()]
        tell_copies_apart([*self.algorithms.values(), *networks, *self.datasets.values()], source.base)
        self._check_every_table()

    def lineage(self, label: str) -> list[str]:
        """An algorithm's entry, after each that it is `tuned_from`."""
        parent = self.parents[label]
        return [label] if parent is None else [*self.lineage(parent), label]

    def dataset_tables(self, label: str, experiment: Experiment) -> list[Assignments]:
        """A data set's entry, then the experiment's overrides."""
        cls, place = self.datasets[label], at(experiment.place, "dataset")
        overrides = _known(experiment.dataset, cls)
        return [self._dataset_entry(label), self._assignments(cls, overrides, place, ())]

    def rounds(self, label: str, experiment: Experiment) -> tuple[int | str, str]:
        """A data set's rounds in an experiment, and the place that gives them."""
        place = at(experiment.place, "dataset")
        horizons = {
            at(place, "rounds"): _keys(experiment.dataset, place, "rounds").rounds,
            at(experiment.place, "rounds"): experiment.rounds,
            at("datasets", label, "rounds"): self._file.datasets[label].get("rounds"),
            "rounds": self._file.rounds,
        }
        return next((rounds, where) for where, rounds in horizons.items() if rounds)

    def model_tables(self, cls: type[Settings], dataset: str | None) -> list[Assignments]:
        """`[model]` on a data set, if `cls` has a network."""
        if not issubclass(cls, ModelSettings):
            return []
        spaces = {
            name: space for name, space in cls.default_search().items() if name in cls.added_by_networks()
        }
        spaces |= ModelSettings.default_search()
        return [
            self._assignments(cls, self._for(cls, written), place, _OVERRIDE_KEYS, spaces)
            for place, written in self._with_on(self._file.model, "model", dataset)
        ]

    def _for(self, cls: type[Settings], model: dict[str, Any]) -> dict[str, Any]:
        """`[model]` less the arguments of the networks that only other algorithms have."""
        return model if cls is self._any_model else _known(model, cls, *_OVERRIDE_KEYS)

    def entry_tables(self, algorithm: Algorithm, label: str, dataset: str | None) -> list[Assignments]:
        """The entry `label` on a data set, read as settings of `algorithm`."""
        tables = self._with_on(self._file.algorithms[label], at("algorithms", label), dataset)
        return [self._of_algorithm(algorithm, written, place, _ALGORITHM_KEYS) for place, written in tables]

    def override_tables(
        self, algorithm: Algorithm, experiment: Experiment, dataset: str
    ) -> list[Assignments]:
        tables = self._with_on(experiment.algorithm, at(experiment.place, "algorithm"), dataset)
        return [
            self._of_algorithm(algorithm, _known(written, algorithm.settings, "tune"), place, _OVERRIDE_KEYS)
            for place, written in tables
        ]

    def _check_every_table(self) -> None:
        for label in self.datasets:
            self._dataset_entry(label)
        self.model_tables(self._any_model, None)
        for label, algorithm in self.algorithms.items():
            self.entry_tables(algorithm, label, None)
        for experiment in self.experiments.values():
            datasets = {label: self.datasets[label] for label in experiment.datasets}
            self._check_overrides(experiment.dataset, at(experiment.place, "dataset"), datasets, ("rounds",))
            algorithms = {label: self.algorithms[label].settings for label in experiment.algorithms}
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
                valid = [*dict.fromkeys(each for cls in classes.values() for each in cls.model_fields), *keys]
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
        for pattern in sorted(parts, key=lambda key: key in self.datasets):  # a label beats a pattern
            inner = at(place, "on", pattern)
            if dataset in [None, *select([pattern], self.datasets, at(place, "on"))]:
                if misplaced := table(parts[pattern], inner).keys() & {"on", "use", "tuned_from"}:
                    raise InputError(
                        f"{at(inner, misplaced.pop())} cannot differ by data set. Make a second entry, "
                        "and say in [experiments] where each runs."
                    )
                yield inner, parts[pattern]

    def _assignments(
        self,
        cls: type[Settings],
        written: dict[str, Any],
        place: str,
        keys: tuple[str, ...],
        spaces: dict[str, Any] | None = None,
    ) -> Assignments:
        if (cls, place) not in self._read:
            read = self._read[cls, place] = read_assignments(cls, written, place, keys=keys, spaces=spaces)
            self.written |= dict.fromkeys(each.place for each in read.by_name.values())
            if written.get("tune") is True:
                self.written[at(place, "tune")] = None
        return self._read[cls, place]

    def _of_algorithm(
        self, algorithm: Algorithm, written: dict[str, Any], place: str, keys: Any
    ) -> Assignments:
        cls = algorithm.settings
        shared = ModelSettings.model_fields if issubclass(cls, ModelSettings) else {}
        own = [name for name in cls.model_fields if name not in shared]
        spaces = {name: space for name, space in cls.default_search().items() if name in own}
        is_plugin = algorithm.use not in algorithm_registry.NAMES
        if written.get("tune") is True and own and not spaces and is_plugin:
            raise InputError(
                f"{at(place, 'tune')} = true needs a default search, and {algorithm.use} declares none. "
                f"Say what to try, as in tune.{own[0]} = [0.01, 0.1, 1.0]."
            )
        return self._assignments(cls, written, place, keys, spaces)

    def _dataset_entry(self, label: str) -> Assignments:
        entry, place = self._file.datasets[label], at("datasets", label)
        _keys(entry, place, "rounds")
        return self._assignments(self.datasets[label], entry, place, _DATASET_KEYS)


def _known(written: dict[str, Any], cls: type[Settings], *keys: str) -> dict[str, Any]:
    """The part of an experiment's overrides that concerns `cls`."""
    known = _only(written, [*cls.model_fields, *keys])
    if isinstance(known.get("tune"), dict):
        known["tune"] = _only(known["tune"], [*cls.model_fields, "*"])
    return known


def _with_networks(algorithm: Algorithm, names: list[str], source: Source, place: str) -> Algorithm:
    try:
        return algorithm_registry.with_networks(
            algorithm, [source.objects.get(n, n) for n in names], source.base
        )
    except InputError as error:
        raise InputError(f"{place}: network: {error}") from None


def _only(written: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: value for key, value in written.items() if key in keys}


def _keys(entry: dict[str, Any], place: str, *names: str) -> EntryKeys:
    return parse(EntryKeys, _only(entry, names), place)


def _names(file: SweepFile, section: str, label: str) -> EntryKeys:
    return _keys(getattr(file, section)[label], at(section, label), "use", "tuned_from")


def _resolved(registry: Any, uses: dict[str, str], source: Source, section: str) -> dict[str, Any]:
    resolved = {}
    for label, use in uses.items():
        try:
            resolved[label] = registry.resolve(source.objects.get(use, use), source.base)
        except InputError as error:
            hint = " A label of your own needs `use` to say what it is." if use == label else ""
            raise InputError(f"{at(section, label)}: {error}{hint}") from None
    return resolved
