"""The commands that read an output folder. None of them imports the engine."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import Annotated

import typer

Out = Annotated[str, typer.Argument(metavar="OUT", help="An output folder: a path or s3://bucket/prefix.")]
_FILTER = "Only these; a label or a pattern such as 'neural_*' or '!random'. May be repeated."
Filter = Annotated[list[str] | None, typer.Option(metavar="LABEL", help=_FILTER)]


def _print(chunks: Iterable[str]) -> None:
    try:
        sys.stdout.writelines(chunks)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`; Python would complain again while exiting
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def status(out: Out) -> None:
    """Count the trials done, failed and missing, also during a run. Exits 1 if any failed."""
    from banditsweep.results.results import Results

    results = Results(out)
    _print([results.status(), "\n"])
    if results.failed:
        raise typer.Exit(1)


def table(
    out: Out,
    format: Annotated[str, typer.Option(help="text, markdown, csv or latex.")] = "text",
    baseline: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Add differences from this algorithm, paired by seed.")
    ] = None,
    at: Annotated[int | None, typer.Option(metavar="ROUND", help="At this round, not the last.")] = None,
    measure: Annotated[
        str, typer.Option(metavar="NAME", help="regret, or a recorded diagnostic.")
    ] = "regret",
    last: Annotated[
        int | None,
        typer.Option(
            metavar="ROUNDS", help="Only so many last rounds count: their regret, or a diagnostic's mean."
        ),
    ] = None,
    maximize: Annotated[
        bool | None,
        typer.Option(
            "--maximize/--minimize",
            help="Which way a diagnostic is better; by default as it was tuned, or lower.",
        ),
    ] = None,
    winners: Annotated[bool, typer.Option("--winners", help="Show the settings that tuning chose.")] = False,
    across: Annotated[
        bool, typer.Option("--across", help="Show mean rank and regret relative to random, across problems.")
    ] = False,
    experiment: Filter = None,
    dataset: Filter = None,
    algorithm: Filter = None,
) -> None:
    """Print cumulative regret with 95% intervals, marking the best and those not shown to be worse."""
    from banditsweep.results.results import Results

    text = Results(out).table(
        format,
        baseline=baseline,
        at=at,
        measure=measure,
        last=last,
        maximize=maximize,
        winners=winners,
        across=across,
        experiment=experiment,
        dataset=dataset,
        algorithm=algorithm,
    )
    _print([text, "\n"])


def query(
    out: Out,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="A DuckDB query.")],
    format: Annotated[str, typer.Option(help="text, csv or json.")] = "text",
) -> None:
    """Run SQL over the views trials, tuning and curves."""
    from banditsweep.results.analysis.snapshot import Snapshot
    from banditsweep.results.analysis.sql import formatted
    from banditsweep.results.store import Folder

    _print(formatted(Snapshot(Folder(out)), sql, format))


def report(
    out: Out,
    images: Annotated[
        list[str] | None,
        typer.Option(metavar="FORMAT", help="Also save each figure as png, pdf or svg. May be repeated."),
    ] = None,
) -> None:
    """Write report.html, which opens offline, and print where it is."""
    from banditsweep.results.results import Results

    _print([Results(out).report(images), "\n"])


COMMANDS: dict[str, Callable[..., None]] = {
    "status": status,
    "table": table,
    "query": query,
    "report": report,
}
