"""Output folders and policies that released versions wrote."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import banditsweep
from banditsweep.algorithms.linucb import LinUCB
from banditsweep.results.store import Folder


@pytest.fixture
def project(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "released/format-1", tmp_path / "project"))


def run(project, out="out", **options):
    return banditsweep.run(project / "sweep.toml", project / out, workers=0, report=False, **options)


def check_whole(results, project):
    table = pd.read_csv(io.StringIO(results.table("csv")))
    pd.testing.assert_frame_equal(table, pd.read_csv(project / "table.csv"))
    counts = results.sql("SELECT count(*), sum(arm), count(sigma), count(parameters) FROM curves")
    assert list(counts.iloc[0]) == [13_200, 16_236, 48, 24]
    assert results.study("linucb", "breast_cancer").best_params == results.winners().settings[0]


def test_format_1_opens_whole_and_unchanged(project):
    before = {file: file.read_bytes() for file in project.rglob("*") if file.is_file()}
    results = banditsweep.load(project / "out")
    check_whole(results, project)
    for name in ("trials", "tuning"):
        table, written = getattr(results, name), pd.read_parquet(project / f"out/{name}.parquet")
        pd.testing.assert_frame_equal(table.drop(columns=["seconds", "compiled"]), written)
        assert table.seconds.equals(written.select_seconds + written.update_seconds)
        assert table.seconds.any() and table.compiled.isna().all()
    assert "numpy 2." in Path(results.report()).read_text() and "9 failed" in results.status()
    assert all(file.read_bytes() == data for file, data in before.items())


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_run_adds_to_format_1_and_says_why_it_computes_trials_again(project, capsys, elsewhere):
    opened = banditsweep.load(project / "out")
    results = run(project, "new", reuse=project / "out") if elsewhere else run(project)
    said = capsys.readouterr().err
    assert (
        "Computing 9 stored trials again (coin on" in said and "did not record what their code reads" in said
    )
    assert "banditsweep has changed how" in said and "Computed 90 trials; 9 failed" in said
    assert results.folder.format() == 4 and Folder(project / "out").format() == (1 if elsewhere else 4)
    coin = [each.trials.query("algorithm == 'coin'").regret.tolist() for each in (results, opened)]
    assert coin[0] == coin[1] and len(coin[0]) == 9  # a plain class owes nothing to the engine's revision
    check_whole(opened, project)
    run(project, "new" if elsewhere else "out")
    assert "Computed 9 trials; 9 failed" in capsys.readouterr().err


def test_a_run_says_which_revision_or_default_outdates_stored_trials(tmp_path, monkeypatch, capsys):
    (tmp_path / "t.csv").write_text("x,a,b\n" + "".join(f"{i / 7:.3f},{i % 3},{i % 5}\n" for i in range(40)))
    table = {"path": str(tmp_path / "t.csv"), "rewards": ["a", "b"]}

    def said(only=(), **old):
        sweep = {"rounds": "all", "datasets": {"table": table | old}, "algorithms": {"linucb": {}}}
        sweep["datasets"]["wheel"] = {"rounds": 10}
        banditsweep.run(sweep, tmp_path / "out", only=only, workers=0, report=False)
        return capsys.readouterr().err

    with monkeypatch.context() as patch:
        patch.setattr("banditsweep.sweeps.plan.plan.__version__", "0.1.0")
        said(scaling="standard", rescale_rewards=False)
    assert "not reused" not in said(only="wheel")
    upgraded = said()
    assert 'scaling is now "robust" by default. For the old way, set scaling = "standard"' in upgraded
    assert "set rescale_rewards = false" in upgraded
    assert "not reused" not in said(scaling="unit")
    monkeypatch.setattr(LinUCB, "revision", 2, raising=False)
    assert "banditsweep has changed how linucb works" in said(scaling="unit")


def test_policies_of_format_1_open_and_learn_on(tmp_path):
    folder, rows = (
        Path(__file__).parent / "released/policy-1",
        [{"x": 0.5, "kind": "a"}, {"x": None, "kind": "b"}],
    )
    shutil.unpack_archive(folder / "policies.zip", tmp_path)
    for name, wanted in json.loads((folder / "predictions.json").read_text()).items():
        bandit = banditsweep.Bandit.load(tmp_path / name)
        for turn in range(5):
            bandit.update(rows[turn % 2], turn % 2, 1.0)
        found = bandit.probabilities(rows) if name == "random" else bandit.predict(rows)
        assert found.ravel() == pytest.approx(wanted, abs=1e-4), name
