"""`Bandit`."""

import copy
import io
import json
import pickle
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from banditsweep import Bandit, InputError
from banditsweep.algorithms.registry import NAMES
from banditsweep.testing import Easy
from benchmarks.plain import rounds_of
from tests.algorithms.playing import run

NETS, PLUG_INS = (Path(__file__).with_name(name) for name in ("nets.py", "plug_ins.py"))
OWN = [(f"{PLUG_INS}:{name}", {}) for name in ("Scattered", "InTorch", "Rule")]
OWN += [("neural_ucb", {"network": f"{NETS}:Cnn"})]
CONTEXTS = np.array([[0.9, 0.1, 0, 0, 0.3], [0.2, 0.3, 0.1, 0, 0], [0.7, -0.2, 0, 0.4, 0]])


def play(bandit, encoding, first, last, seed=4):
    arms = []
    for contexts, _, _, paid in list(rounds_of(Easy(encoding), seed, last))[first:]:
        arms.append(arm := bandit.select(contexts))
        bandit.update(contexts[arm] if encoding == "per_arm" else contexts, arm, paid[arm])
    return arms


def trained(use, rounds=25, **settings):
    play(bandit := Bandit(use, 3, 5, seed=4, **settings), "per_arm", 0, rounds)
    return bandit


@pytest.mark.parametrize(
    ("use", "settings", "encoding", "rounds"),
    [(use, {}, "disjoint", 110) for use in NAMES]
    + [(use, settings, "disjoint", 50) for use, settings in OWN]
    + [
        ("greedy", {}, "per_arm", 1100),
        ("dqn", {}, "per_arm", 60),
        ("npr", {"loss": "softmax"}, "per_arm", 60),
    ],
)
def test_it_gives_the_arms_of_a_sweep_however_it_is_asked_saved_and_copied(
    tmp_path, use, settings, encoding, rounds
):
    bandit = Bandit(use, arms=3, features=5, encoding=encoding, seed=4, **settings)
    outside = random.getstate()

    def through_a_file(bandit):
        bandit.save(tmp_path / "policy")
        return Bandit.load(tmp_path / "policy", trust=use not in NAMES or "network" in settings)

    arms, contexts = play(bandit, encoding, 0, 10), CONTEXTS if encoding == "per_arm" else CONTEXTS[0]
    for again in (through_a_file, copy.copy, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))):
        original, bandit = bandit, again(bandit)
        play(original, encoding, 0, 3, seed=9)  # which must not reach the copy
        assert bandit.probabilities(contexts, draws=20).sum() == pytest.approx(1)
        assert use == "random" or bandit.predict(contexts).shape == (3,)
        arms += play(bandit, encoding, len(arms), len(arms) + 7)
    arms += play(bandit, encoding, len(arms), rounds)
    assert arms == run(use, Easy(encoding), rounds, [(4, settings)])[0].arms.tolist()
    assert random.getstate() == outside


def test_predictions_and_probabilities_of_the_linear_rules_meet_their_closed_forms():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(12, 5)).astype("f4"), rng.normal(size=12)
    sampler, optimist = (
        Bandit(use, 3, 5, intercept=False, **own) for use, own in [("lints", {"nu": 2.0}), ("linucb", {})]
    )
    for bandit in (sampler, optimist):
        for row, reward in zip(x, y, strict=True):
            bandit.update(row, 0, reward)  # with no select
    covariance = np.linalg.inv(np.eye(5) + x.T @ x)
    mean, spread = CONTEXTS @ covariance @ x.T @ y, CONTEXTS @ covariance @ CONTEXTS.T
    np.testing.assert_allclose(sampler.predict([CONTEXTS, -CONTEXTS]), [mean, -mean], atol=1e-5)
    assert (
        optimist.probabilities(CONTEXTS).tolist()
        == np.eye(3)[np.argmax(mean + np.diag(spread) ** 0.5)].tolist()
    )
    gaps = [np.delete(np.eye(3), arm, 0) - np.eye(3)[arm] for arm in range(3)]
    wanted = [stats.multivariate_normal(gap @ mean, 4 * gap @ spread @ gap.T).cdf([0, 0]) for gap in gaps]
    np.testing.assert_allclose(sampler.probabilities(CONTEXTS, draws=200_000), wanted, atol=0.004)


@pytest.mark.parametrize("available", [None, [2, 1], [True, True, False]])
@pytest.mark.parametrize("use", ["neural_epsilon", "dqn", "squarecb", "random"])
def test_exact_probabilities_are_the_rules_formula_and_what_it_plays(use, available):
    own = {"neural_epsilon": {"epsilon": 0.3}, "squarecb": {"gamma": 1.0}}.get(use, {})
    bandit, offered = trained(use, **own), np.zeros(3, bool)
    offered[available or slice(None)] = True
    wanted = offered / offered.sum()
    if use != "random":
        predicted = np.where(offered, bandit.predict(CONTEXTS), -np.inf)
        share = {"neural_epsilon": 0.3, "dqn": 26**-0.5}.get(use)
        wanted = share * wanted if share else 1 / (offered.sum() + 26**0.5 * (predicted.max() - predicted))
        wanted[predicted.argmax()] += 1 - wanted.sum()
    np.testing.assert_allclose(bandit.probabilities(CONTEXTS, available), wanted, atol=1e-12)
    with bandit._player.playing(available, None):
        np.testing.assert_allclose(bandit._player._tally(100_000) / 100_000, wanted, atol=0.006)


def test_sampling_the_users_code_keeps_its_counters_still_and_its_generators_going():
    shares = trained(f"{PLUG_INS}:Decaying", rounds=3).probabilities(CONTEXTS, draws=3000)
    np.testing.assert_allclose(shares, [3 / 4 + 1 / 12, 1 / 12, 1 / 12], atol=0.025)
    assert 0 < trained("greedy", 3, network=f"{NETS}:Sampling").probabilities(CONTEXTS, draws=100).max() < 1


@pytest.mark.parametrize(
    ("use", "scale"), [("ensemble", 1), ("neural_linear", 1), ("ee_net", 1), ("greedy", 50.0)]
)
def test_predictions_are_rewards_in_the_callers_units(use, scale):
    settings = {"loss": "logistic", "reward_scale": scale} if scale != 1 else {}
    bandit = Bandit(use, 3, 5, encoding="shared", **settings)
    for round in range(900):
        bandit.update(CONTEXTS[0], round % 3, scale * [0.2, 0.5, 0.9][round % 3])
    np.testing.assert_allclose(bandit.predict(CONTEXTS[0]) / scale, [0.2, 0.5, 0.9], atol=0.04)


@pytest.mark.parametrize("use", [*NAMES, f"{PLUG_INS}:Rule", f"{PLUG_INS}:Slates"])
def test_it_plays_only_arms_on_offer_and_none_twice(use):
    bandit, rng = Bandit(use, 6, 2, encoding="disjoint"), np.random.default_rng(0)
    for _ in range(60):
        offer, context = rng.permutation(6)[: rng.integers(1, 7)], rng.normal(size=2)
        arms = bandit.select(context, offer, count := int(rng.integers(1, len(offer) + 1)))
        assert len(set(arms)) == len(arms) == count and set(arms) <= set(offer)
        assert bandit.select(context, available=offer[:1]) == offer[0]
        for arm in arms:
            bandit.update(context, arm, float(arm == 2))


def test_a_slate_is_in_the_order_of_the_predictions():
    bandit = trained("greedy")
    assert bandit.select(CONTEXTS, choose=3) == np.argsort(-bandit.predict(CONTEXTS)).tolist()


@pytest.mark.parametrize(
    ("use", "settings"), [("neural_ucb", {}), ("greedy", {"loss": "softmax"}), ("dqn", {})]
)
def test_late_rewards_teach_what_prompt_ones_do(use, settings):
    prompt, late = (Bandit(use, 3, 5, **settings) for _ in range(2))
    rounds = [(contexts, paid) for contexts, _, _, paid in rounds_of(Easy("per_arm"), 0, 20)]
    for contexts, paid in rounds:
        prompt.select(contexts), late.select(contexts)
        prompt.update(contexts[1], 1, paid[1])
    if use != "neural_ucb":
        with pytest.raises(InputError, match="contexts=contexts"):
            late.update(rounds[0][0][1], 1, 0.0)
    for contexts, paid in rounds:
        late.update(contexts[1], 1, paid[1], contexts=None if use == "neural_ucb" else contexts)
    np.testing.assert_array_equal(prompt.predict(CONTEXTS), late.predict(CONTEXTS))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Bandit("linucb", 3, 2, alpah=1.0), "Did you mean 'alpha'"),
        (lambda _: Bandit("linucb", 3, 2, ridge=-1.0), "ridge"),
        (lambda _: Bandit("linucb", 2.5, 2), "arms must be a whole number"),
        (lambda _: Bandit(f"{PLUG_INS}:Told", 3, 2), "asks for rounds"),
        (lambda _: Bandit(f"{PLUG_INS}:Decaying", 3, 5).select(CONTEXTS, [0, 1]), "takes no `available`"),
        (lambda _: Bandit(f"{PLUG_INS}:Decaying", 3, 5).predict(CONTEXTS), "has no predict"),
        (lambda _: Bandit(f"{PLUG_INS}:Unpicklable", 3, 5).save("never"), "cannot be saved or copied"),
        (lambda bandit: bandit.select(CONTEXTS.T), r"shape \(3, 5\), got \(5, 3\)"),
        (lambda bandit: bandit.select(CONTEXTS[0]), r"shape \(3, 5\), got \(5,\)"),
        (lambda bandit: bandit.select(CONTEXTS + np.inf), "finite"),
        (lambda bandit: bandit.select("text"), "must be numbers"),
        (lambda bandit: bandit.select(CONTEXTS, []), "at least one arm"),
        (lambda bandit: bandit.select(CONTEXTS, [1, 0, 1]), "different arms"),
        (lambda bandit: bandit.select(CONTEXTS, [3]), "from 0 to 2"),
        (lambda bandit: bandit.select(CONTEXTS, [0, 1], 3), "more than the 2 arms on offer"),
        (lambda bandit: bandit.update(CONTEXTS[0] * np.nan, 0, 1.0), "finite"),
        (lambda bandit: bandit.update(CONTEXTS[0], 0, float("nan")), "finite"),
        (lambda bandit: bandit.update(CONTEXTS[0], 3, 1.0), "from 0 to 2"),
        (lambda bandit: bandit.update(CONTEXTS[0], 0.5, 1.0), "an arm's number"),
        (lambda bandit: bandit.update(CONTEXTS[0], 1, 1.0, contexts=CONTEXTS), "has for arm 1"),
        (lambda bandit: bandit.probabilities(CONTEXTS, draws=0), "draws must be"),
        (lambda bandit: bandit.save("/no/such/folder/policy"), "Cannot write"),
        (lambda _: Bandit.load("absent"), "Cannot read"),
        (lambda _: Bandit.load("."), "give its id too"),
    ],
)
def test_misuse_is_explained_and_changes_nothing(call, message):
    bandit = trained("lints", 3)
    before = pickle.dumps(bandit)
    with pytest.raises(InputError, match=message):
        call(bandit)
    assert pickle.dumps(bandit) == before


def rewritten(path, change, arrays={}):  # noqa: B006
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w") as new:
        change(header := json.loads(old.read("policy.json")))
        new.writestr("policy.json", json.dumps(header))
        for name in old.namelist()[1:]:
            with new.open(name, "w") as member:
                np.save(member, arrays[name] if name in arrays else np.load(old.open(name)))
    return path


def test_a_saved_policy_is_arrays_and_json_and_loading_it_unpickles_nothing(tmp_path, monkeypatch):
    (bandit := trained("neural_ucb")).save(tmp_path / "policy")
    with np.load(tmp_path / "policy", allow_pickle=False) as file:
        assert json.loads(file["policy.json"])["format"] == 1
        assert all(file[name].dtype.kind in "fi" for name in file if name != "policy.json")
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    np.testing.assert_array_equal(
        Bandit.load(tmp_path / "policy").predict(CONTEXTS), bandit.predict(CONTEXTS)
    )


def test_code_runs_only_on_request(tmp_path):
    source = PLUG_INS.read_text() + f"\nopen({str(tmp_path / 'ran')!r}, 'w').close()\n"
    (tmp_path / "mine.py").write_text(source)
    trained(f"{tmp_path}/mine.py:Scattered").save(tmp_path / "policy")
    (tmp_path / "ran").unlink()
    with pytest.raises(InputError, match="trust=True"):
        Bandit.load(tmp_path / "policy")
    with pytest.raises(InputError, match="damaged"):  # nor by naming a file that is there
        Bandit.load(rewritten(tmp_path / "policy", lambda header: header["recipe"].update(code={})))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "arrays", "message"),
    [
        (lambda header: header.update(format=2), {}, "format 2.*Upgrade"),
        (lambda header: header.pop("state"), {}, "damaged"),
        (lambda header: header["state"].update({"model.replay.stored": 9999}), {}, "damaged"),
        (lambda header: header["state"].update({"model.replay.added": -1}), {}, "damaged"),
        (lambda header: header["recipe"]["settings"].update(width=7), {}, "damaged"),
        (lambda header: header["recipe"]["settings"].update(network=f"{NETS}:Mlp"), {}, "damaged"),
        (id, {"state/model.replay.arms.npy": np.full(25, 3)}, "damaged"),
        (id, {"state/model.replay.arms.npy": np.array([print] * 25)}, "damaged"),
    ],
)
def test_a_newer_or_impossible_file_is_refused(tmp_path, change, arrays, message):
    trained("greedy").save(tmp_path / "policy")
    with pytest.raises(InputError, match=message):
        Bandit.load(rewritten(tmp_path / "policy", change, arrays))


def test_no_damage_goes_unnoticed(tmp_path):
    (bandit := trained("linucb")).save(path := tmp_path / "policy")
    data, refused = path.read_bytes(), 0
    for place in range(0, len(data), 7):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :]):
            path.write_bytes(damaged)
            try:
                assert pickle.dumps(Bandit.load(path)) == pickle.dumps(bandit)  # it hit a field of no use
            except InputError:
                refused += 1
    assert refused > 1.7 * len(data) / 7


def test_sampling_puts_back_what_lies_on_the_class_and_builds_nothing_again(tmp_path):
    bandit = trained(f"{PLUG_INS}:InTurn", rounds=3, log=str(tmp_path / "log"))
    assert bandit.probabilities(CONTEXTS, draws=30).tolist() == [0, 1, 0] and bandit.select(CONTEXTS) == 1
    assert (tmp_path / "log").read_text().split() == ["1", "2", "0"]
    assert 0 < Bandit(f"{PLUG_INS}:Rule", 3, 5).probabilities(CONTEXTS, draws=50).max() < 1


def test_each_round_may_have_its_own_offer():
    offers = np.array([[True, False, True], [False, True, False]])
    assert Bandit("random", 3, 5).probabilities([CONTEXTS] * 2, offers).tolist() == [[0.5, 0, 0.5], [0, 1, 0]]
