"""Axes, ties, `on`, experiments, `--set`, `--only` and `--smoke`."""

import copy
import tomllib

import numpy as np
import pandas as pd
import pytest

from banditsweep.sweeps.plan.planning import plan_sweep
from tests.sweeps.support import WHEEL, drive, ids, plan, variants

TWO = """
rounds = 100
seeds = 2
[datasets.wheel]
[datasets.lin]
use = "synthetic"
[algorithms.linucb]
[algorithms.ead]
[algorithms.eap]
"""


def values(planned, name, **labels):
    return [variant["settings"][name] for variant in variants(planned, **labels)]


def test_axes_of_data_and_algorithm_are_crossed():
    planned = plan(
        "seeds = [7, 3]\n[datasets.synthetic]\narms = [2, 3]\n"
        "[algorithms.linucb]\nalpha = [1, 2]\nridge = [3, 4]"
    )
    found = [
        (t.setup.problem.shape.arms, t.setup.settings.alpha, t.setup.settings.ridge, t.seed)
        for t in planned.take()
    ]
    assert found == [(k, a, r, s) for k in (2, 3) for a in (1, 2) for r in (3, 4) for s in (7, 3)]
    assert variants(planned)[0]["dataset_axes"] == ["arms"]
    assert variants(planned)[0]["axes"] == ["alpha", "ridge"]
    assert planned.take() == []


def test_a_setting_that_is_a_list_needs_a_list_of_lists_to_be_an_axis():
    flat = plan("[datasets.gaussian]\nmeans = [0.0, 1.0, 2.0]\n[algorithms.random]")
    nested = plan("[datasets.gaussian]\nmeans = [[0.0, 1.0], [0.0, 1.0, 2.0]]\n[algorithms.random]")
    assert [variant["arms"] for variant in variants(flat)] == [3]
    assert [variant["arms"] for variant in variants(nested)] == [2, 3]


def test_a_range_is_an_axis_and_ties_follow_it_in_a_chain():
    planned = plan(
        WHEEL
        + "[algorithms.ead]\nalpha = { times = 0.1, of = 'zeta' }\nzeta = { times = 0.1, of = 'beta' }\n"
        "beta = { low = 0.01, high = 1.0, log = true, points = 3 }\n"
        "batch_size = { times = 0.5, of = 'width' }\nwidth = 30"
    )
    assert values(planned, "alpha") == [0.0001, 0.001, 0.01]
    assert values(planned, "batch_size") == [15] * 3
    assert set(variants(planned)[0]["axes"]) == {"alpha", "beta", "zeta"}


def test_later_layers_override_earlier_ones():
    planned = plan(
        TWO + "width = 12\non.lin.width = 14\n"
        "[model]\nwidth = 8\non.lin.width = 10\non.'*'.width = 6\n"
        "[experiments.main]\n[experiments.wide]\nalgorithm.width = 16\nalgorithm.on.wheel.width = 18"
    )
    assert values(planned, "width", experiment="main", algorithm="ead") == [6, 10]
    assert values(planned, "width", experiment="main", algorithm="eap") == [12, 14]
    assert values(planned, "width", experiment="wide", algorithm="eap") == [18, 16]
    assert "width" not in variants(planned, algorithm="linucb")[0]["settings"]


def test_experiments_choose_by_pattern_and_share_their_trials():
    planned = plan(
        TWO + "[experiments.main]\n[experiments.some]\ndatasets = ['!lin']\nalgorithms = ['ea*', '!eap']"
    )
    (some,) = variants(planned, experiment="some")
    assert (some["dataset"], some["algorithm"]) == ("wheel", "ead")
    assert some["trial_ids"] == variants(planned, dataset="wheel", algorithm="ead")[0]["trial_ids"]
    assert len(planned.take()) == 2 * 3 * 2


def test_rounds_come_from_the_experiment_then_the_data_set_and_stop_at_the_last_row():
    planned = plan(
        "rounds = 1000\n[datasets.breast_cancer]\n[datasets.whole]\nuse = 'breast_cancer'\nrounds = 'all'\n"
        "[datasets.wheel]\nrounds = 70\n[algorithms.random]\n"
        "[experiments.main]\n[experiments.short]\nrounds = 30"
    )
    assert [variant["rounds"] for variant in variants(planned)] == [569, 569, 70, 30, 30, 30]
    assert sum("round 569 of 1,000" in note for note in planned.notes) == 1


def test_an_algorithm_records_only_what_it_offers():
    planned = plan("record = { parameters = 10 }\n" + WHEEL + "[algorithms.random]\n[algorithms.ead]")
    assert [variant["record"] for variant in variants(planned)] == [{}, {"parameters": 10}]
    assert ids(WHEEL + "[algorithms.random]") < {trial.id for trial in planned.take()}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (WHEEL + "[algorithms.linucb]\n[model]\nwidth = 8", "model.width"),
        (WHEEL + "[algorithms.random]\ntune = true", "algorithms.random.tune"),
        (WHEEL + "[algorithms.linucb]\n[tuning]\nrounds = 5", "[tuning] has no effect"),
        (WHEEL + "[algorithms.linucb]\ntune = true\n[tuning]\ntrials = 5", "tuning.trials"),
        (WHEEL + "rounds = 5\n[algorithms.linucb]", ": rounds."),
        (TWO + "[experiments.a]\nseeds = 1", ": seeds."),
        (TWO + "[experiments.a]\nalgorithms = ['ea?']", "algorithms.linucb is in no experiment"),
        (TWO + "[experiments.a]\ndataset.arms = 3", "not to wheel"),
        (TWO + "[experiments.a]\n[experiments.b]\ntuned_from = 'a'", "experiments.b.tuned_from"),
    ],
)
def test_what_has_no_effect_is_said(text, said):
    assert any(said in note for note in plan(text).notes)


def test_a_plain_sweep_has_nothing_to_be_said():
    assert plan(TWO + "[model]\nwidth = 8").notes == []


def test_set_takes_toml_values_bare_words_and_mappings():
    edited = ids(WHEEL + "encoding = 'shared'\n[algorithms.'v1.0']\nuse = 'linucb'\nalpha = [1, 2]")
    text = WHEEL + "[algorithms.'v1.0']\nuse = 'linucb'"
    assert ids(text, set=["datasets.wheel.encoding=shared", 'algorithms."v1.0".alpha=[1, 2]']) == edited
    assert ids(text, set={"datasets.wheel.encoding": "shared", 'algorithms."v1.0".alpha': (1, 2)}) == edited


def test_set_turns_a_tuned_setting_into_a_given_one_and_back():
    fixed = plan(WHEEL + "[algorithms.linucb]\ntune.alpha = [1, 2]", set=["algorithms.linucb.alpha=3"])
    assert values(fixed, "alpha") == [3]
    text = WHEEL + "[algorithms.linucb]\ntune = true\nalpha = 3"
    space = plan(text, set=["algorithms.linucb.tune.alpha=[1, 2]"]).manifest()["studies"][0]["space"]
    assert space["alpha"] == [1, 2]
    assert "ridge" in space


def test_the_manifest_holds_a_source_that_plans_the_same_trials():
    planned = plan(TWO, set=["model.width=8", "seeds=[4]"])
    assert ids(planned.manifest()["source"]) == {trial.id for trial in planned.take()}


def test_a_dict_may_hold_arrays_and_a_frame_and_is_left_alone():
    frame = pd.DataFrame({"x": np.linspace(0, 1, 40), "y": ["a", "b"] * 20})
    sweep = {
        "seeds": range(2),
        "rounds": np.int64(20),
        "datasets": {"table": {"path": frame, "correct_arm": "y"}},
        "algorithms": {"linucb": {"alpha": np.array([0.5, 1.0])}},
    }
    before = copy.copy(sweep["algorithms"]["linucb"])
    planned = plan_sweep(sweep, set=["algorithms.linucb.ridge=2"])
    assert len(planned.take()) == 4
    assert sweep["algorithms"]["linucb"].keys() == before.keys()
    assert tomllib.loads(planned.manifest()["source"])["datasets"]["table"]["path"] == "<DataFrame>"


@pytest.mark.parametrize(
    ("only", "count"),
    [(["wheel"], 3), (["wheel", "ead"], 1), (["ead", "eap"], 4), (["ea*", "!lin"], 2), (["main"], 6)],
)
def test_only_narrows_the_work_and_keeps_the_tables(only, count):
    planned = plan(TWO, only=only)
    assert len(drive(planned, lambda trial: 1.0)) == 2 * count
    assert len(variants(planned)) == 6


def test_only_runs_the_search_that_an_ablation_needs_but_not_its_parent():
    text = (
        WHEEL + "[algorithms.linucb]\ntune.alpha = [0.3, 1]\n[algorithms.b]\ntuned_from = 'linucb'\nridge = 5"
    )
    planned = plan(text, only=["b"])
    reported = [trial for trial in drive(planned) if planned.is_reported(trial.id)]
    assert [trial.setup.settings.ridge for trial in reported] == [5, 5]


def test_a_winner_is_computed_though_a_part_outside_only_named_it_first():
    text = WHEEL + "[algorithms.linucb]\ntune.alpha = [0.3, 1]\n[algorithms.b]\nuse = 'linucb'\nalpha = 0.3"
    planned = plan(text, only=["linucb"])
    computed = {trial.id for trial in drive(planned)}
    assert computed >= set(variants(planned, algorithm="linucb")[0]["trial_ids"]) != set()


def test_smoke_keeps_every_part_and_makes_each_tiny():
    text = (
        "rounds = 100000\nseeds = 20\nrecord = { parameters = 500 }\n"
        "[datasets.breast_cancer]\nrounds = 'all'\n"
        "[datasets.wheel]\n[algorithms.ead]\ntune = true\n[algorithms.linucb]\nalpha = [1, 2, 3, 4]\n"
        "[experiments.a]\n[experiments.b]\nrounds = 9000\nseeds = [5, 6, 7]\n"
        "tuning = { sampler = 'qmc', trials = 500, rungs = [1000, 2000, 4000], seeds = 9 }"
    )
    planned = plan(text, smoke=True)
    trials = drive(planned)
    assert max(trial.setup.rounds for trial in trials) == 50
    assert len(trials) < 80
    assert [len(variant["trial_ids"]) for variant in variants(planned)] == [2] * 20
    assert all(variant["record"] for variant in variants(planned, algorithm="ead"))


def test_a_dry_run_gives_settings_counts_and_the_size_of_a_search():
    text = TWO + "tune.alpha = [0.01, 0.5]\ntune.beta = [0.1, 1.0]\nwidth = 12\n[tuning]\nrounds = 30"
    planned = plan(text)
    done = set(variants(planned, algorithm="linucb")[0]["trial_ids"])
    said = " ".join(planned.describe(done).split())
    assert "linucb: 2 trials, 2 done" in said
    assert "width = 12" in said
    assert "3 points for 30 rounds (1 more skipped" in said
    assert "30 trials: 2 done, 28 to run" in said
    assert len(drive(planned)) == 30
