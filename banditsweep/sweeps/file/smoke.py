"""`--smoke`: the same sweep with few rounds, seeds and search points."""

from copy import copy
from typing import Any

from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.datasets.conditions import Conditions
from banditsweep.settings import Settings

SMOKE_ROUNDS = 50
SMOKE_POINTS = 3  # in one study
SMOKE_VARIANTS = 100  # of one algorithm on one data set
_SEEDS = 2
_SEARCH_ROUNDS = 20
_FIRST_FIT = 5  # the round by which a network has been trained, well within the shortest search
_LONGEST = {"delay": 2, "batch": 2, "drift_every": 8}  # so that it also learns, and meets drift


def shrink(content: dict[str, Any]) -> dict[str, Any]:
    """A valid sweep, made tiny. Grids and long axes are thinned as they are expanded."""
    defaults = {"rounds": SMOKE_ROUNDS, "seeds": _SEEDS}
    small = _shrink_run(defaults | content | {"tuning": {"seeds": 1} | content.get("tuning", {})})
    small["datasets"] = {label: _shrink_rounds(entry) for label, entry in content["datasets"].items()}
    if "experiments" in content:
        small["experiments"] = {label: _shrink_run(entry) for label, entry in content["experiments"].items()}
    return small


def fitting_early(settings: Settings) -> Settings:
    """With one more fit near the start, where the schedule would let a run end untrained."""
    if not isinstance(settings, ModelSettings) or settings.first_fit <= _FIRST_FIT:
        return settings
    return settings.model_copy(update={"early_rounds": _FIRST_FIT, "early_train_every": _FIRST_FIT})


def hastened(conditions: Conditions) -> Conditions:
    return conditions.model_copy(
        update={name: min(getattr(conditions, name), most) for name, most in _LONGEST.items()}
    )


def _shrink_rounds(table: dict[str, Any], most: int = SMOKE_ROUNDS) -> dict[str, Any]:
    table = copy(table)
    if isinstance(table.get("rounds"), int):
        table["rounds"] = min(table["rounds"], most)
    return table


def _shrink_seeds(table: dict[str, Any], most: int) -> dict[str, Any]:
    seeds = table.get("seeds")
    if isinstance(seeds, int | list):
        return table | {"seeds": min(seeds, most) if isinstance(seeds, int) else seeds[:most]}
    return table


def _shrink_run(table: dict[str, Any]) -> dict[str, Any]:
    table = _shrink_seeds(_shrink_rounds(table), _SEEDS)
    if "dataset" in table:
        table["dataset"] = _shrink_rounds(table["dataset"])
    if "record" in table:
        table["record"] = {name: min(every, SMOKE_ROUNDS // 5) for name, every in table["record"].items()}
    if "tuning" in table:
        tuning = table["tuning"] = _shrink_seeds(_shrink_rounds(table["tuning"], _SEARCH_ROUNDS), 1)
        if tuning.get("rungs"):
            tuning["rungs"] = [_SEARCH_ROUNDS // 2, _SEARCH_ROUNDS][-len(tuning["rungs"]) :]
        if "trials" in tuning or tuning.get("sampler", "grid") != "grid":
            tuning["trials"] = min(tuning.get("trials", SMOKE_POINTS), SMOKE_POINTS)
    return table
