"""A sweep's size, worked out without expanding it and held to the limits."""

from banditsweep.errors import InputError
from banditsweep.sweeps import limits
from banditsweep.sweeps.file.fields import at
from banditsweep.sweeps.file.pairings import Recipe, Recipes
from banditsweep.sweeps.search.study import field_sizes, planned_points


def check_size(recipes: Recipes) -> None:
    searches: dict[str, int] = {}  # by content, since experiments share equal studies
    sizes: dict[Recipe, int] = {}
    reported = set(recipes.reported)
    for recipe in recipes.needed:
        data, experiment = recipe.data, recipe.experiment
        if data.rules.count > limits.PROBLEMS:
            raise InputError(
                f"{at('datasets', data.label)}: its axes make {data.rules.count:,} problems, past the limit "
                f"of {limits.PROBLEMS:,}. Shorten its lists."
            )
        variants = data.rules.count * recipe.rules.count
        sizes[recipe] = variants * (len(experiment.seeds) if recipe in reported else 1)
        if recipe.rules.space:
            seeds = experiment.tuning.seed_list(experiment.seeds)
            key = repr(
                (data.label, data.rules.by_name, recipe.label, recipe.rules.by_name, experiment.tuning)
            )
            if key not in searches:
                searches[key] = variants * _points(recipe) * len(seeds)
                sizes[recipe] += searches[key]
    if (total := sum(sizes.values())) > limits.TRIALS:
        largest = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"The sweep has {total:,} trials, past the limit of {limits.TRIALS:,}. The largest part is "
            f"{largest.place}, with {sizes[largest]:,}. Use fewer seeds or shorter lists, search long lists "
            'with tune and sampler = "tpe", or split the sweep into several files.'
        )


def _points(recipe: Recipe) -> int:
    """In one of its studies, over all rungs."""
    tuning, space = recipe.experiment.tuning, recipe.rules.space
    points = planned_points(space, tuning)
    if tuning.sampler == "grid":
        for rule in recipe.rules.searches.values():
            if rule.dimension.size is None:
                raise InputError(
                    f"{rule.place}: a grid needs points or step in each range. Add one, such as points = 7, "
                    'or set sampler = "tpe" in [tuning].'
                )
        if points > limits.POINTS:
            factors = " × ".join(f"{dimension.size:,} {name}" for name, dimension in space.items())
            raise InputError(
                f"{recipe.place}: the grid has {points:,} points ({factors}), past the limit of "
                f"{limits.POINTS:,}. Use log ranges with a few points each, as in {{ low = 1e-4, high = 1.0, "
                'log = true, points = 9 }, or keep these ranges and set sampler = "tpe" and trials = 200 '
                "in [tuning]."
            )
    elif tuning.sampler == "tpe" and points > limits.TPE_POINTS:
        raise InputError(
            f"tuning.trials = {points:,} is past TPE's limit of {limits.TPE_POINTS:,}. "
            'Ask for fewer, or set sampler = "qmc".'
        )
    return sum(field_sizes(points, tuning.horizons(limits.ROUNDS, None), tuning.keep))
