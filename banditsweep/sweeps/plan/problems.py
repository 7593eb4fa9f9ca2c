"""Data sets expanded along their axes, and loaded."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from banditsweep.datasets import conditioned
from banditsweep.datasets.conditions import Conditions
from banditsweep.datasets.problem import DataSet, Problem, conditions_of
from banditsweep.errors import InputError
from banditsweep.sweeps import limits
from banditsweep.sweeps.file.fields import at, parse
from banditsweep.sweeps.file.pairings import Pairing
from banditsweep.sweeps.file.reference import literal
from banditsweep.sweeps.file.smoke import SMOKE_ROUNDS, hastened
from banditsweep.sweeps.file.source import user_path
from banditsweep.sweeps.file.space import identity


@dataclass(eq=False)
class PlannedProblem:
    """A data set of one experiment, at one value of each of its axes."""

    given: dict[str, Any]
    settings: dict[str, Any]  # all of them, as JSON types
    loaded: Problem
    rounds: int
    title: str  # such as "yelp (arms = 10)"
    checked: set[Hashable] = field(default_factory=set)  # the keys that `Algorithm.check` has passed
    offered: dict[Hashable, set[str]] = field(default_factory=dict)  # diagnostics, by the same keys


def titled(label: str, axes: list[str], given: dict[str, Any]) -> str:
    values = ", ".join(f"{name} = {literal(given[name])}" for name in axes if name in given)
    return f"{label} ({values})" if values else label


def load_problems(
    pairings: list[Pairing], base: Path, smoke: bool, notes: list[str]
) -> dict[Pairing, list[PlannedProblem]]:
    """Equal problems are loaded once. `notes` gains a line for each that ends before its rounds do."""
    distinct = {(pairing.experiment, pairing.dataset): pairing for pairing in pairings}
    # Reading data may take a while, so every mistake that can be seen without it comes first.
    datasets = {key: list(_datasets(pairing, base)) for key, pairing in distinct.items()}
    loaded: dict[Hashable, Problem] = {}
    # A condition that the sweep sets anywhere is a column of all its trials.
    named = {name for pairing in pairings for name in pairing.dataset_assignments.by_name}

    def planned(pairing: Pairing, given: dict[str, Any], dataset: DataSet) -> PlannedProblem:
        place, axes = at("datasets", pairing.dataset), pairing.dataset_assignments.axes
        title = titled(pairing.dataset, axes, given)
        laid_over = conditions_of(dataset)
        conditions = Conditions(**laid_over)
        played = hastened(conditions) if smoke else conditions
        data = (type(dataset), *(identity(value) for name, value in dataset if name not in laid_over))
        if (key := (data, repr(played.for_id()))) not in loaded:
            try:
                loaded[data] = loaded.get(data) or dataset.load()
                conditioned.check(played, loaded[data])
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
            loaded[key] = conditioned.under(played, loaded[data])
        problem = loaded[key]
        if isinstance(pairing.rounds, int):
            rounds = min(pairing.rounds, problem.length or pairing.rounds)
            if rounds < pairing.rounds:
                way_out = " Set repeat = true to go on." if "repeat" in type(dataset).model_fields else ""
                notes.append(
                    f"{title} stops {problem.ending}, round {rounds:,} of {pairing.rounds:,}.{way_out}"
                )
        elif problem.length is None or problem.length > limits.ROUNDS:
            extent = "has no last round" if problem.length is None else f"is past {limits.ROUNDS:,} rounds"
            raise InputError(f'{place} {extent}, so rounds cannot be "all". Give it a number of rounds.')
        else:
            rounds = min(problem.length, SMOKE_ROUNDS) if smoke else problem.length
        # An axis stays in the tables even where it has no effect, or its rows could not be told apart.
        settings = {name: _json(value) for name, value in dataset if name in axes} | dataset.used()
        settings |= {name: value for name, value in conditions.used().items() if name in named & {*laid_over}}
        if "path" in axes:
            settings["path"] = _json(given["path"])
        return PlannedProblem(given, settings, problem, rounds, title)

    problems = {key: [planned(distinct[key], *each) for each in found] for key, found in datasets.items()}
    return {pairing: problems[pairing.experiment, pairing.dataset] for pairing in pairings}


def _datasets(pairing: Pairing, base: Path) -> Iterator[tuple[dict[str, Any], DataSet]]:
    assignments = pairing.dataset_assignments
    for given in assignments.combinations():
        values = assignments.tied(given)
        if isinstance(values.get("path"), str):
            values["path"] = str(base / user_path(values["path"]))
        yield given, cast(DataSet, parse(assignments.cls, values, at("datasets", pairing.dataset)))


def _json(value: Any) -> Any:
    return value if isinstance(value, str | int | float | list | dict | None) else literal(value)
