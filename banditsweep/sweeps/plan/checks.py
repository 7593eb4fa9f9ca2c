"""Whether each variant can give what its experiment asks of it: recordings, a measure, a policy to keep."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from banditsweep.algorithms.algorithm import play_made_up_rounds
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.engine.recording import recorded_numbers
from banditsweep.engine.saving import Keeper
from banditsweep.engine.trial import MOST_KEPT_BYTES
from banditsweep.errors import InputError, suggest
from banditsweep.plugins.own_state import Unsaveable
from banditsweep.sweeps.file.fields import at
from banditsweep.sweeps.plan.variants import PlannedVariant


def check_records(variants: list[PlannedVariant]) -> None:
    """Each name in an experiment's `record` must be offered by one of its algorithms, and must fit."""
    offered: dict[Any, set[str]] = defaultdict(set)
    for variant in variants:
        pairing = variant.pairing
        if not pairing.experiment.record:
            continue
        offered[pairing.experiment] |= variant.diagnostics(variant.stand_in)
        setup = variant.setup(variant.stand_in)
        for name, every in setup.record.items():
            if every > setup.rounds:
                raise InputError(
                    f"{at(pairing.experiment.record_place, name)} = {every:,} would record nothing in the "
                    f"{setup.rounds:,} rounds of {variant.problem.title}. Record more often."
                )
        try:
            recorded_numbers(setup.record, setup.rounds)
        except InputError as error:
            raise InputError(f"{pairing.place}: {error}") from None
    for experiment, names in offered.items():
        for name in experiment.record:
            if name not in names:
                raise InputError(
                    f"{at(experiment.record_place, name)}: no algorithm of {experiment.label} offers that "
                    f"diagnostic. {suggest(name, sorted(names))}"
                )


def check_measures(variants: Iterable[PlannedVariant]) -> None:
    """A search that is judged by a diagnostic must record it within each rung's last rounds."""
    for variant in variants:
        experiment = variant.pairing.experiment
        measure = experiment.tuning.criterion
        if variant.study is None or measure.is_regret:
            continue
        place, name = f"{variant.pairing.place}: tuning.measure", measure.name
        if name not in (offered := variant.diagnostics(variant.stand_in) - {"parameters"}):
            raise InputError(
                f"{place} is {name!r}, which is no number that this algorithm offers. "
                f"{suggest(name, ['regret', *sorted(offered)])} An experiment can have a measure of its own."
            )
        most = min(variant.study.rungs[0], measure.last or variant.study.rungs[0])
        if not experiment.record.get(name, most + 1) <= most:
            raise InputError(
                f"{place} needs {name} to be recorded at least every {most:,} rounds. Set "
                f"{at(experiment.record_place, name)} = {max(1, most // 10)}."
            )


def check_keeping(variants: Iterable[PlannedVariant]) -> None:
    tried = set()
    for variant in (variant for variant in variants if variant.pairing.experiment.keep_policies):
        setup, place = variant.setup(variant.stand_in), f"{variant.pairing.place}: keep_policies"
        if setup.policy_bytes() > MOST_KEPT_BYTES:
            raise InputError(
                f"{place} keeps policies of up to {MOST_KEPT_BYTES >> 30} GB, and this one has about "
                f"{setup.policy_bytes() / 2**30:.1f}. Set a window, or use fewer rounds or a smaller model."
            )
        algorithm, game = setup.algorithm, variant.game
        if (
            plugins := tuple(each.use for each in algorithm.plugins_under(setup.settings))
        ) and plugins not in tried:
            tried.add(plugins)
            algorithm.probe(setup.settings, game, partial(_play_and_save, game), f"{place} cannot keep it")


def _play_and_save(game: Game, policy: Policy) -> None:
    keeper = Keeper(policy)
    with suppress(Exception):  # which is for its trials to report: these rounds are made up
        play_made_up_rounds(policy, game.shape, 2)
    try:
        keeper.save(2, 2, 0)
    except Unsaveable as error:
        raise InputError(str(error)) from None
