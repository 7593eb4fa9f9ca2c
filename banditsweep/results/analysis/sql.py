"""SQL over the views `trials`, `tuning` and `curves`, and its answers as text, CSV or JSON."""

import json
import math
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import chain
from typing import Any

import duckdb
import pyarrow as pa

from banditsweep.errors import InputError, suggest
from banditsweep.results.analysis.curves import Curves, current_trials
from banditsweep.results.analysis.snapshot import Snapshot
from banditsweep.results.tables import formats
from banditsweep.results.tables.columns import free_name
from banditsweep.results.tables.trials import trials_table, tuning_table

_BATCH = 16_384  # rows held at once while printing
_TYPES = {
    pa.int32(): "INTEGER",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.list_(pa.int32()): "INTEGER[]",
    pa.list_(pa.float32()): "FLOAT[]",
}
_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
Batches = Iterator[list[list[Any]]]  # each is a list of columns


@contextmanager
def executed(
    snapshot: Snapshot, query: str, parameters: Sequence[object] | Mapping[str, object] = ()
) -> Iterator[duckdb.DuckDBPyRelation]:
    """The answer, not yet fetched. DuckDB installs no extension, so it stays off the network."""
    options: dict[str, Any] = dict.fromkeys(
        ["autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements"], False
    )
    with (
        tempfile.TemporaryDirectory() as spill,
        duckdb.connect(config=options | {"temp_directory": spill}) as database,
    ):
        views: dict[str, Callable[[], object]] = {
            "trials": lambda: database.register("trials", trials_table(snapshot)),
            "tuning": lambda: database.register("tuning", tuning_table(snapshot)),
            "curves": lambda: _define_curves(database, snapshot),
        }
        for name in [name for name in views if name in query.lower()] or views:
            views[name]()
        try:
            if not database.extract_statements(query):
                raise InputError("The query is empty. Try: SELECT * FROM trials")
            values = dict(parameters) if isinstance(parameters, Mapping) else list(parameters)
            answer = database.sql(query, params=values or None)
            yield database.sql("SELECT true AS done") if answer is None else answer
        # An error met while the answer streams comes through Arrow, as an OSError.
        except (duckdb.Error, OSError, pa.ArrowException, RuntimeError) as error:
            # DuckDB words Ctrl-C in one way if it meets it itself, and in another if a function of ours does.
            if re.search(r"Query interrupted|KeyboardInterrupt", str(error)):
                raise KeyboardInterrupt from None
            way_out = "The views are trials, tuning and curves; `DESCRIBE trials` lists the columns of one."
            raise InputError(f"The query failed. {str(error).strip()}\n{way_out}") from None


def _define_curves(database: duckdb.DuckDBPyConnection, snapshot: Snapshot) -> None:
    """The view counts out each trial's rounds, and each column is a function of the trial and the round.

    DuckDB moves filters and joins on `trial_id` below the counting, and drops the functions that a query does
    not use, so nothing else is read. Scanning the Parquet files instead reads every column, and a join to
    drop stale and repeated trials makes DuckDB hold all the curves in memory.
    """
    curves = Curves(snapshot)
    rows = pa.array(current_trials(snapshot), pa.int64())
    stored = snapshot.index.select(["trial_id", "rounds"]).take(rows).append_column("place", rows)
    database.execute("ATTACH ':memory:' AS store")
    database.from_arrow(stored).create("store.finished")

    def reader(column: str) -> Callable[[pa.ChunkedArray, pa.ChunkedArray], pa.Array]:
        return lambda rows, rounds: curves.values(column, rows.to_numpy(), rounds.to_numpy())

    columns = []
    for i, (column, kind) in enumerate(curves.types.items()):
        function: Any = database.create_function  # its stubs want enums where strings do
        function(
            f"curve_{i}", reader(column), ["BIGINT"] * 2, _TYPES[kind], type="arrow", null_handling="special"
        )
        quoted = column.replace('"', '""')
        columns.append(f'curve_{i}(place, round) AS "{quoted}"')
    database.execute(
        f"CREATE VIEW curves AS SELECT trial_id, round, {', '.join(columns)} "
        "FROM (SELECT trial_id, place, unnest(range(start, least(start + 256, rounds + 1))) AS round "
        # In two steps, because DuckDB makes the ranges of 2,048 rows at once.
        "FROM (SELECT *, unnest(range(1, rounds + 1, 256)) AS start FROM store.finished))"
    )


def _plain(value: Any) -> Any:
    """As JSON can hold it. DuckDB gives a sum of integers as a decimal."""
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.7g}" if abs(value) < 1e7 else f"{value:.15g}"
    return "" if value is None else formats.one_line(str(value))


def _text(schema: pa.Schema, batches: Batches) -> Iterator[str]:
    numeric = [any(test(kind) for test in _NUMERIC) for kind in schema.types]
    widths = [0] * len(schema)
    for number, batch in enumerate(batches):
        columns = []
        for i, values in enumerate(batch):
            cells = [_shown(value) for value in [schema.names[i]] * (number == 0) + values]
            distinct = set(cells)
            widths[i] = max(widths[i], *map(formats.cell_len, distinct))
            padded = {cell: formats.padded(cell, widths[i], numeric[i]) for cell in distinct}
            columns.append([padded[cell] for cell in cells])
            if number == 0:
                columns[i].insert(1, "-" * widths[i])
        yield "".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))


def _csv(schema: pa.Schema, batches: Batches) -> Iterator[str]:
    yield formats.csv_lines([schema.names])
    for batch in batches:
        yield formats.csv_lines(zip(*batch, strict=True))


def _json(schema: pa.Schema, batches: Batches) -> Iterator[str]:
    taken: set[str] = set()
    names = [free_name(name, "_", taken) for name in schema.names]  # a join can repeat a name
    separator = "\n"
    yield "["
    for batch in batches:
        for row in zip(*batch, strict=True):
            record = dict(zip(names, map(_plain, row), strict=True))
            yield separator + json.dumps(record, default=str, ensure_ascii=False)
            separator = ",\n"
    yield "\n]\n"


def formatted(snapshot: Snapshot, query: str, format: str) -> Iterator[str]:
    """The answer, a piece at a time, so that it may be longer than memory."""
    writers = {"text": _text, "csv": _csv, "json": _json}
    if format not in writers:
        raise InputError(f"format: there is no format {format!r}. {suggest(format, writers)}")
    with executed(snapshot, query) as answer:
        reader = answer.to_arrow_reader(_BATCH)
        batches = ([column.to_pylist() for column in batch.columns] for batch in reader if len(batch))
        first: list[list[Any]] = next(batches, [[] for _ in reader.schema])  # for the header
        yield from writers[format](reader.schema, chain([first], batches))
