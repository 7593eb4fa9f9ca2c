"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import io
import sys

import typer

from banditsweep import __version__
from banditsweep.cli import catalog, reading, running
from banditsweep.errors import InputError

app = typer.Typer(
    help="Fast, reproducible sweeps for contextual-bandit research. Try: banditsweep run quickstart",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (running, reading, catalog):
    for name, command in module.COMMANDS.items():
        app.command(name)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"banditsweep {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", help="Print the version.", callback=_print_version),
) -> None:
    pass


def main() -> None:
    """Exit 0 when all is done, 1 if a trial failed, 2 on bad input and 130 when interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for ± and Greek letters under an ASCII locale
    try:
        app(prog_name="banditsweep")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
