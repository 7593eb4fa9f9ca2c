"""The algorithms that have no network, for one trial, in torch."""

import torch


class Random:
    def __init__(self, shape, settings, rounds, luck):
        self.shape, self.settings = shape, settings

    def select(self, contexts, items):
        return int(torch.randint(self.shape.arms, ()))

    def update(self, arm, reward):
        pass


class NoisyMean(Random):
    def __init__(self, shape, settings, rounds, luck):
        super().__init__(shape, settings, rounds, luck)
        self.counts, self.means = torch.zeros(2, shape.items or shape.arms)

    def select(self, contexts, items):
        self.items, settings = torch.tensor(items).long(), self.settings
        sigma = (settings.zeta / self.counts[self.items].log1p()).clamp(settings.alpha, settings.beta)
        return int((self.means[self.items] + sigma * torch.randn(self.shape.arms)).argmax())

    def update(self, arm, reward):
        item = self.items[arm]
        self.counts[item] += 1
        self.means[item] += (reward - self.means[item]) / self.counts[item]


class LinUCB(Random):
    """A block for each arm where arms are classes, with Sherman–Morrison updates."""

    def __init__(self, shape, settings, rounds, luck):
        super().__init__(shape, settings, rounds, luck)
        self.heads = 1 if shape.encoding == "per_arm" else shape.arms
        self.moment, self.theta = torch.zeros(2, self.heads, shape.features + 1, dtype=torch.float64)
        self.inverse = self.start(shape.features + 1) / settings.ridge

    def start(self, size):
        return torch.eye(size, dtype=torch.float64).repeat(self.heads, 1, 1)

    def variances(self):
        return (self.rows @ self.inverse * self.rows).sum(2).flatten()

    def select(self, contexts, items):
        rows = contexts if self.heads == 1 else contexts[:1, : self.shape.features]
        self.rows = torch.nn.functional.pad(rows, (0, 1), value=1).double()
        return int(self.scores((self.theta @ self.rows.T).flatten()).argmax())

    def scores(self, means):
        return means + self.settings.alpha * self.variances().sqrt()

    def update(self, arm, reward):
        head, row = arm % self.heads, self.rows[arm % len(self.rows)]
        self.moment[head] += reward * row
        self.theta[head] = self.solve(self.inverse[head], row, self.moment[head])

    def solve(self, inverse, row, moment):
        gain = inverse @ row
        inverse.addr_(gain, gain, alpha=-1 / (1 + float(gain @ row)))
        return inverse @ moment


class LinTS(LinUCB):
    def scores(self, means):
        if self.heads > 1:
            return means + self.settings.nu * self.variances().sqrt() * torch.randn(self.heads)
        return means + self.settings.nu * self.rows @ self.spread(torch.randn_like(self.theta[0]))

    def spread(self, noise):
        return torch.linalg.cholesky(self.inverse[0]) @ noise


class Diagonal:
    def start(self, size):
        return torch.ones(self.heads, size, dtype=torch.float64)

    def variances(self):
        return (self.inverse @ self.rows.T**2).flatten()

    def spread(self, noise):
        return self.inverse[0].sqrt() * noise

    def solve(self, inverse, row, moment):
        inverse /= 1 + inverse * row**2
        return inverse * moment


RULES = {
    "random": Random,
    "noisy_mean": NoisyMean,
    "linucb": LinUCB,
    "lints": LinTS,
    "approx_linucb": type("ApproxLinUCB", (Diagonal, LinUCB), {}),
    "approx_lints": type("ApproxLinTS", (Diagonal, LinTS), {}),
}
