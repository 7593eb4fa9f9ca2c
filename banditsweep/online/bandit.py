"""`Bandit`'s methods, and the checks of what they are given."""

import operator
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from banditsweep.algorithms import registry
from banditsweep.algorithms.kernels.part import quickest
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import DIVERGED, Game
from banditsweep.datasets.problem import Encoding, Shape
from banditsweep.engine.desk import NEEDS_ROUND, NOT_FINITE
from banditsweep.engine.recipe import Recipe, checked_settings
from banditsweep.errors import InputError, suggest
from banditsweep.online import files
from banditsweep.online.player import Player
from banditsweep.plugins.by_value import as_plugin

ENCODINGS = ("per_arm", "disjoint", "shared")
FIRST_ROOM = 1024  # rewards
CHECK_EVERY = 1024  # decisions
COMPILED_DRAWS, PYTHON_DRAWS = 10_000, 1_000


class Bandit:
    """Given a trial's seed and rounds, it chooses that trial's arms. It pickles and copies.

        bandit = Bandit("linucb", arms=3, features=5, alpha=0.5)
        arm = bandit.select(contexts)
        bandit.update(contexts[arm], arm, reward)

    One that was kept from a table or from arrays takes raw rows wherever a context is asked for.

    Args:
        algorithm: As `use` in a sweep: a name, "file.py:Class" or a class.
        encoding: `per_arm`: a round's contexts are [arms, features], a row for each arm. `disjoint` or
            `shared`: a round has one context, [features].
        rounds, reward_range: For a plain class that asks for them.
        settings: The algorithm's, `[model]` ones included.
    """

    def __init__(
        self,
        algorithm: str | type,
        arms: int,
        features: int,
        *,
        encoding: Encoding = "per_arm",
        seed: int = 0,
        rounds: int | None = None,
        reward_range: tuple[float, float] | None = None,
        **settings: Any,
    ) -> None:
        if encoding not in ENCODINGS:
            raise InputError(f"encoding = {encoding!r}. {suggest(str(encoding), ENCODINGS)}")
        arms, features, seed = (
            _whole("arms", arms, 2),
            _whole("features", features, 1),
            _whole("seed", seed, 0),
        )
        found = registry.resolve(as_plugin(algorithm), Path.cwd())
        if found.has_network and "network" in settings:
            network = as_plugin(settings["network"])
            found = registry.with_networks(found, [network], Path.cwd())
            settings["network"] = getattr(network, "use", network)
        resolved = checked_settings(found, settings)
        # Only the caller knows the rewards, so `update` checks them against the loss.
        shape = Shape(arms, features, encoding, one_pays=True, unit_rewards=True)
        try:
            low, high = (0, 0) if reward_range is None else map(float, reward_range)
        except (TypeError, ValueError):
            raise InputError(
                f"reward_range must be the least and the greatest reward, not {reward_range!r}."
            ) from None
        rounds = None if rounds is None else _whole("rounds", rounds, 1)
        game = Game(shape, seed, rounds=rounds, reward_range=None if reward_range is None else (low, high))
        found.check(resolved, game)
        self._take(Player(Recipe(found, resolved, game)))

    def _take(self, player: Player) -> None:
        self._player, self._recipe, self._desk = player, recipe, desk = player, player.recipe, player.desk
        self._arms, model = recipe.game.shape.arms, recipe.settings
        self._rewards = self._room = desk.rewards
        self._until_check = 1
        self._contexts = desk.contexts if recipe.game.shape.encoding == "per_arm" else desk.contexts[0]
        self._played, self._select, self._update = (
            desk.played[0],
            quickest(desk.select),
            quickest(desk.update),
        )
        self._is_rescaled = bool(
            recipe.reward_scale or (isinstance(model, ModelSettings) and model.reward_scale)
        )
        is_bounded = isinstance(model, ModelSettings) and model.loss != "squared" and not self._is_rescaled
        self._least, self._most = (0.0, 1.0) if is_bounded else (-1e30, 1e30)
        self._is_direct = not (player.is_isolated or recipe.preprocessing or recipe.game.shape.items)

    def __repr__(self) -> str:
        return f"<Bandit {self._recipe.algorithm.use}: {self._arms} arms, {self._rewards:,} rewards>"

    @property
    def arm_names(self) -> list[str]:
        """Each arm's class or column in the data set that it was kept from, and otherwise its number."""
        return list(self._recipe.arm_names or map(str, range(self._arms)))

    @property
    def settings(self) -> dict[str, Any]:
        return self._recipe.settings.unreplaced_values()

    def select(
        self,
        contexts: Any,
        available: ArrayLike | None = None,
        choose: int | None = None,
        *,
        items: ArrayLike | None = None,
    ) -> Any:
        """The arm to play; with `choose`, a list of so many different ones, best first.

        Args:
            available: The arms on offer, as their numbers or as a bool for each arm.
            items: [arms]: each arm's item, for a policy that was kept from ratings.
        """
        self._until_check -= 1
        if self._is_direct and available is None and choose is None and items is None:
            self._fill(self._contexts, contexts)
            arm = self._select()
            return arm if arm >= 0 and self._until_check > 0 else self._checked([arm])[0]
        self._fill(self._contexts, self._encoded(contexts, self._contexts.shape))
        if not np.isfinite(self._contexts).all():
            self._checked([NOT_FINITE])
        desk = self._desk
        count = 1 if choose is None else _whole("choose", choose, 1)
        with self._player.playing(available, items):
            if count > (offered := desk.offered.sum() or self._arms):
                raise InputError(f"choose = {count} is more than the {offered} arms on offer.")
            chosen = np.empty(count, np.int32)
            last = self._player.policy.select_several(desk.next_round(), chosen)
            desk.begin(count)
        arms = [last] if last == DIVERGED else chosen.tolist()
        return self._checked(arms)[0] if choose is None else self._checked(arms)

    def update(
        self, context: Any, arm: int, reward: float, *, contexts: Any = None, items: ArrayLike | None = None
    ) -> None:
        """Learn from one reward. It may come at any time, with or without a `select`.

        Args:
            context: The played arm's.
            contexts: All of that round's. Under `per_arm` a model that compares arms needs them, unless the
                round is that of the latest `select`.
        """
        try:
            arm, reward = operator.index(arm), float(reward)
        except (TypeError, ValueError):
            raise InputError(
                f"update() takes an arm's number and a reward; got {arm!r} and {reward!r}."
            ) from None
        if not 0 <= arm < self._arms:
            raise InputError(f"arm must be from 0 to {self._arms - 1}, got {arm}.")
        if not self._least <= reward <= self._most:
            raise InputError(
                f"reward must be finite, and from 0 to 1 unless the loss is squared; got {reward}."
            )
        if self._is_rescaled:
            recipe = self._recipe
            reward = float(
                recipe.algorithm.as_learned(np.array(reward), recipe.reward_scale, recipe.settings)
            )
        if self._rewards == self._room:
            self._room = max(2 * self._room, FIRST_ROOM)
            self._player.policy.make_room(self._room)
        if self._is_direct and contexts is None and items is None:
            self._fill(self._played, context)
            answer = self._update(arm, reward, False)
        else:
            self._fill(self._played, self._encoded(context, self._played.shape))
            if contexts is not None:
                self._fill(self._contexts, self._encoded(contexts, self._contexts.shape))
                own = self._desk.contexts[arm % len(self._desk.contexts)]
                if not np.allclose(own, self._played, equal_nan=True):
                    raise InputError(f"update(): context must be the one that contexts has for arm {arm}.")
            with self._player.playing(None, items):
                answer = self._update(arm, reward, contexts is not None)
        if answer < 0:
            self._checked([answer])
        self._rewards += 1
        if answer:
            self._player.catch_up()

    def predict(self, contexts: Any, *, items: ArrayLike | None = None) -> np.ndarray:
        """The reward that it expects of each arm: [arms], or [rounds, arms] for several rounds' contexts."""
        recipe, (rounds, shape) = self._recipe, self._rounds(contexts)
        if recipe.algorithm.use == "random":
            raise InputError("random has no model, so it predicts nothing.")
        expected = self._answered(self._player.expected(rounds, items)).reshape(shape)
        return recipe.algorithm.as_paid(expected, recipe.reward_scale, recipe.settings)

    def probabilities(
        self,
        contexts: Any,
        available: ArrayLike | None = None,
        *,
        draws: int | None = None,
        items: ArrayLike | None = None,
    ) -> np.ndarray:
        """Of each arm being the next `select`'s, shaped as from `predict`.

        They are exact where the rule has them. For one that samples they are shares of `draws` selections:
        by default 10,000, or 1,000 where the user's code runs. Asking changes nothing that the bandit does.
        """
        usual = COMPILED_DRAWS if self._desk.is_compiled else PYTHON_DRAWS
        (rounds, shape), draws = self._rounds(contexts), usual if draws is None else _whole("draws", draws, 1)
        return self._answered(self._player.probabilities(rounds, available, items, draws)).reshape(shape)

    def encode(self, rows: Any) -> np.ndarray:
        """Raw rows as the contexts that the policy gets. The other methods do this themselves."""
        if self._recipe.preprocessing:
            return self._recipe.preprocessing(rows)
        try:
            return np.asarray(rows, np.float32)
        except (TypeError, ValueError) as error:
            raise InputError(f"Contexts must be numbers, of shape {self._contexts.shape}: {error}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        files.write(path, self._player.to_bytes())

    @classmethod
    def load(cls, path: Any, trial_id: str | None = None, *, trust: bool = False) -> Self:
        """A file that `save` wrote; or, from an output folder or its `Results`, the policy of a trial.

        Args:
            trust: Let it run the code that it holds, if it has a plug-in or a network of somebody's own.
        """
        return cls._from_bytes(*files.read(path, trial_id), trust)

    def __reduce__(self) -> Any:
        return type(self)._from_bytes, (self._player.to_bytes(), "The pickled bandit", True)

    @classmethod
    def _from_bytes(cls, data: bytes, source: str, trust: bool) -> Self:
        """Pickles name it."""
        bandit = cls.__new__(cls)
        bandit._take(Player.from_bytes(data, source, trust))
        return bandit

    def _encoded(self, rows: Any, shape: tuple[int, ...]) -> np.ndarray:
        given = self.encode(rows)
        return given[0] if given.shape == (1, *shape) else given  # as from a DataFrame of one row

    def _fill(self, buffer: np.ndarray, given: Any) -> None:
        if type(given) is not np.ndarray or given.dtype.kind != "f":
            given = self.encode(given)
        if given.shape != buffer.shape:
            raise InputError(f"Contexts must be of shape {buffer.shape}, got {given.shape}.")
        buffer[...] = given

    def _rounds(self, contexts: Any) -> tuple[np.ndarray, tuple[int, ...]]:
        """The contexts of one or several rounds as [rounds, …], and the shape of the answer."""
        given, one = self.encode(contexts), self._contexts.shape
        if one not in (given.shape, given.shape[1:]):
            raise InputError(f"Contexts must be of shape {one}, or several of those; got {given.shape}.")
        if not np.isfinite(given).all():
            self._checked([NOT_FINITE])
        return given.reshape(-1, *one), (*given.shape[: -len(one)], self._arms)

    def _answered(self, answers: np.ndarray) -> np.ndarray:
        self._checked([DIVERGED] * bool(np.isnan(answers).any()))
        return answers

    def _checked(self, answers: list[int]) -> list[int]:
        if NOT_FINITE in answers:
            raise InputError("Contexts must be finite, got NaN or infinity.")
        if NEEDS_ROUND in answers:
            raise InputError(
                f"Under these settings {self._recipe.algorithm.use} learns from all arms of a round, and "
                "this "
                "reward is not for the latest select(). Give its round as update(…, contexts=contexts)."
            )
        if DIVERGED in answers or (self._until_check <= 0 and not self._player.policy.is_finite()):
            raise FloatingPointError(
                f"diverged by round {self._desk.decisions}: scale the contexts or lower learning_rate"
            )
        self._until_check = self._until_check if self._until_check > 0 else CHECK_EVERY
        return answers


def _whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number from {least}, not {value!r}.")
    return int(value)
