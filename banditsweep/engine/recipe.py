"""All that it takes to build a saved policy again, and to give it rows and rewards as its trial did."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import cloudpickle
from pydantic import ValidationError

from banditsweep.algorithms import registry
from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.algorithms.policy import Game
from banditsweep.datasets.preprocessing import Preprocessing
from banditsweep.datasets.problem import Shape
from banditsweep.datasets.rewards import RewardScale
from banditsweep.errors import InputError, suggest
from banditsweep.plugins import Plugin
from banditsweep.plugins.by_value import ObjectPlugin
from banditsweep.plugins.sources import Module
from banditsweep.settings import Settings


@dataclass(frozen=True)
class Recipe:
    algorithm: Algorithm
    settings: Settings
    game: Game
    reward_scale: RewardScale | None = None
    preprocessing: Preprocessing | None = None
    arm_names: Sequence[str] = ()

    def written(self) -> dict[str, Any]:
        """As JSON values and arrays. It is for the CPU, wherever it was trained."""
        game = replace(self.game, device="cpu", in_torch=self.game.in_torch or self.game.device != "cpu")
        return {
            "use": self.algorithm.use,
            "settings": self.settings.unreplaced_values(),
            # A plug-in's settings may be of any type, and validating them again could change them.
            "own_settings": self.algorithm.plugin and cloudpickle.dumps(dict(self.settings)),
            "code": {each.use: asdict(each) for each in self.algorithm.plugins_under(self.settings)},
            "game": asdict(game),
            "reward_scale": self.reward_scale and asdict(self.reward_scale),
            "preprocessing": self.preprocessing and vars(self.preprocessing),
            "arm_names": list(self.arm_names),
        }

    @classmethod
    def read(cls, written: dict[str, Any]) -> "Recipe":
        """It imports the `code` that is there, and nothing else."""
        code = {use: _plugin(each) for use, each in written["code"].items()}
        use, values = written["use"], written["settings"]
        if use not in (*code, *registry.NAMES):
            raise InputError(f"there is no algorithm {use!r}")
        network = code.get(values.get("network"))
        algorithm = registry.with_networks(registry.resolve(code.get(use, use)), [network] if network else [])
        game = Game(**written["game"] | {"shape": Shape(**written["game"]["shape"]), "device": "cpu"})
        scale, preprocessing = written["reward_scale"], written["preprocessing"]
        if algorithm.plugin:
            settings = algorithm.settings.model_construct(**pickle.loads(written["own_settings"]))
        else:
            settings = checked_settings(algorithm, values)
        return cls(
            algorithm,
            settings,
            replace(game, reward_range=game.reward_range and (game.reward_range[0], game.reward_range[1])),
            scale and RewardScale(**scale),
            preprocessing and Preprocessing(**preprocessing),
            written["arm_names"],
        )


def checked_settings(algorithm: Algorithm, values: Mapping[str, Any]) -> Settings:
    """Outside a sweep. Raises `InputError`."""
    kind, use = algorithm.settings, algorithm.use
    for name in values.keys() - kind.model_fields:
        raise InputError(f"{use} has no setting {name!r}. {suggest(name, kind.model_fields)}")
    for name in (name for name, value in values.items() if value is not None):
        for rival in (each for each in kind.rivals_of(name) if values.get(each) is not None):
            raise InputError(f"{name} and {rival} say the same thing in two ways. Remove one.")
    try:
        return kind(
            **{name: list(value) if type(value) is tuple else value for name, value in values.items()}
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{use} {'.'.join(map(str, first['loc'][:1]))}: {first['msg']}") from None


def _plugin(written: dict[str, Any]) -> Plugin:
    def tupled(values: dict[str, Any]) -> dict[str, Any]:
        return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}

    modules = {name: Module(**tupled(each)) for name, each in written["modules"].items()}
    kind: Any = ObjectPlugin if "pickled" in written else Plugin
    return kind(**tupled(written) | {"modules": modules})
