"""Each neural algorithm for one trial, straight from its equations."""

import copy
import math
from collections import Counter
from types import SimpleNamespace

import torch

from benchmarks.plain.model import Model


class Greedy:
    def __init__(self, shape, settings, rounds, luck):
        self.shape, self.settings, self.rounds, self.luck = shape, settings, rounds, luck
        self.model = Model(shape, settings, rounds, luck)
        self.round = 0
        self.prepare()

    def prepare(self):
        pass

    def scores(self):
        return self.model.predict(self.contexts)

    def select(self, contexts, items):
        self.round += 1
        self.contexts, self.items = contexts, items
        self.last_scores = self.scores()
        if self.round <= self.settings.forced:
            return (self.round - 1) % self.shape.arms
        return self.luck.argmax(self.last_scores)

    def update(self, arm, reward):
        self.model.store(self.contexts, arm, reward)
        self.model.fit()


class Epsilon(Greedy):
    def epsilon(self):
        return self.settings.epsilon

    def scores(self):
        if self.luck.uniform("explore", 1) < self.epsilon():
            return self.luck.ties(self.shape.arms)
        return super().scores()


class NPR(Greedy):
    def prepare(self):
        self.sigmas = torch.zeros(self.model.capacity)

    def update(self, arm, reward):
        self.learn_with_fresh_noise(arm, reward, self.settings.sigma)

    def learn_with_fresh_noise(self, arm, reward, sigma):
        self.sigmas[self.model.store(self.contexts, arm, reward)] = sigma
        self.model.fit(self.perturbed)

    def perturbed(self, minibatches):
        noise = self.luck.fresh_noise(self.model, minibatches)
        return lambda rows: self.model.targets[rows] + self.sigmas[rows] * noise[rows]


class EAD(NPR):
    def prepare(self):
        super().prepare()
        self.pulls = Counter()

    def pull(self, arm):
        identity = arm if self.settings.count == "position" else int(self.items[arm])
        self.pulls[identity] += 1
        return self.sigma(self.pulls[identity])

    def sigma(self, pulls):
        settings = self.settings
        if settings.schedule == "fixed":
            return settings.beta
        t = pulls if settings.schedule == "adaptive" else self.round
        return max(settings.alpha, min(settings.zeta / math.log(t + 1), settings.beta))

    def update(self, arm, reward):
        sigma = self.pull(arm)
        if self.settings.redraw:
            self.learn_with_fresh_noise(arm, reward, sigma)
        else:
            Greedy.update(self, arm, reward + sigma * float(self.luck.normal("reward noise", 1)))


class EAP(EAD):
    def update(self, arm, reward):
        sigma = self.pull(arm)
        self.model.store(self.contexts, arm, reward)
        if not self.model.fit():
            return
        if self.settings.variance == "summed":
            sigma = math.sqrt(sum(self.sigma(pulls) ** 2 for pulls in self.pulls.values()))
        network = self.model.network
        hidden = [layer.weight for layer in network.layers][:-1]
        perturbed = hidden if self.settings.layers == "hidden" else list(network.parameters())
        with torch.no_grad():
            for weights, noise in zip(
                perturbed, self.luck.parameter_noise(self.model, perturbed), strict=True
            ):
                weights += sigma * noise


class LMCTS(Greedy):
    def update(self, arm, reward):
        self.model.store(self.contexts, arm, reward)
        self.model.fit(after_step=self.diffuse)

    @torch.no_grad()
    def diffuse(self, rate):
        eta, parameters = rate / self.model.stored, list(self.model.network.parameters())
        for part, noise in zip(parameters, self.luck.parameter_noise(self.model, parameters), strict=True):
            part += math.sqrt(2 * eta * self.settings.temperature) * noise


class UCB(Greedy):
    def prepare(self):
        self.design = torch.full((sum(p.numel() for p in self.model.start),), self.settings.ridge)

    def bonus(self, deviation):
        return deviation

    def scores(self):
        settings = self.settings
        outputs, gradients = self.model.gradients(self.contexts)
        self.gradients = [torch.cat([part.flatten() for part in gradient]) for gradient in gradients]
        variance = (
            torch.stack([(g * g / self.design).sum() for g in self.gradients])
            * settings.ridge
            / self.model.network.width
        )
        return outputs + settings.nu * self.bonus(variance.sqrt())

    def update(self, arm, reward):
        self.design += self.gradients[arm] ** 2 / self.model.network.width
        super().update(arm, reward)


class TS(UCB):
    def bonus(self, deviation):
        return deviation * self.luck.normal("scores", self.shape.arms)


class SquareCB(Greedy):
    def probabilities(self):
        rewards = self.model.reward(self.model.predict(self.contexts))
        best = rewards.argmax()
        weights = 1 / (
            self.shape.arms + self.settings.gamma * math.sqrt(self.round) * (rewards[best] - rewards)
        )
        weights[best] += 1 - weights.sum()
        return weights

    def scores(self):
        return self.probabilities() / torch.empty(self.shape.arms).exponential_()  # whose argmax is a draw


class Ensemble(Greedy):
    def prepare(self):
        others = range(1, self.settings.members)
        self.models = [self.model] + [
            Model(self.shape, self.settings, self.rounds, self.luck, f"member {i}") for i in others
        ]

    def scores(self):
        return self.models[int(self.luck.uniform("scores", 1) * len(self.models))].predict(self.contexts)

    def update(self, arm, reward):
        for model, noise in zip(self.models, self.luck.normal("reward noise", len(self.models)), strict=True):
            model.store(self.contexts, arm, reward + self.settings.sigma * noise)
            model.fit()


class EENet(Greedy):
    def prepare(self):
        size = self.settings.projection
        shape = SimpleNamespace(arms=self.shape.arms, features=size, encoding="per_arm")
        settings = SimpleNamespace(**{**vars(self.settings), "loss": "squared", "module": None})
        self.explorer = Model(shape, settings, self.rounds, self.luck, "explorer")
        self.projection = self.luck.projection(self.model, size)  # [parameters, size]

    def scores(self):
        outputs, gradients = self.model.gradients(self.contexts)
        flat = torch.stack([torch.cat([part.flatten() for part in gradient]) for gradient in gradients])
        self.reduced = torch.nn.functional.normalize(flat) @ self.projection
        self.expected = self.model.reward(outputs)
        return self.expected + self.settings.weight * self.explorer.predict(self.reduced)

    def update(self, arm, reward):
        self.explorer.store(self.reduced, arm, reward - self.expected[arm])
        self.explorer.fit()
        super().update(arm, reward)


class DQN(Epsilon):
    def prepare(self):
        self.frozen = copy.deepcopy(self.model.network)
        rows = 1 if self.shape.encoding == "shared" else self.shape.arms
        self.following = torch.empty(self.model.capacity, rows, self.model.network.features)
        self.waiting = None

    def epsilon(self):
        return self.settings.epsilon / math.sqrt(self.round)

    @torch.no_grad()
    def targets(self, rows):
        values = self.frozen(self.following[rows].flatten(0, 1)).view(len(rows), -1)
        return self.model.targets[rows] + self.settings.discount * values.amax(1)

    def update(self, arm, reward):
        if self.waiting:
            self.following[self.model.store(*self.waiting)] = self.contexts
            self.model.fit(lambda _: self.targets)
        self.waiting = self.contexts, arm, reward
        if self.round % self.settings.target_every == 0:
            self.frozen.load_state_dict(self.model.network.state_dict())


class NeuralLinear(Greedy):
    def prepare(self):
        self.heads = 1 if self.shape.encoding == "per_arm" else self.shape.arms
        self.size = self.model.network.layers[-1].in_features
        self.restart()

    def restart(self):
        self.design = self.settings.ridge * torch.eye(self.size, dtype=torch.float64).repeat(self.heads, 1, 1)
        self.moment = torch.zeros(self.heads, self.size, dtype=torch.float64)
        self.squares, self.counts = torch.zeros(2, self.heads, dtype=torch.float64)
        self.inverse = torch.linalg.inv(self.design)

    def add(self, head, z, y):
        self.design[head] += z.T @ z
        self.moment[head] += z.T @ y
        self.squares[head] += y @ y
        self.counts[head] += len(y)
        self.inverse[head] = torch.linalg.inv(self.design[head])

    def posterior(self):
        """μ, and the shape and scale of σ², for each head."""
        mean = (self.inverse @ self.moment[..., None])[..., 0]
        residual = self.squares - (mean * self.moment).sum(1)
        return mean, self.settings.a0 + self.counts / 2, self.settings.b0 + residual / 2

    @torch.no_grad()
    def scores(self):
        self.z = self.model.actor.hidden(self.contexts).double().expand(self.shape.arms, -1)
        mean, shape, scale = self.posterior()
        sigma = (scale / torch.distributions.Gamma(shape, 1.0).sample()).sqrt()
        if self.heads == 1:
            noise = torch.linalg.cholesky(self.inverse[0]) @ torch.randn(self.size, dtype=torch.float64)
            return self.z @ (mean[0] + sigma * noise)
        deviation = (self.z[:, None] @ self.inverse @ self.z[..., None]).flatten().sqrt()
        return (self.z * mean).sum(1) + sigma * deviation * torch.randn(self.heads)

    def update(self, arm, reward):
        model = self.model
        model.store(self.contexts, arm, reward)
        if not model.fit():
            self.add(arm % self.heads, self.z[arm, None], torch.tensor([reward], dtype=torch.float64))
            return
        self.restart()
        arms = model.arms[: model.stored]
        with torch.no_grad():
            z = model.actor.hidden(model.inputs[: model.stored]).double()
        z = z[torch.arange(model.stored), arms] if model.whole_rounds else z
        for head in range(self.heads):
            mine = arms % self.heads == head
            self.add(head, z[mine], model.targets[: model.stored][mine].double())


RULES = {
    "greedy": Greedy,
    "ead": EAD,
    "eap": EAP,
    "npr": NPR,
    "neural_epsilon": Epsilon,
    "neural_ucb": UCB,
    "neural_ts": TS,
    "neural_linear": NeuralLinear,
    "ee_net": EENet,
    "dqn": DQN,
    "squarecb": SquareCB,
    "ensemble": Ensemble,
    "lmc_ts": LMCTS,
}
