"""Get a data set ahead of time, for a machine that will be offline."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from banditsweep.datasets.registry import resolve
from banditsweep.errors import InputError, suggest


def fetch(name: str, **settings: Any) -> list[Path]:
    """Download what `name` lacks, check and prepare it, and return its public files, if it has any."""
    kind = resolve(name, Path.cwd())
    for key in settings.keys() - kind.model_fields.keys():
        raise InputError(f"{name} has no setting {key!r}. {suggest(key, kind.model_fields)}")
    try:
        dataset = kind(**settings)
    except ValidationError as error:
        faults = (": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors())
        raise InputError(f"Cannot fetch {name}: {'; '.join(faults)}.") from None
    dataset.load()
    return [file.locate() for file in dataset.files()]
