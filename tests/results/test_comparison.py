import numpy as np
import pytest
from scipy import stats

from banditsweep.errors import InputError
from tests.results.sweeps import Sweep


@pytest.mark.parametrize("at", [None, 1, 137, 300])
def test_summary_matches_scipy(handmade, at):
    sweep, results = handmade
    summary = results.summary(at=at)
    assert len(summary) == len(sweep.manifest["variants"])
    for row, variant in zip(summary.itertuples(), sweep.manifest["variants"], strict=True):
        regrets = [*sweep.regrets(variant, at).values()]
        half = stats.t.ppf(0.975, len(regrets) - 1) * stats.sem(regrets)
        assert (row.algorithm, row.seeds, row.round) == (variant["algorithm"], len(regrets), at or 300)
        assert (row.regret, row.low, row.high) == pytest.approx(np.mean(regrets) + np.array([0, -half, half]))
    assert results.regrets(at=at).regret.sum() == pytest.approx((summary.regret * summary.seeds).sum())


def test_differences_pair_the_seeds_that_both_finished(handmade):
    sweep, results = handmade
    variants = {v["algorithm"]: v for v in sweep.manifest["variants"][:8]}
    table = results.differences("=1+1", at=200, dataset="toy")
    base = sweep.regrets(variants.pop("=1+1"), 200)
    assert list(table.algorithm) == list(variants)
    for row in table.itertuples():
        own = sweep.regrets(variants[row.algorithm], 200)
        both = sorted(own.keys() & base.keys())
        test = stats.ttest_rel([own[seed] for seed in both], [base[seed] for seed in both])
        assert row.pairs == (3 if row.algorithm == "a_b%" else 4)
        assert (row.p, row.low, row.high) == pytest.approx((test.pvalue, *test.confidence_interval()))
    assert table.p_holm.min() == pytest.approx(7 * table.p.min())
    assert set(table.verdict) == {"unclear"}  # the baseline failed on a seed
    assert results.differences("a_b%", dataset="toy").set_index("algorithm").verdict["random"] == "worse"
    assert list(results.differences("random", dataset="toy", algorithm="ead").verdict) == ["better"]


def test_a_variant_that_lacks_seeds_is_never_best(tmp_path):
    sweep = Sweep(tmp_path)
    for dataset in ("one", "two"):
        sweep.add("lucky", 0.01, failed=[1], dataset=dataset)
        sweep.add("late", 0.02, missing=[4], dataset=dataset)
        sweep.add("steady", 0.3, dataset=dataset)
        sweep.add("poor", 0.7, dataset=dataset)
    results = sweep.save()
    summary = results.summary()
    assert set(summary.algorithm[summary.best]) == {"steady"}
    assert not summary.tied.any()
    across = results.across().set_index("algorithm")
    assert list(across.index[:2]) == ["steady", "poor"]
    assert list(across.mean_rank.fillna(0)) == [1, 2, 0, 0] and not across.wins.any()
    assert not results.summary(algorithm=["lucky", "late"]).best.any()


def test_a_win_is_a_lead_that_is_shown(tmp_path):
    sweep = Sweep(tmp_path)
    for dataset, miss in (("close", 0.305), ("clear", 0.7)):
        sweep.add("a", 0.3, dataset=dataset)
        sweep.add("b", miss, dataset=dataset)
    results = sweep.save()
    assert results.summary().best.sum() == 2
    assert results.across().set_index("algorithm").wins.to_dict() == {"a": 1, "b": 0}


def test_across_problems(tmp_path):
    sweep = Sweep(tmp_path)
    misses = {"random": (0.8, 0.4, 0.6), "a": (0.1, 0.3, 0.1), "b": (0.3, 0.1, 0.3)}
    regrets = np.array(
        [
            [
                [*sweep.regrets(sweep.add(name, m, dataset=f"d{i}", seeds=[0, 1, 2, 3])).values()]
                for i, m in enumerate(own)
            ]
            for name, own in misses.items()
        ]
    )
    sweep.add("partial", 0.9, dataset="d0", seeds=[0, 1, 2, 3])
    results = sweep.save()
    table = results.across().set_index("algorithm")
    assert list(table.index) == ["a", "b", "random"]
    table = table.loc[list(misses)]
    shares = regrets / regrets[0].mean(1, keepdims=True)
    np.testing.assert_allclose(table.mean_rank, stats.rankdata(regrets.mean(2), axis=0).mean(1))
    np.testing.assert_allclose(table.relative_regret, shares.mean((1, 2)))
    np.testing.assert_allclose(table.iqm, stats.trim_mean(shares.reshape(3, -1), 0.25, axis=1))
    assert ((table.iqm_low < table.iqm) & (table.iqm < table.iqm_high)).all()
    assert list(table.wins) == [0, 2, 1]
    assert results.across(algorithm="a").iqm[0] == table.iqm["a"]
    assert "Not ranked, for want of a result on every problem: partial." in results.table(across=True)


def test_variants_are_named_by_what_differs(handmade, tmp_path):
    _, results = handmade
    assert results.summary(experiment="noise").variant[1] == "ead (beta=0.01, width=16)"  # not the tied alpha
    assert results.summary(experiment="timing").problem[3] == "toy (arms=8)"
    assert set(results.summary(experiment="main", algorithm="ead").variant) == {"ead"}  # nor what was tuned
    sweep = Sweep(tmp_path)
    for value in (0.1, 0.1 + 1e-12, 1, "1", True):
        sweep.add("mine", settings={"x": value}, axes=["x"])
    assert sweep.save().summary().variant.nunique() == 5


def test_a_problem_that_ends_sooner_is_left_out(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.add("a", dataset="short", rounds=50)
    sweep.add("a", dataset="long")
    results = sweep.save()
    assert list(results.summary(at=100).dataset) == ["long"]
    assert "Left out, as they end sooner: short." in results.table(at=100)
    assert "Rounds: 50, but 300 on long." in results.table()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": 301}, "from 1 to 300, not 301"),
        ({"at": 0}, "from 1 to 300, not 0"),
        ({"at": 2.5}, "whole number"),
        ({"baseline": "linucbb"}, "Did you mean 'linucb'"),
        ({"baseline": "ead", "experiment": "noise"}, r"several variants. Name one: 'ead \(beta"),
        ({"dataset": "tyo"}, "Did you mean 'toy'"),
        ({"algorithm": "!*"}, "leaves nothing"),
        ({"format": "latx"}, "Did you mean 'latex'"),
        ({"winners": True, "experiment": "timing"}, "nothing here was tuned"),
        ({"winners": True, "at": 5}, "cannot go with"),
    ],
)
def test_bad_options_are_refused(handmade, options, message):
    with pytest.raises(InputError, match=message):
        handmade[1].table(**options)


def test_filters_take_patterns(handmade):
    assert set(handmade[1].summary(algorithm=["lin*", "!lints"]).algorithm) == {"linucb"}
