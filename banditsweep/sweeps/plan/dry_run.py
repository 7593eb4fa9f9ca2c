"""The text of `--dry-run`: the resolved settings, the trials, the searches, and what is already done."""

from collections.abc import Container, Iterator
from itertools import groupby
from typing import Any

from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.sweeps.file.assignments import Assignments
from banditsweep.sweeps.file.reference import literal, pairs, wrapped
from banditsweep.sweeps.plan.specs import known_settings
from banditsweep.sweeps.plan.variants import PlannedVariant
from banditsweep.sweeps.search.study import Study

_LISTED = 12  # the most values of a list that are shown


def describe(variants: list[PlannedVariant], done: Container[str], wanted: list[str], waiting: int) -> str:
    """`wanted` are the ids known so far, and `waiting` more trials depend on how searches turn out."""
    lines = []
    if any(issubclass(variant.pairing.assignments.cls, ModelSettings) for variant in variants):
        defaults = pairs({name: literal(value) for name, value in ModelSettings()})
        lines += [
            "Every neural algorithm has these settings, but for those shown with it:",
            *wrapped(defaults, 2),
            "",
        ]
    told: set[Study] = set()
    for experiment, of_experiment in groupby(variants, lambda variant: variant.pairing.experiment):
        record = f", record {literal(experiment.record)}" * bool(experiment.record)
        seeds = _listed(experiment.seeds)
        lines.append(f"Experiment {experiment.label}: seeds {seeds}{', solo' * experiment.solo}{record}")
        for label, group in groupby(of_experiment, lambda variant: variant.pairing.dataset):
            of_data = list(group)
            pairing = of_data[0].pairing
            problems = list(dict.fromkeys(variant.problem for variant in of_data))
            rounds = " or ".join(dict.fromkeys(f"{problem.rounds:,}" for problem in problems))
            arms = " or ".join(dict.fromkeys(str(problem.loaded.shape.arms) for problem in problems))
            lines.append(f"  {_name(label, pairing.dataset_use)}: {rounds} rounds, {arms} arms")
            lines += wrapped(_settings(pairing.dataset_assignments, problems[0].settings), 6)
            for _, of_pairing in groupby(of_data, lambda variant: variant.pairing):
                lines += _pairing(list(of_pairing), done, told)
        lines.append("")
    finished = sum(trial_id in done for trial_id in wanted)
    total = len(wanted) + waiting
    summary = f"{_count(total, 'trial')}: {finished:,} done, {total - finished:,} to run"
    return "\n".join([*lines, summary + (f" ({waiting:,} of them after a search)." if waiting else ".")])


def _pairing(variants: list[PlannedVariant], done: Container[str], told: set[Study]) -> Iterator[str]:
    first = variants[0]
    pairing = first.pairing
    trials = len(variants) * len(pairing.experiment.seeds)
    finished = sum(trial_id in done for variant in variants for trial_id in variant.trial_ids)
    outside = "" if first.wanted else ", outside --only"
    yield f"    {_name(pairing.label, pairing.use)}: {_count(trials, 'trial')}, {finished:,} done{outside}"
    known = known_settings(first)
    if issubclass(pairing.assignments.cls, ModelSettings):
        usual = [pair for pair in ModelSettings() if pair[0] not in pairing.assignments.by_name]
        known = dict(pair for pair in known.items() if pair not in usual)
    if len(variants) > 1:
        known = {name: value for name, value in known.items() if name not in pairing.assignments.tuned}
    yield from wrapped(_settings(pairing.assignments, known), 8)
    if pairing.source and first.assignments.inherited:
        yield f"        {', '.join(first.assignments.inherited)} from the winner of {pairing.source.place}"
    owners = {each.study: each for variant in variants for each in variant.lineage() if each.study}
    for (owner, _), group in groupby(owners.items(), lambda pair: (pair[1].pairing, pair[0].space)):
        studies = [study for study, _ in group if study not in told]
        if studies:
            told.update(studies)
            yield from wrapped(_searches(studies, done), 8)
            for name, dimension in studies[0].space.items():
                written = dimension.written
                text = _listed(written) if isinstance(written, list) else literal(written)
                yield f"          tune.{name} = {text}"
        elif owner is pairing:
            yield "        the same search as above"


def _searches(studies: list[Study], done: Container[str]) -> str:
    first = studies[0]
    rungs = ", then ".join(
        f"{_count(size, 'point')} for {rounds:,} rounds"
        for size, rounds in zip(first.sizes(), first.rungs, strict=True)
    )
    skipped = f" ({first.skipped:,} more skipped as not allowed)" if first.skipped else ""
    trials = sum(sum(study.sizes()) * len(study.seeds) for study in studies)
    finished = sum(trial.id in done for study in studies for point in study.points for trial in point.trials)
    several = f"{len(studies):,} studies of " if len(studies) > 1 else ""
    return (
        f"{first.tuning.sampler} search: {several}{rungs}{skipped}, on seeds {_listed(first.seeds)}: "
        f"{_count(trials, 'trial')}, {finished:,} done"
    )


def _settings(assignments: Assignments, values: dict[str, Any]) -> str:
    shown = {name: literal(value) for name, value in values.items()}
    shown |= {name: _listed(each.values) for name, each in assignments.given.items() if each.axis}
    return pairs(shown | {name: f"{tie.times} * {tie.of}" for name, tie in assignments.ties.items()})


def _listed(values: list[Any]) -> str:
    if len(values) <= _LISTED:
        return literal(values)
    return (
        f"[{literal(values[0])}, {literal(values[1])}, ..., {literal(values[-1])}] ({len(values):,} values)"
    )


def _name(label: str, use: str) -> str:
    return label if label == use else f"{label} ({use})"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
