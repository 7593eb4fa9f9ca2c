import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from banditsweep.cli import main
from banditsweep.errors import InputError
from banditsweep.outcome import Outcome
from banditsweep.results.analysis import curves
from banditsweep.results.store import Writer, writer
from tests.results.sweeps import LABELS, Sweep, outcome


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["banditsweep", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_curves_hold_what_was_played_and_recorded(handmade):
    sweep, results = handmade
    trial_id = sweep.manifest["variants"][-1]["trial_ids"][3]
    made = sweep.outcomes[trial_id]
    for frame in (
        results.curves(trial_id),
        results.sql("FROM curves WHERE trial_id = ? ORDER BY round", [trial_id]),
    ):
        assert list(frame["round"]) == list(range(1, 301))
        for column, values in {"arm": made.arms, "reward": made.rewards, "regret": made.regrets}.items():
            np.testing.assert_array_equal(frame[column], values)
        np.testing.assert_array_equal(frame.cumulative_regret, np.cumsum(made.regrets, dtype=float))
        sigma = frame.set_index("round").sigma.dropna()
        assert list(sigma.items()) == list(
            zip([100, 200, 300], made.recordings["sigma"].values[:, 0], strict=True)
        )
        np.testing.assert_array_equal(
            np.stack(frame.parameters.dropna()), made.recordings["parameters"].values
        )


def test_every_curve_ends_at_its_total(handmade):
    ends = handmade[1].sql(
        "SELECT t.regret, cumulative_regret FROM (FROM trials UNION ALL BY NAME FROM tuning) t "
        "LEFT JOIN curves c ON c.trial_id = t.trial_id AND round = rounds"
    )
    assert len(ends) == 153 + 36
    np.testing.assert_array_equal(ends.regret, ends.cumulative_regret)


def test_curves_can_be_chosen_and_thinned(handmade, monkeypatch):
    _, results = handmade
    frame = results.curves(dataset="O'Hare <b>", algorithm="random", seed=[0, 3], every=128)
    assert list(frame["round"]) == [128, 256, 300] * 2
    assert list(frame.merge(results.trials, on="trial_id").seed.unique()) == [0, 3]
    with pytest.raises(InputError, match="finished with the id 'nope'"):
        results.curves("nope")
    monkeypatch.setattr(curves, "MOST_ROWS", 1000)
    with pytest.raises(InputError, match=r"45,300 rows.*every=100"):
        results.curves()


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(regret) FROM curves WHERE trial_id = '{id}'",
        "SELECT sum(c.regret) FROM curves c JOIN trials USING (trial_id) WHERE algorithm = 'a7' AND seed = 2",
        "SELECT sum(c.regret) FROM trials JOIN curves c USING (trial_id) WHERE algorithm = 'a7' AND seed = 2",
        "SELECT sum(regret) FROM curves WHERE trial_id IN (SELECT trial_id FROM trials "
        "WHERE trial_id = '{id}')",
    ],
)
def test_a_filter_reads_only_what_it_needs(tmp_path, monkeypatch, query):
    monkeypatch.setattr(writer, "ROW_GROUP_BYTES", 1)
    sweep = Sweep(tmp_path)
    trial_id = [sweep.add(f"a{i}") for i in range(10)][7]["trial_ids"][2]
    results, reads, read = sweep.save(), [], curves.Curves._read_group
    monkeypatch.setattr(curves.Curves, "_read_group", lambda *given: reads.append(given[3]) or read(*given))
    assert results.sql(query.format(id=trial_id)).iloc[0, 0] == sweep.outcomes[trial_id].regret
    assert reads == ["regrets"]


def test_a_trial_stored_twice_has_one_curve(tmp_path):
    sweep = Sweep(tmp_path)
    (trial_id,) = sweep.add("a", seeds=[0])["trial_ids"]
    results = sweep.save()
    latest = outcome(np.random.default_rng(0), 300, 0.9)
    for again in (latest, Outcome(error="lost")):
        with Writer(sweep.folder) as store:
            store.add(trial_id, again, seed=0, rounds=300)
    assert list(results.sql("SELECT count(*), sum(regret) FROM curves").iloc[0]) == [
        300,
        latest.regret,
    ]


def test_a_diagnostic_may_have_any_name(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.add("a", seeds=[0], record={"regret": 100, 'it\'s "odd"; --': 150})
    frame = sweep.save().sql("FROM curves")
    assert dict(frame.count()[["regret", "recorded_regret", 'it\'s "odd"; --']]) == {
        "regret": 300,
        "recorded_regret": 3,
        'it\'s "odd"; --': 2,
    }


def test_labels_stay_text_in_sql(handmade, command):
    sweep, results = handmade
    for label in LABELS:
        assert len(results.sql("FROM trials WHERE algorithm = ? AND seed = 0", [label])) == 2
    query = "SELECT algorithm, sum(seed) AS n, 'nan'::DOUBLE AS x, max(finished_at) FROM trials GROUP BY ALL"
    rows = json.loads(command("query", sweep.folder.root, query, "--format", "json")[1])
    assert {row["algorithm"] for row in rows} >= set(LABELS)
    assert all(type(row["n"]) is int and row["x"] is None for row in rows)
    rows = list(csv.reader(io.StringIO(command("query", sweep.folder.root, query, "--format", "csv")[1])))
    assert {row[0] for row in rows} >= {"'=1+1", "O'Brien", "<script>alert(1)</script>"}


def test_long_and_empty_answers(handmade, command):
    out = handmade[0].folder.root
    assert command("query", out, "SELECT 1 AS n, 'x' AS word")[1] == "n  word\n-  ----\n1  x\n"
    assert command("query", out, "SELECT 1 AS n WHERE false")[1] == "n\n-\n"
    assert json.loads(command("query", out, "SELECT 1 WHERE false", "--format", "json")[1]) == []
    assert command("query", out, "FROM range(40000)")[1].split()[2:] == [str(i) for i in range(40000)]
    assert command("query", out, "SHOW TABLES")[1].split()[2:] == ["curves", "trials", "tuning"]
    frame = pd.read_csv(io.StringIO(command("query", out, "SELECT round FROM curves", "--format", "csv")[1]))
    assert len(frame) == 151 * 300 + 32 * 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["query", "SELEC 1"], "syntax error"),
        (["query", " -- nothing"], "The query is empty"),
        (["query", "SELECT regrett FROM trials"], "regret"),
        (["query", "SELECT algorithm::INTEGER FROM trials"], "Conversion Error"),
        (["query", "SELECT 1", "--format", "xml"], "Choose from: text, csv, json"),
        (["table", "--at", "9999"], "from 1 to 300"),
        (["report", "--images", "gif"], "png, pdf, svg"),
    ],
)
def test_bad_input_exits_2(handmade, command, arguments, message):
    code, printed, error = command(arguments[0], handmade[0].folder.root, *arguments[1:])
    assert (code, printed) == (2, "")
    assert message in error


def test_an_interrupted_query_exits_130(handmade, command, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(curves.Curves, "values", interrupted)
    assert command("query", handmade[0].folder.root, "SELECT sum(regret) FROM curves")[0] == 130


def test_status_names_what_failed(handmade, command, tmp_path):
    code, printed, _ = command("status", handmade[0].folder.root)
    assert code == 1
    for words in (
        "151 done, 2 failed, 2 missing",
        "2 of 2 studies",
        "4 diverged",
        "=1+1 on toy, seed 2",
        "broken",
    ):
        assert words in printed
    assert command("status", tmp_path)[0] == 2


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["status"], {"duckdb", "plotly"}),
        (["table", "--at", "9"], {"duckdb", "plotly"}),
        (["query", "FROM curves LIMIT 1"], {"plotly"}),
    ],
)
def test_commands_import_little(handmade, arguments, unwanted):
    line = [sys.executable, "-X", "importtime", "-m", "banditsweep", arguments[0], handmade[0].folder.root]
    done = subprocess.run([*line, *arguments[1:]], capture_output=True, text=True)
    imported = {row.rpartition("|")[2].strip().partition(".")[0] for row in done.stderr.splitlines()}
    assert done.stdout and "pyarrow" in imported
    assert imported.isdisjoint({"torch", "ray", "optuna", "sklearn", *unwanted})


def test_parameters_may_be_named_and_an_absent_seed_is_refused(handmade):
    _, results = handmade
    assert results.sql("SELECT $label AS found", {"label": "O'Brien"}).found[0] == "O'Brien"
    with pytest.raises(InputError, match="seed 99"):
        results.curves(seed=[0, 99])


def test_damaged_curves_are_named_with_the_remedy(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.add("ead")
    results = sweep.save()
    file = Path(*results.folder.files())
    group = pq.ParquetFile(file).metadata.row_group(0)
    columns = map(group.column, range(group.num_columns))
    regrets = next(column for column in columns if column.path_in_schema.startswith("regrets"))
    data = bytearray(file.read_bytes())
    data[regrets.dictionary_page_offset + regrets.total_compressed_size - 1] ^= 255
    file.write_bytes(data)
    for read in (results.curves, lambda: results.sql("SELECT sum(regret) FROM curves")):
        with pytest.raises(InputError, match=r"is damaged\. Run the sweep again"):
            read()
