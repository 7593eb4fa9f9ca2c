"""Plays the engine and the plain loop side by side, with the same random draws."""

from dataclasses import dataclass

import numpy as np
import torch

from banditsweep.algorithms.isolation import isolated
from banditsweep.algorithms.parts.backend import Backend
from banditsweep.algorithms.parts.draws import Draws
from banditsweep.algorithms.parts.minibatches import plan_fits
from banditsweep.algorithms.policy import Trials
from banditsweep.algorithms.registry import resolve
from benchmarks.plain import encode, plain_policy, rounds_of


def engine_policy(use, settings, shape, seeds=(0,), rounds=100, xp=None):
    algorithm = resolve(use)
    resolved = [algorithm.settings(**settings)] * len(seeds)
    return algorithm.policy(Trials(shape, resolved, list(seeds), rounds, xp or Backend()))


def as_torch(layout, row):
    """A row of the engine's buffer as the parameters of the plain network."""
    parts = []
    for index, (weight, bias) in enumerate(layout.layers(np.array(row)[None])):
        matrix = weight[0]
        if index == 0:  # from (copy, feature, arm) to (copy, arm, feature)
            matrix = matrix.reshape(-1, layout.shape.features, layout.blocks, matrix.shape[1]).swapaxes(1, 2)
        parts.append(torch.tensor(matrix.reshape(weight.shape[1:]).T))
        if bias is not None:
            parts.append(torch.tensor(bias[0, 0]))
    return parts


class EngineLuck:
    """The plain loop's source of randomness, fed from a fresh engine policy's start and streams."""

    def __init__(self, policy, seed):
        self.policy, self.draws, self.fits = policy, Draws(Backend(), [seed]), {}
        self.keys = self.draws.tie_keys(policy.arms)
        self.learners = {learner.name: learner for learner in policy.models}

    def normal(self, purpose, size):
        return torch.tensor(self.draws.normal(purpose, size)[0])

    def uniform(self, purpose, size):
        return torch.tensor(self.draws.uniform(purpose, size)[0])

    def ties(self, arms):
        return torch.zeros(arms)

    def argmax(self, scores):
        keys = next(self.keys)[0].imag
        return max(range(len(scores)), key=lambda arm: (float(scores[arm]), keys[arm]))

    def start(self, name, model):
        learner = self.learners[name]
        values = as_torch(learner.layout, learner.network.parameters[0])
        for parameter, value in zip(model.network.parameters(), values, strict=True):
            parameter.data.copy_(value)
        self.fits[name] = plan_fits(learner.settings, self.draws, f"{name}/minibatches")

    def minibatches(self, name, model):
        round, steps = next(self.fits[name])
        assert round == model.added
        return [torch.tensor(rows[0]) for rows in steps]

    def input_noise(self, model, rows):
        shape, settings = model.shape, model.settings
        each = shape.arms if model.whole_rounds and shape.encoding == "per_arm" else 1
        noise = self.draws.normal(f"{model.name}/input noise", settings.batch_size * each, shape.features)
        noise = torch.tensor(noise[0, : len(rows) * each])
        if shape.encoding != "disjoint":
            return noise.reshape(model.inputs[rows].shape)
        if not model.whole_rounds:  # the engine deals the noise out in order of arm, then of slot
            noise = noise[(model.arms[rows] * model.capacity + rows).argsort().argsort()]
        blocks = torch.stack([encode(shape, each.numpy()) for each in noise])
        return blocks if model.whole_rounds else blocks[torch.arange(len(rows)), model.arms[rows]]

    def parameter_noise(self, model, parameters):
        layout = self.policy.model.layout
        row = np.zeros((1, layout.row), np.float32)
        if model.settings.layers == "all":
            row[:, : layout.parameters] = self.draws.normal("parameter noise 0", layout.parameters)
            return as_torch(layout, row[0])
        for index, (weight, _) in enumerate(layout.layers(row)[:-1]):
            weight[...] = self.draws.normal(f"parameter noise {index}", weight.size).reshape(weight.shape)
        return [part for part in as_torch(layout, row[0]) if part.ndim == 2][:-1]

    def projection(self, model, size):
        layout, columns = self.policy.model.layout, []
        for column in range(size):
            row = np.zeros((1, layout.row), np.float32)
            for layer, (left, bias, right) in zip(layout.layers(row), self.policy.sketch.sides, strict=True):
                layer.weight[0] = np.outer(left[0, :, column], right[0, :, column])
                if bias is not None:
                    layer.bias[0] = np.outer(bias[0, :, column], right[0, :, column])
            columns.append(torch.cat([part.flatten() for part in as_torch(layout, row[0])]))
        return torch.stack(columns, 1)


@dataclass
class Played:
    engine: object
    plain: object
    engine_arms: list
    plain_arms: list
    worst_score_gap: float

    def worst_parameter_gap(self):
        model = self.engine.model
        ours = as_torch(model.layout, model.network.parameters[0])
        theirs = self.plain.model.network.parameters()
        return max(float((a - b.detach()).abs().max()) for a, b in zip(ours, theirs, strict=True))


def lockstep(use, settings, problem, rounds, seed=0):
    """Both learn from the engine's arm, so that a near tie cannot send them down different paths."""
    shape = problem.shape
    engine = engine_policy(use, settings, shape, [seed], rounds)
    played = Played(engine, plain_policy(use, settings, shape, rounds, EngineLuck(engine, seed)), [], [], 0.0)
    for context, items, _, paid in rounds_of(problem, seed, rounds):
        engine.round += 1
        played.plain_arms.append(played.plain.select(encode(shape, context), items))
        with isolated(type(engine)):
            arm = engine.select(context.reshape(1, -1, shape.features), items[None])
            gap = np.abs(engine.last_scores[0] - played.plain.last_scores.numpy()).max()
            engine.update(arm, paid[arm][None])
        played.plain.update(int(arm[0]), float(paid[arm[0]]) / settings.get("reward_scale", 1))
        played.engine_arms.append(int(arm[0]))
        played.worst_score_gap = max(played.worst_score_gap, float(gap))
    return played
