"""Kept policies, and trials that go on from shorter ones."""

import os
import shutil
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import banditsweep
from banditsweep import Bandit, InputError
from banditsweep.engine.loop import Loop
from benchmarks.plain import rounds_of
from tests.algorithms.playing import load

PLUG_INS = Path(__file__).parents[1] / "algorithms/plug_ins.py"


def run(out, algorithms, datasets=None, options={}, **top):  # noqa: B006
    sweep = {"rounds": 50, "seeds": 2, "datasets": datasets or {"wheel": {}}, "algorithms": algorithms, **top}
    return banditsweep.run(sweep, out, **{"workers": 0, "report": False} | options)


@pytest.fixture
def played(monkeypatch):
    """How often each round's number has been played."""
    counts, play = Counter(), Loop.play

    def counting(loop, *given):
        first = loop.decisions
        play(loop, *given)
        counts.update(range(first + 1, loop.decisions + 1))

    counting.__dict__ = play.__dict__
    monkeypatch.setattr(Loop, "play", counting)
    return counts


def halving(out, algorithms, rungs, **options):
    return run(out, algorithms, options=options, rounds=1, seeds=1, tuning={"rungs": rungs, "seeds": 2})


def test_halving_plays_no_round_twice_and_finds_what_it_would_from_round_1(tmp_path, played, monkeypatch):
    algorithms = {"ead": {"tune": {"zeta": np.linspace(0.01, 1, 9)}, "beta": 2.0, "width": 8}}
    resumed = halving(tmp_path / "a", algorithms, [1000, 3000, 9000])
    assert [played[round] for round in (2, 1000, 1001, 3000, 3001, 9000)] == [18, 18, 6, 6, 4, 4]
    monkeypatch.setattr("banditsweep.orchestrator.resuming.MOST_HELD_BYTES", 0)
    played.clear()
    afresh = halving(tmp_path / "b", algorithms, [1000, 3000, 9000])
    assert played[2] == 18 + 6 + 4
    columns = ["trial_id", "regret", "reward", "gradient_steps"]
    pd.testing.assert_frame_equal(resumed.tuning[columns], afresh.tuning[columns])
    seconds = resumed.tuning.groupby("rounds").seconds.min()
    assert seconds[9000] > seconds[3000] > seconds[1000] and not any(
        resumed.folder.rows()["policy_naming"].to_pylist()
    )


@pytest.mark.parametrize(
    ("name", "setting", "values"),
    [("Told", "share", [0.2, 0.5]), ("Unpicklable", "step", [1, 2]), ("Eliminating", "size", [12, 40])],
)
def test_a_class_that_is_told_its_rounds_or_does_not_pickle_exactly_starts_again(
    tmp_path, played, name, setting, values
):
    results = halving(tmp_path, {"own": {"use": f"{PLUG_INS}:{name}", "tune": {setting: values}}}, [10, 30])
    assert played[2] == 8 and set(results.tuning.status) == {"ok"}


ALL = {"neural_linear": {"train_every": 20}, "lints": {}, "own": {"use": f"{PLUG_INS}:Scattered"}}


@pytest.mark.parametrize("way", ["in place", "by --reuse", "on Ray"])
def test_raising_rounds_goes_on_from_the_kept_policies(tmp_path, played, way):
    top = {"record": {"loss": 7, "parameters": 30}, "solo": True}
    run(tmp_path / "out", ALL, keep_policies=True, **top)
    played.clear()
    options = {"by --reuse": {"reuse": tmp_path / "out"}, "on Ray": {"workers": 2}}.get(way, {})
    longer = run(
        tmp_path / ("new" if "reuse" in options else "out"),
        ALL,
        None,
        options,
        rounds=300,
        keep_policies=True,
        **top,
    )
    assert played == ({} if way == "on Ray" else dict.fromkeys(range(51, 301), 6))
    whole = run(tmp_path / "whole", ALL, rounds=300, **top)
    order = ["trial_id", "round"]
    pd.testing.assert_frame_equal(
        *(each.curves().sort_values(order, ignore_index=True) for each in (longer, whole))
    )
    assert "300 rewards" in repr(Bandit.load(longer, longer.trials.trial_id[0]))


def test_what_a_shorter_trial_read_counts_for_the_longer_and_redo_trusts_neither(tmp_path, played):
    (tmp_path / "arm.txt").write_text("1")
    (tmp_path / "mine.py").write_text("""
from pathlib import Path
class Mine:
    def __init__(self, arms, features, rng): self.arm = None
    def update(self, context, arm, reward): pass
    def select(self, contexts):
        self.arm = self.arm or int(Path(__file__).with_name("arm.txt").read_text())
        return self.arm
""")

    def arms(rounds, **options):
        played.clear()
        algorithms = {"mine": {"use": f"{tmp_path}/mine.py:Mine"}}
        return set(
            run(tmp_path / "out", algorithms, None, options, rounds=rounds, keep_policies=True).curves().arm
        )

    assert arms(10) == arms(20) == {1} and min(played) == 11
    (tmp_path / "arm.txt").write_text("2")
    assert arms(20) == {2} and min(played) == 1
    assert arms(30, redo="mine") == {2} and min(played) == 1


def test_keeping_is_no_part_of_a_trial_and_is_made_up_for_when_asked(tmp_path, capsys):
    plain = run(tmp_path, {"linucb": {}})
    trial_id = plain.trials.trial_id[0]
    with pytest.raises(InputError, match="Set keep_policies = true"):
        Bandit.load(tmp_path, trial_id)
    with pytest.raises(InputError, match="no trial with the id"):
        Bandit.load(tmp_path, "abc")
    kept = run(tmp_path, {"linucb": {}}, experiments={"first": {}, "second": {"keep_policies": True}})
    assert (
        "Computing 2 stored trials again (linucb on wheel): they were run without" in capsys.readouterr().err
    )
    assert set(kept.trials.trial_id) == set(plain.trials.trial_id)
    for top in ({}, {"keep_policies": True}):
        run(tmp_path, {"linucb": {}}, **top)
        assert "Running" not in capsys.readouterr().err and Bandit.load(tmp_path, trial_id)


def test_a_policy_that_cannot_be_kept_is_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match=r"keep_policies cannot keep it: turns does not pickle.*generator"):
        run(tmp_path / "out", {"own": {"use": f"{PLUG_INS}:Unpicklable"}}, keep_policies=True)
    assert not (tmp_path / "out").exists()


def frame(rows=400):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"Age": rng.integers(18, 90, rows).astype(float), "spend": rng.lognormal(0, 2, rows)}
    )
    table["plan"], table["fixed"] = rng.choice(["Basic", "pro", ""], rows), 1.5
    table.loc[::9, "Age"] = np.nan
    return table.assign(mail=100 + 40.0 * (table.plan == "pro"), call=120.0 + rng.normal(size=rows))


def seen(problem):
    return np.array([contexts for contexts, *_ in rounds_of(problem, 0, problem.length)])


def in_order(rows):
    return np.sort(rows.reshape(len(rows), -1) @ np.cos(np.arange(rows[0].size)))


@pytest.mark.parametrize(
    "settings",
    [
        *({"scaling": each} for each in ("robust", "standard", "quantile", "max", "unit", "none")),
        {"components": 3},
        {"ordinal": True},
    ],
    ids=str,
)
def test_a_kept_policy_makes_of_raw_rows_what_its_table_did(tmp_path, settings):
    frame().to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    table = {"path": str(tmp_path / "t.csv"), "rewards": ["mail", "call"], **settings}
    results = run(tmp_path / "out", {"linucb": {}}, {"table": table}, keep_policies=True)
    wanted = seen(load("table", **table))
    shutil.rmtree(Path(os.environ["BANDITSWEEP_CACHE"]) / "prepared")
    (tmp_path / "t.csv").unlink()
    bandit = Bandit.load(tmp_path / "out", results.trials.trial_id[0])
    messy = (
        frame().rename(columns=str.upper).iloc[:, ::-1].assign(PLAN=lambda rows: rows.PLAN.str.lower() + " ")
    )
    np.testing.assert_allclose(
        in_order(bandit.encode(messy)),
        in_order(wanted),
        atol=0.02 if "quantile" in settings.values() else 1e-4,
    )


def test_a_kept_policy_takes_rows_in_any_form_and_speaks_in_the_tables_units(tmp_path):
    table = {"path": frame(), "rewards": ["mail", "call"]}
    results = run(tmp_path, {"linucb": {}}, {"table": table}, rounds=400, keep_policies=True)
    Bandit.load(results, results.trials.trial_id[0]).save(tmp_path / "policy")
    bandit, row = Bandit.load(tmp_path / "policy"), {"age": None, "spend": 2.0, "plan": "pro", "fixed": 1.5}
    assert bandit.predict(row) == pytest.approx([140, 120], abs=2) and bandit.arm_names == ["mail", "call"]
    for form in (pd.Series(row), [*row.values()], [row], pd.DataFrame([row]), [[*row.values()]]):
        np.testing.assert_array_equal(bandit.predict(form).ravel(), bandit.predict(row))
        assert bandit.select(form) == 0
    before = bandit.predict(row)[0]
    bandit.update(row, 0, before)  # which is no news
    assert bandit.predict(row)[0] == pytest.approx(before)
    bandit.update(row, 0, 105.0)
    assert 105 < bandit.predict(row)[0] < before - 1
    with pytest.warns(UserWarning, match="'gold', but the policy's table had only"):
        assert bandit.select(row | {"plan": "gold"}) in (0, 1)
    for wrong, message in [
        ({"age": 3}, "no column is called"),
        (row | {"age": "old"}, "does not read as a number"),
        ([1, 2], "Age, spend, plan, fixed"),
    ]:
        with pytest.raises(InputError, match=message):
            bandit.predict(wrong)


@pytest.mark.parametrize("use", ["digits", "arrays", "contexts"])
def test_a_kept_policy_goes_on_as_its_trial_would_from_raw_arrays(tmp_path, use):
    images, labels = load_digits().images[:300], load_digits().target[:300]
    entry = {
        "digits": {},
        "arrays": {"features": images, "labels": labels},
        "contexts": {"contexts": images, "labels": labels % 8},
    }[use]
    entry = {"use": "digits" if use == "digits" else "arrays", **entry}
    short = run(tmp_path, {"neural_ts": {}}, {"data": entry}, keep_policies=True)
    bandit, arms = Bandit.load(short, short.trials.trial_id[0]), []
    for raw, _, _, paid in list(
        rounds_of(load(entry["use"], **{k: v for k, v in entry.items() if k != "use"}, scaling="none"), 0, 90)
    )[50:]:
        arms.append(arm := bandit.select(raw.reshape(8, 8)))
        bandit.update(raw[arm] if use == "contexts" else raw, arm, paid[arm])
    assert (
        arms
        == run(tmp_path / "long", {"neural_ts": {}}, {"data": entry}, rounds=90)
        .curves(seed=0)
        .arm[50:]
        .tolist()
    )
    assert bandit.predict(images[:5]).shape == (5, 8 if use == "contexts" else 10)


def test_kept_policies_of_the_public_data_sets(real_data, tmp_path):
    datasets = {"mushroom": {}, "mnist": {"deskew": True, "components": 20}, "yelp": {}}
    results = run(tmp_path, {"ead": {}}, datasets, rounds=3000, seeds=1, keep_policies=True)
    mushroom, mnist, yelp = (Bandit.load(results, each) for each in results.trials.trial_id)
    cells = np.loadtxt(real_data / "mushroom/agaricus-lepiota.data", str, delimiter=",")
    assert (
        np.take(mushroom.arm_names, mushroom.predict(cells[:, 1:]).argmax(1)) == cells[:, 0]
    ).mean() > 0.98
    block = next(load("mnist", scaling="none").blocks(7))
    assert (mnist.predict(block.contexts).argmax(1) == block.expected.argmax(1)).mean() > 0.8
    contexts, items, *_ = next(rounds_of(load("yelp"), 5, 1))
    yelp.update(contexts[0], yelp.select(contexts, items=items), 1.0, items=items)
    with pytest.raises(InputError, match="items="):
        yelp.select(contexts)


def kept(tmp_path, dataset):
    results = run(tmp_path / "out", {"linucb": {}}, {"data": dataset}, seeds=1, keep_policies=True)
    return Bandit.load(results, results.trials.trial_id[0])


def test_rows_that_pandas_has_read_are_those_of_the_file(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "t.csv"
    cells = [
        ["02139", "10001"],
        ["2.50", "1.0"],
        ["NA", "EU"],
        ["TRUE", "FALSE"],
        ["1.234", "2.5"],
        ["a", "b"],
    ]
    table = pd.DataFrame({str(place): rng.choice(own, 60) for place, own in enumerate(cells, 1)})
    for header in (True, False):
        table.to_csv(path, index=False, header=header)
        bandit = kept(
            tmp_path,
            {"use": "table", "path": path, "correct_arm": "6", "categories": ["1", "2"], "header": header},
        )
        wanted, read = bandit.encode(table), pd.read_csv(path, header=0 if header else None)
        assert len(np.unique(wanted, axis=0)) == len(table.iloc[:, :5].drop_duplicates())
        with warnings.catch_warnings(action="error"):
            for rows in (path, read, read.iloc[:, :5], [row for _, row in read.iterrows()]):
                np.testing.assert_array_equal(bandit.encode(rows), wanted)
    with pytest.raises(InputError, match="its 6 columns, or only its 5 features"):
        bandit.encode(read.iloc[:, :4])


def test_numbers_stay_numbers_beside_decimal_commas_and_names_count_in_arrays(tmp_path):
    (tmp_path / "t.csv").write_text("a;b;y\n" + "".join(f"{n},5;{n % 3};{n % 2}\n" for n in range(60)))
    bandit = kept(
        tmp_path, {"use": "table", "path": tmp_path / "t.csv", "correct_arm": "y", "scaling": "none"}
    )
    assert bandit.encode([{"a": 1.234, "b": 0}, {"a": "2,5", "b": 0}])[:, 0] == pytest.approx([1.234, 2.5])
    with pytest.raises(InputError, match="only one has 'b'"):
        bandit.encode([{"a": 1, "b": 0}, {"a": 2}])
    rows = frame()[["spend", "call"]]
    bandit = kept(tmp_path, {"features": rows, "labels": rows.call > 120})
    for given in (rows.iloc[:, ::-1], rows.to_numpy(), list(rows.iloc[:, ::-1].itertuples())):
        np.testing.assert_array_equal(bandit.encode(given), bandit.encode(rows))
