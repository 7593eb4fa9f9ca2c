"""What a report and a table claim, where a careless one would mislead."""

import html
import re
from pathlib import Path

import numpy as np
import pytest

import banditsweep
from banditsweep.errors import InputError
from banditsweep.results.store import Machine, Writer
from tests.results.sweeps import Sweep
from tests.results.test_figures import traces, words

PLAIN = """
class First:
    def __init__(self, arms, features, rng): ...
    def select(self, contexts): return 0
    def update(self, context, arm, reward): ...

class Late(First):
    def __init__(self, arms, features, rng, a=0, b=0): self.arms = iter([a] * 10 + [1 - a + b] * 90)
    def select(self, contexts): return next(self.arms)
"""


def run(out, algorithms, smoke=False, **keys):
    sweep = {"rounds": 100, "seeds": 2, "datasets": {"digits": {}}, "algorithms": algorithms, **keys}
    return banditsweep.run(sweep, out, workers=0, report=False, smoke=smoke)


def headline(results):
    return html.unescape(re.search(r'class="headline">(.*?)<', Path(results.report()).read_text())[1])


def test_a_variant_that_failed_on_most_seeds_makes_nobody_the_winner(tmp_path):
    sweep = Sweep(tmp_path)
    for dataset in ("one", "two"):
        sweep.add("random", 0.8, dataset=dataset, seeds=[*range(6)])
        sweep.add("mine", 0.1, dataset=dataset, seeds=[*range(6)], failed=[0, 2, 3, 5])
    results = sweep.save()
    assert headline(results) == "No winner can be named on 2 problems, for want of seeds."
    assert "mine failed on 4 of 6 seeds" in Path(results.report()).read_text()
    assert " *" not in results.table()
    assert results.across().set_index("algorithm").loc["mine", ["mean_rank", "relative_regret"]].isna().all()
    assert set(results.differences("random").verdict) == {"unclear"}
    for figure in (results.plot_regret(), results.plot_optimal(), results.plot_compute()):
        assert {variant for _, variant in traces(figure)} == {"random"}
        assert "not drawn" in words(figure)
    with pytest.raises(InputError, match="nothing to draw"):
        results.plot_differences()


def test_an_exact_tie_names_all_who_share_it(tmp_path):
    same = {"use": "linucb", "alpha": 0.1}
    results = run(tmp_path, {"a": same, "b": same, "random": {}})
    assert headline(results) == "a and b tie for the lowest regret on digits."
    assert not results.across().wins.any()


def test_halving_is_reported_rung_by_rung_and_its_winner_is_outlined(tmp_path):
    (tmp_path / "plain.py").write_text(PLAIN)
    late = {"use": f"{tmp_path}/plain.py:Late", "tune": {"a": [0, 1], "b": [0, 1]}}
    tuning, gaussian = {"rungs": [10, 100], "keep": 0.75, "seeds": 1}, {"means": [0.0, -1.0, -2.0]}
    results = run(tmp_path / "out", {"late": late}, tuning=tuning, datasets={"gaussian": gaussian})
    [row] = results.winners().itertuples()
    assert (row.settings, row.rung_points, row.trials) == ({"a": 1, "b": 0}, [4, 3], len(results.tuning))
    assert "4 points × 1 seed × 10 rounds, then 3 × 100" in results.table(winners=True)
    figure = results.plot_heatmap()
    [cells], [outline] = (traces(figure, role).values() for role in ("regret", "outline"))
    assert np.array_equal(cells.z, [[0, 10], [0, 10]])
    assert [(max(ends) + min(ends)) / 2 for ends in (outline.x, outline.y)] == pytest.approx([1, 0])


def test_a_smoke_run_says_so_everywhere_and_trains_every_network(tmp_path, caplog):
    algorithms = {
        "neural_linear": {},
        "dqn": {"train_every": [500, 900]},
        "ead": {"train_every": 70, "tune": True},
    }
    results = run(tmp_path, algorithms, smoke=True)
    assert (results.trials.gradient_steps > 0).all() and (results.tuning.gradient_steps > 0).all()
    assert {"dqn (train_every=500)", "dqn (train_every=900)"} < set(results.trials.variant)
    assert headline(results) == "A smoke run names no winner."
    results.table("csv")
    page = Path(results.report()).read_text().partition("<nav>")[0]
    assert all(
        "smoke run" in text
        for text in (page, results.table("latex"), words(results.plot_regret()), caplog.text)
    )
    assert "smoke" not in run(tmp_path, {"linucb": {}}).table()


def test_a_plain_classs_gradient_steps_are_unknown(tmp_path):
    (tmp_path / "first.py").write_text(PLAIN)
    results = run(
        tmp_path / "out", {"first": {"use": f"{tmp_path}/first.py:First"}, "linucb": {}, "greedy": {}}
    )
    steps = results.trials.groupby("algorithm").gradient_steps.max()
    assert np.isnan(steps["first"]) and (steps["linucb"], steps["greedy"]) == (0, 100)
    figure = results.plot_compute("gradient_steps")
    assert set(traces(figure)) == {("digits", "linucb"), ("digits", "greedy")}
    assert "steps are unknown: first" in words(figure)


def test_a_table_says_when_it_mixes_library_versions(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.add("a")
    trial_id = sweep.add("b", 0.5)["trial_ids"][0]
    results = sweep.save()
    assert "mix" not in results.table()
    with Writer(sweep.folder) as store:
        newer = Machine("desk", "Abacus", '{"numpy": "2.1"}')
        store.add(trial_id, sweep.outcomes[trial_id], seed=0, rounds=300, machine=newer)
    for text in (results.table(), results.table("markdown", across=True), Path(results.report()).read_text()):
        assert "mix library versions: numpy 2.0 and 2.1" in text
    assert "mix" not in results.table(algorithm="a")
