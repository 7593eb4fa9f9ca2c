"""Each figure's numbers, against SQL or against the arrays that the sweep was made from."""

import itertools

import numpy as np
import pytest
from scipy import stats

from banditsweep.errors import InputError
from banditsweep.results.figures.plots import Plots
from tests.results.sweeps import Sweep

FIGURES = [name for name in vars(Plots) if name.startswith("plot_")]


def traces(figure, role="mean"):
    """By problem and variant."""
    chosen = [trace for trace in figure.data if trace.meta and trace.meta["role"] == role]
    return {(trace.meta["problem"], trace.meta.get("variant")): trace for trace in chosen}


def words(figure):
    return " ".join(annotation.text for annotation in figure.layout.annotations).replace("<br>", " ")


def check_bands(figure, values_by_seed):
    """`values_by_seed(problem, variant, rounds)` is [seeds, rounds]."""
    low, high = traces(figure, "low"), traces(figure, "high")
    assert traces(figure)
    for key, trace in traces(figure).items():
        values = np.array(values_by_seed(*key, np.array(trace.x)), float)
        half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
        for drawn, side in ((trace, 0), (low[key], -1), (high[key], 1)):
            np.testing.assert_allclose(drawn.y, values.mean(0) + side * half, rtol=1e-5, atol=1e-5)


def by_round(results, experiment, column):
    """[seeds, rounds] for each problem and variant."""
    frame = results.sql(
        f"SELECT problem, variant, seed, round, {column} AS y FROM curves c JOIN trials USING (trial_id) "
        "WHERE experiment = ? AND y IS NOT NULL ORDER BY ALL",
        [experiment],
    )
    return {
        key: np.array([list(seed.y) for _, seed in rows.groupby("seed")])
        for key, rows in frame.groupby(["problem", "variant"])
    }


def test_regret(handmade):
    figure, curves = handmade[1].plot_regret(), by_round(handmade[1], "main", "c.regret")
    assert traces(figure).keys() == {key for key in curves if key[1] != "=1+1"}  # which failed on a seed
    assert traces(handmade[1].plot_regret(algorithm="=1+1"))
    assert all(trace.x[0] == 0 and trace.x[-1] == 300 for trace in figure.data)
    check_bands(figure, lambda *key: np.pad(curves[key[:2]].cumsum(1), ((0, 0), (1, 0)))[:, key[2]])


@pytest.mark.parametrize(("name", "column"), [("optimal", "(c.regret = 0)::INTEGER"), ("reward", "c.reward")])
def test_rates(handmade, name, column):
    curves = by_round(handmade[1], "main", column)

    def windows(problem, variant, ends):
        assert ends[-1] == 300
        return np.transpose(
            [curves[problem, variant][:, a:b].mean(1) for a, b in itertools.pairwise([0, *ends])]
        )

    check_bands(getattr(handmade[1], f"plot_{name}")(), windows)


def test_recordings(handmade):
    _, results = handmade
    sigmas, parameters = by_round(results, "noise", "sigma"), by_round(results, "noise", "parameters")
    check_bands(results.plot_diagnostic(), lambda *key: sigmas[key[:2]][:, key[2] // 100 - 1])

    def distances(problem, variant, rounds):
        assert list(rounds) == [50, 100, 150, 200, 250, 300]
        own = parameters[problem, variant]
        return np.sqrt(((own - own[:, -1].mean(0)) ** 2).sum(-1))

    check_bands(results.plot_distance(), distances)
    assert "The seeds shared one start" in words(results.plot_distance())


def test_distance_says_when_the_seeds_started_apart(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.add("same", record={"parameters": 50}, settings={"init_seed": 0})
    sweep.add("apart", record={"parameters": 50}, settings={"init_seed": None})
    sweep.add("linear", record={"parameters": 50})
    results = sweep.save()
    assert "The seeds of apart did not share a start" in words(results.plot_distance())
    assert "share one start, at zero" in words(results.plot_distance(algorithm="linear"))


def test_curves_across_a_setting(handmade):
    _, results = handmade
    curves = by_round(results, "noise", "cumulative_regret")
    figure = results.plot_setting("beta")
    check_bands(figure, lambda *key: np.pad(curves[key[:2]], ((0, 0), (1, 0)))[:, key[2]])
    for (_, variant), trace in traces(figure).items():
        assert variant == f"ead ({trace.name}, width={8 if trace.xaxis == 'x' else 16})"
    assert [trace.name for trace in results.plot_setting("arms").data if trace.showlegend] == [
        "arms=4",
        "arms=8",
        "arms=16",
    ]


def test_arms_and_times(handmade):
    _, results = handmade
    table = results.sql(
        "SELECT algorithm, arms, avg(regret) AS regret, stddev(regret) / sqrt(5) AS sem, "
        "avg(select_seconds / rounds) * 1e6 AS choosing, avg(update_seconds / rounds) * 1e6 AS updating, "
        "choosing + updating AS \"in all\" FROM trials WHERE experiment = 'timing' GROUP BY algorithm, arms"
    ).set_index(["algorithm", "arms"]).sort_index()  # fmt: skip
    lines = traces(results.plot_arms())
    assert len(lines) == 3
    for (_, algorithm), trace in lines.items():
        assert list(trace.x) == [4, 8, 16]
        np.testing.assert_allclose(trace.y, table.regret[algorithm])
        np.testing.assert_allclose(trace.error_y.array, table["sem"][algorithm] * stats.t.ppf(0.975, 4))
    lines = traces(results.plot_time_by_arms())
    assert len(lines) == 9
    for (title, algorithm), trace in lines.items():
        np.testing.assert_allclose(trace.y, table[title.removeprefix("toy: ")][algorithm])
    figure = results.plot_time(experiment="timing")
    for part, arms in itertools.product(("choosing", "updating"), (4, 8, 16)):
        bars = traces(figure, part)[f"toy (arms={arms})", None]
        np.testing.assert_allclose(
            bars.x, [table[part][figure.layout.yaxis.ticktext[y], arms] for y in bars.y]
        )


def test_times_from_other_hardware_or_an_earlier_engine_are_never_compared(tmp_path):
    sweep = Sweep(tmp_path)
    specs = [{"arms": n, "dataset_settings": {"arms": n}, "dataset_axes": ["arms"]} for n in (4, 8)]
    sweep.add("crowd", experiment="shared", solo=True)
    sweep.flush_as_format_2(stack_size=5)
    for spec in specs:
        sweep.add("old", solo=True, **spec)
    sweep.flush_as_format_2()
    for spec in specs:
        sweep.add("here", **spec)
        sweep.add("both", hardware=lambda seed: "Loom" if seed < 2 else "Abacus", **spec)
        sweep.add("there", hardware="Loom", **spec)
    results = sweep.save()
    seconds = results.trials.query("algorithm == 'both' and arms == 4").groupby("hardware").seconds.mean()
    for hardware, names in ((None, ["here", "both"]), ("Loom", ["both", "there"])):
        assert list(results.plot_time(hardware=hardware).layout.yaxis.ticktext) == names
        for figure in (
            results.plot_time_by_arms(hardware=hardware),
            results.plot_compute("seconds", hardware=hardware),
        ):
            assert {variant for _, variant in traces(figure)} == set(names)
            assert f"Timed on {hardware or 'Abacus'}. Left out: " in words(figure)
        assert traces(figure)["toy (arms=4)", "both"].x[0] == pytest.approx(seconds[hardware or "Abacus"])
    alone = results.plot_time(algorithm="old")
    assert traces(alone, "choosing") and "‡" not in words(alone)
    with pytest.raises(InputError, match="a time of its own"):
        results.plot_time(experiment="shared")
    assert "gradient steps" in results.plot_compute(experiment="shared").layout.xaxis.title.text


def test_any_trial_is_timed_and_the_python_loop_is_marked(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.add("ours", 0.3)
    sweep.add("theirs", 0.1, compiled=False)
    results = sweep.save()
    figure = results.plot_time()
    assert list(figure.layout.yaxis.ticktext) == ["ours", "theirs ‡"] and not traces(figure, "choosing")
    means = results.trials.groupby("algorithm").seconds.mean()
    np.testing.assert_allclose(traces(figure, "in all")["toy", None].x, means * 1e6 / 300)
    compute = results.plot_compute()
    assert traces(compute)["toy", "theirs"].name == "theirs ‡"
    assert traces(compute, "front")["toy", "the front"].x == pytest.approx([means["ours"]])
    assert all("Python loop" in words(each) for each in (figure, compute))
    for unmarked in (results.plot_time(algorithm="ours"), results.plot_compute("gradient_steps")):
        assert "‡" not in unmarked.to_json(engine="json").replace("\\u2021", "‡")


@pytest.mark.parametrize(("cost", "column"), [(None, "seconds"), ("gradient_steps", "gradient_steps")])
def test_compute_and_its_front(handmade, cost, column):
    _, results = handmade
    table = results.sql(
        f"WITH m AS (SELECT problem, variant, avg({column}) AS x, avg(regret) AS y, "
        "count(regret) = 5 AS whole FROM trials WHERE experiment = ? AND variant != '=1+1' GROUP BY ALL) "
        "SELECT *, whole AND NOT EXISTS (FROM m o WHERE o.whole "
        "AND o.problem = m.problem AND o.x <= m.x AND o.y <= m.y AND (o.x < m.x OR o.y < m.y)) AS front "
        "FROM m ORDER BY x",
        ["main"],
    )
    figure = results.plot_compute(cost)
    for row in table.itertuples():
        point = traces(figure)[row.problem, row.variant]
        assert (*point.x, *point.y) == pytest.approx((row.x, row.y))
    for problem, rows in table[table.front].groupby("problem"):
        np.testing.assert_allclose(traces(figure, "front")[problem, "the front"].y, rows.y)


@pytest.mark.parametrize("baseline", [None, "=1+1"])
def test_differences(handmade, baseline):
    _, results = handmade
    best = results.summary(experiment="main", dataset="toy").query("best").variant.item()
    table = results.sql(
        "SELECT a.variant, avg(a.regret - b.regret) AS gap, stddev(a.regret - b.regret) AS sd, "
        "count(a.regret - b.regret) AS n FROM trials a JOIN trials b USING (experiment, problem, seed) "
        "WHERE experiment = 'main' AND problem = 'toy' AND b.variant = ? AND a.variant != b.variant "
        "GROUP BY ALL",
        [baseline or best],
    )
    points = traces(results.plot_differences(baseline, dataset="toy"))
    # One failed on a seed. Another has yet to finish one, so it is not ranked against the best.
    table = table[~table.variant.isin(["=1+1", "a_b%"] if baseline is None else [])]
    assert len(points) == len(table) == (5 if baseline is None else 7)
    for row in table.itertuples():
        point, half = points["toy", row.variant], stats.t.ppf(0.975, row.n - 1) * row.sd / row.n**0.5
        assert (point.x[0], point.error_x.array[0]) == pytest.approx((row.gap, half))


@pytest.mark.parametrize(
    ("filters", "source", "y"),
    [
        ({"dataset": "toy"}, "tuning WHERE dataset = 'toy'", "zeta"),
        ({"experiment": "noise"}, "trials WHERE experiment = 'noise'", "width"),
    ],
)
def test_heat_maps(handmade, filters, source, y):
    _, results = handmade
    table = results.sql(f"SELECT beta, {y} AS y, avg(regret) AS z FROM {source} GROUP BY ALL")
    expected = table.pivot(index="y", columns="beta", values="z")
    cells = results.plot_heatmap(**filters).data[0]
    np.testing.assert_allclose(np.array(cells.z, float), expected)
    assert (cells.meta["x"], cells.meta["y"]) == (list(expected.columns), list(expected.index))
    np.testing.assert_allclose(np.array(results.plot_heatmap(y, **filters).data[0].z, float), expected.T)


def test_a_search_of_three_settings_and_a_scattered_one(tmp_path):
    sweep = Sweep(tmp_path)
    grid = [{"a": a, "b": b, "c": c} for a in (1, 2) for b in ("x", "y", "z") for c in (0.1, 0.2)]
    sweep.tune("grid", grid, lambda a, b, c: 0.2 * a + c)
    scattered = [
        {"a": float(a), "b": float(b)} for a, b in np.random.default_rng(0).uniform(0.1, 0.8, (36, 2))
    ]
    sweep.tune("tpe", scattered, lambda a, b: a, sampler="tpe")
    results = sweep.save()
    means = results.tuning.query("algorithm == 'grid'").groupby(["b_text", "a", "c"]).regret.mean()
    np.testing.assert_allclose(
        results.plot_heatmap().data[0].z, means.groupby(["b_text", "a"]).min().unstack()
    )
    means = results.tuning.query("algorithm == 'tpe'").groupby("point")[["a", "b", "regret"]].mean()
    dots = results.plot_heatmap(algorithm="tpe").data[0]
    np.testing.assert_allclose(np.transpose([dots.x, dots.y, dots.marker.color]), means)
    a, b = results.plot_importances(algorithm="tpe").data[0].x
    assert a > 0.85 and b < 0.35


def test_history_and_importances(handmade):
    _, results = handmade
    points = "SELECT point, beta, zeta, avg(regret) AS y FROM tuning WHERE dataset = 'toy' GROUP BY ALL"
    table = results.sql(f"SELECT y, min(y) OVER (ORDER BY point) AS best FROM ({points}) ORDER BY point")
    figure = results.plot_history()
    np.testing.assert_allclose(traces(figure, "points")["toy", "ead"].y, table.y)
    np.testing.assert_allclose(traces(figure)["toy", "ead"].y, table.best)
    shares = results.sql(
        "SELECT var_pop(b) / var_pop(y), var_pop(z) / var_pop(y) FROM "
        "(SELECT y, avg(y) OVER (PARTITION BY beta) b, "
        f"avg(y) OVER (PARTITION BY zeta) z FROM ({points}) WHERE y IS NOT NULL)"
    )
    np.testing.assert_allclose(
        traces(results.plot_importances(), "importance")["toy", None].x, shares.iloc[0]
    )


def test_an_algorithm_has_one_look_and_no_other_has_it(handmade, tmp_path):
    _, results = handmade
    figures = [results.plot_regret(), results.plot_regret(algorithm="ead"), results.plot_arms()]
    figures += [results.plot_distance(), results.plot_history(), results.plot_time_by_arms()]
    lines = [t.line for f in figures for (_, variant), t in traces(f).items() if variant.startswith("ead")]
    assert len({(line.color, line.dash) for line in lines}) == 1
    sweep = Sweep(tmp_path)
    for i in range(30):
        sweep.add(f"a{i}", seeds=[0])
    assert len({(trace.line.color, trace.line.dash) for trace in sweep.save().plot_regret().data}) == 30


def test_random_does_not_flatten_the_rest(handmade):
    _, results = handmade
    figure = results.plot_regret(dataset="toy")
    ends = {variant: trace.y[-1] for (_, variant), trace in traces(figure).items()}
    random = ends.pop("random")
    assert max(ends.values()) < figure.layout.yaxis.range[1] < 1.4 * max(ends.values())
    assert f"Off the scale: random {random:.0f}" in words(figure)
    assert results.plot_regret(dataset="toy", clip=False).layout.yaxis.range[1] > random


def test_a_crowd_of_variants_is_cut_to_the_best_and_says_so(tmp_path):
    sweep = Sweep(tmp_path)
    for i in range(20):
        sweep.add("a", 0.05 if i == 7 else 0.5, settings={"x": i}, axes=["x"])
    figure = sweep.save().plot_regret()
    assert list(traces(figure)) == [("toy", "a (x=7)")]
    assert "best variant" in words(figure)


@pytest.mark.parametrize("name", ["plot_regret", "plot_optimal", "plot_reward", "plot_differences"])
def test_figures_name_the_missing_seeds(handmade, name):
    text = words(getattr(handmade[1], name)())
    assert "Seed 2 failed: =1+1 on toy" in text and "Seed 4 missing" in text


@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_draws_or_says_what_it_needs(handmade, tmp_path, name):
    assert getattr(handmade[1], name)(dataset="toy").data
    with pytest.raises(InputError, match="Did you mean 'dataset'"):
        getattr(handmade[1], name)(datasets="toy")
    sweep = Sweep(tmp_path)
    sweep.add("a", seeds=[0], rounds=1)
    plain = getattr(sweep.save(), name)
    if name in ("plot_regret", "plot_optimal", "plot_reward", "plot_compute"):
        assert traces(plain()) and not traces(plain(), "low")
    elif name == "plot_time":
        assert traces(plain(), "in all")
    else:
        with pytest.raises(InputError, match="this figure needs"):
            plain()
