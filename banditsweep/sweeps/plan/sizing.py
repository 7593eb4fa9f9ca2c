"""A sweep's size, worked out without expanding it and held to the limits."""

from collections.abc import Container

from banditsweep.errors import InputError
from banditsweep.sweeps import limits
from banditsweep.sweeps.file.fields import at
from banditsweep.sweeps.file.pairings import Pairing
from banditsweep.sweeps.search.study import field_sizes, planned_points


def check_size(reported: Container[Pairing], needed: list[Pairing]) -> None:
    searches: dict[str, int] = {}  # by content, since experiments share equal studies
    sizes: dict[Pairing, int] = {}
    for pairing in needed:
        data, experiment = pairing.dataset_assignments, pairing.experiment
        if data.count > limits.PROBLEMS:
            raise InputError(
                f"{at('datasets', pairing.dataset)}: its axes make {data.count:,} problems, past the limit "
                f"of {limits.PROBLEMS:,}. Shorten its lists."
            )
        variants = data.count * pairing.assignments.count
        sizes[pairing] = variants * (len(experiment.seeds) if pairing in reported else 1)
        if pairing.assignments.space:
            seeds = experiment.tuning.seed_list(experiment.seeds)
            own = pairing.assignments.by_name
            key = repr((pairing.dataset, data.by_name, pairing.label, own, experiment.tuning))
            if key not in searches:
                searches[key] = variants * _points(pairing) * len(seeds)
                sizes[pairing] += searches[key]
    if (total := sum(sizes.values())) > limits.TRIALS:
        largest = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"The sweep has {total:,} trials, past the limit of {limits.TRIALS:,}. The largest part is "
            f"{largest.place}, with {sizes[largest]:,}. Use fewer seeds or shorter lists, search long lists "
            'with tune and sampler = "tpe", or split the sweep into several files.'
        )


def _points(pairing: Pairing) -> int:
    """In one of its studies, over all rungs."""
    tuning, space = pairing.experiment.tuning, pairing.assignments.space
    points = planned_points(space, tuning)
    if tuning.sampler == "grid":
        for each in pairing.assignments.searches.values():
            if each.dimension.size is None:
                raise InputError(
                    f"{each.place}: a grid needs points or step in each range. Add one, such as points = 7, "
                    'or set sampler = "tpe" in [tuning].'
                )
        if points > limits.POINTS:
            factors = " × ".join(f"{dimension.size:,} {name}" for name, dimension in space.items())
            raise InputError(
                f"{pairing.place}: the grid has {points:,} points ({factors}), past the limit of "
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
