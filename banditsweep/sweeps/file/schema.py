"""The keys of a sweep file that are not settings: the top level, `[tuning]` and `[experiments]`."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, PlainValidator, model_validator

from banditsweep.errors import InputError, suggest
from banditsweep.measure import Measure
from banditsweep.settings import Settings, setting
from banditsweep.sweeps import limits
from banditsweep.sweeps.file.fields import at, parse

FIRST_TUNING_SEED = 1_000_000


def _rounds(value: Any) -> Any:
    if value != "all" and not (type(value) is int and 1 <= value <= limits.ROUNDS):
        raise ValueError(f'give one whole number from 1 to the limit of {limits.ROUNDS:,}, or "all".')
    return value


def _seeds(value: Any) -> Any:
    count = len(value) if isinstance(value, list) else value
    if type(count) is not int or not 1 <= count <= limits.SEEDS:
        raise ValueError(f"give a count from 1 to the limit of {limits.SEEDS:,}, or a list of seeds.")
    if isinstance(value, list):
        if not all(type(seed) is int and 0 <= seed < 2**63 for seed in value):
            raise ValueError("each seed must be a whole number from 0 to 2^63 - 1.")
        seed, times = Counter(value).most_common(1)[0]
        if times > 1:
            raise ValueError(f"seed {seed} appears {times} times. List each once.")
    return value


def _tuning_seeds(value: Any) -> Any:
    if isinstance(value, str) and value != "reported":
        raise ValueError('give a count, a list of seeds, or "reported".')
    return value if value == "reported" else _seeds(value)


def _rising(rungs: list[int]) -> list[int]:
    if not rungs or any(short >= long for short, long in pairwise(rungs)):
        raise ValueError("list the horizons in rising order, such as [250, 1000, 4000].")
    return rungs


Rounds = Annotated[int | Literal["all"], PlainValidator(_rounds)]
Seeds = Annotated[int | list[int], PlainValidator(_seeds)]
TuningSeeds = Annotated[int | list[int] | Literal["reported"], PlainValidator(_tuning_seeds)]
Horizon = Annotated[int, Field(ge=1, le=limits.ROUNDS)]


class _Table(BaseModel):
    model_config = Settings.model_config


class Tuning(Settings):
    """How every search runs. An experiment may change these with `tuning.<key>`."""

    sampler: Literal["grid", "tpe", "qmc", "random"] = setting("grid", "How points are chosen")
    trials: int = setting(32, "Points in a study, for all samplers but the grid", ge=1, le=limits.POINTS)
    rounds: Rounds | None = setting(None, 'One horizon for all points; "all" is that of the reported run')
    rungs: Annotated[list[Horizon], AfterValidator(_rising)] | None = setting(
        None, "Rising horizons, for successive halving"
    )
    keep: float | None = setting(
        None, "The share that goes on from a rung; by default each rung costs the same", gt=0, lt=1
    )
    seeds: TuningSeeds = setting(3, 'A count of seeds from 1,000,000 up, a list of seeds, or "reported"')
    sampler_seed: int = setting(0, "Seeds the choice of points", ge=0, lt=2**32)
    measure: str = setting("regret", "What a point is judged by: regret, or a diagnostic that `record` names")
    last: int | None = setting(
        None, "Only so many last rounds count: their regret, or a diagnostic's mean", ge=1
    )
    maximize: bool = setting(False, "The highest value of a diagnostic wins, not the lowest")

    @model_validator(mode="after")
    def _regret_is_a_cost(self) -> Self:
        if self.maximize and self.criterion.is_regret:
            raise ValueError("maximize = true is for a diagnostic, which measure must name")
        return self

    @property
    def criterion(self) -> Measure:
        return Measure(self.measure, self.last, self.maximize)

    def horizons(self, reported: int, length: int | None, needed: int = 0) -> list[int]:
        """The rungs of a study whose winner will run for `reported` rounds of data that has `length`.

        The default has at least the rounds that are `needed` to meet its conditions.
        """
        if self.rungs:
            wanted = self.rungs
        elif self.rounds == "all":
            wanted = [reported]
        else:
            wanted = [self.rounds or min(max(1000, needed), reported)]
        return sorted({min(rounds, length or rounds) for rounds in wanted})

    def seed_list(self, reported: list[int]) -> list[int]:
        return sorted(reported if self.seeds == "reported" else _listed(self.seeds, FIRST_TUNING_SEED))


class EntryKeys(_Table):
    """The keys of a data set's or an algorithm's entry that are the sweep's business, and no settings."""

    use: str | None = None
    tuned_from: str | None = None
    rounds: Rounds | None = None


class _Run(_Table):
    """What an experiment takes from the top of the file unless it gives its own."""

    rounds: Rounds = 10_000
    seeds: Seeds = 5
    solo: bool = False
    keep_policies: bool = False
    record: dict[str, Horizon] = {}
    tuning: dict[str, Any] = {}


class SweepFile(_Run):
    model: dict[str, Any] = {}
    datasets: dict[str, Any] = {}
    algorithms: dict[str, Any] = {}
    experiments: dict[str, Any] = {}


class _ExperimentTable(_Run):
    datasets: list[str] | str = []
    algorithms: list[str] | str = []
    tuned_from: str | None = None
    dataset: dict[str, Any] = {}
    algorithm: dict[str, Any] = {}


@dataclass(frozen=True, eq=False)
class Experiment:
    """One crossing of data sets and algorithms, with the top of the file filled in."""

    label: str
    datasets: list[str]
    algorithms: list[str]
    rounds: int | Literal["all"] | None  # its own, which goes before a data set's
    seeds: list[int]
    solo: bool
    keep_policies: bool
    record: dict[str, int]
    record_place: str
    tuning: Tuning
    tuned_from: str | None
    dataset: dict[str, Any]  # overrides
    algorithm: dict[str, Any]

    @property
    def place(self) -> str:
        return at("experiments", self.label)

    @property
    def search_record(self) -> dict[str, int]:
        """What the trials of its searches record."""
        measure = self.tuning.criterion
        return {
            name: every
            for name, every in self.record.items()
            if name == measure.name and not measure.is_regret
        }


def read_file(content: dict[str, Any]) -> tuple[SweepFile, dict[str, Experiment]]:
    file = parse(SweepFile, content, "")
    parse(Tuning, file.tuning, "tuning")
    for section, example in (("datasets", "digits"), ("algorithms", "linucb")):
        if not getattr(file, section):
            raise InputError(
                f"The sweep names no {section}. Add a table such as [{section}.{example}]; "
                "`banditsweep list` shows what there is."
            )
    for section in ("datasets", "algorithms", "experiments"):
        for label, entry in getattr(file, section).items():
            if not label.strip() or not label.isprintable():
                raise InputError(
                    f"{at(section, label)}: a label must be visible text on one line. Rename it."
                )
            if not isinstance(entry, dict):
                raise InputError(
                    f"{at(section, label)} must be a table: each entry has a heading of its own, "
                    f"such as [{section}.mine], with its keys below."
                )
    tables = file.experiments or {"main": {}}
    experiments = {label: _experiment(file, label, entry) for label, entry in tables.items()}
    check_lineage({label: each.tuned_from for label, each in experiments.items()}, "experiments")
    return file, experiments


def check_lineage(parents: dict[str, str | None], section: str) -> None:
    """Every `tuned_from` must name another entry, and following them must come to an end."""
    for label in parents:
        chain = [label]
        while (parent := parents[chain[-1]]) is not None:
            place = at(section, chain[-1], "tuned_from")
            if parent not in parents:
                others = [other for other in parents if other != chain[-1]]
                raise InputError(f"{place}: [{section}] has no {parent!r}. {suggest(parent, others)}")
            if parent in chain:
                raise InputError(f"{place} makes a circle: {' -> '.join([*chain, parent])}. Remove one link.")
            chain.append(parent)


def matching(pattern: str, labels: Collection[str], place: str) -> tuple[bool, list[str]]:
    """Whether a pattern starts with "!", and the labels that the rest of it matches."""
    negated = pattern.startswith("!") and pattern not in labels
    word = pattern[negated:]
    matches = [word] if word in labels else [label for label in labels if fnmatchcase(label, word)]
    if not matches:
        raise InputError(f"{place}: {pattern!r} matches no label. {suggest(word, labels)}")
    return negated, matches


def select(patterns: Sequence[str], labels: Collection[str], place: str) -> list[str]:
    """The labels that match a pattern and no "!pattern", in the order of the patterns."""
    chosen: list[str] = []
    excluded: list[str] = []
    for pattern in patterns:
        negated, matches = matching(pattern, labels, place)
        (excluded if negated else chosen).extend(matches)
    kept = [label for label in dict.fromkeys(chosen or labels) if label not in excluded]
    if not kept or not patterns:
        raise InputError(f"{place} selects nothing. Name some of: {', '.join(labels)}.")
    return kept


def _experiment(file: SweepFile, label: str, entry: dict[str, Any]) -> Experiment:
    place = at("experiments", label)
    own = parse(_ExperimentTable, entry, place)

    def inherited(key: str) -> Any:
        return getattr(own if key in entry else file, key)

    def members(section: str) -> list[str]:
        patterns = getattr(own, section) if section in entry else "*"
        listed = [patterns] if isinstance(patterns, str) else patterns
        return select(listed, getattr(file, section), at(place, section))

    # An experiment's horizon, in either form, replaces the file's.
    replaced: tuple[str, ...] = ("rounds", "rungs") if {"rounds", "rungs"} & own.tuning.keys() else ()
    replaced += ("last", "maximize") if "measure" in own.tuning else ()  # which go with the file's measure
    tuning = {key: value for key, value in file.tuning.items() if key not in replaced} | own.tuning
    return Experiment(
        label=label,
        datasets=members("datasets"),
        algorithms=members("algorithms"),
        rounds=own.rounds if "rounds" in entry else None,
        seeds=_listed(inherited("seeds"), 0),
        solo=inherited("solo"),
        keep_policies=inherited("keep_policies"),
        record=inherited("record"),
        record_place=at(place, "record") if "record" in entry else "record",
        tuning=parse(Tuning, tuning, at(place, "tuning")),
        tuned_from=own.tuned_from,
        dataset=own.dataset,
        algorithm=own.algorithm,
    )


def _listed(seeds: int | list[int], first: int) -> list[int]:
    return seeds if isinstance(seeds, list) else list(range(first, first + seeds))
