"""The sweep entry that `banditsweep init` writes for a table."""

from pathlib import Path
from typing import Any

from banditsweep.datasets.reading.features import NoFeature
from banditsweep.datasets.reading.tables import prepare_table
from banditsweep.datasets.registry import configure
from banditsweep.datasets.table import Table


def table_entry(
    path: Path, correct_arm: str | None, rewards: list[str] | None, settings: dict[str, Any] | None = None
) -> tuple[dict[str, Any], list[str]]:
    """A `[datasets.x]` entry that is known to load, with ID-like columns in `drop`; and how it was read."""
    entry: dict[str, Any] = {"path": str(path)}
    entry |= {key: value for key, value in (("correct_arm", correct_arm), ("rewards", rewards)) if value}
    entry |= {key: value for key, value in (settings or {}).items() if key not in entry}
    table = configure(Table, "table", entry)
    table.check_path()
    dropped: list[NoFeature] = []
    notes = prepare_table(table, dropped.append).facts["notes"]
    if dropped:
        entry["drop"] = [*table.drop, *(fault.column for fault in dropped)]
    return {"use": "table", **entry}, [*notes, *(f"Put in drop: {fault.reason}." for fault in dropped)]
