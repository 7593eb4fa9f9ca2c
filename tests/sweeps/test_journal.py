"""`studies.log`, read by stock Optuna and its dashboard."""

import io
import json
from wsgiref.util import setup_testing_defaults

import optuna
import optuna_dashboard
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from tests.sweeps.support import WHEEL, bowl, drive, plan, study, winner

TEXT = (
    WHEEL
    + """
[algorithms.ead]
beta = 1.0
tune.alpha = { low = 0.01, high = 1.0, log = true, points = 5 }
tune.depth = { low = 2, high = 3 }
tune.steps = [1, "pass"]
[tuning]
rounds = 40
"""
)


def opened(planned, folder):
    (folder / "studies.log").write_bytes(planned.journal())
    return JournalStorage(JournalFileBackend(str(folder / "studies.log")))


def objective(trial):
    settings = trial.setup.settings
    return "diverged" if settings.alpha > 0.9 else bowl(trial) + settings.depth / 1000


@pytest.mark.parametrize("changes", [[], ["tuning.sampler=tpe"], ["tuning.rungs=[20, 40]"]])
def test_optuna_finds_each_point_and_the_same_winner(changes, tmp_path):
    planned = plan(TEXT, set=changes)
    drive(planned, objective)
    loaded = optuna.load_study(study_name="main/wheel/ead", storage=opened(planned, tmp_path))
    regrets = {}
    for point in study(planned)["points"]:
        regrets.setdefault(json.dumps(point["settings"], sort_keys=True), {})[point["rounds"]] = point[
            "value"
        ]
    assert [json.dumps(trial.params, sort_keys=True) for trial in loaded.trials] == list(regrets)
    for trial, by_rung in zip(loaded.trials, regrets.values(), strict=True):
        assert trial.value == by_rung.get(40)
        assert trial.intermediate_values.get(20) == by_rung.get(20)
    assert loaded.best_params == winner(planned)
    for trial in loaded.trials:
        assert (trial.state.name == "FAIL") == (trial.params["alpha"] > 0.9)
        assert trial.state.is_finished()
    assert next(iter(optuna.importance.get_param_importances(loaded))) == "alpha"
    for name in ("optimization_history", "slice", "contour", "parallel_coordinate", "param_importances"):
        assert getattr(optuna.visualization, f"plot_{name}")(loaded).data


def test_an_open_study_shows_what_is_finished_and_a_sweep_without_one_has_no_journal(tmp_path):
    planned = plan(TEXT)
    planned.journal()
    for trial in planned.take()[:4]:
        planned.tell(trial.id, 1.0, None)
    loaded = optuna.load_study(study_name=None, storage=opened(planned, tmp_path))
    assert [trial.state.name for trial in loaded.trials] == ["COMPLETE"] + ["RUNNING"] * 19
    assert plan(WHEEL + "[algorithms.random]").journal() is None


def test_the_dashboard_serves_it(tmp_path):
    planned = plan(TEXT, set=["tuning.rungs=[20, 40]"])
    drive(planned, objective)
    request = {"PATH_INFO": "/api/studies/0", "wsgi.input": io.BytesIO()}
    setup_testing_defaults(request)
    shown = json.loads(b"".join(optuna_dashboard.wsgi(opened(planned, tmp_path))(request, lambda *_: None)))
    assert len(shown["trials"]) == 20
    assert shown["best_trials"][0]["values"] == [study(planned)["points"][study(planned)["winner"]]["value"]]
