"""The sweep file that `banditsweep init` writes."""

import os
from pathlib import Path
from typing import Any

import tomli_w

from banditsweep.datasets.starter import table_entry
from banditsweep.datasets.table import Table
from banditsweep.errors import InputError, suggest
from banditsweep.sweeps.file.source import presets, user_path

_MOST_ROUNDS = 20_000  # so that the first run on a long table is still short
_TEMPLATE = """\
# Baselines on your table. `banditsweep list` shows every algorithm and setting.
rounds = {rounds}  # the table has {rows:,} rows
seeds = 5

{entry}
[algorithms.random]

[algorithms.linucb]
tune = true

[algorithms.lints]
tune = true

# Add `tune = true` to these too, for a fair comparison that takes longer.
[algorithms.greedy]

[algorithms.ead]

[algorithms.neural_ts]
"""


def starter(
    source: str, folder: Path, correct_arm: str | None, rewards: list[str] | None, settings: dict[str, Any]
) -> tuple[str, list[str]]:
    """The text of a sweep file that is to lie in `folder`, and sentences on how a table was read."""
    path = user_path(source)
    if source in presets() and not (correct_arm or rewards or settings):
        return presets()[source].read_text(encoding="utf-8"), []
    if source in presets() and not path.is_file():
        raise InputError(
            f"--correct-arm, --rewards and --set are for a table, and {source} is a preset. Drop them."
        )
    if not path.is_file():
        raise InputError(f"{source!r} is neither a table's file nor a preset. {suggest(source, presets())}")
    try:
        entry, notes = table_entry(path, correct_arm, rewards, settings)
    except InputError as error:
        raise InputError(f"""{error} (To init, give a setting as in --set 'drop=["notes"]'.)""") from None
    once = {key: value for key, value in entry.items() if key not in ("use", "repeat")}
    rows = Table(**once).load().length or 0
    if not path.is_absolute():
        entry["path"] = Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
    text = _TEMPLATE.format(
        rounds='"all"' if rows <= _MOST_ROUNDS and not entry.get("repeat") else _MOST_ROUNDS,
        rows=rows,
        entry=tomli_w.dumps({"datasets": {path.stem: entry}}),
    )
    return text, notes


def write_new(target: Path, text: str) -> None:
    """Never over an existing file, which may hold the user's edits."""
    try:
        with target.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{target} exists already, and was left alone. Name another with --out.") from None
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror}. Name another with --out.") from None
