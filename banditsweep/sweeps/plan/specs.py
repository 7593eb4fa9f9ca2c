"""Variants and studies, as `sweep.json` holds them."""

from collections.abc import Iterator
from typing import Any

from banditsweep import manifest
from banditsweep.settings import Settings
from banditsweep.sweeps.plan.variants import Variant
from banditsweep.sweeps.search.study import Study


def study_names(users: dict[Study, list[Variant]]) -> dict[Study, str]:
    """Such as "main/yelp (arms = 10)/ead", after the first variant that needs each."""
    taken: dict[str, Study] = {}
    for study, (first, *_) in users.items():
        name = f"{first.recipe.experiment.label}/{first.site.title}/{first.title}"
        while name in taken:  # labels may themselves hold a slash
            name += "'"
        taken[name] = study
    return {study: name for name, study in taken.items()}


def variant_entry(variant: Variant, names: dict[Study, str]) -> manifest.Variant:
    recipe, site = variant.recipe, variant.site
    study = next((each.study for each in variant.lineage() if each.study), None)
    return manifest.Variant(
        experiment=recipe.experiment.label,
        dataset=recipe.data.label,
        algorithm=recipe.label,
        dataset_use=recipe.data.use,
        use=recipe.use,
        dataset_revision=recipe.data.revision,
        revision=recipe.algorithm.revision,
        caveats=site.problem.caveats(site.rounds),
        arms=site.problem.shape.arms,
        rounds=site.rounds,
        dataset_settings=site.settings,
        settings=known_settings(variant),
        dataset_axes=recipe.data.rules.axes,
        axes=recipe.rules.axes,
        tuned=variant.rules.tuned,
        study=names[study] if study else None,
        solo=recipe.experiment.solo,
        record=variant.setup(variant.settings or variant.stand_in).record if recipe.experiment.record else {},
        seeds=recipe.experiment.seeds,
        trial_ids=variant.trial_ids,
        error=variant.error,
    )


def study_entry(study: Study, users: list[Variant], name: str) -> manifest.Study:
    first = users[0]
    recipe, searched = first.recipe, first.rules.searched
    return manifest.Study(
        name=name,
        experiment=recipe.experiment.label,
        dataset=recipe.data.label,
        algorithm=recipe.label,
        arms=first.site.problem.shape.arms,
        dataset_settings=first.site.settings,
        settings=fixed_settings(study, first),
        dataset_axes=recipe.data.rules.axes,
        axes=recipe.rules.axes,
        space={name: dimension.written for name, dimension in study.space.items()},
        sampler=study.tuning.sampler,
        sampler_seed=study.tuning.sampler_seed,
        seeds=study.seeds,
        on_reported_seeds=on_reported_seeds(study, users),
        rungs=study.rungs,
        points=[
            manifest.Point(
                settings=point.setup.settings.model_dump(mode="json", include=set(searched)),
                rounds=point.setup.rounds,
                trial_ids=[trial.id for trial in point.trials],
                regret=point.regret,
            )
            for point in study.points
        ],
        skipped=study.skipped,
        open=study.open,
        winner=study.points.index(study.winner) if study.winner else None,
        fallback=study.fallback,
        edges=[] if study.open else study.edges,
    )


def known_settings(variant: Variant) -> dict[str, Any]:
    """All of its settings, less the tuned ones while there is no winner."""
    if variant.settings is not None:
        return variant.settings.model_dump(mode="json")
    return _without(variant.stand_in, variant.rules.tuned)


def fixed_settings(study: Study, variant: Variant) -> dict[str, Any]:
    rules = variant.rules
    if study.points:
        return _without(study.points[0].setup.settings, rules.searched)
    return _without(variant.stand_in, rules.tuned)


def on_reported_seeds(study: Study, users: list[Variant]) -> bool:
    """Whether any run that takes its winner reports a seed that it was tuned on."""

    def takers(variants: list[Variant]) -> Iterator[Variant]:
        for variant in variants:
            yield variant
            yield from takers(variant.heirs)

    experiments = {variant.recipe.experiment for variant in takers(users) if variant.reported}
    return any(not set(study.seeds).isdisjoint(experiment.seeds) for experiment in experiments)


def _without(settings: Settings, names: list[str]) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude=set(names))
