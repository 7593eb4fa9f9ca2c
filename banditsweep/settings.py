"""Typed settings. Validation, default searches, `list` and the docs all read one declaration."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

_FIELD_OPTIONS = inspect.signature(Field).parameters.keys()  # it would take any other name too, unread


def setting(
    default: Any,
    help: str,
    *,
    search: Mapping[str, Any] | Sequence[Any] | None = None,
    neutral: Any = ...,
    **limits: Any,
) -> Any:
    """Declare one setting.

    Args:
        default: Its value when the sweep gives none; `...` makes it required.
        help: One line for `banditsweep list` and the docs.
        search: Its space under `tune = true`, written as in a sweep file: a list, or a range.
        neutral: For a setting that is added later, the value that does what was done without it. At that
            value it is no part of a trial's id, so stored trials still count.
        limits: pydantic's `gt`, `ge`, `lt` and `le`.
    """
    for name in limits.keys() - _FIELD_OPTIONS:
        raise TypeError(f"setting() takes no {name!r}. Remove it.")
    extra: dict[str, Any] = {"search": search}
    if neutral is not ...:
        extra["neutral"] = [neutral]  # in a list, since the value itself may be false
    return Field(default, description=help, json_schema_extra=extra, **limits)


def log_range(low: float, high: float, points: int) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True, "points": points}


class Settings(BaseModel):
    """The settings of an algorithm or a data set. A rule that joins two of them is a model validator."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)

    # For a setting that stands in for others when it is set, those others
    replaced_by_setting: ClassVar[dict[str, tuple[str, ...]]] = {}

    @classmethod
    def rivals_of(cls, name: str) -> list[str]:
        """The settings that say the same thing in another way."""
        return [
            *cls.replaced_by_setting.get(name, ()),
            *(one for one, others in cls.replaced_by_setting.items() if name in others),
        ]

    def used(self) -> dict[str, Any]:
        """The values that can affect a result, as JSON types."""
        return self.unreplaced_values()

    def unreplaced_values(self) -> dict[str, Any]:
        """All values but those that another has replaced, as JSON types."""
        values = self.model_dump(mode="json")
        for name, others in self.replaced_by_setting.items():
            if values[name] is not None:
                values = {other: value for other, value in values.items() if other not in others}
        return values

    def for_id(self) -> dict[str, Any]:
        """What a trial's id hashes: the values in use, less those that are neutral."""
        used = self.used()
        for name, neutral in self.neutral_values().items():
            if name in used and used[name] == neutral:
                del used[name]
        return used

    @classmethod
    def neutral_values(cls) -> dict[str, Any]:
        return {name: value for name, (value,) in cls._marked("neutral").items()}

    @classmethod
    def default_search(cls) -> dict[str, Any]:
        """The declared space of each setting that has one."""
        return cls._marked("search")

    @classmethod
    def search_under(cls, known: Mapping[str, Any]) -> dict[str, Any]:
        """The declared spaces that suit the `known` values: none for a setting that they leave idle."""
        return cls.default_search()

    @classmethod
    def _marked(cls, mark: str) -> dict[str, Any]:
        extras = {name: field.json_schema_extra for name, field in cls.model_fields.items()}
        return {
            name: extra[mark] for name, extra in extras.items() if isinstance(extra, dict) and extra.get(mark)
        }
