"""The problems as a user meets them: through a sweep, and in the manual."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banditsweep
from banditsweep.datasets.registry import NAMES, resolve
from tests.datasets.test_table import FRAME, SAVED

DOCS = Path(__file__).parents[2] / "docs"


def run(out, datasets, algorithms, rounds, seeds):
    sweep = {"rounds": rounds, "seeds": seeds, "datasets": datasets, "algorithms": algorithms}
    trials = banditsweep.run(sweep, out=out, workers=0, report=False).trials
    assert (trials.status == "ok").all()
    return trials


def test_yelp_gives_the_reference_figures(real_data, tmp_path):
    algorithms = {"random": {}, "linucb": {"alpha": 1.0, "ridge": 1.0, "intercept": False}}
    regret = run(tmp_path, {"yelp": {}}, algorithms, 10_000, 5).groupby("algorithm").regret.mean()
    assert regret["random"] == pytest.approx(9_000, abs=2 * 30)
    assert regret["linucb"] == pytest.approx(5_929, abs=2 * 58)


def test_movielens_runs_at_each_size_and_the_leak_flatters(real_data, tmp_path):
    movielens = {
        "edition": "small",
        "arms": [10, 20, 100],
        "zipf": [0, 1.5],
        "holdout": [0, 0.5],
        "repeat": True,
    }
    trials = run(tmp_path, {"movielens": movielens}, {"linucb": {}}, 2_000, 1)
    regret = trials.pivot(index=["arms", "dataset_zipf"], columns="dataset_holdout", values="regret")
    assert len(regret) == 6
    assert (regret[0] < 0.9 * regret[0.5]).all()


def test_a_messy_table_gives_the_trials_of_the_clean_one(tmp_path):
    (tmp_path / "messy.csv").write_bytes(SAVED["all at once"])
    clean, messy = (
        run(tmp_path / name, {"table": {"path": path, "correct_arm": "équipe"}}, {"linucb": {}}, "all", 3)
        for name, path in (("clean", FRAME), ("messy", str(tmp_path / "messy.csv")))
    )
    assert np.array_equal(clean[["trial_id", "regret"]], messy[["trial_id", "regret"]])


def test_the_manuals_simulator_can_be_learnt(tmp_path):
    source = (DOCS / "own-data.md").read_text("utf-8").split("```python\n# clicks.py\n")[1].split("```")[0]
    (tmp_path / "clicks.py").write_text(source)
    entry = {"use": f"{tmp_path / 'clicks.py'}:clicks", "arms": [5, 20], "reward_draw": "bernoulli"}
    trials = run(tmp_path / "out", {"clicks": entry}, {"random": {}, "linucb": {}}, 1_000, 2)
    regret = trials.groupby(["algorithm", "arms"]).regret.mean()
    assert (regret["linucb"] < regret["random"] / 3).all()


@pytest.mark.parametrize("use", NAMES)
def test_the_manual_has_every_problem_and_setting(use):
    manual = "".join(
        (DOCS / page).read_text("utf-8")
        for page in ("problems.md", "own-data.md", "notebooks.md", "conditions.md")
    )
    assert not [name for name in (use, *resolve(use, Path()).model_fields) if f"`{name}`" not in manual]


@pytest.mark.parametrize("zipf", [0, 1.5])
def test_nothing_beats_random_on_shuffled_ratings(real_data, tmp_path, zipf):
    frame = pd.read_csv(real_data / "movielens/ml-latest-small/ratings.csv")
    frame["rating"] = np.random.default_rng(0).permutation(frame.rating)
    noise = {"use": "ratings", "path": frame, "zipf": zipf}
    trials = run(tmp_path, {"noise": noise}, {"ead": {}, "noisy_mean": {}}, 10_000, 20)
    assert 500 < trials.rounds[0] < 1_300
    assert (trials.regret / trials.rounds).groupby(trials.algorithm).mean().tolist() == pytest.approx(
        [0.9] * 2, abs=0.007
    )


def test_a_run_and_its_report_say_what_flatters_a_ratings_problem(real_data, tmp_path, capsys):
    small = {"use": "movielens", "edition": "small"}
    run(tmp_path, {"yelp": {}, "fair": small, "paper": small | {"repeat": True}}, {"random": {}}, 2_000, 1)
    assert "fair stops where its pairs run out, round 1,2" in capsys.readouterr().err
    page = Path(banditsweep.load(tmp_path).report()).read_text()
    assert '"warning">yelp, paper: Pairs repeat' in page and '"warning">yelp: The features leak' in page
