import pickle
from functools import partial

import numpy as np
import pytest

from banditsweep.datasets.registry import resolve
from banditsweep.errors import InputError
from banditsweep.seeding import generator
from tests.datasets.streams import rounds_of


@pytest.fixture
def simulate(tmp_path):
    def load(body, arguments="", **settings):
        (tmp_path / "sim.py").write_text(f"import numpy as np\ndef sim(rng, n, {arguments}):\n    {body}\n")
        return resolve("sim.py:sim", tmp_path)(**settings).load()

    return load


UNIFORM = "x = rng.random((n, arms, 2)); return x, x[:, :, 0]"


def test_it_is_called_in_blocks_with_its_settings(simulate, tmp_path):
    problem = simulate(UNIFORM, "arms=3", arms=4)
    assert problem.fingerprint not in (
        simulate(UNIFORM, "arms=3").fingerprint,
        simulate(UNIFORM + " / 2", "arms=4").fingerprint,
    )
    (tmp_path / "sim.py").unlink()
    block = rounds_of(pickle.loads(pickle.dumps(problem)), 600, seed=5)
    assert np.array_equal(block.contexts, generator(5, "rounds").random((600, 4, 2)).astype(np.float32))
    assert np.array_equal(block.expected, generator(5, "rounds").random((600, 4, 2))[:, :, 0])
    assert block.rewards is None


def test_noise_is_added_to_the_same_rounds(simulate):
    noisy = rounds_of(simulate(UNIFORM, "arms=3", reward_noise=0.5), 9_000)
    clicks = rounds_of(simulate(UNIFORM, "arms=3", reward_draw="bernoulli"), 9_000)
    assert np.array_equal(noisy.expected.astype(np.float32), clicks.expected)
    assert (noisy.rewards - noisy.expected).std() == pytest.approx(0.5, rel=0.03)
    assert set(np.unique(clicks.rewards)) == {0, 1}
    assert clicks.rewards[clicks.expected > 0.8].mean() == pytest.approx(0.9, abs=0.02)


def test_the_world_is_fixed_within_a_seed(simulate):
    problem = simulate("return rng.random((n, 2, 1)), np.tile(world.random(2), (n, 1))", "world")
    first, second = (np.unique(rounds_of(problem, 1_000, seed).expected, axis=0) for seed in (0, 1))
    assert len(first) == len(second) == 1
    assert not np.array_equal(first, second)


def test_it_can_drift_with_the_round(simulate):
    problem = simulate(
        "return np.ones((n, 2, 1)), np.outer(first_round + np.arange(n), [1, 0])", "first_round"
    )
    assert rounds_of(problem, 600).expected[:, 0].tolist() == list(range(1, 601))


@pytest.mark.parametrize("name", ["path", "weights"])
def test_a_change_in_a_file_that_it_reads_changes_the_problem(simulate, tmp_path, name):
    def fingerprint(values):
        np.savetxt(tmp_path / "w.txt", values)
        body = f"return np.ones((n, 2, 1)), np.tile(np.loadtxt({name}), (n, 1))"
        return simulate(body, name, **{name: str(tmp_path / "w.txt")}).fingerprint

    assert fingerprint([1, 2]) == fingerprint([1, 2]) != fingerprint([1, 3])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", r"ZeroDivisionError.*\n.*sim.py, line 3: return 1 / 0"),
        ("pass", "gave a NoneType"),
        ("return np.ones((n, 4, 1)), np.ones((n, 2))", r"shapes \(3, 4, 1\) and \(3, 2\)"),
        ("return np.ones((n, 4)), np.ones((n, 2)), np.ones(n)", r"and \(3, 2\) and \(3,\)"),
        ("return np.ones((n, 4)), np.ones((n, 2)), np.zeros((n, 2))", "at least one on offer"),
        ("return np.ones((n, 4)), np.ones((n, 2)), np.full((n, 2), 0.5)", "true or false for each arm"),
        ("return np.ones((3, 2, 1)), np.ones((3, 2))", "for n = 256"),
        ("return np.ones((n, n, 1)), np.ones((n, n))", "Keep the numbers of arms"),
        ("return np.ones((n, 1, 1)), np.ones((n, 1))", "1 arms"),
        ("return np.ones((n, 2, 1)), np.full((n, 2), np.nan)", "rewards hold nan"),
        ("return np.random.rand(n, 2, 1), np.ones((n, 2))", "different rounds for the same seed"),
    ],
)
def test_a_broken_simulator_is_refused_before_any_trial(simulate, body, message):
    with pytest.raises(InputError, match=message):
        simulate(body)


def test_weights_that_change_with_every_block_are_pointed_out(simulate):
    body = "w = {}.normal(size=2); x = rng.normal(size=(n, 3, 2)); return x - x.max(), x @ w"
    simulate = partial(simulate, rescale_rewards=False)
    (note,) = simulate(body.format("rng")).describe(1_000, [0])
    assert "changes every 256 rounds" in note
    assert simulate(body.format("world"), "world").describe(1_000, [0]) == []
    assert simulate(body.format("np.random.default_rng(0)")).describe(1_000, [0]) == []


def test_one_context_a_round_has_an_encoding(simulate):
    body = "x = rng.random((n, 4)); return x, x[:, :3]"
    usual, disjoint, shared = (
        simulate(body, **given) for given in ({}, {"encoding": "disjoint"}, {"encoding": "shared"})
    )
    assert (usual.shape.arms, usual.shape.features, usual.shape.encoding) == (3, 4, "disjoint")
    assert shared.shape.encoding == "shared"
    assert usual.fingerprint == disjoint.fingerprint != shared.fingerprint
    assert np.array_equal(rounds_of(shared, 9).contexts, generator(0, "rounds").random((9, 4)).astype("f"))
