"""Runs in the peers' environment: `python play.py PEER ROUNDS.npz` prints the seconds, regret and steps.

Each peer is set up before the clock starts, and is given its inputs in the form that it likes best.
"""

import json
import logging
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np


def vowpal_wabbit(contexts, rewards):
    """Its own driver, which is over ten times as fast as a Python loop around it. A cache file adds nothing.

    The time is the best of five by the clock, parsing included, so its second thread is free.
    """
    import vowpalwabbit

    with Path("rounds.vw").open("w") as file:
        for row, label in zip(contexts, rewards.argmax(1) + 1, strict=True):
            print(label, "|", *(f"{i}:{value:.6g}" for i, value in enumerate(row)), file=file)
    options = f"-d rounds.vw --cbify {rewards.shape[1]} --cb_explore_adf --squarecb --gamma_scale 100 --quiet"
    times = []
    for _ in range(5):
        start = time.perf_counter()
        model = vowpalwabbit.Workspace(options)  # which plays the whole file
        times.append(time.perf_counter() - start)
        regret, steps = model.get_sum_loss(), int(model.get_weighted_examples())
        model.finish()
    return {"seconds": min(times), "regret": regret, "steps": steps}


def vowpal_wabbit_calls(contexts, rewards, is_raw=False):
    """A prediction and an update in each round, through its Python interface or the raw bindings below that.

    The features are text already, each is parsed once, and the rule is ε-greedy without action features.
    """
    import pylibvw
    import vowpalwabbit

    lines = ["| " + " ".join(f"{i}:{value:.6g}" for i, value in enumerate(row)) for row in contexts]
    arms, table = rewards.shape[1], rewards.tolist()
    tries = np.random.default_rng(0).integers(20 * arms, size=len(lines)).tolist()
    model, raw = vowpalwabbit.Workspace(f"--cb_explore {arms} --epsilon 0.05 --quiet"), pylibvw.vw
    regret, start = 0.0, time.process_time()
    for line, paid, tried in zip(lines, table, tries, strict=True):
        if is_raw:
            raw.predict(model, example := pylibvw.example(model, raw.lDefault, line))
            shares = example.get_action_scores()
        else:
            shares = model.predict(example := model.parse(line))
        arm = tried if tried < arms else shares.index(max(shares))
        label = f"{arm + 1}:{1 - paid[arm]}:{shares[arm]}"
        if is_raw:
            example.set_label_string(model, label, raw.lContextualBandit)
            raw.learn(model, example)
            raw._finish_example(model, example)
        else:
            example.set_label_string(label)
            model.learn(example)
            model.finish_example(example)
        regret += 1 - paid[arm]
    return {"seconds": time.process_time() - start, "regret": regret, "steps": len(lines)}


def vowpal_wabbit_bindings(contexts, rewards):
    return vowpal_wabbit_calls(contexts, rewards, is_raw=True)


def coba(contexts, arms):
    from coba import LinUCBLearner

    learner = LinUCBLearner(alpha=1, features=["a", "ax"])
    rows, actions = contexts.tolist(), [tuple(row) for row in np.eye(arms).tolist()]

    def play(round, rewards):
        action, probability = learner.predict(rows[round], actions)[:2]
        arm = actions.index(action)
        learner.learn(rows[round], action, rewards[arm], probability)
        return arm

    return play, lambda: 0


def mabwiser(contexts, arms):
    from mabwiser.mab import MAB, LearningPolicy

    bandit = MAB(list(range(arms)), LearningPolicy.LinUCB(alpha=1.0, l2_lambda=1.0))
    rows = np.hstack([contexts, np.ones((len(contexts), 1))])[:, None]
    bandit.fit(
        np.arange(arms), np.zeros(arms), np.zeros((arms, rows.shape[2]))
    )  # it must be fitted before use

    def play(round, rewards):
        arm = bandit.predict(rows[round])
        bandit.partial_fit(np.array([arm]), np.array([rewards[arm]]), rows[round])
        return arm

    return play, lambda: 0


def calvera(contexts, arms):
    """The published protocol, less its logs and checkpoints, and with a trainer only when a fit is due."""
    import lightning
    import torch
    from calvera.bandits import NeuralUCBBandit
    from calvera.utils.data_storage import SlidingWindowRetrievalStrategy, TensorDataBuffer
    from torch import nn

    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    size = arms * contexts.shape[1]
    network = nn.Sequential(
        nn.Linear(size, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 1)
    )
    bandit = NeuralUCBBandit(
        size,
        network,
        TensorDataBuffer(SlidingWindowRetrievalStrategy(10_240)),
        exploration_rate=1e-5,
        train_batch_size=100,
        learning_rate=1e-4,
        weight_decay=1e-5,
        early_stop_threshold=1e-3,
        min_samples_required_for_training=128,
        initial_train_steps=1024,
    )
    quiet = dict.fromkeys(
        ["logger", "enable_progress_bar", "enable_checkpointing", "enable_model_summary"], False
    )
    steps = []

    def play(round, rewards):
        rows = torch.block_diag(*[torch.tensor(contexts[round])[None]] * arms)[None]
        arm = int(bandit.forward(rows)[0].argmax())
        bandit.record_feedback(rows[:, arm : arm + 1], torch.tensor([[rewards[arm]]]))
        if bandit.should_train_network:
            trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", gradient_clip_val=20.0, **quiet)
            trainer.fit(bandit)
            steps.append(trainer.global_step)
        return arm

    return play, lambda: sum(steps)


def round_by_round(peer, contexts, rewards):
    play, steps = peer(contexts, rewards.shape[1])
    regret, table, start = 0.0, rewards.tolist(), time.process_time()
    for round, paid in enumerate(table):
        regret += 1 - paid[play(round, paid)]
    return {"seconds": time.process_time() - start, "regret": regret, "steps": steps()}


def main():
    warnings.simplefilter("ignore")
    peers = {each.__name__: partial(round_by_round, each) for each in (coba, mabwiser, calvera)}
    peers |= {each.__name__: each for each in (vowpal_wabbit, vowpal_wabbit_calls, vowpal_wabbit_bindings)}
    peer, rounds = peers[sys.argv[1]], np.load(sys.argv[2])
    print(json.dumps(peer(rounds["contexts"], rounds["rewards"])))


if __name__ == "__main__":
    main()
