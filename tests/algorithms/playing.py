"""Playing trials and single rounds, without a sweep."""

from pathlib import Path

from banditsweep.algorithms.policy import Game, Round
from banditsweep.algorithms.registry import resolve, with_networks
from banditsweep.datasets import registry
from banditsweep.datasets.conditioned import check, under
from banditsweep.datasets.conditions import Conditions
from banditsweep.datasets.problem import conditions_of
from banditsweep.engine.feed import Feed
from banditsweep.engine.playing import play
from banditsweep.engine.trial import Setup, Trial


def load(name, **settings):
    dataset = registry.resolve(name, Path())(**settings)
    return conditioned(dataset.load(), **conditions_of(dataset))


def conditioned(problem, **conditions):
    check(Conditions(**conditions), problem)
    return under(Conditions(**conditions), problem)


def algorithm_of(use, *settings):
    return with_networks(resolve(use), [each.get("network", "mlp") for each in settings])


def run(use, problem, rounds, trials=((0, {}),), record=None, solo=False, **options):
    """The outcome of each (seed, settings)."""
    algorithm = algorithm_of(use, *(each for _, each in trials))
    setups = [
        Setup(algorithm, algorithm.settings(**each), problem, rounds, solo, record or {}, use)
        for _, each in trials
    ]
    return list(
        play([Trial("", setup, seed) for setup, (seed, _) in zip(setups, trials, strict=True)], **options)
    )


def engine_policy(use, settings, shape, seed=0, rounds=100, device="cpu"):
    algorithm = algorithm_of(use, settings)
    policy = algorithm.build(algorithm.settings(**settings), Game(shape, seed, device))
    policy.make_room(rounds)
    return policy


def engine_rounds(problem, seed, count):
    """Each round, with what its arms pay."""
    blocks = ((b.contexts, b.items, b.offered, b.paid) for b in Feed(problem, seed, False))
    rounds = (each for block in blocks for each in zip(*block, strict=True))
    for number, (*given, paid) in zip(range(1, count + 1), rounds, strict=False):
        yield Round(number, *given), paid


def learn(policy, round, arm, reward):
    if policy.update(round, arm, float(reward)):
        policy.catch_up()
