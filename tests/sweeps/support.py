"""Plans driven by a made-up objective, so that searches are tested without running a bandit."""

import random
import tomllib

from banditsweep.sweeps.plan.planning import plan_sweep

WHEEL = "rounds = 100\nseeds = 2\n[datasets.wheel]\n"


def plan(text, **options):
    return plan_sweep(tomllib.loads(text), **options)


def ids(text, **options):
    return {trial.id for trial in plan(text, **options).take()}


def bowl(trial):
    """Least at alpha = 0.3 and ridge = 1, whatever the seed."""
    settings = trial.setup.settings
    return (settings.alpha - 0.3) ** 2 + (getattr(settings, "ridge", 1) - 1) ** 2 + trial.seed % 7


def drive(planned, objective=bowl, shuffle=None):
    """Run to the end and return the trials. A text from `objective` is a failure.

    With `shuffle`, results come back one at a time in a random order, as from many workers.
    """
    rng, waiting, seen = random.Random(shuffle), [], []
    while waiting := waiting + planned.take():
        if shuffle is not None:
            rng.shuffle(waiting)
        count = len(waiting) if shuffle is None else 1
        finished, waiting = waiting[:count], waiting[count:]
        for trial in finished:
            if planned.wants(trial.id):
                seen.append(trial)
                result = objective(trial)
                planned.tell(trial.id, *((None, result) if isinstance(result, str) else (result, None)))
    return seen


def variants(planned, **labels):
    every = planned.manifest()["variants"]
    return [variant for variant in every if all(variant[key] == value for key, value in labels.items())]


def study(planned):
    (only,) = planned.manifest()["studies"]
    return only


def winner(planned):
    found = study(planned)
    return found["points"][found["winner"]]["settings"]
