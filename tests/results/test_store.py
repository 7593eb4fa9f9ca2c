"""The store, against plain pyarrow, pandas and DuckDB."""

import json

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from banditsweep import InputError
from banditsweep.outcome import Outcome, Recording
from banditsweep.results.store import Folder, StoreError, Writer, writer
from banditsweep.results.store.folder import counted, file_name
from tests.results.sweeps import Sweep


def outcome(seed, rounds=50):
    rng = np.random.default_rng(seed)
    rewards, regrets = rng.normal(size=(2, rounds)).astype(np.float32)
    return Outcome(
        regret=float(regrets.sum(dtype=np.float64)),
        reward=float(rewards.sum(dtype=np.float64)),
        arms=rng.integers(1000, size=rounds, dtype=np.int32),
        rewards=rewards,
        regrets=regrets,
        recordings={"parameters": Recording(10, rng.random((rounds // 10, 3), np.float32), sketched=True)},
    )


def fill(folder, outcomes):
    with Writer(folder) as store:
        for trial_id, each in outcomes.items():
            store.add(trial_id, each, seed=2**40, rounds=50)


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_trials_come_back_exactly_across_row_groups_and_files(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "ROW_GROUP_BYTES", 5_000)
    monkeypatch.setattr(writer, "FILE_BYTES", 20_000)
    folder, outcomes = Folder(tmp_path), {f"{seed:03}": outcome(seed) for seed in range(40)}
    fill(folder, outcomes | {"bad": Outcome(error="no \udcff such file")})
    assert len(folder.files()) > 2

    wanted = ["007", "008", "031", "bad", "absent"]
    tables = folder.curves(folder.rows(), wanted, ["arms", "rewards", "regrets", "recordings"])
    rows = {row["trial_id"]: row for table in tables for row in table.to_pylist()}
    assert list(rows) == wanted[:4] and rows.pop("bad")["arms"] is None
    for trial_id, row in rows.items():
        for name in ("arms", "rewards", "regrets"):
            assert row[name] == getattr(outcomes[trial_id], name).tolist()
        values = outcomes[trial_id].recordings["parameters"].values.ravel().tolist()
        assert row["recordings"] == [
            {"name": "parameters", "every": 10, "width": 3, "sketched": True, "values": values}
        ]

    regrets = [each.regret for each in outcomes.values()]
    assert folder.rows()["regret"].to_pylist() == [*regrets, None]
    assert pd.read_parquet(tmp_path / "store").regret.dropna().tolist() == regrets
    assert duckdb.sql(f"select count(*), min(seed) from '{tmp_path}/store/*.parquet'").fetchall() == [
        (41, 2**40)
    ]
    first = folder.rows().to_pylist()[0]
    assert json.loads(first["libraries"])["numpy"] == np.__version__ and first["hardware"]


def counting(folder, outdated=()):
    rows = counted(folder.rows(), dict(outdated)).to_pylist()
    return {row["trial_id"]: row["error"] or row["regret"] for row in rows}


def test_of_repeated_ids_the_latest_success_counts_or_else_the_latest_failure(tmp_path, monkeypatch):
    folder = Folder(tmp_path)
    fill(folder, {"a": Outcome(error="first"), "b": outcome(1), "c": Outcome(error="first")})
    fill(folder, {"a": outcome(2), "b": Outcome(error="late"), "c": Outcome(error="second")})
    monkeypatch.setattr("time.time_ns", lambda: 10**18)  # a clock that has been set back
    fill(folder, {"a": outcome(3)})
    assert counting(folder) == {"a": outcome(3).regret, "b": outcome(1).regret, "c": "second"}
    [table] = folder.curves(counted(folder.rows(), {}), ["a"], ["arms"])
    assert table["arms"].to_pylist() == [outcome(3).arms.tolist()]


def test_withdrawn_and_outdated_rows_do_not_count(tmp_path):
    folder = Folder(tmp_path)
    with Writer(folder) as store:
        for seed, (trial_id, inputs) in enumerate(["ax", "ay", "bx", "cy", "dx"]):
            store.add(trial_id, outcome(seed), seed=0, rounds=50, inputs=inputs)
        store.withdraw("b")
        store.withdraw("d")
        store.add("d", Outcome(error="anew"), seed=0, rounds=50)
    outdated = {"y": file_name(folder.files()[0])}
    assert counting(folder) == {"a": outcome(1).regret, "c": outcome(3).regret, "d": "anew"}
    assert counting(folder, outdated) == {"a": outcome(0).regret, "d": "anew"}
    with Writer(folder) as store:  # what a run computes counts, whatever it thought of such inputs before
        store.add("c", outcome(9), seed=0, rounds=50, inputs="y")
    assert counting(folder, outdated)["c"] == outcome(9).regret


def test_a_flipped_bit_anywhere_is_found_and_never_read_as_a_curve(tmp_path):
    folder = Folder(tmp_path)
    fill(folder, {"a": outcome(0, rounds=2000)})
    [file] = (tmp_path / "store").glob("*.parquet")
    sound, index = file.read_bytes(), folder.rows()
    for place in range(0, len(sound), 211):
        file.write_bytes(sound[:place] + bytes([sound[place] ^ 4]) + sound[place + 1 :])
        assert folder.is_damaged(str(file))
        try:
            tables = list(folder.curves(index, ["a"], ["regrets"]))
        except StoreError as error:
            assert file.name in str(error)
        else:
            assert all(t["regrets"].to_pylist() == [outcome(0, 2000).regrets.tolist()] for t in tables)


def test_readers_name_a_truncated_file_and_go_on(tmp_path, caplog):
    folder = Folder(tmp_path)
    fill(folder, {"a": outcome(0)})
    [file] = (tmp_path / "store").glob("*.parquet")
    fill(folder, {"b": outcome(1)})
    file.write_bytes(file.read_bytes()[:100])
    assert folder.rows()["trial_id"].to_pylist() == ["b"]
    assert f"{file.name} is damaged" in caplog.text


def test_a_file_of_format_2_gains_whole_times_when_it_is_read_or_copied(tmp_path):
    sweep = Sweep(tmp_path / "out")
    sweep.add("old", solo=True, failed=[1])
    sweep.flush_as_format_2(stack_size=4)
    sweep.add("new", compiled=False, failed=[1])
    results, copy = sweep.save(), Folder(tmp_path / "copy")
    with Writer(copy) as store:
        store.copy(sweep.folder, sweep.folder.rows(), sweep.outcomes)
    for table in (copy.rows(), pq.read_table(tmp_path / "out/trials.parquet")):
        assert table["seconds"].to_pylist() == [each.seconds for each in sweep.outcomes.values()]
        assert table["compiled"].to_pylist() == [None] * 5 + [False, None, False, False, False]
        assert table["stack_size"].to_pylist() == [4] * 5 + [1] * 5
    counts = results.sql("SELECT count(seconds), count(select_seconds), count(compiled) FROM trials")
    assert list(counts.iloc[0]) == [8, 4, 4]


def test_a_newer_store_is_refused_untouched(tmp_path):
    fill(Folder(tmp_path), {"a": outcome(0)})
    (tmp_path / "store/_format.json").write_text('{"format": 5}')
    before = contents(tmp_path)
    for use in (Folder(tmp_path).manifest, Writer(Folder(tmp_path)).__enter__):
        with pytest.raises(InputError, match=r"format 5.*Upgrade"):
            use()
    assert contents(tmp_path) == before


def test_a_second_writer_is_refused_until_the_first_is_done(tmp_path):
    with Writer(Folder(tmp_path)), pytest.raises(InputError, match="Another run"):
        fill(Folder(tmp_path), {"a": outcome(0)})
    fill(Folder(tmp_path), {"b": outcome(0)})
    assert Folder(tmp_path).rows()["trial_id"].to_pylist() == ["b"]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("gs://bucket/x", "gs:// is not supported"),
        ("s3://", "bucket/prefix"),
        ("s3://key:hush/hush@bucket/x", "credentials"),
        ("s3://bucket/x?endpoint_override=http://key:hush@127.0.0.1:9", "credentials"),
        ("s3://bucket/x?secret_key=hush", "no option 'secret_key'"),
        ("", "empty"),
    ],
)
def test_bad_addresses_are_refused_without_repeating_a_secret(address, message):
    with pytest.raises(InputError, match=message) as refusal:
        Folder(address)
    assert "hush" not in str(refusal.value)
