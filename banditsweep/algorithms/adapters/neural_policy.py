"""`NeuralPolicy`: an exploration rule of the user's own, in Python, on the shared network."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.models.gradient_variance import with_variance
from banditsweep.algorithms.models.means import Pulls
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import EVERY_ARM, Game, Round
from banditsweep.algorithms.rules.greedy import Greedy


class Streams(dict[str, Draws]):
    """By purpose. `OwnState` knows it for a random generator by this name."""


class NeuralPolicy:
    """Plays the arm with the highest score. Override any of the hooks, which are always called.

    Attributes:
        settings: Each setting by name.
        round: The current round, from 1.
        arms: Their number.
        pulls: [arms], how often each of this round's arms has been pulled.
        on_offer: [arms], whether each can be played in this round. The others' scores are passed over.
        played_pulls: In `target` and `after_fit`: the played arm's count, this pull included.
        variance: [arms], NeuralUCB's s². Set `uses_variance = True` to have it computed; a setting named
            `ridge` is its prior, which is otherwise 1.
        model: `model.network.layers` are views of each layer's `weight` and `bias`, to read or change.
            With a network of your own, or `extra_loss`, `model.network.module` is the torch module.
        samples: How many are stored to train on.
        xp: The library of these arrays: numpy, or torch on a GPU.
    """

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    uses_variance: ClassVar[bool] = False
    variance: Any

    def __init__(self, settings: ModelSettings, game: Game) -> None:
        self.settings, self.arms, self.round = settings, game.shape.arms, 0
        self.model = model = (_Stepped if overrides(type(self), "after_step") else Neural)(
            settings, game, every_arm=overrides(type(self), "extra_loss")
        )
        self.xp, self._given = model.network.library, model.network.from_host
        self._pulls, self._played_pulls, self._items = Pulls(game.shape), 0, np.zeros(0, int)
        self._offered = EVERY_ARM
        self._draws = Streams()

    def scores(self, predicted: Any) -> Any:
        """From the network's outputs, [arms], the scores whose highest is played. Called in every round."""
        return predicted

    def target(self, arm: int, reward: Any) -> Any:
        """The reward to store and train on. Called once for each reward, before any fit that follows it."""
        return reward

    def extra_loss(self, predicted: Any, arms: Any, targets: Any) -> Any:
        """A term to add to a minibatch's mean loss: a number, or one for each sample, which are averaged.

        All are torch tensors, whatever `xp` is: the network's outputs for every arm of each sample,
        [samples, arms]; the arms that were played, [samples]; and their targets, [samples].
        """

    def after_step(self, parameters: list[Any], rate: float) -> None:
        """Called after each step of the optimiser, with its step size. Change `parameters` in place."""

    def after_fit(self, arm: int) -> None:
        """Called after each fit, with the arm whose reward came last."""

    def diagnostics(self) -> dict[str, Any]:
        """Named numbers for `record`, beside `loss`. It must not draw or change anything."""
        return {}

    @property
    def pulls(self) -> Any:
        counts = self._pulls.counts
        return self._given((counts[self._items] if self._pulls.by_item else counts).astype(float))

    @property
    def on_offer(self) -> Any:
        return self._given(self._offered.astype(float) if len(self._offered) else np.ones(self.arms)) > 0

    @property
    def played_pulls(self) -> Any:
        return self.model.network.as_number(self._played_pulls)

    @property
    def samples(self) -> int:
        return self.model.replay.stored

    def normal(self, purpose: str, shape: int | Sequence[int]) -> Any:
        """The next standard normal draws of the trial's stream for `purpose`."""
        return self._drawn(Draws.fill_normal, purpose, shape)

    def uniform(self, purpose: str, shape: int | Sequence[int]) -> Any:
        """Likewise, between 0 and 1."""
        return self._drawn(Draws.fill_uniform, purpose, shape)

    def _drawn(self, fill: Callable[[Draws, np.ndarray], None], purpose: str, shape: Any) -> Any:
        if purpose not in self._draws:
            self._draws[purpose] = self.model.game.draws(purpose)
        drawn = np.empty(shape if isinstance(shape, tuple | list) else int(shape), np.float32)
        fill(self._draws[purpose], drawn.ravel())
        return self._given(drawn)


def overrides(kind: type, hook: str) -> bool:
    return getattr(kind, hook) is not getattr(NeuralPolicy, hook)


class _Stepped(Neural):
    hook: Callable[[float], None]

    def after_step(self, rate: float) -> None:
        self.hook(rate)


class HookedRule(Greedy):
    """A `NeuralPolicy` as the round loop plays it."""

    is_sampling = True

    def __init__(self, hooks: NeuralPolicy) -> None:
        model = hooks.model
        ridge = getattr(hooks.settings, "ridge", 1.0)
        super().__init__(with_variance(model, ridge) if hooks.uses_variance else model, model.game)
        self.hooks, self.network = hooks, model.network
        self._learns_by_variance, self._estimated = (
            hooks.uses_variance and any(overrides(type(hooks), hook) for hook in ("target", "after_fit")),
            b"",
        )
        self._parameters = [part for layer in self.network.layers for part in layer if part is not None]
        if isinstance(model, _Stepped):
            model.hook = self._after_step
        if overrides(type(hooks), "extra_loss"):
            self.network.extra_loss = self._extra_loss  # type: ignore[attr-defined]

    def _after_step(self, rate: float) -> None:
        self.hooks.after_step(given := self._parameters[:], rate)
        if any(map(operator.is_not, given, self._parameters)):
            raise ValueError(
                "after_step() must change each of its parameters in place, as in `parameter += noise`"
            )

    def _extra_loss(self, predicted: Any, arms: Any, targets: Any) -> Any:
        term = self.hooks.extra_loss(predicted, arms, targets)
        if isinstance(term, int | float) and term == 0:  # as when it is switched off
            return term
        if not hasattr(term, "grad_fn") or term.shape not in ((), arms.shape):
            raise ValueError(
                "extra_loss() must return a torch tensor, with one number or one for each sample; got "
                f"{type(term).__name__} of shape {tuple(np.shape(term))}"
            )
        if not term.requires_grad and term.any():
            raise ValueError("extra_loss() must depend on the network, and this term has no gradient")
        return term.mean() if term.requires_grad else 0

    def kept_values(self) -> dict[str, Any]:
        return super().kept_values() | {"pulls": self.hooks._pulls}

    def own_objects(self) -> list[Any]:
        return [self.hooks, *super().own_objects()]

    def lent(self) -> list[Any]:
        hooks = self.hooks
        return [hooks.model, hooks._pulls, self.network.layers, *self.network.layers, *super().lent()]

    def select(self, round: Round) -> int:
        hooks, scores, network = self.hooks, self.scores, self.network
        hooks.round, hooks._items, hooks._offered = round.number, round.items, round.offered
        if hooks.uses_variance:
            self._estimate(round)
        else:
            self.model.predict(round, scores)
        own = network.to_host(hooks.scores(network.from_host(scores.copy())))
        if own.shape != scores.shape:
            raise ValueError(
                f"scores() must return a score for each arm, of shape {scores.shape}; got {own.shape}"
            )
        scores[:] = own
        return self.choice.arm(round, scores)

    def _estimate(self, round: Round) -> None:
        self.model.estimate(round, self.scores)
        self.hooks.variance = self.network.from_host(self.model.deviation**2)
        self._estimated = round.contexts.tobytes() if self._learns_by_variance else b""

    @property
    def needs_whole_round(self) -> bool:  # type: ignore[override]
        return self._learns_by_variance or super().needs_whole_round

    def update(self, round: Round, arm: int, reward: float) -> bool:
        hooks, arm = self.hooks, int(arm)
        if self._learns_by_variance and round.contexts.tobytes() != self._estimated:
            self._estimate(round)  # the reward is late, and `variance` is another round's
        hooks.round, hooks._items, hooks._offered = round.number, round.items, round.offered
        hooks._played_pulls = hooks._pulls.add(round, arm)
        target = _one_number(hooks.target(arm, self.network.as_number(reward)), "target()")
        if self.model.observe(round, arm, target):
            hooks.after_fit(arm)
        return False

    def diagnostics(self) -> dict[str, float]:
        own = {
            name: _one_number(value, f"The diagnostic {name!r}")
            for name, value in self.hooks.diagnostics().items()
        }
        return {**self.hooks.model.diagnostics(), **own}


def _one_number(value: Any, source: str) -> float:
    try:
        return value if isinstance(value, float) else float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise ValueError(f"{source} must give one number, got {value!r}") from None
