"""Each mistake is refused before any work, with its place and the way out."""

import copy
import json
import tomllib
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from banditsweep.errors import InputError
from banditsweep.sweeps.plan.planning import plan_sweep
from tests.sweeps.support import WHEEL, drive, ids, plan

EAD = WHEEL + "[algorithms.ead]\n"
TUNED = EAD + "tune.zeta = [0.1, 1.0]\n"
PAPER_RANGE = "{ low = 1e-4, high = 1.0, step = 1e-3 }"
CASES = [
    ("", "no datasets", "[datasets.digits]"),
    ("round = 5\n" + EAD, "round is not", "'rounds'"),
    (EAD.replace("100", "0"), "rounds cannot be 0", "10,000,000"),
    (EAD.replace("100", "10_000_001"), "rounds", "limit"),
    (EAD.replace("100", "true"), "rounds cannot be true", "whole number"),
    (EAD.replace("100", "'all'"), "datasets.wheel", "no last round"),
    (EAD.replace("= 2", "= [1, 1]"), "seeds", "seed 1 appears 2 times"),
    (EAD.replace("= 2", "= [-1]"), "seeds", "from 0"),
    (EAD + "seeds = 3", "algorithms.ead.seeds", "top of the file"),
    (EAD + "betta = 1.0", "algorithms.ead.betta", "'beta'"),
    (EAD + "beta = '1'", "algorithms.ead.beta", "number, not '1'"),
    (EAD + "beta = nan", "algorithms.ead.beta", "finite"),
    (EAD + "beta = [0.1, -1]", "algorithms.ead.beta", "0, not -1"),
    (EAD + "beta = []", "algorithms.ead.beta", "empty"),
    (EAD + "beta = [1, 1.0]", "algorithms.ead.beta", "twice"),
    (EAD + "width = 1.5", "algorithms.ead.width", "integer"),
    (EAD + "schedule = 'fix'", "algorithms.ead.schedule", "'fixed'"),
    (EAD + "alpha = 0.5\nbeta = [1.0, 0.1]", "algorithms.ead on wheel", "alpha"),
    (EAD + "loss = 'softmax'", "algorithms.ead on wheel", "softmax"),
    (EAD + "alpha = { times = 2, of = 'bet' }", "algorithms.ead.alpha.of", "'beta'"),
    (EAD + "alpha = { of = 'schedule' }", "algorithms.ead.alpha", "not a number"),
    (EAD + "alpha = { of = 'beta' }\nbeta = { of = 'alpha' }", "algorithms.ead.alpha", "circle"),
    (EAD + "beta = { low = 0.1, high = 1.0 }", "algorithms.ead.beta", "tune.beta"),
    (EAD + "on.whel.beta = 1.0", "algorithms.ead.on", "'wheel'"),
    (EAD + "on.wheel.bta = 1.0", "algorithms.ead.on.wheel.bta", "'beta'"),
    (EAD + "on.wheel.use = 'eap'", "algorithms.ead.on.wheel.use", "second entry"),
    (EAD + "[model]\nalpha = 1.0", "model.alpha", "not a known setting"),
    (EAD + "[algorithms.linucp]", "algorithms.linucp", "'linucb'"),
    (EAD + "[algorithms.mine]\nuse = 'absent.py:Mine'", "algorithms.mine", "absent.py"),
    (EAD + "[datasets.shutle]", "datasets.shutle", "'shuttle'"),
    (EAD + "[datasets.table]\ncorrect_arm = 'y'", "datasets.table.path", "required"),
    (EAD + "[datasets.table]\npath = 'absent.csv'\ncorrect_arm = 'y'", "datasets.table", "absent.csv"),
    (EAD + "[datasets.table]\npath = 'log.csv'\naction = 'a'", "datasets.table.action", "log of past"),
    ("record = { paramters = 10 }\n" + EAD, "record.paramters", "'parameters'"),
    ("record = { parameters = 101 }\n" + EAD, "record.parameters", "record nothing"),
    ("record = { parameters = 0 }\n" + EAD, "record", "1"),
    (EAD + "[experiments.a]\nalgorithms = ['neural_*']", "experiments.a.algorithms", "matches no label"),
    (EAD + "[experiments.a]\ndatasets = ['!wheel']", "experiments.a.datasets", "selects nothing"),
    (EAD + "[experiments.a]\nalgorithm.bet = 1", "experiments.a.algorithm.bet", "'beta'"),
    (EAD + "[experiments.a]\nalgorithm.tune.bet = [1]", "experiments.a.algorithm.tune.bet", "'beta'"),
    (EAD + "[experiments.a]\ndataset.arms = 3", "experiments.a.dataset.arms", "not a setting of wheel"),
    (EAD + "[experiments.a]\ntuned_from = 'a'", "experiments.a.tuned_from", "circle"),
    (EAD + "[algorithms.b]\ntuned_from = 'eda'", "algorithms.b.tuned_from", "'ead'"),
    (TUNED + "zeta = 1.0", "algorithms.ead.tune.zeta", "also set"),
    (EAD + "tune = ['beta']", "algorithms.ead.tune", "tune.alpha ="),
    (EAD + "tune.beta = 0.1", "algorithms.ead.tune.beta", "a list"),
    (EAD + "tune.beta = { low = 1, high = 0.1, points = 3 }", "tune.beta", "below high"),
    (EAD + "tune.beta = { low = 0, high = 1, log = true, points = 3 }", "tune.beta", "above 0"),
    (EAD + "tune.beta = { low = -1, high = 1, points = 3 }", "tune.beta", "not -1"),
    (EAD + "tune.beta = { low = 0.1, high = 1, point = 3 }", "tune.beta.point", "'points'"),
    (EAD + "tune.beta = { low = 0.1, high = 1 }", "tune.beta", "needs points or step"),
    (EAD + "tune.width = { low = 8, high = 16, step = 0.5 }", "tune.width", "whole"),
    (EAD + "alpha = 5.0\ntune.beta = [0.1, 1.0]", "algorithms.ead on wheel", "no point"),
    (TUNED + "[algorithms.b]\ntuned_from = 'ead'\nloss = 'softmax'", "algorithms.b on wheel", "softmax"),
    (TUNED + "[tuning]\nsampler = 'bayes'", "tuning.sampler", "'tpe'"),
    (TUNED + "[tuning]\nrungs = [100, 50]", "tuning.rungs", "rising"),
    (TUNED + "[tuning]\nseeds = 'same'", "tuning.seeds", '"reported"'),
    (TUNED + "[tuning]\nsampler = 'tpe'\ntrials = 5000", "tuning.trials", "2,000"),
    (
        EAD + "".join(f"tune.{name} = {PAPER_RANGE}\n" for name in ("alpha", "beta", "zeta")),
        "1,000,000,000",
        "tpe",
    ),
    (
        EAD + "".join(f"{name} = {PAPER_RANGE}\n" for name in ("alpha", "beta", "zeta")),
        "2,000,000,000 trials",
        "limit of 1,000,000",
    ),
]


@pytest.mark.parametrize(("text", "place", "way_out"), CASES, ids=[case[1] for case in CASES])
def test_a_mistake_in_the_file(text, place, way_out):
    with pytest.raises(InputError) as caught:
        plan(text)
    assert place in str(caught.value)
    assert way_out in str(caught.value)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"set": ["rounds"]}, "dotted.key=value"),
        ({"set": ["a..b=1"]}, "not a dotted key"),
        ({"set": ["rounds.x=1"]}, "rounds is a value"),
        ({"set": ["algorithms.ead.beta=[1,"]}, "not valid TOML"),
        ({"set": ["experiments.mian.solo=true"]}, "'main'"),
        ({"only": ["eda"]}, "'ead'"),
        ({"only": ["ead", "!wheel"]}, "nothing in the sweep"),
    ],
)
def test_a_mistake_in_an_option(options, said):
    with pytest.raises(InputError, match=said):
        plan(EAD, **options)


def test_a_missing_file_broken_toml_and_another_encoding(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'quickstart'"):
        plan_sweep("quikstart")
    path = tmp_path / "s.toml"
    path.write_text(EAD + "redraw = True\n")
    with pytest.raises(InputError, match=r"(?s)s\.toml.*line 5.*redraw = True"):
        plan_sweep(path)
    path.write_text(EAD, encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        plan_sweep(path)


def test_a_file_as_windows_saves_it(tmp_path):
    (tmp_path / "s.toml").write_bytes(EAD.replace("\n", "\r\n").encode("utf-8-sig"))
    assert {trial.id for trial in plan_sweep(tmp_path / "s.toml").take()} == ids(EAD)


RICH = tomllib.loads(
    "record = { sigma = 5 }\nsolo = false\n"
    + TUNED
    + "tune.beta = { low = 0.1, high = 1, log = true, points = 2 }\n"
    "alpha = { times = 0.1, of = 'beta' }\non.wheel.width = [4, 8]\n[algorithms.b]\ntuned_from = 'ead'\n"
    "[model]\ntune.depth = { low = 2, high = 3, step = 1 }\n"
    "[tuning]\nsampler = 'grid'\nrungs = [5, 10]\nkeep = 0.5\nseeds = 1\n[experiments.a]\n[experiments.c]\n"
    "tuned_from = 'a'\ndatasets = ['wheel']\ndataset.delta = 0.5\nalgorithm.redraw = true\ntuning.rounds = 5"
)


def paths(table, above=()):
    for key, value in table.items():
        yield (*above, key)
        if isinstance(value, dict):
            yield from paths(value, (*above, key))


SCALARS = st.sampled_from(
    [None, True, False, -1, 0, 1, 3, 10**30, 0.5, 1e308, float("inf"), "", "all", "*", "tpe"]
)
JUNK = SCALARS | st.lists(SCALARS | st.lists(SCALARS, max_size=1), max_size=2)
JUNK |= st.dictionaries(st.sampled_from(["low", "high", "of", "tune", "on", "wheel", "*"]), JUNK, max_size=2)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(list(paths(RICH))), JUNK, st.booleans())
def test_any_value_in_any_place_is_refused_or_runs_to_the_end(path, value, smoke):
    sweep = table = copy.deepcopy(RICH)
    for key in path[:-1]:
        table = table[key]
    table[path[-1]] = value
    planned = None
    with suppress(InputError):
        planned = plan_sweep(sweep, smoke=smoke)
    if planned:
        assert planned.describe(())
        drive(planned)
        manifest = json.loads(json.dumps(planned.manifest(), allow_nan=False))
        assert all(variant["trial_ids"] or variant["error"] for variant in manifest["variants"])
