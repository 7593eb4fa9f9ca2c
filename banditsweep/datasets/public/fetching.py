"""Get a data set ahead of time, for a machine that will be offline."""

from pathlib import Path
from typing import Any

from banditsweep.datasets.registry import configure, resolve


def fetch(name: str, /, **settings: Any) -> list[Path]:
    """Download what `name` lacks, check and prepare it, and return its public files, if it has any."""
    dataset = configure(resolve(name, Path.cwd()), name, settings)
    dataset.load()
    return [file.locate() for file in dataset.files()]
