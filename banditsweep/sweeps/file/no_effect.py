"""Whatever a sweep says that changes nothing, so that the run can say so."""

from collections.abc import Iterator
from typing import Any

from banditsweep.sweeps import limits
from banditsweep.sweeps.file.fields import at
from banditsweep.sweeps.file.pairings import Recipes
from banditsweep.sweeps.file.space import Range


def idle_notes(recipes: Recipes, content: dict[str, Any]) -> Iterator[str]:
    """`content` is the valid sweep that `recipes` were read from."""
    experiments = list((content.get("experiments") or {"main": {}}).values())
    datasets = {recipe.data.label for recipe in recipes.reported}
    algorithms = {kin for recipe in recipes.reported for kin in recipes.lineage(recipe.label)}
    idle = [at("datasets", label) for label in content["datasets"] if label not in datasets]
    idle += [at("algorithms", label) for label in content["algorithms"] if label not in algorithms]
    yield from (f"{place} is in no experiment, so it does not run." for place in idle)

    written: list[str] = [key for key in ("rounds", "seeds", "solo", "record") if key in content]
    written += [
        at("datasets", label, "rounds") for label in datasets if "rounds" in content["datasets"][label]
    ]
    written += recipes.written
    in_effect = {key for key in ("seeds", "solo", "record") if any(key not in each for each in experiments)}
    for recipe in recipes.needed:
        in_effect.add(recipe.data.rounds_place)
        in_effect |= {
            rule.place for rules in (recipe.rules, recipe.data.rules) for rule in rules.by_name.values()
        }
    inside_idle = tuple(f"{place}." for place in idle)
    if unused := [place for place in written if place not in in_effect and not place.startswith(inside_idle)]:
        yield f"No effect, being overridden or applying to nothing: {', '.join(sorted(unused))}."
    for place, labels in recipes.left_out.items():
        yield f"{place} is applied only where there is such a setting, so not to {', '.join(labels)}."
    inheriting = {recipe.experiment for recipe in recipes.needed if recipe.source}
    for experiment in dict.fromkeys(recipe.experiment for recipe in recipes.reported):
        if experiment.tuned_from and experiment not in inheriting:
            yield f"{at(experiment.place, 'tuned_from')} has no effect: nothing here is tuned there."
    yield from dict.fromkeys(_overrides_left_behind(recipes))
    yield from _tuning(recipes, any("tuning" in table for table in (content, *experiments)))


def _overrides_left_behind(recipes: Recipes) -> Iterator[str]:
    """An experiment that takes another's winners does not take the overrides that they were found under."""
    for recipe in recipes.needed:
        source = recipe.source
        if source is None or source.experiment is recipe.experiment:
            continue
        for theirs, own in ((source.data.rules, recipe.data.rules), (source.rules, recipe.rules)):
            for name, rule in theirs.by_name.items():
                mine = own.by_name.get(name)
                replaced = mine and mine.place.startswith(f"{recipe.experiment.place}.")
                if rule.place.startswith(f"{source.experiment.place}.") and not (
                    replaced or name in own.inherited
                ):
                    yield (
                        f"{recipe.experiment.place} takes winners found under {rule.place}, but runs "
                        "without that override. Repeat it there to keep it."
                    )


def _tuning(recipes: Recipes, has_tuning: bool) -> Iterator[str]:
    """Whatever in `[tuning]` and the spaces the chosen sampler does not read."""
    searching = [recipe for recipe in recipes.needed if recipe.rules.space]
    if has_tuning and not searching:
        yield "[tuning] has no effect, as nothing is tuned. Add tune = true to an algorithm."
    for recipe in searching:
        tuning = recipe.experiment.tuning
        if tuning.sampler == "grid" and "trials" in tuning.model_fields_set:
            yield 'tuning.trials has no effect: a grid runs all of its points. It is for sampler = "tpe".'
        if tuning.rungs and tuning.rounds not in (None, tuning.rungs[-1]):
            yield "tuning.rounds has no effect: tuning.rungs gives the horizons."
        if tuning.keep and len(tuning.horizons(limits.ROUNDS, None)) == 1:
            yield "tuning.keep has no effect without several tuning.rungs."
        for rule in recipe.rules.searches.values():
            span = rule.dimension
            if tuning.sampler != "grid" and not rule.declared and isinstance(span, Range) and span.points:
                yield f"{rule.place}.points is for grids: {tuning.sampler} draws from the whole range."
