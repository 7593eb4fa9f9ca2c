"""Each algorithm on each data set of each experiment, with the tables that hold for it merged."""

from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import cast

from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.datasets.problem import DataSet
from banditsweep.errors import InputError
from banditsweep.sweeps.file.assignments import Assignments, Inherited, Searched, merge
from banditsweep.sweeps.file.fields import at
from banditsweep.sweeps.file.schema import Experiment
from banditsweep.sweeps.file.sweep import Sweep


@dataclass(frozen=True, eq=False)
class Pairing:
    experiment: Experiment
    dataset: str  # its label
    dataset_use: str
    dataset_assignments: Assignments
    rounds: int | str
    rounds_place: str
    label: str  # the algorithm's
    use: str
    algorithm: Algorithm
    assignments: Assignments
    source: "Pairing | None"  # whose winners it takes

    @property
    def labels(self) -> tuple[str, str, str]:
        return self.experiment.label, self.dataset, self.label

    @property
    def place(self) -> str:
        inside = "" if self.experiment.label == "main" else f" in {self.experiment.place}"
        return f"{at('algorithms', self.label)} on {self.dataset}{inside}"

    @property
    def dataset_revision(self) -> int:
        return cast(type[DataSet], self.dataset_assignments.cls).revision


def pair(sweep: Sweep) -> tuple[list[Pairing], list[Pairing]]:
    """Those that the experiments report; and those with all that they take winners from, sources first."""
    needed: list[Pairing] = []

    @cache
    def pairing(experiment: Experiment, dataset: str, label: str) -> Pairing:
        algorithm = sweep.algorithms[label]
        cls = algorithm.settings
        model = sweep.model_tables(cls, dataset)
        *ancestors, own = (sweep.entry_tables(algorithm, kin, dataset) for kin in sweep.lineage(label))
        overrides = sweep.override_tables(algorithm, experiment, dataset)
        searched = merge(cls, own if ancestors else [*model, *own]).space.keys()

        # The winner of a source takes the place of the searches in `below`, and `above` overrides it.
        below, above = [*model, *chain(*ancestors)], [*own, *overrides]
        source, origin = None, sweep.experiments.get(experiment.tuned_from or "")
        if origin and dataset in origin.datasets and label in origin.algorithms:
            source, below, above = pairing(origin, dataset, label), [*below, *own], overrides
        elif origin and searched - merge(cls, overrides).by_name.keys():
            raise InputError(
                f"{at(experiment.place, 'tuned_from')}: {origin.place} does not run {label} on {dataset}, so "
                "it has no winner to reuse. Add them there, or leave one of them out here."
            )
        elif (parent := sweep.parents[label]) is not None and merge(cls, [*below, *overrides]).space:
            source = pairing(experiment, dataset, parent)
        if source:
            below = [_as_inherited(merge(cls, below), source.assignments)]
        assignments = merge(cls, [*below, *above]).for_sampler(experiment.tuning.sampler)
        data = merge(sweep.datasets[dataset], sweep.dataset_tables(dataset, experiment))
        _ = assignments.ties, data.ties  # a circle of ties is refused before any data is read
        of_dataset = dataset, sweep.dataset_uses[dataset], data, *sweep.rounds(dataset, experiment)
        of_algorithm = label, sweep.uses[label], algorithm, assignments
        source = source if assignments.inherited else None
        needed.append(Pairing(experiment, *of_dataset, *of_algorithm, source))
        return needed[-1]

    reported = [
        pairing(experiment, dataset, label)
        for experiment in sweep.experiments.values()
        for dataset in experiment.datasets
        for label in experiment.algorithms
    ]
    return reported, needed


def _as_inherited(own: Assignments, source: Assignments) -> Assignments:
    """`own`, with whatever is tuned there or in `source` taken from the source's winner.

    Under another `use` the winner may lack a setting, whose search then stays.
    """
    common = own.cls.model_fields.keys() & source.cls.model_fields.keys()
    tuned = {
        name: Inherited(each.declared, each.place)
        for name, each in [*own.by_name.items(), *source.by_name.items()]
        if isinstance(each, Searched | Inherited) and name in common
    }
    return Assignments(own.cls, own.by_name | tuned)
