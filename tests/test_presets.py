import pytest

import banditsweep


@pytest.mark.parametrize("preset", ["quickstart", "paper", "paper-code", "benchmark", "strong", "conditions"])
def test_every_preset_runs_in_a_smoke_test(request, tmp_path, preset):
    if preset != "quickstart":
        request.getfixturevalue("real_data")
    results = banditsweep.run(preset, tmp_path, smoke=True, workers=0, report=False, quiet=True)
    assert set(results.trials.status) == {"ok"}
    assert (results.trials.gradient_steps[results.trials.width.notna()] > 0).all()
    assert results.summary().regret.notna().all()
