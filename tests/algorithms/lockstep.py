"""Plays the engine and the plain loop side by side, with the same random draws."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from banditsweep.algorithms.kernels.draws import as_normals, random_bits
from banditsweep.algorithms.models.network.batch import Batch
from banditsweep.algorithms.models.network.replay import Replay
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.policy import Game
from benchmarks.plain import encode, plain_policy
from tests.algorithms.playing import engine_policy, engine_rounds, learn


def networks(model):
    return (
        [model] if isinstance(model, Neural) else [each for inner in model.inner for each in networks(inner)]
    )


def as_torch(architecture, layers):
    """The engine's layers as the parameters of the plain network."""
    parts = []
    for index, (weight, *vectors) in enumerate(layers):
        if index == 0:  # from (arm, copy, feature) to (copy, arm, feature)
            blocks = weight.reshape(architecture.blocks, -1, architecture.shape.features, weight.shape[1])
            weight = blocks.swapaxes(0, 1).reshape(weight.shape)
        parts += [torch.tensor(part.copy()) for part in (weight.T, *vectors) if part is not None]
    return parts


class EngineLuck:
    """The plain loop's source of randomness, fed from a fresh engine policy's start and streams."""

    def __init__(self, policy, seed):
        self.policy, self.replays = policy, {}
        self.models = {model.name: model for model in networks(policy.model)}
        self.draws = cache(Game(None, seed).draws)

    def normal(self, purpose, size):
        return torch.tensor([self.draws(purpose).normal() for _ in range(size)])

    def uniform(self, purpose, size):
        self.draws(purpose).fill_uniform(drawn := np.empty(size, np.float32))
        return torch.tensor(drawn)

    def filled(self, purpose, *shape):
        self.draws(purpose).fill_normal(drawn := np.empty(np.prod(shape), np.float32))
        return drawn.reshape(shape)

    def ties(self, arms):
        return torch.zeros(arms)

    def argmax(self, scores):
        tied = np.flatnonzero(scores == scores.max())
        return int(tied[self.draws("ties").below(len(tied)) if len(tied) > 1 else 0])

    def start(self, name, model):
        ours = self.models[name]
        for parameter, value in zip(
            model.network.parameters(), as_torch(ours.architecture, ours.network.layers), strict=True
        ):
            parameter.data.copy_(value)
        settings = ours.architecture.settings
        replay = Replay(settings, ours.game, name, settings.loss == "softmax")
        replay.make_room(model.capacity)
        self.replays[name] = replay, Batch(ours.architecture, settings.batch_size, settings.loss == "softmax")

    def minibatches(self, name, model):
        replay, batch = self.replays[name]
        replay.added, replay.stored, replay.arms[:] = model.added, model.stored, model.arms.numpy()
        for step in range(-(-model.stored // model.fresh) if replay.is_pass else replay.steps):
            replay.load(batch, step)
            yield torch.tensor(batch.slots[: batch.samples])

    def fresh_noise(self, model, minibatches):
        key = self.draws(f"{model.name}/redraw").key
        with np.errstate(over="ignore"):
            return torch.tensor(
                [as_normals(random_bits(key, (model.added << 32) + slot))[0] for slot in range(model.stored)]
            )

    def input_noise(self, model, rows):
        shape, purpose = model.shape, f"{model.name}/input noise"
        if model.whole_rounds and shape.encoding == "per_arm":  # the engine's rows come by arm
            return torch.tensor(self.filled(purpose, shape.arms, len(rows), shape.features)).swapaxes(0, 1)
        noise = self.filled(purpose, len(rows), shape.features)
        if shape.encoding != "disjoint":
            return torch.tensor(noise)
        blocks = torch.stack([encode(shape, each) for each in noise])
        return blocks if model.whole_rounds else blocks[torch.arange(len(rows)), model.arms[rows]]

    def dropout(self, model, values):
        by_arm = values.swapaxes(0, -2)
        return self.uniform(f"{model.name}/dropout", values.numel()).reshape(by_arm.shape).swapaxes(0, -2)

    def parameter_noise(self, model, parameters):
        ours, layers = self.models["model"], []
        for index, (weight, *vectors) in enumerate(ours.network.layers):
            is_last = index == len(ours.network.layers) - 1
            if getattr(model.settings, "layers", "all") == "all":
                drawn = (
                    self.filled("parameter noise", *weight.T.shape).T
                    if is_last
                    else self.filled("parameter noise", *weight.shape)
                )
                learned = sum(each is not None for each in vectors)
                layers.append((drawn, *self.filled("parameter noise", learned, weight.shape[1])))
            elif not is_last:
                layers.append((self.filled("parameter noise", *weight.shape),))
        return as_torch(ours.architecture, layers)

    def projection(self, model, size):
        ours, columns = self.models["model"], []
        for column in range(size):
            layers = []
            for sides, (_, *vectors) in zip(self.policy.model.projections, ours.network.layers, strict=True):
                right = sides.right[:, column]
                own = (
                    None if each is None else sign * right
                    for each, sign in zip(vectors, sides.vectors[:, column], strict=True)
                )
                layers.append((np.outer(sides.left[..., column], right), *own))
            columns.append(torch.cat([part.flatten() for part in as_torch(ours.architecture, layers)]))
        return torch.stack(columns, 1)


@dataclass
class Played:
    engine: object
    plain: object
    engine_arms: list
    plain_arms: list
    worst_score_gap: float

    @property
    def model(self):
        return networks(self.engine.model)[0]

    def worst_parameter_gap(self):
        ours = as_torch(self.model.architecture, self.model.network.layers)
        theirs = self.plain.model.network.parameters()
        return max(float((a - b.detach()).abs().max()) for a, b in zip(ours, theirs, strict=True))


def lockstep(use, settings, problem, rounds, seed=0):
    """Both learn from the engine's arm, so that a near tie cannot send them down different paths."""
    shape = problem.shape
    engine = engine_policy(use, settings, shape, seed, rounds)
    played = Played(engine, plain_policy(use, settings, shape, rounds, EngineLuck(engine, seed)), [], [], 0.0)
    for round, paid in engine_rounds(problem, seed, rounds):
        items = round.items if shape.items else np.arange(shape.arms)
        played.plain_arms.append(
            played.plain.select(
                encode(shape, round.contexts.squeeze(0) if shape.encoding == "disjoint" else round.contexts),
                items,
            )
        )
        played.engine_arms.append(arm := engine.select(round))
        gap = np.abs(engine.scores - played.plain.last_scores.numpy()).max()
        played.worst_score_gap = max(played.worst_score_gap, float(gap))
        learn(engine, round, arm, paid[arm])
        played.plain.update(arm, float(paid[arm]))
    return played
