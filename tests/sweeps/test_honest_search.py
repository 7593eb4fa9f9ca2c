"""A search tries only what can matter, counts what it ran, and claims no more than it found."""

import tomllib

import optuna
import pytest

import banditsweep
from banditsweep.sweeps.plan.planning import plan_sweep
from tests.sweeps.support import WHEEL, drive, plan, study, variants
from tests.sweeps.test_search import LINUCB, RANGES, SAMPLERS

EAD = WHEEL + "[algorithms.ead]\n"
TPE = LINUCB + (
    "tune.alpha = { low = 0.01, high = 3.0, log = true }\ntune.ridge = [0.1, 1.0, 10.0]\n"
    "tune.intercept = [true, false]\n[tuning]\nsampler = 'tpe'\ntrials = 20\nseeds = 1\nrounds = 60\n"
)


def run(text, out, **options):
    return banditsweep.run(tomllib.loads(text), out, workers=0, report=False, **options)


def spaces(planned):
    drive(
        planned, lambda trial: getattr(trial.setup.settings, "zeta", 0) + trial.setup.settings.learning_rate
    )
    return [each["space"] for each in planned.manifest()["studies"]]


@pytest.mark.parametrize(
    ("settings", "searched"),
    [
        ("", ["alpha", "beta", "zeta"]),
        ("schedule = 'fixed'", ["beta"]),
        ("schedule = 'fixed'\nbeta = { of = 'zeta' }", ["zeta"]),
        ("alpha = 0.1\nbeta = 0.1", None),
        ("use = 'neural_ts'\nnu = 0.0", None),
        ("use = 'ee_net'\nweight = 0.0", None),
    ],
)
def test_tune_true_leaves_out_what_has_no_effect(settings, searched):
    found = spaces(plan(f"{EAD}tune = true\n{settings}"))
    assert [list(space) for space in found] == ([searched] if searched else [])


def test_fixed_noise_gets_a_search_of_its_own_level_however_it_is_asked_for():
    adaptive, fixed = spaces(plan(EAD + "tune = true\nschedule = ['adaptive', 'fixed']"))
    assert fixed == {"beta": adaptive["zeta"]}
    ablation = EAD + "tune = true\n[algorithms.child]\ntuned_from = 'ead'\nschedule = "
    assert spaces(plan(ablation + "'fixed'")) == [adaptive, fixed]
    assert spaces(plan(ablation + "'decaying'")) == [adaptive]
    points = study(plan(EAD + "tune.'*' = true\ntune.schedule = ['adaptive', 'fixed']"))["points"]
    assert len({p["settings"]["beta"] for p in points if p["settings"]["schedule"] == "fixed"}) > 20


def test_a_tuned_ablation_is_no_worse_than_the_untuned_one(tmp_path):
    text = "rounds = 1500\nseeds = 3\n[datasets.digits]\n[algorithms.ead]\nschedule = 'fixed'\n"
    text += "[algorithms.tuned]\nuse = 'ead'\nschedule = 'fixed'\ntune = true"
    untuned, tuned = run(text, tmp_path).summary().regret
    assert tuned < 1.05 * untuned


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_size_of_a_search_counts_distinct_trials(tmp_path, sampler):
    text = EAD + "schedule = 'fixed'\ntune.beta = [0.1, 1.0]\ntune.zeta = [0.1, 0.2, 0.3]\n"
    results = run(f"{text}[tuning]\nsampler = '{sampler}'", tmp_path)
    [row] = results.winners().itertuples()
    assert (row.points, row.trials, row.skipped, results.tuning.trial_id.nunique()) == (2, 6, 0, 6)
    assert len(results.study().trials) == 2


def test_when_forced_pulls_outlast_a_search_nothing_wins_and_the_defaults_run(tmp_path):
    text = EAD + "warmup_pulls = 5\n[algorithms.tuned]\nuse = 'ead'\nwarmup_pulls = 5\n"
    results = run(text + "tune.zeta = [0.01, 1.0]\n[tuning]\nrounds = 20", tmp_path)
    assert list(results.winners().state) == ["tied"] and not results.tuning.winner.any()
    assert "none: all tied, so it ran zeta=0.1" in results.table() and "paste" not in results.table(
        winners=True
    )
    assert results.summary().regret.nunique() == 1


def test_a_rung_on_which_all_tie_drops_nobody():
    planned = plan(RANGES.replace("rounds = 20", "rungs = [10, 30, 90]"))
    drive(planned, lambda trial: 1.0 if trial.setup.rounds == 10 else -trial.setup.settings.alpha)
    rounds = [point["rounds"] for point in study(planned)["points"]]
    assert [rounds.count(rung) for rung in (10, 30, 90)] == [15, 15, 5]
    assert variants(planned)[0]["settings"]["alpha"] == 2


def test_a_tpe_search_keeps_its_points_under_another_optuna(tmp_path, monkeypatch, capsys):
    def points(out, **options):
        return [trial.params for trial in run(TPE, tmp_path / out, **options).study().trials]

    first, longer = points("a"), points("b", set="tuning.trials=30")
    assert longer[:20] == first
    run(LINUCB, tmp_path / "a")  # the folder goes on to another sweep
    assert points("c", reuse=tmp_path / "a", set="tuning.trials=30") == longer

    sampler = optuna.samplers.TPESampler
    monkeypatch.setattr(optuna.samplers, "TPESampler", lambda seed=0, **more: sampler(seed=seed // 2, **more))
    capsys.readouterr()
    assert points("a") == first and "Computed 0 trials" in capsys.readouterr().err
    assert points("a", set="tuning.trials=30")[:20] == first != points("fresh")
    assert points("a", set="tuning.sampler_seed=1")[:8] != first[:8]


def test_a_stored_search_that_spent_points_on_repeats_is_not_taken_further():
    sweep = tomllib.loads(TPE)
    earlier = plan_sweep(sweep, set=["tuning.trials=12"])
    drive(earlier)
    manifest = earlier.manifest()
    points = manifest["studies"][0]["points"]
    distinct = list(points)
    points[9:9] = points[:8]
    again = plan_sweep(sweep, history=lambda: [manifest])
    drive(again)
    assert study(again)["points"] == distinct
