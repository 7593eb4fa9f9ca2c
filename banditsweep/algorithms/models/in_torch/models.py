"""What the models that need more than a network's outputs do differently in torch: it stays on the device."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from banditsweep.algorithms.models.corrected import projections
from banditsweep.algorithms.models.gradient_variance import GradientVariance
from banditsweep.algorithms.models.in_torch.gradients import Gradient, RowGradients
from banditsweep.algorithms.models.in_torch.network import TorchNetwork, by_sample
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.models.network.batch import Batch
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.q_learning import QLearning
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Round

AS_REWARDS: dict[str, Callable[[Tensor], Tensor]] = {  # a round's outputs, under each loss
    "squared": lambda outputs: outputs,
    "logistic": torch.sigmoid,
    "softmax": lambda outputs: outputs.softmax(0),
}


def _in_torch(network: object) -> TorchNetwork:
    assert isinstance(network, TorchNetwork)
    return network


class TorchVariance(GradientVariance):
    """Its own sums are in numpy on the CPU, where a small operation takes a third of torch's time."""

    def __init__(self, model: Neural, ridge: float) -> None:
        super().__init__(model, ridge)
        self.network = network = _in_torch(model.actor)
        self.gradients = RowGradients(model)
        design = torch.full_like(network.flat, ridge * model.architecture.width)
        self.design, self.inverse = network.lend(design), network.lend(inverse := 1 / design)
        self.designs, self.inverses = (
            {name: network.lend(view) for name, view in network.laid_out(each).items()}
            for each in (design, inverse)
        )

    def estimate(self, round: Round, mean: np.ndarray) -> None:
        outputs, gradients = self.gradients.of(round)
        library, total = self.network.library, 0 * outputs
        for name, (left, right) in gradients.items():
            if right is None:
                total += (left * left) @ self.inverses[name].reshape(-1)
            else:
                total += library.linalg.vecdot((left * left) @ self.inverses[name], right * right)
        both = self.network.to_host(library.concatenate([outputs, (self.ridge * total) ** 0.5]))
        mean[:], self.deviation[:] = both[: len(mean)], both[len(mean) :]

    def observe(self, round: Round, arm: int, reward: float) -> bool:
        for name, (left, right) in self.gradients.again(round)[1].items():
            design, squares = self.designs[name], left[arm] ** 2
            design += squares.reshape(design.shape) if right is None else squares[:, None] * right[arm] ** 2
        self.network.library.reciprocal(self.design, out=self.inverse)
        return self.model.observe(round, arm, reward)


class TorchQLearning(QLearning):
    @torch.no_grad()
    def amend(self, batch: Batch) -> None:
        self.next_rounds.slots[:] = batch.slots
        self.next_rounds.load(self.following, len(self.last_contexts), batch.samples)
        frozen = _in_torch(self.frozen)
        values = by_sample(frozen.forward(frozen.inputs(self.next_rounds)), self.next_rounds).amax(1)
        _in_torch(self.network).add_to_targets(batch, self.discount * values)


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

    def kept_values(self) -> dict[str, Any]:
        return super().kept_values() | {"samples": self.samples[: self.replay.stored]}

    def amend(self, batch: Batch) -> None:
        network = _in_torch(self.network)
        samples = self.samples[network.tensor(batch.slots[: batch.samples])]
        network.added = samples[:, :-1]
        network.add_to_targets(batch, samples[:, -1])


class TorchCorrected(Model):
    kept = ("model", "explorer")

    def __init__(self, model: Neural, settings: ModelSettings, game: Game, weight: float) -> None:
        size, network = game.shape.features, _in_torch(model.actor)
        self.model, self.explorer, self.weight = model, _Explorer(settings, game), weight
        self.inner, self.network, self.gradients = [model, self.explorer], network, RowGradients(model)
        self.blank = Round(0, np.zeros((1, size), np.float32), np.zeros(0, int))
        # For each parameter, the vectors whose outer products are the projection's columns
        self.sides: dict[str, list[Any]] = {}
        names, sizes = iter(network.views), [layer.weight.shape for layer in network.layers]
        for layer, each in zip(network.layers, projections(model.architecture, sizes, size), strict=True):
            lefts = each.left.reshape(-1, each.left.shape[2]), *each.vectors[:, None]
            for left in (left for part, left in zip(layer, lefts, strict=True) if part is not None):
                self.sides[next(names)] = [
                    network.from_host(side[:, :size].copy()) for side in (each.right, left)
                ]

    def _sketches(self, outputs: Any, gradients: dict[str, Gradient]) -> tuple[Tensor, Tensor]:
        """For each arm, f₁'s expected reward and f₂'s input."""
        sums: Any = 0
        norms: Any = 1e-30
        for name, (left, right) in gradients.items():
            of_outputs, of_inputs = self.sides[name]
            if right is None:
                sums += (left.reshape(len(left), len(of_outputs), -1).mT @ of_outputs * of_inputs).sum(1)
                norms += (left * left).sum(1)
            else:
                sums += left @ of_outputs * (right @ of_inputs)
                norms += (left * left).sum(1) * (right * right).sum(1)
        halves = 1 + self.explorer.architecture.is_mirrored
        sketches = torch.as_tensor(sums / (halves * norms[:, None]) ** 0.5).repeat(1, halves)
        return AS_REWARDS[self.model.architecture.settings.loss](torch.as_tensor(outputs + 0)), sketches

    @torch.no_grad()
    def predict(self, round: Round, mean: np.ndarray) -> None:
        expected, sketches = self._sketches(*self.gradients.of(round))
        errors = _in_torch(self.explorer.actor).forward(sketches)[:, 0]
        mean[:] = self.network.to_host(expected + self.weight * errors)

    def observe(self, round: Round, arm: int, reward: float) -> bool:
        expected, sketches = self._sketches(*self.gradients.again(round))
        slot = self.explorer.replay.add(self.blank, arm, reward, 0.0)
        self.explorer.samples[slot] = torch.cat([sketches[arm], -expected[arm, None]])
        self.explorer.fit()
        return self.model.observe(round, arm, reward)
