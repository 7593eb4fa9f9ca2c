"""From a sweep as it was written to its `Plan`, with every check that can be made before any work."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from banditsweep.errors import InputError, suggest
from banditsweep.sweeps.file.fields import at
from banditsweep.sweeps.file.no_effect import idle_notes
from banditsweep.sweeps.file.pairings import Recipe, Recipes
from banditsweep.sweeps.file.schema import matching, read_file
from banditsweep.sweeps.file.smoke import SMOKE_VARIANTS, shrink
from banditsweep.sweeps.file.source import Source, read_source
from banditsweep.sweeps.plan.plan import Plan
from banditsweep.sweeps.plan.sizing import check_size
from banditsweep.sweeps.plan.variants import Expansion, Variant
from banditsweep.sweeps.search.history import History


def plan_sweep(
    sweep: str | Path | Mapping[str, Any] | Source,
    *,
    set: Sequence[str] | Mapping[str, Any] = (),
    only: Sequence[str] = (),
    redo: Sequence[str] = (),
    smoke: bool = False,
    device: str = "cpu",
    history: History = list,
) -> Plan:
    """Read and check a sweep and load its problems. Anything wrong with it raises `InputError`."""
    source = sweep if isinstance(sweep, Source) else read_source(sweep, set)
    content = source.content
    recipes = Recipes(*read_file(content), source.base)
    check_size(recipes)
    notes = list(idle_notes(recipes, content))
    if smoke:
        content = shrink(content)
        recipes = Recipes(*read_file(content), source.base)
    wanted = _chosen(recipes.reported, [only] if isinstance(only, str) else only, "--only")
    redone = _chosen(recipes.reported, redo, "--redo") if redo else frozenset()
    if redo and redone.isdisjoint(wanted):
        raise InputError("--redo names nothing that --only lets run. Leave one of them out.")

    expansion = Expansion(recipes.needed, source.base, smoke)
    reported = []
    for recipe in recipes.reported:
        variants = expansion.variants[recipe]
        for variant in variants[:: math.ceil(len(variants) / SMOKE_VARIANTS) if smoke else 1]:
            variant.reported, variant.wanted = True, recipe in wanted
            variant.redone = variant.wanted and recipe in redone
            reported.append(variant)
    notes += [*expansion.notes, *_data_notes(reported)]
    plan = Plan(
        replace(source, content=content), device, smoke, list(dict.fromkeys(notes)), reported, history
    )
    _check_records(reported)
    return plan


def _chosen(recipes: list[Recipe], only: Sequence[str], option: str) -> set[Recipe]:
    """Labels of one kind add up, labels of different kinds narrow each other, and "!label" leaves out."""
    labels = {recipe: (recipe.data.label, recipe.label, recipe.experiment.label) for recipe in recipes}
    kinds = list(zip(*labels.values(), strict=True))
    known = dict.fromkeys(label for kind in kinds for label in kind)
    named: dict[int, set[str]] = defaultdict(set)
    excluded: set[str] = set()
    for pattern in only:
        negated, matches = matching(pattern, known, option)
        kind = next(index for index, kind in enumerate(kinds) if not set(kind).isdisjoint(matches))
        (excluded if negated else named[kind]).update(matches)
    chosen = {
        recipe
        for recipe, own in labels.items()
        if excluded.isdisjoint(own) and not any(some.isdisjoint(own) for some in named.values())
    }
    if not chosen:
        raise InputError(f"{option}: nothing in the sweep is {' and '.join(only)}. Leave one of them out.")
    return chosen


def _data_notes(variants: Iterable[Variant]) -> Iterator[str]:
    """What the problems have to say; under the label alone, where that holds at several values of an axis."""
    titles: dict[tuple[str, str], set[str]] = defaultdict(set)
    for site, data, experiment in dict.fromkeys(
        (v.site, v.recipe.data, v.recipe.experiment) for v in variants
    ):
        for sentence in site.problem.describe(site.rounds, experiment.seeds):
            titles[data.label, sentence].add(site.title)
    for (label, sentence), where in titles.items():
        yield f"{where.pop() if len(where) == 1 else label}: {sentence}"


def _check_records(variants: list[Variant]) -> None:
    """Each name in an experiment's `record` must be offered by one of its algorithms, and must fit."""
    offered: dict[Any, set[str]] = defaultdict(set)
    for variant in variants:
        recipe, shape = variant.recipe, variant.site.problem.shape
        if not recipe.experiment.record:
            continue
        offered[recipe.experiment] |= variant.diagnostics(variant.stand_in)
        setup = variant.setup(variant.stand_in)
        for name, every in setup.record.items():
            if every > setup.rounds:
                raise InputError(
                    f"{at(recipe.experiment.record_place, name)} = {every:,} would record nothing in the "
                    f"{setup.rounds:,} rounds of {variant.site.title}. Record more often."
                )
        try:
            recipe.algorithm.cost(setup.settings, shape, setup.rounds, setup.record)
        except InputError as error:
            raise InputError(f"{recipe.place}: {error}") from None
    for experiment, names in offered.items():
        for name in experiment.record:
            if name not in names:
                raise InputError(
                    f"{at(experiment.record_place, name)}: no algorithm of {experiment.label} offers that "
                    f"diagnostic. {suggest(name, sorted(names))}"
                )
