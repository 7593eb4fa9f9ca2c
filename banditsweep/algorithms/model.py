"""`[model]`: the network and the training budget that all neural algorithms share."""

import math
from collections.abc import Iterator
from itertools import count
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from banditsweep.datasets.problem import Shape
from banditsweep.settings import Settings, log_range, setting

Steps = Annotated[int, Field(ge=1, le=1_000_000)] | Literal["pass"]


class ModelSettings(Settings):
    network: Literal["mlp", "mirrored"] = setting(
        "mlp",
        "`mlp`: ReLU, biases, torch's usual start. `mirrored`: the paper's network, which starts at f = 0",
    )
    width: int = setting(100, "Units in each hidden layer (m)", ge=1, le=65_536)
    depth: int = setting(2, "Weight layers (L); 2 is one hidden layer", ge=2, le=64)
    loss: Literal["squared", "logistic", "softmax"] = setting(
        "squared", "`logistic` needs rewards in [0, 1]; `softmax` needs exactly one arm to pay"
    )
    reward_scale: float | None = setting(
        None,
        "Learn from rewards over this, in place of any rescaling. The largest reward lets `logistic` serve",
        gt=0,
    )
    optimizer: Literal["adam", "sgd"] = setting("adam", "As `torch.optim.Adam` or `torch.optim.SGD`")
    learning_rate: float = setting(0.007, "Step size", gt=0, varies=True, search=log_range(1e-3, 1e-1, 5))
    lr_decay: float = setting(
        500.0,
        "In round t the step size is divided by √(1 + t / lr_decay); 0 keeps it fixed",
        ge=0,
        varies=True,
    )
    weight_decay: float = setting(0.0, "Added to the gradient, times θ, after clipping", ge=0, varies=True)
    regularization: float = setting(0.0, "λ in Σ(f − r)² + mλ‖θ − θ₀‖²", ge=0, varies=True)
    clip_norm: float = setting(0.0, "Largest norm of a trial's gradient; 0 does not clip", ge=0, varies=True)
    batch_size: int = setting(64, "Samples in a minibatch", ge=1, le=1_000_000)
    newest: int = setting(4, "Latest samples that join every minibatch, up to half of it", ge=0)
    steps: Steps = setting(
        1, 'Minibatches in a fit, drawn with replacement; or "pass", one shuffled pass over the samples'
    )
    train_every: int = setting(1, "Rounds between fits", ge=1)
    early_rounds: int = setting(0, "Length of a denser schedule at the start", ge=0)
    early_train_every: int = setting(1, "Rounds between fits during `early_rounds`", ge=1)
    window: int = setting(0, "Train on this many of the latest samples; 0 keeps all", ge=0)
    stop_loss: float = setting(0.0, "End a fit once the loss is below this; 0 never does", ge=0)
    stop_over: Literal["batch", "pass"] = setting(
        "batch", "Whether `stop_loss` looks at each minibatch or at the mean over a pass's worth of them"
    )
    input_noise: float = setting(
        0.0, "Standard deviation of fresh noise on each training context, against overfitting", ge=0
    )
    average: int = setting(
        0, "Act with a moving average of the parameters over about this many fits; 0 uses the latest", ge=0
    )
    warmup_pulls: int | None = setting(
        None, "Forced pulls of each arm, in turn, at the start. Unset: 3 where arms are classes, else 0", ge=0
    )
    init_seed: int | None = setting(None, "Start every seed from this seed's parameters", ge=0)

    @model_validator(mode="after")
    def _mirror_needs_two_halves(self) -> Self:
        if self.network == "mirrored" and any(size % 2 for size in self.hidden_sizes()):
            raise ValueError(f"a mirrored network needs layers of even width, got {self.hidden_sizes()}")
        return self

    def used(self) -> dict[str, Any]:
        values = super().used()
        if not self.early_rounds:
            del values["early_train_every"]
        if not self.stop_loss:
            del values["stop_over"]
        return values

    def forced_rounds(self, shape: Shape) -> int:
        # Without a few pulls, one early miss can hide the commonest class from a near-greedy rule for good.
        usual = 0 if shape.encoding == "per_arm" else 3
        return shape.arms * (usual if self.warmup_pulls is None else self.warmup_pulls)

    def hidden_sizes(self) -> list[int]:
        return [self.width] * (self.depth - 1)

    @property
    def newest_rows(self) -> int:
        return min(self.newest, self.batch_size // 2)

    def fit_rounds(self) -> Iterator[int]:
        """The rounds that end with a fit."""
        yield from range(self.early_train_every, self.early_rounds + 1, self.early_train_every)
        yield from count((self.early_rounds // self.train_every + 1) * self.train_every, self.train_every)

    def samples_after(self, rounds: int) -> int:
        return min(rounds, self.window or rounds)

    def pass_steps(self, samples: int) -> int:
        return math.ceil(samples / (self.batch_size - self.newest_rows))
