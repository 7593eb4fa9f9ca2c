"""One network with its samples and its optimiser, written the usual way."""

import copy
import math
from itertools import chain, pairwise, zip_longest

import torch
from torch import nn
from torch.nn import functional


class Luck:
    """Where the randomness comes from: here torch's global generator."""

    def normal(self, purpose, size):
        return torch.randn(size)

    def uniform(self, purpose, size):
        return torch.rand(size)

    def ties(self, arms):
        """Scores for a uniform choice."""
        return torch.rand(arms)

    def parameter_noise(self, model, parameters):
        return [torch.randn_like(part) for part in parameters]

    def argmax(self, scores):
        return int(scores.argmax())

    def start(self, name, model):
        """`nn.Linear` has drawn its own."""

    def minibatches(self, name, model):
        settings, stored = model.settings, model.stored
        newest = (model.added - 1 - torch.arange(min(settings.newest, settings.batch_size // 2))) % stored
        size = model.fresh
        if settings.steps == "pass":
            return [torch.cat([newest, part]) for part in torch.randperm(stored).split(size)]
        return [torch.cat([newest, torch.randint(stored, (size,))]) for _ in range(settings.steps)]

    def fresh_noise(self, model, minibatches):
        """By slot, for those that a fit samples."""
        for rows in minibatches:
            model.noise[rows] = torch.randn(len(rows))
        return model.noise

    def input_noise(self, model, rows):
        return torch.randn_like(model.inputs[rows])

    def dropout(self, model, values):
        return torch.rand_like(values)

    def projection(self, model, size):
        return torch.randn(sum(part.numel() for part in model.start), size).sign() / size**0.5


class Network(nn.Module):
    def __init__(self, shape, settings):
        super().__init__()
        hidden = settings.hidden or [settings.width] * (settings.depth - 1)
        self.mirrored, self.width = settings.network == "mirrored", hidden[0]
        self.features = shape.features * (shape.arms if shape.encoding == "disjoint" else 1)
        sizes = [self.features * (2 if self.mirrored else 1), *hidden]
        if getattr(settings, "embedding", None):
            sizes.append(settings.embedding)
        sizes.append(shape.arms if shape.encoding == "shared" else 1)
        self.layers = [nn.Linear(a, b, bias=not self.mirrored) for a, b in pairwise(sizes)]
        self.norms = [nn.LayerNorm(size) if settings.layer_norm else None for size in sizes[1:-1]]
        self.in_order = nn.ModuleList(chain(*zip_longest(self.layers, self.norms)))
        self.activation = getattr(functional if settings.activation == "gelu" else torch, settings.activation)

    def hidden(self, x, drop=None):
        if self.mirrored:
            x = torch.cat([x, x], -1) / math.sqrt(2)
        for layer, norm in zip(self.layers, self.norms, strict=False):
            x = self.activation(norm(layer(x)) if norm else layer(x))
            x = drop(x) if drop else x
        return x

    def forward(self, x, drop=None):
        outputs = self.layers[-1](self.hidden(x, drop))
        return outputs * math.sqrt(self.width) if self.mirrored else outputs


def own_network(shape, settings):
    """An `nn.Sequential` in place of `Network`."""
    features = shape.features * (shape.arms if shape.encoding == "disjoint" else 1)
    network = settings.module(features, shape.arms if shape.encoding == "shared" else 1).eval()
    network.features, network.width = features, settings.width
    network.layers = [each for each in network if isinstance(each, nn.Linear | nn.Conv2d)]
    network.has_modes = any(isinstance(each, nn.BatchNorm2d) for each in network)
    vars(network)["hidden"] = nn.Sequential(*list(network)[:-1])
    return network


class Model:
    def __init__(self, shape, settings, rounds, luck, name="model"):
        self.shape, self.settings, self.luck, self.name = shape, settings, luck, name
        self.capacity = min(rounds, settings.window or rounds)
        self.fresh = settings.batch_size - min(settings.newest, settings.batch_size // 2)
        self.network = (own_network if settings.module else Network)(shape, settings)
        luck.start(name, self)
        self.actor = copy.deepcopy(self.network) if settings.average else self.network
        self.fits = 0
        self.start = [parameter.detach().clone() for parameter in self.network.parameters()]
        kind = torch.optim.Adam if settings.optimizer == "adam" else torch.optim.SGD
        self.optimizer = kind(
            self.network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay
        )
        self.whole_rounds = settings.loss == "softmax" and shape.encoding != "shared"
        self.inputs = torch.zeros(self.capacity, *[shape.arms] * self.whole_rounds, self.network.features)
        self.arms = torch.zeros(self.capacity, dtype=torch.long)
        self.targets, self.noise = torch.zeros(2, self.capacity)
        self.added = self.stored = self.steps = 0

    @torch.no_grad()
    def predict(self, contexts):
        return self.actor(contexts).flatten()

    def reward(self, outputs):
        if self.settings.loss == "squared":
            return outputs
        return outputs.sigmoid() if self.settings.loss == "logistic" else outputs.softmax(-1)

    def store(self, contexts, arm, target):
        slot = self.added % self.capacity
        self.inputs[slot] = contexts if self.whole_rounds else contexts[arm if len(contexts) > 1 else 0]
        self.arms[slot], self.targets[slot] = arm, target
        self.added += 1
        self.stored = min(self.added, self.capacity)
        return slot

    def drop(self, values):
        return (
            values * (self.luck.dropout(self, values) >= self.settings.dropout) / (1 - self.settings.dropout)
        )

    def loss(self, rows, targets):
        inputs = self.inputs[rows]
        if self.settings.input_noise:
            inputs = inputs + self.settings.input_noise * self.luck.input_noise(self, rows)
        if self.settings.module and self.network.has_modes:
            outputs = self.network.train()(inputs)
            self.network.eval()
        else:
            outputs = self.network(inputs, *[self.drop] * bool(self.settings.dropout)).flatten(1)
        if self.settings.loss == "softmax":
            logs = outputs.log_softmax(1)
            played = functional.one_hot(self.arms[rows], outputs.shape[1]).bool()
            miss = logs.masked_fill(played, -math.inf).logsumexp(1)
            return -(targets * logs[played] + (1 - targets) * miss).mean()
        outputs = outputs.gather(1, self.arms[rows, None])[:, 0] if outputs.shape[1] > 1 else outputs[:, 0]
        if self.settings.loss == "logistic":
            return functional.binary_cross_entropy_with_logits(outputs, targets)
        return functional.mse_loss(outputs, targets)

    def fit(self, targets_of=None, after_step=None):
        """`targets_of(minibatches)` may give a function from rows to their targets in this fit."""
        settings = self.settings
        if self.added % (
            settings.early_train_every if self.added <= settings.early_rounds else settings.train_every
        ):
            return False
        if settings.lr_decay:
            self.optimizer.param_groups[0]["lr"] = settings.learning_rate / math.sqrt(
                1 + self.added / settings.lr_decay
            )
        minibatches = self.luck.minibatches(self.name, self)
        targets = targets_of(minibatches) if targets_of else self.targets.__getitem__
        judged_after = math.ceil(self.stored / self.fresh) if settings.stop_over == "pass" else 1
        losses = []
        for rows in minibatches:
            self.optimizer.zero_grad()
            loss = total = self.loss(rows, targets(rows))
            if settings.regularization:
                drift = sum(
                    ((now - then) ** 2).sum()
                    for now, then in zip(self.network.parameters(), self.start, strict=True)
                )
                total = loss + self.network.width * settings.regularization * drift / self.stored
            self.last_loss = loss
            total.backward()
            if settings.clip_norm:
                nn.utils.clip_grad_norm_(self.network.parameters(), settings.clip_norm)
            self.optimizer.step()
            self.steps += 1
            if after_step:
                after_step(self.optimizer.param_groups[0]["lr"])
            if settings.stop_loss:
                losses.append(loss.item())
                if len(losses) == judged_after:
                    if sum(losses) / judged_after < settings.stop_loss:
                        break
                    losses = []
        if settings.average:
            self.fits += 1
            for mean, latest in zip(self.actor.parameters(), self.network.parameters(), strict=True):
                mean.data += (latest.data - mean.data) / min(settings.average, (9 + self.fits) / 10)
        return True

    def gradients(self, contexts):
        """For each arm, the gradient of its output in each parameter."""
        parameters = list(self.actor.parameters())
        outputs = self.actor(contexts).flatten()
        return outputs.detach(), [
            torch.autograd.grad(output, parameters, retain_graph=True) for output in outputs
        ]
