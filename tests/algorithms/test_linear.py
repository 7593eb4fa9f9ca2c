"""The linear and context-free rules against explicit inverses, moments and published figures."""

import numpy as np
import pytest
from scipy import stats

from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.policy import Round
from banditsweep.datasets.problem import Block, Problem, Shape
from banditsweep.testing import ENCODINGS, Easy
from benchmarks.plain import rounds_of
from tests.algorithms.playing import conditioned, engine_policy, engine_rounds, learn, load, run


def regrets(use, problem, rounds, seeds=5, **settings):
    return np.array(
        [each.regret for each in run(use, problem, rounds, [(seed, settings) for seed in range(seeds)])]
    )


class Explicit:
    """The design matrix of the whole encoding, inverted outright."""

    def __init__(self, shape, ridge, intercept, diagonal):
        self.shape, self.intercept, self.diagonal = shape, intercept, diagonal
        size = (shape.features + intercept) * (1 if shape.encoding == "per_arm" else shape.arms)
        self.design, self.moment = ridge * np.eye(size), np.zeros(size)

    def rows(self, context):
        rows = context.reshape(-1, self.shape.features).astype(float)
        rows = np.hstack([rows, np.ones((len(rows), int(self.intercept)))])
        return rows if self.shape.encoding == "per_arm" else np.kron(np.eye(self.shape.arms), rows)

    def posterior(self, context):
        """The mean and covariance of the arms' scores."""
        inverse = np.linalg.inv(np.diag(np.diag(self.design)) if self.diagonal else self.design)
        rows = self.rows(context)
        return rows @ inverse @ self.moment, rows @ inverse @ rows.T

    def add(self, context, arm, reward):
        row = self.rows(context)[arm]
        used = np.flatnonzero(row)
        self.design[np.ix_(used, used)] += np.outer(row[used], row[used])
        self.moment += reward * row


def train(use, problem, rounds, **settings):
    policy = engine_policy(use, settings, problem.shape)
    explicit = Explicit(problem.shape, settings["ridge"], settings["intercept"], use.startswith("approx"))
    for round, paid in engine_rounds(problem, 0, rounds):
        learn(policy, round, arm := policy.select(round), paid[arm])
        explicit.add(round.contexts, arm, paid[arm])
    return policy, explicit


class Sparse(Problem):
    """Wide contexts that are mostly zeros in some rounds and not in others."""

    shape = Shape(2, 300, "disjoint")

    def blocks(self, seed):
        rng = np.random.default_rng(seed)
        kept = rng.random((200, 300)) < np.resize([0.1, 0.9], (200, 1))
        yield Block(kept * rng.random((200, 300), np.float32), rng.random((200, 2), np.float32))


def scores_for(policy, context):
    policy.select(Round(1, context.reshape(-1, context.shape[-1]), np.zeros(0, int)))
    return policy.scores.copy()


@pytest.mark.parametrize("use", ["linucb", "approx_linucb"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", [*ENCODINGS, "wide", "wide per arm", "sparse"])
def test_upper_bounds_match_explicit_inverses(use, intercept, name):
    wide = {
        "wide": lambda: load("digits", scaling="max"),
        "wide per arm": lambda: load("synthetic", features=60),
        "sparse": Sparse,
    }
    problem = wide[name]() if name in wide else Easy(name)
    policy, explicit = train(use, problem, 200, ridge=0.25, intercept=intercept, alpha=0.75)
    for context, *_ in rounds_of(problem, 1, 3):
        mean, covariance = explicit.posterior(context)
        np.testing.assert_allclose(
            scores_for(policy, context), mean + 0.75 * np.sqrt(np.diag(covariance)), atol=1e-9
        )


@pytest.mark.parametrize("use", ["lints", "approx_lints"])
@pytest.mark.parametrize("encoding", ["disjoint", "per_arm"])
def test_thompson_draws_have_the_posteriors_moments(use, encoding):
    problem = Easy(encoding)
    policy, explicit = train(use, problem, 30, ridge=0.5, intercept=True, nu=2.0)
    context, *_ = next(rounds_of(problem, 1, 1))
    mean, covariance = explicit.posterior(context)
    draws = np.array([scores_for(policy, context) for _ in range(8000)])
    white = np.linalg.solve(np.linalg.cholesky(4 * covariance), (draws - mean).T)
    np.testing.assert_allclose(white.mean(1), 0, atol=0.05)
    np.testing.assert_allclose(np.cov(white), np.eye(3), atol=0.07)


@pytest.mark.parametrize("use", ["linucb", "lints", "approx_linucb", "approx_lints"])
def test_unscaled_covertype_stays_sound(real_data, use):
    problem = load("covertype", scaling="none")
    policy, explicit = train(use, problem, 20_480, ridge=1.0, intercept=True)
    for context, *_ in rounds_of(problem, 1, 5):
        mean, covariance = explicit.posterior(context)
        policy.model.estimate(Round(1, context[None], np.zeros(0, int)), ours := np.zeros(len(mean)))
        np.testing.assert_allclose(ours, mean, atol=1e-6)
        np.testing.assert_allclose(policy.model.deviation, np.sqrt(np.diag(covariance)), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "data", "intercept", "rounds", "mean", "deviation"),
    [
        ("shuttle", {"scaling": "unit"}, False, 10_000, 988, 21),
        ("magic", {"scaling": "unit"}, False, 10_000, 2595, 33),
        ("shuttle", {"scaling": "standard"}, True, 10_000, 736, 18),
        ("letter", {"scaling": "standard"}, True, 15_000, 6008, 185),
        ("yelp", {"arms": 10}, False, 10_000, 5929, 58),
    ],
)
def test_linucb_gives_the_known_regret(real_data, name, data, intercept, rounds, mean, deviation):
    ours = regrets("linucb", load(name, **data), rounds, alpha=1.0, ridge=1.0, intercept=intercept)
    assert ours.mean() == pytest.approx(mean, abs=2 * deviation)


@pytest.mark.parametrize("delta", [0.5, 0.9])
def test_random_on_the_wheel_has_its_closed_form(delta):
    per_round = regrets("random", load("wheel", delta=delta), 20_000, seeds=10) / 20_000
    assert per_round.mean() == pytest.approx(0.16 * delta**2 + 39.16 * (1 - delta**2), abs=0.15)


@pytest.mark.parametrize("use", ["ead", "eap"])
def test_adaptive_noise_beats_linucb_on_shuttle(real_data, use):
    problem = load("shuttle")
    assert regrets(use, problem, 5000).mean() < regrets("linucb", problem, 5000).mean()


class Blank(Problem):
    shape = Shape(4, 1, "disjoint")

    def blocks(self, seed):
        while True:
            yield Block(np.zeros((256, 1), np.float32), np.zeros((256, 4), np.float32))


@pytest.mark.parametrize(
    ("use", "settings"), [("random", {}), ("linucb", {"intercept": False}), ("greedy", {})]
)
def test_ties_are_broken_uniformly(use, settings):
    [outcome] = run(use, Blank(), 2000, [(0, settings)])
    assert stats.chisquare(np.bincount(outcome.arms, minlength=4)).pvalue > 1e-3


@pytest.mark.parametrize("schedule", ["adaptive", "fixed", "decaying"])
def test_noisy_mean_plays_the_sample_mean_plus_scheduled_noise(schedule):
    settings = {"alpha": 0.3, "beta": 0.9, "zeta": 1.2, "schedule": schedule}
    problem = load("gaussian")
    policy, twin = engine_policy("noisy_mean", settings, problem.shape), Draws(0, "scores")
    history = [[] for _ in range(10)]
    for round, paid in engine_rounds(problem, 0, 400):
        counts = np.array([round.number if schedule == "decaying" else len(seen) for seen in history])
        with np.errstate(divide="ignore"):
            sigma = 0.9 if schedule == "fixed" else np.clip(1.2 / np.log(counts + 1), 0.3, 0.9)
        arm, means = policy.select(round), [np.mean(seen or [0]) for seen in history]
        twin.fill_normal(noise := np.empty(10, np.float32))
        assert arm == np.argmax(means + sigma * noise.astype(float))
        learn(policy, round, arm, paid[arm])
        history[arm].append(paid[arm])


class Wild(Problem):
    """Features of very different sizes, with now and then a huge row."""

    shape = Shape(2, 4, "disjoint")

    def blocks(self, seed):
        rng = np.random.default_rng(seed)
        while True:
            sizes = np.where(rng.random((256, 1)) < 0.01, 1e4, 1) * [1e3, 1, 1, 1e-3]
            yield Block((sizes * rng.normal(size=(256, 4))).astype(np.float32), rng.random((256, 2)))


@pytest.mark.parametrize("use", ["linucb", "approx_linucb"])
@pytest.mark.parametrize(
    ("discount", "window"), [(0.99, 0), (0.5, 0), (1.0, 1), (1.0, 40), (0.98, 60), (1.0, 10**9)]
)
@pytest.mark.parametrize("name", ["disjoint", "per_arm", "wild"])
def test_forgetting_matches_a_weighted_regression(use, discount, window, name):
    problem, rounds = Wild() if name == "wild" else Easy(name), 3000
    policy = engine_policy(use, {"discount": discount, "window": window}, problem.shape, rounds=rounds)
    explicit, samples = Explicit(problem.shape, 1.0, True, use != "linucb"), []
    for round, paid in engine_rounds(problem, 0, rounds):
        learn(policy, round, arm := policy.select(round), paid[arm])
        samples.append((explicit.rows(round.contexts)[arm], paid[arm]))
    rows, rewards = map(np.array, zip(*samples[-window:], strict=True))
    weighted = rows.T * discount ** np.arange(len(rows))[::-1]
    assert 0.9 <= policy.model.faded <= 1
    explicit.design = policy.model.faded * explicit.design + weighted @ rows
    explicit.moment = weighted @ rewards
    for context, *_ in rounds_of(problem, 1, 3):
        mean, covariance = explicit.posterior(context)
        np.testing.assert_allclose(
            scores_for(policy, context), mean + np.sqrt(np.diag(covariance)), rtol=1e-4, atol=1e-8
        )


@pytest.mark.parametrize("forgetting", [{"discount": 0.995}, {"window": 300}])
@pytest.mark.parametrize("use", ["linucb", "lints"])
def test_forgetting_helps_under_drift(use, forgetting):
    problem = conditioned(Easy("disjoint"), drift="abrupt", drift_every=2000)
    assert regrets(use, problem, 10_000, **forgetting).mean() < 0.6 * regrets(use, problem, 10_000).mean()
