"""Variants and studies, as `sweep.json` holds them."""

from collections.abc import Iterator
from typing import Any

from banditsweep import manifest
from banditsweep.settings import Settings
from banditsweep.sweeps.plan.variants import PlannedVariant
from banditsweep.sweeps.search.study import Study


def study_names(users: dict[Study, list[PlannedVariant]]) -> dict[Study, str]:
    """Such as "main/yelp (arms = 10)/ead", after the first variant that needs each."""
    taken: dict[str, Study] = {}
    for study, (first, *_) in users.items():
        name = f"{first.pairing.experiment.label}/{first.problem.title}/{first.title}"
        while name in taken:  # labels may themselves hold a slash
            name += "'"
        taken[name] = study
    return {study: name for name, study in taken.items()}


def variant_spec(variant: PlannedVariant, names: dict[Study, str]) -> manifest.VariantSpec:
    pairing, problem = variant.pairing, variant.problem
    study = next((each.study for each in variant.lineage() if each.study), None)
    return manifest.VariantSpec(
        experiment=pairing.experiment.label,
        dataset=pairing.dataset,
        algorithm=pairing.label,
        dataset_use=pairing.dataset_use,
        use=pairing.use,
        dataset_revision=pairing.dataset_revision,
        revision=pairing.algorithm.revisions,
        caveats=problem.loaded.caveats(problem.rounds),
        arms=problem.loaded.shape.arms,
        choose=problem.loaded.shape.choose,
        rounds=problem.rounds,
        dataset_settings=problem.settings,
        settings=known_settings(variant),
        dataset_axes=pairing.dataset_assignments.axes,
        axes=pairing.assignments.axes,
        tuned=variant.assignments.tuned,
        study=names[study] if study else None,
        solo=pairing.experiment.solo,
        record=variant.setup(variant.settings or variant.stand_in).record
        if pairing.experiment.record
        else {},
        seeds=pairing.experiment.seeds,
        trial_ids=variant.trial_ids,
        error=variant.error,
    )


def study_spec(study: Study, users: list[PlannedVariant], name: str) -> manifest.StudySpec:
    first = users[0]
    pairing, searched = first.pairing, first.assignments.searched
    return manifest.StudySpec(
        name=name,
        experiment=pairing.experiment.label,
        dataset=pairing.dataset,
        algorithm=pairing.label,
        arms=first.problem.loaded.shape.arms,
        choose=first.problem.loaded.shape.choose,
        dataset_settings=first.problem.settings,
        settings=fixed_settings(study, first),
        dataset_axes=pairing.dataset_assignments.axes,
        axes=pairing.assignments.axes,
        space={name: dimension.written for name, dimension in study.space.items()},
        measure=study.tuning.criterion._asdict(),
        sampler=study.tuning.sampler,
        sampler_seed=study.tuning.sampler_seed,
        seeds=study.seeds,
        on_reported_seeds=on_reported_seeds(study, users),
        rungs=study.rungs,
        points=[
            manifest.PointSpec(
                settings=point.setup.settings.model_dump(mode="json", include=set(searched)),
                rounds=point.setup.rounds,
                trial_ids=[trial.id for trial in point.trials],
                value=point.mean,
            )
            for point in study.points
        ],
        skipped=study.skipped,
        open=study.open,
        winner=study.points.index(study.winner) if study.winner else None,
        fallback=study.fallback,
        edges=[] if study.open else study.edges,
    )


def known_settings(variant: PlannedVariant) -> dict[str, Any]:
    """All of its settings, less the tuned ones while there is no winner."""
    if variant.settings is not None:
        return variant.settings.unreplaced_values()
    return _without(variant.stand_in, variant.assignments.tuned)


def fixed_settings(study: Study, variant: PlannedVariant) -> dict[str, Any]:
    assignments = variant.assignments
    if study.points:
        return _without(study.points[0].setup.settings, assignments.searched)
    return _without(variant.stand_in, assignments.tuned)


def on_reported_seeds(study: Study, users: list[PlannedVariant]) -> bool:
    """Whether any run that takes its winner reports a seed that it was tuned on."""

    def takers(variants: list[PlannedVariant]) -> Iterator[PlannedVariant]:
        for variant in variants:
            yield variant
            yield from takers(variant.heirs)

    experiments = {variant.pairing.experiment for variant in takers(users) if variant.reported}
    return any(not set(study.seeds).isdisjoint(experiment.seeds) for experiment in experiments)


def _without(settings: Settings, names: list[str]) -> dict[str, Any]:
    return {name: value for name, value in settings.unreplaced_values().items() if name not in names}
