"""The `run` command."""

import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated

from typer import Argument, Exit, Option


def run(
    sweep: Annotated[str, Argument(metavar="SWEEP", help="A sweep file, or a preset's name.")],
    out: Annotated[
        str | None, Option(metavar="DIR", help="A folder or s3://bucket/prefix.  [default: runs/<name>]")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override dotted.key with a TOML value. May be repeated."),
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="Compute just this experiment, data set or algorithm. May be repeated."),
    ] = None,
    redo: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="Compute this algorithm or data set again. May be repeated."),
    ] = None,
    reuse: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="Take finished trials from another folder. May be repeated."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the trials and which are done; run nothing.")
    ] = False,
    smoke: Annotated[bool, Option("--smoke", help="Run everything, tiny, into runs/<name>-smoke.")] = False,
    workers: Annotated[
        int | None, Option(metavar="N", help="Trials at once; 0 runs in this process.  [default: every core]")
    ] = None,
    address: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="A Ray cluster, or 'auto'.  [default: RAY_ADDRESS, if set]"),
    ] = None,
    device: Annotated[str, Option(metavar="cpu|cuda", help="Where networks are trained.")] = "cpu",
    memory: Annotated[
        str | None, Option(metavar="SIZE", help="A worker's memory budget.  [default: 2GB; 8GB on cuda]")
    ] = None,
    time_limit: Annotated[
        str | None, Option(metavar="TIME", help="Fail a trial that runs longer, such as 90s, 10m or 2h.")
    ] = None,
    wait: Annotated[
        str | None,
        Option(metavar="TIME", help="How long to wait for a fit node.  [default: 10m; 10s for a first GPU]"),
    ] = None,
    no_report: Annotated[bool, Option("--no-report", help="Do not write report.html.")] = False,
    quiet: Annotated[
        bool, Option("--quiet", help="Print no progress or notes, only failures and warnings.")
    ] = False,
) -> None:
    """Tune and run a sweep, print its table and write its report.

    Running it again computes only what is missing, failed or changed.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from banditsweep.api import execute
        from banditsweep.orchestrator.options import Options

        options = Options.checked(workers, address, device, memory, time_limit, wait)
        results, failed = execute(
            sweep,
            out,
            options,
            overrides=overrides,
            only=only,
            redo=redo,
            reuse=reuse,
            dry_run=dry_run,
            smoke=smoke,
            quiet=quiet,
        )
        if results is None:
            return
        print(results.table().rstrip("\n"), flush=True)
        if not no_report:
            print(f"Report: {results.report()}", file=sys.stderr)
    except KeyboardInterrupt:
        sys.stdout.flush()
        # An orderly exit would wait for any request to a bucket that does not answer.
        os._exit(130)
    if failed or results.failed:
        raise Exit(1)


COMMANDS: dict[str, Callable[..., None]] = {"run": run}
