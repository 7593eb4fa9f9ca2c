"""The user's own torch module as the network."""

import copy
import functools
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import banditsweep
from banditsweep import testing
from banditsweep.algorithms.registry import NAMES, resolve
from banditsweep.datasets.problem import Shape
from banditsweep.testing import ENCODINGS, Easy
from tests.algorithms.playing import engine_policy, engine_rounds, learn, run

NETS = Path(__file__).with_name("nets.py")
NEURAL = [name for name in NAMES if resolve(name).has_network]


def sweep(out, algorithms, **top):
    given = {"rounds": 30, "seeds": 1, "datasets": {"wheel": {}}, "algorithms": algorithms, **top}
    return banditsweep.run(given, out, workers=0, report=False)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("use", NEURAL)
def test_the_mlp_as_a_module_is_the_compiled_one(use, encoding):
    shared = {"width": 16, "learning_rate": 0.002}
    trials = [(3, shared), (3, shared | {"network": f"{NETS}:Mlp"})]
    ours, theirs = run(use, Easy(encoding), 300, trials, dict.fromkeys(resolve(use).records, 50))
    assert theirs.error is None and ours.compiled and not theirs.compiled
    np.testing.assert_array_equal(ours.arms, theirs.arms)
    for name, recording in ours.recordings.items():
        np.testing.assert_allclose(recording.values, theirs.recordings[name].values, atol=2e-3)


class TestCnn(testing.Contract):
    use = "neural_ts"
    settings = {"network": "nets.py:Cnn", "nu": 0.3}  # noqa: RUF012
    encodings = ("shared",)


@pytest.mark.parametrize("use", NEURAL)
def test_every_rule_trains_a_cnn_but_for_its_frozen_layer_and_goes_on_from_a_saved_one(use):
    settings = {"network": f"{NETS}:Cnn", "average": 3, "train_every": 2, "steps": 1}
    policy = engine_policy(use, settings, Easy("disjoint").shape)
    module = policy.model.networks()[0].module
    before = {name: each.clone() for name, each in module.state_dict().items()}
    for round, paid in engine_rounds(Easy("disjoint"), 0, 20):
        learn(policy, round, arm := policy.select(round), paid[arm])
    still = {name for name, each in module.state_dict().items() if torch.equal(each, before[name])}
    assert still - {"body.0.bias"} == {"stem.weight", "stem.bias"}  # batch norm cancels that bias
    assert policy.model.networks()[1].module.body[1].running_mean.any() and not module.training
    contract = type("Own", (testing.Contract,), {"use": use, "settings": settings, "stops": (1, 2, 9, 30)})
    contract().test_a_saved_trial_goes_on_as_the_unbroken_one(Easy("per_arm"))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("name", "quick"), [("Cnn", 3), ("Odd", 5)])
def test_the_variance_is_that_of_autograd_arm_by_arm(name, quick, encoding):
    problem, ridge = Easy(encoding), 0.05
    policy = engine_policy("neural_ucb", {"network": f"{NETS}:{name}", "ridge": ridge}, problem.shape)
    [network] = policy.model.networks()
    learned = [each for each in network.module.parameters() if each.requires_grad]
    design = torch.full((sum(each.numel() for each in learned),), ridge)
    for round, paid in engine_rounds(problem, 0, 12):
        rows = torch.tensor(round.contexts)
        outputs = network.module(torch.block_diag(rows, rows, rows) if encoding == "disjoint" else rows)
        found = [
            torch.autograd.grad(each, learned, None, True, materialize_grads=True)
            for each in outputs.flatten()
        ]
        gradients = torch.stack([torch.cat([part.to_dense().flatten() for part in each]) for each in found])
        arm = policy.select(round)
        wanted = (ridge * (gradients**2 / design).sum(1) / 100).sqrt()
        np.testing.assert_allclose(policy.model.deviation, wanted, rtol=1e-3)
        design += gradients[arm] ** 2 / 100
        learn(policy, round, arm, paid[arm])
    assert (
        len(
            policy.model.gradients.layers.keys()
            - {getattr(network.module, n, 0) for n in ("twice", "unused")}
        )
        == quick
    )


def test_eap_perturbs_the_hidden_weights_that_are_learned():
    settings = {"network": f"{NETS}:Cnn", "learning_rate": 1e-12, "schedule": "fixed", "channels": 40}
    policy = engine_policy("eap", settings, Easy("shared").shape)
    module = policy.model.network.module
    before = {name: each.clone() for name, each in module.named_parameters()}
    [(round, _)] = engine_rounds(Easy("shared"), 0, 1)
    learn(policy, round, 0, 1)
    moved = {
        name: (each - before[name]).square().mean().sqrt().item() for name, each in module.named_parameters()
    }
    assert moved.pop("body.0.weight") == pytest.approx(0.05, rel=0.15) and max(moved.values()) < 1e-6


def test_a_module_with_state_of_its_own_learns_and_goes_on():
    contract = type(
        "Own", (testing.Contract,), {"use": "greedy", "settings": {"network": "nets.py:Counting"}}
    )
    contract.__module__ = __name__
    contract().test_a_saved_trial_goes_on_as_the_unbroken_one(Easy("shared"))
    [outcome] = contract().play(Easy("shared"), 300, [(0, {})])
    assert outcome.regrets[150:].mean() < 0.1


@pytest.mark.parametrize(
    ("use", "entry", "message"),
    [
        ("neural_linear", {"network": "Pooled"}, "last layer, which must be an nn.Linear"),
        ("neural_linear", {"network": "Mlp", "embedding": 4}, "embedding cannot add a layer"),
        ("eap", {"network": "Pooled"}, 'Set layers = "all"'),
        ("eap", {"network": "clashing"}, "'layers' is also a setting of the algorithm"),
        ("greedy", {"network": "Sized", "flaw": "shape"}, r"must return a tensor of \[3, 1\]"),
        ("dqn", {"network": "Sized", "flaw": "frozen"}, "no parameter to learn"),
        ("greedy", {"network": "Sized", "flaw": "double"}, "float32"),
        ("greedy", {"network": "Sized", "flaw": "coupled"}, "depends on the other rows"),
        ("greedy", {"network": "Sized", "hidden": "many"}, "hidden must be"),
        ("greedy", {"network": "Sized", "flow": "none"}, "Did you mean 'flaw'"),
        ("greedy", {"network": "Mlpp"}, "Did you mean 'Mlp'"),
        ("greedy", {"network": "torch"}, "must be a torch.nn.Module"),
        ("greedy", {"network": "Odd", "on": {"wheel": {"network": "mpl"}}}, "must be"),
    ],
)
def test_what_cannot_be_served_is_refused_before_any_work(tmp_path, use, entry, message):
    with pytest.raises(banditsweep.InputError, match=message):
        sweep(tmp_path / "out", {use: entry | {"network": f"{NETS}:{entry['network']}"}})
    assert not (tmp_path / "out").exists()


def test_its_arguments_are_settings_and_its_code_is_part_of_its_trials_alone(tmp_path, capsys):
    nets = Path(shutil.copy(NETS, tmp_path))
    algorithms = {
        "both": {"use": "greedy", "network": ["mlp", f"{nets}:Mlp", f"{nets}:Sized"]},
        "sized": {"use": "ead", "network": f"{nets}:Sized", "hidden": [3, 5], "dropout": 0.5},
        "tuned": {"use": "greedy", "network": f"{nets}:Sized", "tune": {"hidden": [2, 4]}},
    }
    top = {"model": {"width": 9, "flaw": "no"}, "record": {"parameters": 30}, "tuning": {"seeds": 1}}
    results = sweep(tmp_path / "out", algorithms, **top)
    assert "algorithms.sized.dropout does not change" in capsys.readouterr().err
    trials, won = results.trials, results.winners().settings[0]["hidden"]
    sizes = [len(results.curves(each).parameters.iloc[-1]) for each in trials.trial_id]
    assert sizes == [12 * units + 1 for units in (9, 9, 7, 3, 5, won)]
    assert trials.flaw.isna().tolist() == [True] * 2 + [False] * 4
    alone = sweep(tmp_path / "alone", {"greedy": {"width": 9}}, record=top["record"])
    assert alone.trials.trial_id[0] == trials.trial_id[0]
    nets.write_text(nets.read_text().replace("nn.ReLU(inplace=True)", "nn.Tanh()"))
    again = sweep(tmp_path / "out", algorithms, **top).trials
    assert (again.trial_id == trials.trial_id).tolist() == [True] + [False] * 5


HOOKS = """
import torch
from banditsweep import NeuralPolicy
class Langevin(NeuralPolicy):
    def after_step(self, parameters, rate):
        sd = (2 * 0.001 * rate / self.samples) ** 0.5
        for each in (*parameters[:2], parameters[2].T, parameters[3]):
            each += sd * self.normal("parameter noise", each.shape)
class Doubled(NeuralPolicy):
    def extra_loss(self, predicted, arms, targets):
        assert predicted.shape == (64, 3)
        return (predicted[torch.arange(64), arms] - targets) ** 2
class Unseen(NeuralPolicy):
    def extra_loss(self, predicted, arms, targets):
        return (predicted - 5).square().scatter(1, arms[:, None], 0).mean()
    def diagnostics(self):
        return {"lowest": self.lowest}
    def scores(self, predicted):
        self.lowest = predicted[1:].min()
        return -self.xp.arange(3.0)
class Wide(NeuralPolicy):
    def extra_loss(self, predicted, arms, targets):
        return predicted
class Rebinding(NeuralPolicy):
    def after_step(self, parameters, rate):
        parameters[0] = parameters[0] + 1
"""


@pytest.fixture
def hooks(tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)
    return tmp_path / "hooks.py"


@pytest.mark.parametrize("network", ["mlp", f"{NETS}:Mlp"])
def test_langevin_sampling_through_the_hook_is_lmc_ts(hooks, network):
    shared = {"optimizer": "sgd", "learning_rate": 0.05, "clip_norm": 1.0, "steps": 3, "width": 8}
    [ours] = run("lmc_ts", Easy("shared"), 80, [(0, shared | {"temperature": 0.001})], {"parameters": 80})
    [theirs] = run(
        f"{hooks}:Langevin", Easy("shared"), 80, [(0, shared | {"network": network})], {"parameters": 80}
    )
    np.testing.assert_allclose(*(each.recordings["parameters"].values for each in (ours, theirs)), atol=1e-4)


def test_lmc_ts_draws_from_the_posterior_of_a_linear_model():
    """Under exp(−L / T) a bias that is fitted to n rewards has their mean, and the variance T / 2n."""
    settings = {"network": f"{NETS}:clashing", "temperature": 0.5, "learning_rate": 0.02, "lr_decay": 0.0}
    bandit = banditsweep.Bandit("lmc_ts", 2, 1, window=25, steps=30, clip_norm=0.0, **settings)
    draws = []
    for _ in range(500):
        bandit.update([0.0], 0, 0.7)
        draws.append(bandit.predict(np.zeros((2, 1)))[0])
    assert np.mean(draws[50:]) == pytest.approx(0.7, abs=0.02)
    assert np.var(draws[50:]) == pytest.approx(0.5 / 50, rel=0.2)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_loss_term_is_added_over_all_arms(hooks, encoding):
    sgd, record = {"optimizer": "sgd", "width": 8}, {"parameters": 40}
    [twice] = run("greedy", Easy(encoding), 40, [(0, sgd | {"learning_rate": 0.02})], record)
    [added] = run(f"{hooks}:Doubled", Easy(encoding), 40, [(0, sgd | {"learning_rate": 0.01})], record)
    np.testing.assert_allclose(*(each.recordings["parameters"].values for each in (twice, added)), atol=1e-5)
    if encoding != "per_arm":  # only the first arm is ever played
        [unseen] = run(f"{hooks}:Unseen", Easy(encoding), 400, [(0, {"warmup_pulls": 0})], {"lowest": 400})
        assert unseen.recordings["lowest"].values[0, 0] > 4


@pytest.mark.parametrize(
    ("name", "message"), [("Wide", r"Tensor of shape (64, 3)"), ("Rebinding", "in place")]
)
def test_a_hook_that_would_do_nothing_or_something_else_fails(hooks, name, message):
    assert message in run(f"{hooks}:{name}", Easy("shared"), 3)[0].error


def test_a_layer_whose_first_axis_only_looks_like_the_rows_gets_no_shortcut():
    policy = engine_policy("neural_ucb", {"network": f"{NETS}:SequenceFirst"}, Shape(4, 5, "per_arm"))
    module = policy.model.network.module
    assert set(policy.model.gradients.layers) == {module.spread, module.head}


@pytest.mark.parametrize(("last", "features"), [("wide", 6 + 5), ("each", 6), ("matrix", None)])
def test_the_last_layers_are_those_that_give_the_output(last, features):
    settings = {"network": f"{NETS}:Branching", "last": last}
    network = engine_policy("eap", settings, Easy("shared").shape).model.network
    body = network.module.body.weight.detach().numpy()
    assert any(np.shares_memory(body, each) for each in network.hidden_weights())
    used = {"wide": ("deep", "wide"), "each": ("each",), "matrix": ("matrix",)}[last]
    assert {name.partition(".")[0] for name in network.anatomy.last_weights} == set(used)
    [outcome] = run("neural_linear", Easy("shared"), 120, [(0, settings)])
    assert (
        (outcome.error is None and network.embedding_size() == features)
        if features
        else "nn.Linear" in outcome.error
    )


def test_a_recurrent_module_is_saved_and_starts_from_init_seed():
    bandits = [
        banditsweep.Bandit("greedy", 3, 5, seed=seed, init_seed=7, network=f"{NETS}:Recurrent")
        for seed in (0, 1)
    ]
    np.testing.assert_array_equal(*(each.predict(np.eye(3, 5)) for each in bandits))
    bandits[0].update(np.ones(5), 0, 1.0)
    np.testing.assert_array_equal(
        *(each.predict(np.eye(3, 5)) for each in (bandits[0], copy.copy(bandits[0])))
    )


def test_a_librarys_class_and_a_partial_are_networks_too(tmp_path):
    networks = ["torch.nn:Linear", torch.nn.Linear, functools.partial(torch.nn.Linear, bias=False), "mlp"]
    results = sweep(tmp_path, {"greedy": {"network": networks, "bias": [True, False]}})
    assert len(results.trials) == results.trials.variant.nunique() == 7 and not results.failed
    assert results.trials.variant.str.contains("network=").all()
    with pytest.raises(banditsweep.InputError, match="Give its class"):
        sweep(tmp_path, {"greedy": {"network": torch.nn.Linear(2, 1)}})


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_weights_are_an_input(tmp_path):
    (tmp_path / "net.py").write_text(f"""
import torch
def net(inputs, outputs):
    return torch.nn.Sequential(torch.jit.load("{tmp_path}/stem.pt"), torch.nn.Linear(4, outputs))
""")
    finished = []
    for _ in range(2):
        torch.jit.save(torch.jit.script(torch.nn.Linear(10, 4)), tmp_path / "stem.pt")
        finished += (
            sweep(tmp_path / "out", {"neural_ts": {"network": f"{tmp_path}/net.py:net"}})
            .trials.query("status == 'ok'")
            .finished_at.tolist()
        )
    assert finished[0] < finished[1]
