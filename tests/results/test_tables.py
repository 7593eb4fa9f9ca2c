import json

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from banditsweep.errors import InputError
from banditsweep.results.results import Results
from banditsweep.results.tables.columns import SettingColumns
from banditsweep.sweeps import limits
from tests.results.sweeps import Sweep


def test_the_files_hold_each_finished_trial(handmade):
    sweep, results = handmade
    for name in ("trials", "tuning"):
        stored = pq.read_table(pa.BufferReader(sweep.folder.read(f"{name}.parquet"))).to_pandas()
        pd.testing.assert_frame_equal(stored, getattr(results, name))
    expected = [
        (i, v["experiment"], v["dataset"], v["algorithm"], v["arms"], seed, sweep.outcomes[i].regret or -1)
        for v in sweep.manifest["variants"]
        for seed, i in zip(v["seeds"], v["trial_ids"], strict=True)
        if i in sweep.outcomes
    ]
    columns = ["trial_id", "experiment", "dataset", "algorithm", "arms", "seed", "regret"]
    assert list(results.trials[columns].fillna(-1).itertuples(index=False, name=None)) == expected
    tuning = results.tuning
    assert (len(tuning), tuning.diverged.sum(), tuning.winner.sum()) == (36, 4, 4)
    assert set(tuning.trial_id).isdisjoint(results.trials.trial_id)
    means = tuning.groupby(["dataset", "beta", "zeta"]).regret.mean()
    assert list(results.winners().set_index("dataset").tuning_regret.sort_index()) == list(
        means.groupby("dataset").min()
    )


def test_stale_trials_are_hidden_and_shared_ones_shown_twice(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.add("old")
    results = sweep.save()
    assert len(results.trials) == 5
    sweep.manifest["variants"].clear()
    sweep.add("new", failed=[0])
    sweep.add("new", experiment="again", failed=[0])
    sweep.save()
    assert list(results.trials.algorithm) == ["new"] * 10  # the object opened before sees the change
    assert results.failed == 1
    assert results.sql("SELECT count(*) AS n FROM curves").n[0] == 4 * 300


def test_a_variant_whose_search_failed_has_failed_rows(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.add("doomed", error="every point failed")
    results = sweep.save()
    assert list(results.trials.status) == ["failed"] * 5
    assert results.failed == 5
    assert "Seeds 0–4 failed: doomed on toy." in results.table()


def test_a_variant_may_have_as_many_seeds_as_the_limit_allows(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.add("doomed", error="every point of its search failed", seeds=list(range(limits.SEEDS)))
    assert sweep.save().trials.seed.tolist() == list(range(limits.SEEDS))


def test_a_sweep_that_has_just_begun(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.add("waiting", missing=range(5))
    results = sweep.save()
    assert results.trials.empty and results.tuning.empty and results.curves().empty and results.across().empty
    assert "0 done, 0 failed, 5 missing" in results.status()
    assert "Seeds 0–4 missing" in results.table()
    assert "Not ranked" in results.table(across=True)
    assert results.sql("FROM curves").empty
    assert results.report().endswith("report.html")
    with pytest.raises(InputError, match="needs a finished trial"):
        results.plot_regret()


def test_settings_keep_their_types_and_never_replace_a_column(tmp_path):
    sweep = Sweep(tmp_path)
    odd = {"regret": 7, "Seed": "x", "Rate": 2, "dataset_scaling": 3, "code": "007", "sizes": [1, 2]}
    sweep.add("a", seeds=[0], settings={"steps": 1, "rate": 1, **odd}, dataset_settings={"scaling": "max"})
    sweep.add("b", seeds=[0], settings={"steps": "pass", "rate": 0.4, "code": "2024-01-01"})
    sweep.add("c", seeds=[0], settings={"steps": True, "big": 2**63 + 1})
    sweep.save()
    with duckdb.connect() as database:
        rows = database.execute(
            "SELECT steps, steps_text, steps_flag, rate, code, big, sizes, setting_regret, setting_Seed, "
            "setting_Rate, setting_dataset_scaling, dataset_scaling, regret > 7 FROM read_parquet(?)",
            [str(tmp_path / "trials.parquet")],
        ).fetchall()
    assert rows[0] == (1, None, None, 1.0, "007", None, [1, 2], 7, "x", 2, 3, "max", True)
    assert rows[1][:5] == (None, "pass", None, 0.4, "2024-01-01")
    assert rows[2][:6] == (None, None, True, None, None, str(2**63 + 1))
    assert pq.read_schema(tmp_path / "trials.parquet").field("steps").type == pa.int64()


SCALARS = st.one_of(st.booleans(), st.integers(), st.floats(allow_nan=False, allow_infinity=False), st.text())


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(
        SCALARS | st.lists(SCALARS | st.lists(st.integers(), max_size=2), max_size=3), min_size=1, max_size=5
    )
)
def test_no_value_of_a_setting_is_lost(values):
    columns = SettingColumns([{"x": value} for value in values], "", set())
    table = pa.Table.from_pylist([columns.row({"x": value}) for value in values], pa.schema(columns.fields))
    for value, row in zip(values, table.to_pylist(), strict=True):
        (kept,) = (cell for cell in row.values() if cell is not None)
        assert kept == value or json.loads(kept) == value
        assert isinstance(kept, bool) == isinstance(value, bool)


def test_a_folder_of_something_else_is_refused(tmp_path):
    with pytest.raises(InputError, match="not an output folder"):
        Results(tmp_path)
