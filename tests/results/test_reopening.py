"""A `Results` keeps its own sweep, whatever is run in its folder afterwards."""

import shutil
from pathlib import Path

import pytest

import banditsweep


def run(out, linucb, **options):
    sweep = {
        "rounds": 200,
        "seeds": 2,
        "datasets": {"digits": {}},
        "algorithms": {"linucb": linucb, "random": {}},
    }
    return banditsweep.run(sweep, out, workers=0, report=False, **options)


def test_dict_sweeps_that_share_the_default_folder_keep_their_own_numbers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = [run(None, {"alpha": alpha}) for alpha in (0.1, 1.0)]
    low, high = (run(f"alone {alpha}", {"alpha": alpha}).summary().regret[0] for alpha in (0.1, 1.0))
    assert [each.summary().regret[0] for each in results] == [low, high] and low < 100 < 160 < high
    assert results[0].curves(algorithm="linucb").regret.sum() == 2 * low
    assert results[0].sql("SELECT max(alpha) FROM trials").iloc[0, 0] == 0.1
    assert banditsweep.load("runs/sweep").summary().regret[0] == high
    later = Path(results[1].report()).read_bytes()
    assert "alpha = 0.1" in Path(results[0].report()).read_text()
    assert Path("runs/sweep/report.html").read_bytes() == later


def test_it_sees_its_own_sweep_finish_though_it_looks_only_after_another_has_run(tmp_path):
    tuned = {"tune": {"alpha": [0.1, 1.0]}}
    early = run(tmp_path, tuned, only="random")
    assert list(early.summary().missing) == [2, 0]
    finished = run(tmp_path, tuned).table()
    run(tmp_path, {"tune": {"alpha": [3.0, 5.0]}})
    assert early.table() == finished and list(early.summary().missing) == [0, 0]
    assert early.study().best_params == {"alpha": 0.1}


def test_it_says_so_when_its_sweep_is_gone(tmp_path):
    first = run(tmp_path / "out", {"alpha": 0.1})
    shutil.rmtree(tmp_path / "out")
    run(tmp_path / "out", {"alpha": 1.0})
    with pytest.raises(banditsweep.InputError, match="no longer holds the sweep"):
        first.summary()
