"""Tables and searches that go by a diagnostic, or by the last rounds."""

import io
import subprocess
import sys

import pandas as pd
import pytest
from scipy import stats

import banditsweep

MINE = """
class Mine:
    '''It plays the worst arm until it wakes, and the best after that, but for a lapse every so often.'''
    def __init__(self, arms, features, rng, wakes=0, lapse=1000):
        self.wakes, self.lapse, self.round, self.luck = wakes, lapse, 0, rng.random()
    def select(self, contexts):
        self.round += 1
        return int(self.round > self.wakes and self.round % self.lapse > 0)
    def update(self, context, arm, reward): pass
    def diagnostics(self):
        return {"score": self.round * self.luck - (self.wakes - 20) ** 2, "gone": float("nan")}
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)

    def run(entry, **top):
        algorithms = {"mine": {"use": f"{tmp_path}/mine.py:Mine", **entry}, "random": {}}
        sweep = {"rounds": 100, "seeds": 8, "record": {"score": 10, "gone": 10}, "algorithms": algorithms}
        sweep["datasets"] = {"gaussian": {"means": [0.0, 1.0]}}
        return banditsweep.run(sweep | top, tmp_path / "out", workers=0, report=False)

    return run


def test_tables_take_the_last_rounds_or_a_diagnostic(run):
    results = run({"wakes": [0, 20, 90]})
    curves = results.curves().merge(results.trials[["trial_id", "variant", "seed"]])
    for options, rounds, column, how in [
        ({"last": 25}, (76, 100), "regret", "sum"),
        ({"last": 25, "at": 30}, (6, 30), "regret", "sum"),
        ({"measure": "score", "at": 35}, (30, 30), "score", "mean"),
        ({"measure": "score", "last": 30}, (71, 100), "score", "mean"),
    ]:
        wanted = (
            curves[curves["round"].between(*rounds)].groupby(["variant", "seed"])[column].agg(how).dropna()
        )
        found = results.regrets(**options).set_index(["variant", "seed"]).iloc[:, -1]
        assert found.to_dict() == pytest.approx(wanted.to_dict())
    assert results.summary(measure="score").query("best").variant.item() == "mine (wakes=90)"
    assert results.summary(measure="score", maximize=True).query("best").variant.item() == "mine (wakes=20)"
    gaps = results.differences("mine (wakes=0)", measure="score", maximize=True)
    assert gaps.difference.tolist() == pytest.approx([400, -4500])
    assert gaps.verdict.tolist() == ["better", "worse"]
    assert results.across(measure="score", maximize=True).variant[0] == "mine (wakes=20)"
    text = results.table(measure="score", baseline="mine (wakes=0)")
    assert "main: score after 100" in text and "* lowest mean" in text and "regret" not in text
    assert "* highest mean" in results.table(measure="score", maximize=True)
    assert "want of a finite score on every seed: random on gaussian" in text
    words = [
        sys.executable,
        "-m",
        "banditsweep",
        "table",
        results.folder.url,
        "--last",
        "20",
        "--format",
        "csv",
    ]
    table = pd.read_csv(io.BytesIO(subprocess.check_output(words)))
    assert table.regret[:3].tolist() == [0, 0, 10] and set(table.measure) == {"regret of the last 20 rounds"}
    last = results.regrets(last=20, algorithm="random").regret
    assert table.high[3] == pytest.approx(stats.ttest_1samp(last, 0).confidence_interval().high)
    for options, message in [
        ({"measure": "scor"}, "Did you mean"),
        ({"measure": "gone"}, "finite gone"),
        ({"last": 0}, "whole number"),
        ({"maximize": True}, "for a recorded"),
    ]:
        with pytest.raises(banditsweep.InputError, match=message):
            results.table(**options)


@pytest.mark.parametrize("sampler", [{}, {"sampler": "tpe", "trials": 12}])
def test_searches_go_by_their_measure_from_the_store_as_when_new(run, capsys, sampler):
    entry = {"tune": {"wakes": [0, 10, 20, 41], "lapse": [5, 1000]}}
    experiments = {
        "regret": {},
        "last": {"tuning": {"last": 10}, "algorithm": {"tune": {"wakes": [35, 95]}}},
        "high": {"tuning": {"measure": "score", "maximize": True}},
        "low": {"tuning": {"measure": "score", "last": 20}},
    }
    for _ in range(2):
        results = run(entry, experiments=experiments, tuning={"rungs": [40, 80], **sampler})
        winners = results.winners().set_index("experiment")
        assert [each["wakes"] for each in winners.settings] == [0, 35, 20, 41]
        assert (
            winners.tuning_regret.isna().tolist() == [False, True, True, True]
            and winners.tuning_value["last"] == 0
        )
    assert "Running" not in capsys.readouterr().err.rpartition("Computed")[2]
    study = results.study(experiment="high")
    assert study.best_params["wakes"] == 20 and study.best_value == winners.tuning_value["high"] > 0
    assert results.summary(measure="score", experiment="high").value.item() > 0
    for experiment, best in (("high", "highest"), ("low", "lowest")):
        assert f"By the {best} score" in results.table(measure="score", experiment=experiment, across=True)
    with pytest.raises(banditsweep.InputError, match="Say which is better"):
        results.table(measure="score")
    assert "Tuned for the highest score: high." in results.table(winners=True)
    assert "score" in results.plot_history(experiment="high").to_json() and results.report()


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ({"tuning": {"measure": "scor"}}, "Did you mean 'score'"),
        ({"tuning": {"measure": "score"}, "record": {}}, "Set record.score = 10"),
        ({"tuning": {"measure": "score", "last": 5}}, "at least every 5 rounds"),
        ({"tuning": {"maximize": True}}, "is for a diagnostic"),
    ],
)
def test_a_measure_that_a_search_cannot_have_is_refused(run, top, message):
    with pytest.raises(banditsweep.InputError, match=message):
        run({"tune": {"wakes": [0, 10]}}, **top)


def test_a_point_whose_measure_is_not_finite_cannot_win(run):
    results = run({"tune": {"wakes": [0, 10]}}, tuning={"measure": "gone"})
    assert "its gone is not finite" in results.trials.error[0]
