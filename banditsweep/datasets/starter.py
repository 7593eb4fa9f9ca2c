"""The sweep entry that `banditsweep init` writes for a table."""

from pathlib import Path
from typing import Any

from banditsweep.datasets.reading import tags
from banditsweep.datasets.reading.features import NoFeature
from banditsweep.datasets.reading.formats import naming
from banditsweep.datasets.reading.tables import grid_of, prepare_grid
from banditsweep.datasets.registry import configure
from banditsweep.datasets.table import ANSWERS, Table
from banditsweep.datasets.userfile import LIBSVM, ending_of
from banditsweep.errors import InputError


def table_entry(
    path: Path, correct_arm: str | None, rewards: list[str] | None, settings: dict[str, Any] | None = None
) -> tuple[dict[str, Any], list[str]]:
    """A `[datasets.x]` entry that is known to load, and how it was read.

    ID-like columns are put in `drop`, free text in `text`, and a column of several arms in `correct_arms`.
    """
    entry: dict[str, Any] = {"path": str(path)}
    entry |= {key: value for key, value in (("correct_arm", correct_arm), ("rewards", rewards)) if value}
    entry |= {key: value for key, value in (settings or {}).items() if key not in entry}
    said = []
    if not entry.keys() & ANSWERS and (usual := _usual_answer(entry)):
        entry["correct_arm"] = usual
        said.append(f"Took {usual!r} for the right arm. Name another with --correct-arm.")
    table = configure(Table, "table", entry)
    table.check_path()
    faults: list[NoFeature] = []
    with naming(table.path):
        grid = grid_of(table)
        if table.correct_arm and table.correct_arm not in table.categories and grid.columns:
            is_several, example = tags.several(grid.column(table.correct_arm, "correct_arm"))
            if is_several:
                entry["correct_arms"] = entry.pop("correct_arm")
                said.append(
                    f"Wrote correct_arms, since cells such as {example} list several arms. To keep each cell "
                    "as one arm, add the column to categories."
                )
        notes = prepare_grid(configure(Table, "table", entry), grid, faults.append).facts["notes"]
    for fault in faults:
        key = "text" if fault.is_text else "drop"
        entry[key] = [*entry.get(key, []), fault.column]
        said.append(f"Put in {key}: {fault.reason}.")
    return {"use": "table", **entry}, notes + said


def _usual_answer(entry: dict[str, Any]) -> str:
    """The column that the file's format has for it by custom. A LIBSVM file needs none."""
    ending = ending_of(entry["path"])
    if ending in LIBSVM:
        return ""
    if ending in (".arff", ".npz"):
        with naming(entry["path"]):
            if usual := grid_of(configure(Table, "table", entry | {"correct_arm": "y"})).usual_answer:
                return usual
    raise InputError(
        f"Say what pays in {entry['path']}: either --correct-arm COLUMN, the column of each row's right "
        "choice, or --rewards COLUMN once for each arm."
    )
