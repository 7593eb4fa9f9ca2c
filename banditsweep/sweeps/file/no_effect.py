"""Whatever a sweep says that changes nothing, so that the run can say so."""

from collections.abc import Iterator

from banditsweep.algorithms.models.settings import SHAPING
from banditsweep.datasets.conditions import QUALIFIERS
from banditsweep.sweeps import limits
from banditsweep.sweeps.file.fields import at
from banditsweep.sweeps.file.pairings import Pairing
from banditsweep.sweeps.file.space import Range
from banditsweep.sweeps.file.sweep import Sweep


def no_effect_notes(sweep: Sweep, reported: list[Pairing], needed: list[Pairing]) -> Iterator[str]:
    content = sweep.content
    experiments = list((content.get("experiments") or {"main": {}}).values())
    datasets = {pairing.dataset for pairing in reported}
    algorithms = {kin for pairing in reported for kin in sweep.lineage(pairing.label)}
    idle = [at("datasets", label) for label in content["datasets"] if label not in datasets]
    idle += [at("algorithms", label) for label in content["algorithms"] if label not in algorithms]
    yield from (f"{place} is in no experiment, so it does not run." for place in idle)

    written: list[str] = [
        key for key in ("rounds", "seeds", "solo", "record", "keep_policies") if key in content
    ]
    written += [
        at("datasets", label, "rounds") for label in datasets if "rounds" in content["datasets"][label]
    ]
    written += sweep.written
    in_effect = {
        key
        for key in ("seeds", "solo", "record", "keep_policies")
        if any(key not in each for each in experiments)
    }
    for pairing in needed:
        in_effect.add(pairing.rounds_place)
        for assignments in (pairing.assignments, pairing.dataset_assignments):
            in_effect.update(each.place for each in assignments.by_name.values())
    inside_idle = tuple(f"{place}." for place in idle)
    if unused := [place for place in written if place not in in_effect and not place.startswith(inside_idle)]:
        yield f"No effect, being overridden or applying to nothing: {', '.join(sorted(unused))}."
    for place, labels in sweep.left_out.items():
        yield f"{place} is applied only where there is such a setting, so not to {', '.join(labels)}."
    inheriting = {pairing.experiment for pairing in needed if pairing.source}
    for experiment in dict.fromkeys(pairing.experiment for pairing in reported):
        if experiment.tuned_from and experiment not in inheriting:
            yield f"{at(experiment.place, 'tuned_from')} has no effect: nothing here is tuned there."
    yield from dict.fromkeys(_overrides_left_behind(needed))
    yield from _idle_conditions(needed)
    yield from dict.fromkeys(_not_named_by_the_network(needed))
    yield from _tuning(needed, any("tuning" in table for table in (content, *experiments)))


def _idle_conditions(needed: list[Pairing]) -> Iterator[str]:
    waiting, active = {}, set()
    for data in (pairing.dataset_assignments for pairing in needed):
        own = getattr(data.cls, "arguments", ())  # a simulator's
        for name, (other, _) in QUALIFIERS.items():
            if name in data.by_name and name not in own:
                waiting[place := data.by_name[name].place] = other
                active.add(place if other in data.by_name and other not in own else "")
    return (
        f"{place} has no effect without {other}." for place, other in waiting.items() if place not in active
    )


def _not_named_by_the_network(needed: list[Pairing]) -> Iterator[str]:
    for pairing in needed:
        assigned = pairing.assignments.by_name
        for use, network in pairing.algorithm.networks.items():
            for name in SHAPING:
                if network and name in assigned and name not in network.arguments.model_fields:
                    rest = " It is still the m of the rules that have one." * (name == "width")
                    yield f"{assigned[name].place} does not change {use}, which has no such setting.{rest}"


def _overrides_left_behind(needed: list[Pairing]) -> Iterator[str]:
    """An experiment that takes another's winners does not take the overrides that they were found under."""
    for pairing in needed:
        source = pairing.source
        if source is None or source.experiment is pairing.experiment:
            continue
        datasets = source.dataset_assignments, pairing.dataset_assignments
        for theirs, own in (datasets, (source.assignments, pairing.assignments)):
            for name, each in theirs.by_name.items():
                mine = own.by_name.get(name)
                replaced = mine and mine.place.startswith(f"{pairing.experiment.place}.")
                if each.place.startswith(f"{source.experiment.place}.") and not (
                    replaced or name in own.inherited
                ):
                    yield (
                        f"{pairing.experiment.place} takes winners found under {each.place}, but runs "
                        "without that override. Repeat it there to keep it."
                    )


def _tuning(needed: list[Pairing], has_tuning: bool) -> Iterator[str]:
    """Whatever in `[tuning]` and the spaces the chosen sampler does not read."""
    searching = [pairing for pairing in needed if pairing.assignments.space]
    if has_tuning and not searching:
        yield "[tuning] has no effect, as nothing is tuned. Add tune = true to an algorithm."
    for pairing in searching:
        tuning = pairing.experiment.tuning
        if tuning.sampler == "grid" and "trials" in tuning.model_fields_set:
            yield 'tuning.trials has no effect: a grid runs all of its points. It is for sampler = "tpe".'
        if tuning.rungs and tuning.rounds not in (None, tuning.rungs[-1]):
            yield "tuning.rounds has no effect: tuning.rungs gives the horizons."
        if tuning.keep and len(tuning.horizons(limits.ROUNDS, None)) == 1:
            yield "tuning.keep has no effect without several tuning.rungs."
        for each in pairing.assignments.searches.values():
            span = each.dimension
            if tuning.sampler != "grid" and not each.declared and isinstance(span, Range) and span.points:
                yield f"{each.place}.points is for grids: {tuning.sampler} draws from the whole range."
