"""Rewrites the generated parts of docs/algorithms.md from the code: `python -m scripts.algorithm_docs`."""

from pathlib import Path

from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.registry import NAMES, resolve
from banditsweep.sweeps.file.listing import shared_settings
from banditsweep.sweeps.file.reference import settings_table
from scripts.pages import filled

PAGE = Path(__file__).parents[1] / "docs" / "algorithms.md"


def entry(name):
    algorithm = resolve(name)
    table = settings_table(algorithm.settings, shared_settings(algorithm.settings))
    return f"### `{name}`\n\n{algorithm.description}\n\n{table}".strip()


def current():
    return filled(PAGE, {"model": settings_table(ModelSettings), "entries": "\n\n".join(map(entry, NAMES))})


if __name__ == "__main__":
    PAGE.write_text(current())
