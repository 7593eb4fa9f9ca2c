"""What the neural models ask of a network."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles, Floats2
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.models.network.architecture import LayerParameters
from banditsweep.algorithms.models.network.batch import Batch


class Network(Part):
    """`Mlp` is the compiled one, and `TorchNetwork` the one on autograd."""

    layers: Sequence[LayerParameters]  # views, to read or change
    library: Any = np  # of those
    is_random = False  # also when it predicts

    @compiled
    def predict(self, batch: Batch, mean: Doubles) -> None:
        """f for every arm of a batch of one sample."""
        raise NotImplementedError

    @compiled
    def embed(self, batch: Batch, hidden: Floats2) -> None:
        """The last hidden layer for each row of a batch."""
        raise NotImplementedError

    @compiled
    def step(self, batch: Batch, rate: float, stored: int) -> None:
        """One step of the optimiser, on a minibatch that is drawn from `stored` samples."""
        raise NotImplementedError

    @compiled
    def last_loss(self, batch: Batch) -> float:
        """The mean over the latest step's batch, before the step and without the penalty."""
        raise NotImplementedError

    @compiled
    def perturb(self, sigma: float, everything: bool, draws: Draws) -> None:
        """Add N(0, σ²) to the hidden layers' weights, or to all parameters in the order of `layers`."""
        raise NotImplementedError

    @compiled
    def follow(self, share: float) -> None:
        """Move the parameters by this share of the way to those of the network that this is a copy of."""
        raise NotImplementedError

    def hidden_weights(self) -> list[Any]:
        """Views, as in `layers`."""
        return [layer.weight for layer in self.layers[:-1]]

    def embedding_size(self) -> int:
        raise NotImplementedError

    def own_objects(self) -> list[Any]:
        """As for `Policy`."""
        return []

    def lent(self) -> list[Any]:
        return [self, *(part for layer in self.layers for part in layer if part is not None)]

    def parameters(self) -> np.ndarray:
        raise NotImplementedError

    def is_finite(self) -> bool:
        raise NotImplementedError

    def from_host(self, array: np.ndarray) -> Any:
        """In its own library, on its own device."""
        return array

    def to_host(self, values: Any) -> np.ndarray:
        return np.asarray(values)

    def as_number(self, number: float) -> Any:
        """As its library's functions take one."""
        return number if type(number) is np.float64 else np.float64(number)
