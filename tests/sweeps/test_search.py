"""Spaces, samplers, halving and `tuned_from`, against objectives whose answer is known."""

import itertools
import math

import numpy as np
import pytest

from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.registry import NAMES, resolve
from banditsweep.errors import InputError
from tests.sweeps.support import WHEEL, bowl, drive, ids, plan, study, variants, winner

LINUCB = WHEEL + "[algorithms.linucb]\n"
ONE_RUNG = "\n[tuning]\nrounds = 20\n"
RANGES = LINUCB + "tune.alpha = { low = 0, high = 2, points = 5 }\n"
RANGES += "tune.ridge = { low = 0.1, high = 10, log = true, points = 3 }" + ONE_RUNG
SAMPLERS = ["grid", "tpe", "qmc", "random"]


def sampled(sampler, trials=20, text=RANGES, *changes):
    size = [] if sampler == "grid" else [f"tuning.trials={trials}"]
    return plan(text, set=[f"tuning.sampler={sampler}", *size, *changes])


def tried(planned, name):
    return [point["settings"][name] for point in study(planned)["points"]]


@pytest.mark.parametrize(
    ("name", "space", "expected"),
    [
        ("zeta", "{ low = 1e-3, high = 1, log = true, points = 7 }", np.geomspace(1e-3, 1, 7)),
        ("zeta", "{ low = 0, high = 1, points = 4 }", np.linspace(0, 1, 4)),
        ("zeta", "{ low = 0.1, high = 0.7, step = 0.2 }", [0.1, 0.3, 0.5, 0.7]),
        ("zeta", "{ low = 0.1, high = 0.8, step = 0.2 }", [0.1, 0.3, 0.5, 0.7]),
        ("zeta", "{ low = 1e-3, high = 1, log = true, step = 10 }", [0.001, 0.01, 0.1, 1]),
        ("width", "{ low = 16, high = 128, log = true, step = 2 }", [16, 32, 64, 128]),
        ("width", "{ low = 1, high = 3, points = 9 }", [1, 2, 3]),
        ("depth", "{ low = 2, high = 4 }", [2, 3, 4]),
        ("steps", "[4, 2, 1]", [1, 2, 4]),
    ],
)
def test_the_values_of_a_space(name, space, expected):
    found = tried(plan(WHEEL + f"[algorithms.ead]\ntune.{name} = {space}" + ONE_RUNG), name)
    assert found == pytest.approx(list(expected), rel=1e-11)


def test_a_grid_runs_each_valid_point_once_and_counts_the_rest():
    levels = [0.01, 0.1, 0.3, 1.0]
    planned = plan(WHEEL + f"[algorithms.ead]\ntune.alpha = {levels}\ntune.beta = {levels}" + ONE_RUNG)
    trials = [trial for trial in drive(planned) if not planned.is_reported(trial.id)]
    ran = [(trial.setup.settings.alpha, trial.setup.settings.beta, trial.seed) for trial in trials]
    seeds = [1_000_000, 1_000_001, 1_000_002]
    assert ran == [(a, b, seed) for a, b, seed in itertools.product(levels, levels, seeds) if a <= b]
    assert study(planned)["skipped"] == 6
    assert not study(planned)["on_reported_seeds"]


def test_the_winner_has_the_least_mean_and_goes_on_to_the_reported_seeds():
    regrets = {1.0: [0, 0, 30], 2.0: [9, 9, 9], 3.0: [8, 8, 12]}  # the least, and the least median, mislead
    planned = plan(LINUCB + "tune.alpha = [1, 2, 3]" + ONE_RUNG)
    trials = drive(planned, lambda trial: regrets[trial.setup.settings.alpha][trial.seed % 3])
    reported = [(t.setup.settings.alpha, t.seed, t.setup.rounds) for t in trials if planned.is_reported(t.id)]
    assert reported == [(2, 0, 100), (2, 1, 100)]
    assert [point["value"] for point in study(planned)["points"]] == pytest.approx([10, 9, 28 / 3])
    assert study(planned)["edges"] == []


@pytest.mark.parametrize("failure", ["diverged", math.nan, -math.inf])
def test_a_point_that_fails_on_one_seed_never_wins(failure):
    planned = plan(LINUCB + "tune.alpha = [0.3, 2]" + ONE_RUNG)
    drive(planned, lambda t: failure if (t.setup.settings.alpha, t.seed) == (0.3, 1_000_001) else bowl(t))
    assert winner(planned) == {"alpha": 2}


@pytest.mark.parametrize(("order", "shuffle"), [("[1, 2, 3]", 1), ("[3, 1, 2]", 2), ("[2, 3, 1]", None)])
def test_ties_go_to_the_smallest_values(order, shuffle):
    planned = plan(LINUCB + f"tune.alpha = {order}" + ONE_RUNG)
    drive(planned, lambda trial: 5.0 + (trial.setup.settings.alpha == 3), shuffle)
    assert winner(planned) == {"alpha": 1}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_if_every_point_fails_its_trials_carry_the_reason_and_the_rest_go_on(sampler):
    text = (
        RANGES
        + "[algorithms.child]\ntuned_from = 'linucb'\ntune.intercept = [true, false]\n[algorithms.random]"
    )
    planned = sampled(sampler, 10, text)
    drive(planned, lambda trial: "boom" if trial.setup.algorithm.use == "linucb" else 1.0)
    linucb, child, uniform = variants(planned)
    assert "boom" in linucb["error"]
    assert "boom" in child["error"]
    assert (linucb["trial_ids"], len(uniform["trial_ids"])) == ([], 2)
    assert not any(each["open"] for each in planned.manifest()["studies"])
    assert planned.forecast() == []


def test_a_winner_does_not_wait_for_other_studies():
    planned = plan(RANGES + "[datasets.synthetic]")
    for trial in planned.take():
        if trial.setup.label.endswith("wheel"):
            planned.tell(trial.id, bowl(trial), None)
    assert [(trial.setup.label, trial.seed) for trial in planned.take()] == [
        ("linucb on wheel", seed) for seed in (0, 1)
    ]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_order_of_results_more_seeds_and_more_data_sets_change_no_search(sampler):
    def outcome(shuffle, *changes):
        planned = sampled(sampler, 20, RANGES, "tuning.rungs=[5, 20]", *changes)
        drive(planned, shuffle=shuffle)
        return next(each for each in planned.manifest()["studies"] if each["dataset"] == "wheel")

    assert outcome(None) == outcome(1) == outcome(2, "seeds=7", "datasets={ synthetic = {}, wheel = {} }")


@pytest.mark.parametrize("sampler", SAMPLERS[1:])
def test_raising_trials_keeps_the_earlier_points(sampler):
    few, many = sampled(sampler, 11), sampled(sampler, 27)
    drive(few), drive(many)
    assert len(set(tried(many, "alpha"))) == 27
    assert study(many)["points"][:11] == study(few)["points"]
    assert all(0.1 <= ridge <= 10 for ridge in tried(many, "ridge"))
    other = sampled(sampler, 11, RANGES, "tuning.sampler_seed=1")
    assert set(tried(other, "alpha")).isdisjoint(tried(few, "alpha"))


def test_widening_a_grid_keeps_the_earlier_points():
    def grid(space):
        return ids(LINUCB + f"tune.alpha = {{ {space} }}" + ONE_RUNG)

    assert grid("low = 3e-3, high = 3, log = true, points = 7") < grid(
        "low = 3e-5, high = 30, log = true, points = 25"
    )
    assert grid("low = 0.3, high = 0.9, step = 0.1") < grid("low = 0, high = 2, points = 21")


@pytest.mark.parametrize("sampler", SAMPLERS[1:])
def test_a_sampler_uses_up_a_small_space_without_repeats(sampler):
    text = (
        WHEEL + "[algorithms.ead]\ntune.alpha = [0.1, 0.5]\ntune.beta = [0.2, 1.0]\n"
        "tune.redraw = [true, false]"
    )
    planned = sampled(sampler, 50, text + "\ntune.depth = { low = 2, high = 3 }" + ONE_RUNG)
    drive(planned)
    assert (
        len({str(point["settings"]) for point in study(planned)["points"]})
        == len(tried(planned, "beta"))
        == 12
    )
    assert study(planned)["skipped"] == 4


def test_qmc_fills_a_range_evenly_and_tpe_closes_in():
    assert sorted(int(alpha * 8) for alpha in tried(sampled("qmc", 16), "alpha")) == list(range(16))
    late = {}
    for sampler in ("tpe", "random"):
        drive(planned := sampled(sampler, 64))
        late[sampler] = np.median([point["value"] - 2 for point in study(planned)["points"][32:]])
    assert late["tpe"] < late["random"] / 3


def test_halving_finds_the_point_that_is_best_in_the_long_run():
    def objective(trial):  # exploring costs at once and pays later: the best alpha is log2(rounds) - 1
        return abs(trial.setup.settings.alpha - math.log2(trial.setup.rounds) + 1)

    planned = plan(LINUCB + "tune.alpha = { low = 0, high = 15, step = 1 }\n[tuning]\nrungs = [16, 32, 64]")
    expected = sum(count for _, count in planned.forecast()) + 16 * 3
    assert len(drive(planned, objective)) == expected
    by_rung = itertools.groupby(study(planned)["points"], lambda point: point["rounds"])
    fields = {rounds: [point["settings"]["alpha"] for point in points] for rounds, points in by_rung}
    assert fields == {16: list(range(16)), 32: list(range(8)), 64: [2, 3, 4, 5]}
    assert winner(planned) == {"alpha": 5}


def test_when_all_survivors_fail_the_next_best_get_their_turn():
    planned = plan(LINUCB + "tune.alpha = [1, 2, 3, 4, 5]\n[tuning]\nrungs = [10, 40]\nkeep = 0.4")
    drive(planned, lambda t: "diverged" if t.setup.rounds > 10 and t.setup.settings.alpha < 3 else bowl(t))
    assert tried(planned, "alpha")[5:] == [1, 2, 3, 4]
    assert winner(planned) == {"alpha": 3}


def test_an_edge_is_noticed_unless_it_is_the_settings_own_limit():
    planned = plan(RANGES)
    drive(planned, lambda trial: trial.setup.settings.alpha - trial.setup.settings.ridge)
    assert winner(planned) == {"alpha": 0, "ridge": 10}
    assert study(planned)["edges"] == ["ridge"]


@pytest.mark.parametrize(("seeds", "used"), [("'reported'", [0, 1]), ("[1, 9]", [1, 9])])
def test_tuning_on_reported_seeds_is_marked(seeds, used):
    found = study(plan(RANGES + f"seeds = {seeds}"))
    assert (found["seeds"], found["on_reported_seeds"]) == (used, True)


def own_search(name):
    return resolve(name).settings.default_search().keys() - ModelSettings.model_fields.keys()


@pytest.mark.parametrize("name", [name for name in NAMES if own_search(name)])
def test_default_searches_are_of_like_size(name):
    planned = plan(WHEEL + f"[algorithms.{name}]\ntune = true" + ONE_RUNG)
    assert study(planned)["space"].keys() == own_search(name)
    assert 20 <= len(study(planned)["points"]) <= 30


def test_the_models_search_joins_each_neural_algorithms():
    planned = plan(
        WHEEL + "[model]\ntune.width = [8, 16]\n[algorithms.linucb]\n[algorithms.greedy]\n"
        "[algorithms.ead]\ntune = true\nbeta = 1.0\n"
        "[algorithms.eap]\nwidth = 4\n[algorithms.npr]\ntune = false"
    )
    spaces = {each["algorithm"]: set(each["space"]) for each in planned.manifest()["studies"]}
    assert spaces == {"greedy": {"width"}, "ead": {"width", "alpha", "zeta"}}


def test_a_sampler_goes_between_the_values_of_a_default_grid():
    assert (
        len(tried(sampled("random", 100, WHEEL + "[algorithms.ead]\ntune = true" + ONE_RUNG), "zeta")) == 100
    )


PARENT = """
rounds = 100
seeds = 1
[datasets.synthetic]
arms = [2, 3]
[algorithms.ead]
width = 8
tune.beta = [0.2, 0.3, 0.4]
tune.zeta = [1.0, 2.0]
alpha = { times = 0.01, of = "beta" }
[tuning]
rounds = 20
"""


def by_arms(trial):
    """The best beta is a tenth of the arms, and the best zeta is 2."""
    settings = trial.setup.settings
    return abs(settings.beta - trial.setup.problem.shape.arms / 10) - settings.zeta - settings.width


def final(planned, **labels):
    drive(planned, by_arms)
    names = ("alpha", "beta", "zeta", "width")
    return [tuple(variant["settings"][name] for name in names) for variant in variants(planned, **labels)]


def test_an_ablation_takes_settings_and_winners_and_then_its_own():
    planned = plan(
        PARENT + "[algorithms.fixed]\ntuned_from = 'ead'\nschedule = 'fixed'\n"
        "[algorithms.loud]\ntuned_from = 'fixed'\nbeta = 1.0\n"
        "[algorithms.wide]\ntuned_from = 'ead'\ntune.width = [4, 16]"
    )
    assert final(planned, algorithm="fixed") == [(0.002, 0.2, 2, 8), (0.003, 0.3, 2, 8)]
    assert final(planned, algorithm="loud") == [(0.01, 1, 2, 8)] * 2
    assert final(planned, algorithm="wide") == [(0.002, 0.2, 2, 16), (0.003, 0.3, 2, 16)]
    assert variants(planned, algorithm="loud")[0]["settings"]["schedule"] == "fixed"
    assert [each["algorithm"] for each in planned.manifest()["studies"]] == ["ead", "ead", "wide", "wide"]


def test_experiments_reuse_winners_share_equal_studies_and_do_not_tune_what_they_give():
    planned = plan(
        PARENT + "[experiments.main]\n[experiments.again]\nseeds = 3\n"
        "[experiments.reuse]\ntuned_from = 'main'\nsolo = true\ndataset = { arms = 3, features = 5 }\n"
        "algorithm.zeta = [5.0, 6.0]\n[experiments.given]\ndataset.arms = 4\nalgorithm.zeta = 7.0"
    )
    assert final(planned, experiment="reuse") == [(0.003, 0.3, 5, 8), (0.003, 0.3, 6, 8)]
    assert final(planned, experiment="given") == [(0.004, 0.4, 7, 8)]
    found = [(each["experiment"], list(each["space"])) for each in planned.manifest()["studies"]]
    assert found == [("main", ["beta", "zeta"])] * 2 + [("given", ["beta"])]


def test_an_ablation_may_run_where_its_parent_is_not_reported():
    planned = plan(
        PARENT + "[algorithms.fixed]\ntuned_from = 'ead'\n[experiments.main]\nalgorithms = ['ead']\n"
        "[experiments.b]\nalgorithms = ['fixed']\ntuned_from = 'main'\ndataset.features = 5"
    )
    assert final(planned, experiment="b") == final(planned, experiment="main")
    assert len(planned.manifest()["studies"]) == 2


@pytest.mark.parametrize(
    ("more", "said"),
    [
        (
            "[experiments.a]\n[experiments.b]\ntuned_from = 'a'\ndataset.arms = 4",
            r"ambiguous.*arms = \[2, 3\]",
        ),
        ("[experiments.a]\nalgorithm.beta = [1, 2]\n[experiments.b]\ntuned_from = 'a'", "ambiguous.*beta"),
        (
            "[datasets.wheel]\n[experiments.a]\ndatasets = ['wheel']\n[experiments.b]\ntuned_from = 'a'",
            "does not run ead on synthetic",
        ),
    ],
)
def test_tuned_from_must_find_one_winner(more, said):
    with pytest.raises(InputError, match=said):
        plan(PARENT + more)


def test_a_winner_that_breaks_a_rule_in_an_ablation_fails_only_that():
    planned = plan(PARENT + "[algorithms.b]\ntuned_from = 'ead'\nalpha = 0.25")
    drive(planned, by_arms)
    assert [bool(variant["error"]) for variant in variants(planned)] == [False, False, True, False]


def test_an_heir_of_another_algorithm_searches_what_the_winner_lacks():
    planned = plan(
        WHEEL + "[model]\ntune.width = [4, 8]\n[algorithms.linucb]\ntune.ridge = [2.0, 3.0]\n"
        "[algorithms.heir]\ntuned_from = 'linucb'\nuse = 'neural_ucb'"
    )
    drive(planned, lambda trial: -trial.setup.settings.ridge - getattr(trial.setup.settings, "width", 0))
    (heir,) = variants(planned, algorithm="heir")
    assert (heir["settings"]["ridge"], heir["settings"]["width"]) == (3, 8)


def test_overrides_that_winners_leave_behind_are_named():
    text = (
        WHEEL + "[algorithms.ead]\ntune.zeta = [0.1, 1.0]\n[experiments.a]\nalgorithm.width = 8\n"
        "algorithm.tune.beta = [0.1, 1.0]\ndataset.delta = 0.5\n[experiments.b]\ntuned_from = 'a'\n"
    )
    assert plan(text + "dataset.delta = 0.7\nalgorithm.width = 8").notes == []
    delta, width = plan(text).notes
    assert "under experiments.a.dataset.delta, but runs without" in delta
    assert "under experiments.a.algorithm.width, but runs without" in width


@pytest.mark.parametrize("tuning", ["", "[tuning]\nrungs = [10, 50]"])
def test_a_setting_that_changes_nothing_is_not_at_an_edge(tuning):
    planned = plan(WHEEL + "[algorithms.linucb]\ntune.alpha = [1, 2, 3]\ntune.ridge = [1, 2, 3]\n" + tuning)
    drive(planned, lambda trial: trial.setup.settings.ridge)
    assert study(planned)["edges"] == ["ridge"]


def test_whole_steps_stay_integers_for_a_setting_without_a_type(tmp_path):
    (tmp_path / "p.py").write_text(
        "class P:\n    def __init__(self, arms, features, rng, size=8, scale=1): [0] * size\n"
        "    def select(self, contexts): ...\n    def update(self, *played): ...\n"
    )
    planned = plan(
        WHEEL + f"[algorithms.p]\nuse = '{tmp_path / 'p.py'}:P'\n"
        "tune.size = { low = 4, high = 16, log = true, step = 2 }\n"
        "tune.scale = { low = 0, high = 1, points = 3 }"
    )
    tried = {(trial.setup.settings.size, trial.setup.settings.scale) for trial in planned.take()}
    assert tried == set(itertools.product([4, 8, 16], [0, 0.5, 1]))
