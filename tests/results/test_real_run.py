"""A sweep that the engine ran: the examples in the docs, and its studies."""

import re
from pathlib import Path

import pytest

import banditsweep
from banditsweep.errors import InputError

DOCS = Path(__file__).parents[2] / "docs"
SWEEP = {
    "rounds": 1000,
    "seeds": 3,
    "record": {"sigma": 50},
    "model": {"width": 8, "batch_size": 4, "train_every": 50},
    "datasets": {"wheel": {}, "synthetic": {"arms": [3, 5], "features": 4}},
    "algorithms": {
        "random": {},
        "ead": {"beta": [0.1, 0.5]},
        "linucb": {"tune": {"alpha": [0.1, 1.0], "ridge": [0.1, 1.0]}},
    },
    "tuning": {"rounds": 50, "seeds": 2},
}


def examples(language):
    pages = "".join((DOCS / name).read_text(encoding="utf-8") for name in ("results.md", "figures.md"))
    return re.findall(rf"```{language}\n(.*?)```", pages, re.S)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    banditsweep.run(SWEEP, out=home / "runs" / "mine", workers=0, report=False)
    return home


@pytest.mark.parametrize("query", examples("sql"))
def test_the_queries_in_the_docs(home, query):
    assert len(banditsweep.load(home / "runs" / "mine").sql(query))


def test_the_python_in_the_docs(home, monkeypatch):
    monkeypatch.chdir(home)
    names = {}
    for example in examples("python"):
        exec(example, names)
    assert names["by_variant"].to_numpy() == pytest.approx(
        names["results"].summary().set_index(["problem", "variant"]).regret.sort_index().to_numpy()
    )
    assert (home / "regret.html").exists()


def test_a_study_opens_in_optuna(home):
    results = banditsweep.load(home / "runs" / "mine")
    for winner in results.winners().itertuples():
        for study in (results.study("linucb", winner.problem), results.study(winner.study)):
            assert (study.best_params, len(study.trials)) == (winner.settings, winner.points)
            assert study.best_value == pytest.approx(winner.tuning_regret)
    with pytest.raises(InputError, match="3 studies match"):
        results.study("linucb")
