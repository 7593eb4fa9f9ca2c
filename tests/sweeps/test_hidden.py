"""`hidden` beside `width` and `depth`, which it replaces."""

import pytest

import banditsweep
from banditsweep.sweeps.plan.planning import plan_sweep


def sweep(model, **own):
    return {"rounds": 5, "seeds": 1, "model": model, "datasets": {"wheel": {}}, "algorithms": {"greedy": own}}


@pytest.mark.parametrize(
    ("model", "own", "changes", "sizes"),
    [
        ({"hidden": [16, 8]}, {}, {}, [[16, 8]]),
        ({"hidden": [16, 8]}, {"width": [32, 64]}, {}, [[32], [64]]),
        ({"width": [32, 64], "depth": 3}, {"hidden": [[4], [5, 6]]}, {}, [[4], [5, 6]]),
        ({"width": 32}, {}, {"model.hidden": [5, 6]}, [[5, 6]]),
        ({"hidden": [5, 6]}, {}, {"model.width": 32}, [[32]]),
    ],
)
def test_the_more_specific_wins(model, own, changes, sizes):
    trials = plan_sweep(sweep(model, **own), set=changes).take()
    assert [trial.setup.settings.hidden_sizes() for trial in trials] == sizes


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"hidden": [8], "width": 8}, "two ways. Remove one"),
        ({"hidden": [8], "tune": {"depth": [2, 3]}}, "two ways. Remove one"),
        ({"hidden": [8], "regularization": {"times": 0.001, "of": "width"}}, "greedy.hidden replaces"),
        ({"hidden": []}, r"must have at least 1 item, not \[\]"),
    ],
)
def test_what_is_ambiguous_is_refused(own, message):
    with pytest.raises(banditsweep.InputError, match=message):
        plan_sweep(sweep({}, **own))


def test_a_table_shows_no_width_that_was_not_used(tmp_path):
    given = sweep({}, hidden=[16, 8])
    given["algorithms"]["ead"] = {}
    trials = banditsweep.run(given, tmp_path, workers=0, report=False).trials.set_index("algorithm")
    assert trials.width.dropna().to_dict() == {"ead": 100}
