"""`run` and `load`. The `run` command is a thin layer over the first."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from banditsweep.errors import InputError
from banditsweep.preparation import Preparation

if TYPE_CHECKING:
    from banditsweep.orchestrator.options import Options
    from banditsweep.results.results import Results

PASSES = 3  # over a sweep whose input files keep changing


def run(
    sweep: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    set: str | Sequence[str] | Mapping[str, Any] = (),
    only: str | Sequence[str] = (),
    redo: str | Sequence[str] = (),
    reuse: str | Path | Sequence[str | Path] = (),
    dry_run: bool = False,
    smoke: bool = False,
    workers: int | None = None,
    address: str | None = None,
    device: str = "cpu",
    memory: str | int | None = None,
    time_limit: str | float | None = None,
    wait: str | float | None = None,
    report: bool = True,
    quiet: bool = False,
) -> "Results":
    """Tune and run a sweep, computing only the trials that `out` does not hold yet.

    A failed trial raises nothing: see `Results.failed`, and the `status` and `error` columns.

    Args:
        sweep: A sweep file, a preset's name, or a dict laid out like a sweep file.
        out: A folder or `s3://bucket/prefix`; by default `runs/<name>`.
        set: Overrides, as `{"dotted.key": value}` or as `"dotted.key=toml_value"` strings.
        only: Compute just these experiments, data sets or algorithms. The tables keep the rest.
        redo: Compute these again, whatever is stored. For a change that a run cannot see by itself.
        reuse: Other output folders to take finished trials from.
        dry_run: Print the resolved sweep and what is already done, write nothing, and return None.
        smoke: Run everything, tiny; by default into `runs/<name>-smoke`.
        workers: How many trials run at once; by default one for each core. 0 runs them in this process.
        address: A Ray cluster's `host:port`, or `"auto"`. By default, the Ray that this process is connected
            to, else `RAY_ADDRESS`, else a private one on this machine.
        device: `"cpu"` or `"cuda"`.
        memory: A worker's budget, such as `"4GB"`, or in bytes. By default 2 GB, and 8 GB on a GPU.
        time_limit: Fail a trial that runs longer than this, such as `"10m"`, or in seconds.
        wait: How long to wait for a node that can run the work to join the cluster.
        report: Whether to write `report.html`.
        quiet: Print only failures and the run's own warnings. Notes on the sweep are still in the report.

    Raises:
        InputError: The sweep or an option is wrong, or the folder or the cluster cannot be used.
        KeyboardInterrupt: After Ctrl-C or SIGTERM, once finished trials are saved.
    """
    from banditsweep.orchestrator.options import Options

    options = Options.checked(workers, address, device, memory, time_limit, wait)
    results, _ = execute(
        sweep,
        out,
        options,
        overrides=set,
        only=only,
        redo=redo,
        reuse=reuse,
        dry_run=dry_run,
        smoke=smoke,
        quiet=quiet,
    )
    if report and results is not None:
        results.report()
    return results  # type: ignore[return-value]  # None only for a dry run


def load(out: str | Path) -> "Results":
    """Open an output folder, local or `s3://…`, also while a run is writing to it."""
    from banditsweep.results.results import Results

    return Results(out)


def execute(
    sweep: str | Path | Mapping[str, Any],
    out: str | Path | None,
    options: "Options",
    *,
    overrides: str | Sequence[str] | Mapping[str, Any] | None = None,
    only: str | Sequence[str] | None = None,
    redo: str | Sequence[str] | None = None,
    reuse: str | Path | Sequence[str | Path] | None = None,
    dry_run: bool = False,
    smoke: bool = False,
    quiet: bool = False,
) -> "tuple[Results | None, int]":
    """All of `run` but the report. Also returns how many trials failed just now, in searches too."""
    from banditsweep.orchestrator.driver import Driver
    from banditsweep.orchestrator.inputs import InputsChanged
    from banditsweep.orchestrator.progress import Progress
    from banditsweep.orchestrator.reuse import open_for_reuse
    from banditsweep.results.results import Results
    from banditsweep.results.store import Folder
    from banditsweep.sweeps.file.source import read_source
    from banditsweep.sweeps.plan.planning import plan_sweep

    progress = Progress(quiet)
    others = [open_for_reuse(place) for place in _several(reuse)]
    source = read_source(sweep, _several(overrides))
    folder = Folder(Path("runs", source.name + "-smoke" * smoke) if out is None else out)

    def history() -> list[Any]:
        return [manifest for each in (folder, *others) if each.has_store() for manifest in each.history()]

    for passes in range(PASSES):
        with Preparation(progress.inform_once).watching():  # trying out a plug-in may compile
            plan = plan_sweep(
                source,
                only=_several(only),
                redo=() if passes else _several(redo),  # the first pass has withdrawn those
                smoke=smoke,
                device=options.device,
                history=cache(history),
            )
        driver = Driver(plan, folder, others, options, progress)
        for note in () if passes else plan.notes:
            progress.inform(note)
        if dry_run:
            print(driver.rehearse())
            return None, 0
        try:
            tally, sweep_id = driver.run()
            return Results(folder, sweep_id), tally.failed
        except InputsChanged as error:
            change = str(error)
            progress.say(f"{change}, so trials that read its old contents no longer count.")
    raise InputError(
        f"{change}, {PASSES} times over. Give the trials a copy that holds still and is the same on every "
        "node, and run again. Finished trials are saved."
    )


def _several(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value or ()
