"""The user's own numpy arrays."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import PlainSerializer, PlainValidator, model_validator

from banditsweep.datasets.problem import MAX_ARMS, Problem
from banditsweep.datasets.rewards import RESCALE_HELP
from banditsweep.datasets.rows import SCALING_HELP, Rows, RowSet, reward_facts
from banditsweep.datasets.scaling import Scaling
from banditsweep.errors import InputError
from banditsweep.hashing import hash_of
from banditsweep.settings import setting

ARRAYS = ("features", "contexts", "labels", "rewards")
LARGEST = 1e30  # leaves room in float32


def _array(value: Any) -> np.ndarray:
    if not hasattr(value, "shape"):  # a DataFrame stays one, for its names
        raise ValueError('it must be an array, which only Python can give. For a file, set use = "table"')
    return value


def _shown(value: np.ndarray | None) -> str | None:
    return None if value is None else f"array of {' × '.join(f'{size:,}' for size in value.shape)}"


Array = Annotated[Any, PlainValidator(_array), PlainSerializer(_shown, when_used="json")]


class Arrays(RowSet):
    """Your own numpy arrays, in a sweep that is given as a dict. A row is a round."""

    features: Array = setting(None, "[rows, …]: each round's context, which is flattened")
    contexts: Array = setting(None, "Or [rows, arms, features]: a context for each arm")
    labels: Array = setting(None, "[rows]: the right choice, which pays 1. With `contexts`, the arm's number")
    rewards: Array = setting(None, "Or [rows, arms]: what each arm pays")
    rescale_rewards: bool = setting(True, RESCALE_HELP)
    scaling: Scaling = setting("robust", SCALING_HELP)

    @model_validator(mode="after")
    def _one_of_each_pair(self) -> Self:
        for pair in (ARRAYS[:2], ARRAYS[2:]):
            if sum(getattr(self, name) is not None for name in pair) != 1:
                raise ValueError("give either {} or {}, as a numpy array".format(*pair))
        if self.contexts is not None and "encoding" in self.model_fields_set:
            raise ValueError("encoding is for features, which all arms share. With contexts, remove it")
        return self

    def used(self) -> dict[str, Any]:
        idle = ["rescale_rewards"] * (self.rewards is None) + ["encoding"] * (self.features is None)
        return {
            name: value for name, value in super().used().items() if name not in idle and value is not None
        }

    def load(self) -> Problem:
        is_per_arm = self.features is None
        given = self._numbers("contexts" if is_per_arm else "features")
        if given.ndim < 2 or (is_per_arm and given.ndim != 3) or not given.size:
            wanted = (
                "contexts must be [rows, arms, features]"
                if is_per_arm
                else "features must be [rows, features]"
            )
            raise InputError(f"{wanted}, with none of them 0; got shape {given.shape}.")
        features = given if is_per_arm else given.reshape(len(given), -1)
        payoffs, facts = self._labels(given) if self.rewards is None else self._rewards(given)
        if not 2 <= len(facts["arms"]) <= MAX_ARMS:
            raise InputError(
                f"there must be 2 to {MAX_ARMS:,} arms, and these arrays have {len(facts['arms']):,}."
            )
        names = [str(name) for name in getattr(self.features, "columns", ()) if isinstance(name, str)]
        raw = {
            "shape": given.shape[1:],
            "per_arm": is_per_arm,
            "names": names if len(set(names)) == given.shape[1] else [],
        }
        prepared = self.prepared(features, payoffs, facts, raw)
        fingerprint = self._fingerprint(hash_of(features, payoffs), without=ARRAYS)
        return Rows(prepared, "per_arm" if is_per_arm else self.encoding, self.repeat, fingerprint)

    def _numbers(self, name: str) -> np.ndarray:
        values = np.asarray(getattr(self, name))
        if values.dtype.kind not in "biuf":
            raise InputError(f'{name} must be numbers, not {values.dtype}. For text, set use = "table".')
        if values.dtype.kind == "f" and not (sound := np.abs(values) <= np.float64(LARGEST)).all():
            place = np.unravel_index(sound.argmin(), values.shape)
            raise InputError(
                f"{name}{list(map(int, place))} is {values[place]}, but numbers must be finite and within "
                f"±{LARGEST:g}. Fill it in, or drop that row."
            )
        return values.view(np.uint8) if values.dtype == bool else values

    def _rewards(self, given: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        rewards = self._numbers("rewards").astype(float)
        rows = given.shape[: 1 + (self.features is None)]
        if rewards.ndim != 2 or rewards.shape[: len(rows)] != rows:
            raise InputError(
                f"rewards must be [rows, arms], to go with shape {given.shape}; got shape {rewards.shape}. "
                "Regret needs every arm's reward in every row."
            )
        rewards, facts = reward_facts(rewards, self.rescale_rewards)
        return rewards, facts | {"arms": [str(arm) for arm in range(rewards.shape[1])]}

    def _labels(self, given: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        labels = np.asarray(self.labels)
        if labels.shape not in ((len(given),), (len(given), 1)):
            raise InputError(
                f"labels must be one for each of the {len(given):,} rows; got shape {labels.shape}. For a "
                "column for each arm, use rewards."
            )
        labels = labels.ravel()
        if labels.dtype.kind == "O":
            labels = np.array(labels.tolist()) if len(set(map(type, labels))) == 1 else labels
        if labels.dtype.kind == "O" or (labels.dtype.kind == "f" and (labels % 1 != 0).any()):
            raise InputError("labels must be all whole numbers or all text, with none missing.")
        arms, codes = np.unique(labels, return_inverse=True)
        if self.features is None:
            arms, codes = np.arange(given.shape[1]), labels
            if labels.dtype.kind not in "biuf" or not np.isin(labels, arms).all():
                raise InputError(
                    f"with contexts, labels must be the arms' numbers, from 0 to {len(arms) - 1}."
                )
        names = [f"{arm:.15g}" if isinstance(arm, float) else str(arm) for arm in arms.tolist()]
        return codes.astype(np.int16), {"arms": names}
