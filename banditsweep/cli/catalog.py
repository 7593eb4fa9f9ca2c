"""`list`, `init` and `fetch`: what exists, a sweep file to start from, and data ahead of time."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer


def list_(
    name: Annotated[
        str | None,
        typer.Argument(
            help="presets, datasets, algorithms, model, tuning, one name from the list, or file.py:Class."
        ),
    ] = None,
) -> None:
    """Show the presets, data sets and algorithms with their settings, or one of them in full."""
    from banditsweep.sweeps.file.listing import listing

    print(listing(name))


def init(
    source: Annotated[
        str,
        typer.Argument(
            metavar="PRESET_OR_TABLE", help="A preset, or a CSV, Excel, Parquet, ARFF, LIBSVM or npz file."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(help="The file to write, or - to print it. By default <name>.toml.")
    ] = None,
    correct_arm: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The table's column of right choices, one or several a row."),
    ] = None,
    rewards: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Or a column of rewards, once for each arm.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting of the table, such as spelling=merge."),
    ] = None,
) -> None:
    """Write a sweep file to edit: a copy of a preset, or baselines for your own table."""
    import shlex

    from banditsweep.sweeps.file.source import split_change
    from banditsweep.sweeps.file.starter import starter, write_new

    target = out or Path(f"{Path(source).stem}.toml")
    text, notes = starter(source, target.parent, correct_arm, rewards, dict(map(split_change, changes or ())))
    for note in notes:
        print(note, file=sys.stderr)
    if str(target) == "-":
        print(text, end="")
    else:
        write_new(target, text)
        print(f"Wrote {target}. Run it with: banditsweep run {shlex.quote(str(target))}")


def fetch(
    names: Annotated[
        list[str], typer.Argument(metavar="DATASET...", help="Data sets, or a sweep for all that it needs.")
    ],
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting, such as edition=small.")
    ] = None,
) -> None:
    """Download and prepare data now, for a run without a network."""
    from banditsweep.datasets import registry
    from banditsweep.datasets.public import fetching
    from banditsweep.sweeps.file.source import presets, split_change
    from banditsweep.sweeps.plan.planning import plan_sweep

    for name in names:
        if name not in registry.NAMES and (name in presets() or name.endswith(".toml")):
            plan_sweep(name, set=changes or ())
            files = []
        else:
            files = fetching.fetch(name, **dict(map(split_change, changes or ())))
        print(f"{name} is ready.", *files, sep="\n  ")


COMMANDS: dict[str, Callable[..., None]] = {"list": list_, "init": init, "fetch": fetch}
