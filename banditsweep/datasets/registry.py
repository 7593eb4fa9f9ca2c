"""The name of each built-in problem. A new one is a `DataSet` subclass and a line here."""

from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from banditsweep.datasets.problem import DataSet
from banditsweep.errors import InputError, suggest
from banditsweep.plugins import Plugin

_CLASSES = {
    "shuttle": "public.classification.Shuttle",
    "mushroom": "public.classification.Mushroom",
    "letter": "public.classification.Letter",
    "magic": "public.classification.Magic",
    "covertype": "public.classification.Covertype",
    "mnist": "public.classification.Mnist",
    "digits": "public.classification.Digits",
    "breast_cancer": "public.classification.BreastCancer",
    "openml": "public.openml.OpenML",
    "table": "table.Table",
    "arrays": "arrays.Arrays",
    "yelp": "public.yelp.Yelp",
    "movielens": "ratings.MovieLens",
    "ratings": "ratings.Ratings",
    "wheel": "generated.Wheel",
    "gaussian": "generated.Gaussian",
    "synthetic": "generated.Synthetic",
}
NAMES = tuple(_CLASSES)


def resolve(use: str | Plugin, base: Path) -> type[DataSet]:
    """The built-in problem `use`, or the simulator that it names, with files relative to `base`."""
    if isinstance(use, str) and use in _CLASSES:
        module, name = _CLASSES[use].rsplit(".", 1)
        return getattr(import_module(f"{__package__}.{module}"), name)
    if isinstance(use, Plugin) or ":" in use or use.endswith(".py"):
        from banditsweep.datasets.simulator import simulator

        return simulator(use, base)
    raise InputError(
        f'There is no data set {use!r}. {suggest(use, NAMES)} For your own, set use = "table" or "ratings" '
        'with a path, or use = "file.py:function".'
    )


def configure[Kind: DataSet](kind: type[Kind], name: str, settings: dict[str, Any]) -> Kind:
    """`kind(**settings)` for a command that has no sweep file to point into. Raises `InputError`."""
    for key in settings.keys() - kind.model_fields.keys():
        raise InputError(f"{name} has no setting {key!r}. {suggest(key, kind.model_fields)}")
    try:
        return kind(**settings)
    except ValidationError as error:
        faults = (
            ": ".join([*map(str, f["loc"]), f["msg"].removeprefix("Value error, ")]) for f in error.errors()
        )
        raise InputError(f"{name}: {'; '.join(faults)}.") from None
