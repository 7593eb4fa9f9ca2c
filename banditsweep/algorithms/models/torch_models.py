"""What the models that need more than a network's outputs do differently in torch: it stays on the device."""

import math

import numpy as np
import torch
from torch import Tensor

from banditsweep.algorithms.models.corrected import projections
from banditsweep.algorithms.models.gradient_variance import GradientVariance
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.models.network.batch import Batch
from banditsweep.algorithms.models.network.torch_network import TorchNetwork
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.q_learning import QLearning
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Round


def _in_torch(network: object) -> TorchNetwork:
    assert isinstance(network, TorchNetwork)
    return network


def _flat(gradients: dict[str, Tensor]) -> Tensor:
    return torch.cat([each.flatten(1) for each in gradients.values()], 1)


class TorchVariance(GradientVariance):
    def __init__(self, model: Neural, ridge: float) -> None:
        super().__init__(model, ridge)
        self.network = _in_torch(model.actor)
        self.design = torch.full((), ridge * model.architecture.width, device=self.network.device)  # mZ

    def estimate(self, round: Round, mean: np.ndarray) -> None:
        self.batch.load_round(round, 0, len(mean))
        outputs, gradients = self.network.gradients(self.batch)
        deviation = (self.ridge * (_flat(gradients).square() / self.design).sum(1)).sqrt()
        mean[:], self.deviation[:] = self.network.to_host(torch.stack([outputs, deviation]))

    def add_gradient(self) -> None:
        self.design = self.design + _flat(self.network.gradients(self.batch)[1])[0].square()


class TorchQLearning(QLearning):
    @torch.no_grad()
    def amend(self, batch: Batch) -> None:
        self.next_rounds.slots[:] = batch.slots
        self.next_rounds.load(self.following, len(self.last_contexts), batch.samples)
        values = _in_torch(self.frozen).outputs(self.next_rounds).amax(1)
        _in_torch(self.network).added_targets = self.discount * values


class _Explorer(Neural):
    """`samples` has what is added on the device to each slot's inputs, and then to its target."""

    def __init__(self, settings: ModelSettings, game: Game) -> None:
        super().__init__(settings, game, "explorer")
        self.samples = torch.zeros(0, self.architecture.features + 1, device=game.device)

    def make_room(self, rewards: int) -> None:
        super().make_room(rewards)
        self.samples = torch.nn.functional.pad(
            self.samples, (0, 0, 0, len(self.replay.arms) - len(self.samples))
        )

    def amend(self, batch: Batch) -> None:
        network = _in_torch(self.network)
        samples = self.samples[network.from_host(batch.slots[: batch.samples])]
        network.added_inputs, network.added_targets = samples[:, :-1], samples[:, -1]


class TorchCorrected(Model):
    def __init__(self, model: Neural, settings: ModelSettings, game: Game, weight: float) -> None:
        arms, size = game.shape.arms, game.shape.features
        self.model, self.explorer, self.weight = model, _Explorer(settings, game), weight
        self.inner, self.network = [model, self.explorer], _in_torch(model.actor)
        self.batch = Batch(model.architecture, arms, every_arm=False)
        self.blank = Round(0, np.zeros((1, size), np.float32), np.zeros(0, int))
        self.sides = [
            [
                self.network.from_host(side.reshape(-1, side.shape[-1])[:, :size])
                for side in (each.left, each.vectors, each.right)
            ]
            for each in projections(model.architecture, size)
        ]

    def _sketches(self, round: Round) -> tuple[Tensor, Tensor]:
        """For each arm, f₁'s expected reward and f₂'s input."""
        self.batch.load_round(round, 0, self.batch.arm_count)
        outputs, gradients = self.network.gradients(self.batch)
        terms = []
        for (weight, *vectors), (left, own, right) in zip(
            self.network.by_layer(gradients), self.sides, strict=True
        ):
            terms += [(weight @ right * left).sum(1)]
            terms += [
                each @ right * signs for each, signs in zip(vectors, own, strict=True) if each is not None
            ]
        sketches = torch.stack(terms).sum(0) / (_flat(gradients).square().sum(1, keepdim=True) + 1e-30).sqrt()
        halves = 1 + self.explorer.architecture.is_mirrored
        return self.network.as_rewards(outputs), sketches.repeat(1, halves) / math.sqrt(halves)

    @torch.no_grad()
    def predict(self, round: Round, mean: np.ndarray) -> None:
        expected, sketches = self._sketches(round)
        errors = (
            self.explorer.architecture.output_scale * _in_torch(self.explorer.actor).module(sketches)[:, 0]
        )
        mean[:] = self.network.to_host(expected + self.weight * errors)

    def observe(self, round: Round, arm: int, reward: float) -> bool:
        expected, sketches = self._sketches(round)
        slot = self.explorer.replay.add(self.blank, arm, reward, 0.0)
        self.explorer.samples[slot] = torch.cat([sketches[arm], -expected[arm, None]])
        self.explorer.fit()
        return self.model.observe(round, arm, reward)
