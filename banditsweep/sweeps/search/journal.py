"""`studies.log`: the studies as an Optuna journal, built in memory so that it can be written whole."""

import json
from collections import defaultdict
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend
from optuna.trial import FrozenTrial, TrialState

from banditsweep.sweeps.file.reference import literal
from banditsweep.sweeps.file.space import Choices, Dimension
from banditsweep.sweeps.plan.specs import fixed_settings, on_reported_seeds, study_names
from banditsweep.sweeps.plan.variants import PlannedVariant
from banditsweep.sweeps.search.samplers import quiet_optuna
from banditsweep.sweeps.search.study import Point, Study


class _Memory(BaseJournalBackend):
    def __init__(self) -> None:
        self.logs: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self.logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.logs += logs


@quiet_optuna()
def write_journal(users: dict[Study, list[PlannedVariant]]) -> bytes:
    """One Optuna trial for each point, valued at the mean of the study's measure.

    Under halving each rung is an intermediate value and a point that was dropped is pruned, with no
    value: its regret over fewer rounds would look better than the winner's.
    """
    memory = _Memory()
    storage = JournalStorage(memory)
    for study, name in study_names(users).items():
        direction = optuna.study.StudyDirection["MAXIMIZE" if study.tuning.maximize else "MINIMIZE"]
        number = storage.create_new_study([direction], name)
        first = users[study][0]
        facts = {
            "experiment": first.pairing.experiment.label,
            "dataset": first.pairing.dataset,
            "algorithm": first.pairing.label,
            "dataset_settings": first.problem.settings,
            "settings": fixed_settings(study, first),
            "measure": study.tuning.criterion.title,
            "sampler": study.tuning.sampler,
            "rungs": study.rungs,
            "seeds": study.seeds,
            "on_reported_seeds": on_reported_seeds(study, users[study]),
            "skipped": study.skipped,
        }
        for key, value in facts.items():
            storage.set_study_user_attr(number, key, value)
        distributions = {name: _distribution(dimension) for name, dimension in study.space.items()}
        careers: dict[int, list[Point]] = defaultdict(list)  # a point keeps its `values` from rung to rung
        for point in study.points:
            careers[id(point.values)].append(point)
        as_text = [name for name, dimension in study.space.items() if _needs_text(dimension)]
        reached = study.points[-1].setup.rounds if study.points else 0
        for career in careers.values():
            storage.create_new_trial(number, _trial(career, study, reached, distributions, as_text))
    return "".join(json.dumps(log, separators=(",", ":")) + "\n" for log in memory.logs).encode()


def _trial(
    career: list[Point], study: Study, reached: int, distributions: dict[str, Any], as_text: list[str]
) -> FrozenTrial:
    last = career[-1]
    value, error = last.mean, last.error
    if error is not None:
        state = TrialState.FAIL
    elif value is not None and last.setup.rounds == study.rungs[-1]:
        state = TrialState.COMPLETE
    else:
        state = TrialState.PRUNED if value is not None and last.setup.rounds < reached else TrialState.RUNNING
    steps = {point.setup.rounds: mean for point in career if (mean := point.mean) is not None}
    return optuna.trial.create_trial(
        state=state,
        value=value if state == TrialState.COMPLETE else None,
        params=last.values | {name: literal(last.values[name]) for name in as_text},
        distributions=distributions,
        intermediate_values=steps if len(study.rungs) > 1 else None,
        user_attrs={"trial_ids": [trial.id for trial in last.trials]} | ({"error": error} if error else {}),
    )


def _needs_text(dimension: Dimension) -> bool:
    """Optuna's choices must be scalars, and it takes 1 and `True` for the same one."""
    if not isinstance(dimension, Choices):
        return False
    values = dimension.values
    return any(isinstance(value, list | dict) for value in values) or len(set(values)) < len(values)


def _distribution(dimension: Dimension) -> BaseDistribution:
    if not isinstance(dimension, Choices):
        if dimension.integer:
            return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
        return FloatDistribution(dimension.low, dimension.high, log=dimension.log)
    values = dimension.values
    return CategoricalDistribution([literal(value) for value in values] if _needs_text(dimension) else values)
