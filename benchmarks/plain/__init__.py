"""The plain loop: `nn.Module`, autograd and `torch.optim`, one trial at a time.

It is the baseline of the speed benchmarks. Given the engine's random draws it is also the tests'
reference, which shows that both sides of a benchmark do the same work.
"""

from types import SimpleNamespace

import numpy as np
import torch

from banditsweep.algorithms.registry import resolve
from benchmarks.plain import linear, rules
from benchmarks.plain.model import Luck


def encode(shape, context):
    """A round's contexts as the network's input: a row for each arm, or one row under `shared`."""
    context = torch.tensor(context)
    if shape.encoding == "disjoint":
        return torch.block_diag(*[context[None]] * shape.arms)
    return context.reshape(-1, shape.features)


def rounds_of(problem, seed, rounds):
    """Each round's contexts, item identities, expected rewards and rewards."""
    places = np.arange(problem.shape.arms)
    for block in problem.blocks(seed):
        paid = block.expected if block.rewards is None else block.rewards
        for index in range(min(rounds, len(paid))):
            items = places if block.items is None else block.items[index]
            yield block.contexts[index], items, block.expected[index], paid[index]
        if (rounds := rounds - len(paid)) <= 0:
            return


def plain_policy(algorithm, settings, shape, rounds, luck, module=None):
    resolved = resolve(algorithm).settings(**settings)
    if algorithm in linear.RULES:
        return linear.RULES[algorithm](shape, resolved, rounds, luck)
    named = SimpleNamespace(**dict(resolved), forced=resolved.forced_rounds(shape), module=module)
    return rules.RULES[algorithm](shape, named, rounds, luck)


def plain_regret(algorithm, settings, problem, seed, rounds, module=None):
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # as the engine does; without it Adam's decaying moments slow this loop
    torch.manual_seed(seed)
    policy = plain_policy(algorithm, settings, problem.shape, rounds, Luck(), module)
    regret = 0.0
    for context, items, expected, paid in rounds_of(problem, seed, rounds):
        arm = policy.select(encode(problem.shape, context), items)
        policy.update(arm, float(paid[arm]) / settings.get("reward_scale", 1))
        regret += float(expected.max() - expected[arm])
    torch.set_flush_denormal(False)
    return regret
