"""The user's own network, hooks and `Bandit`, on one core.

`python -m benchmarks.own [SECTION ...] [--peers PYTHON] [--device cuda]`. It needs BANDITSWEEP_DATA.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from banditsweep import Bandit
from benchmarks import networks
from benchmarks.peers import time_peer
from benchmarks.plain import rounds_of
from benchmarks.timing import PROBLEMS, SHUTTLE, YELP, load, print_table, time_ours, time_plain

NETWORKS = Path(networks.__file__)
DIGITS = {"use": "digits", "encoding": "shared"}
MNIST = {**PROBLEMS["MNIST"], "encoding": "shared"}
RULES = ("greedy", "eap", "neural_ucb", "neural_linear", "ee_net", "dqn", "lmc_ts")


def modules(_):
    def cell(rule, name, dataset, rounds):
        time_ours(rule, dataset, 1, 101, network=f"{NETWORKS}:{name}")  # which imports and compiles
        ours = time_ours(rule, dataset, 1, rounds, 3, network=f"{NETWORKS}:{name}").micros
        plain = time_plain(rule, dataset, rounds, 3, module=getattr(networks, name)).micros
        return f"{ours:,.0f} µs, {plain / ours:.1f}×"

    cases = {
        "MLP, Yelp": ("Mlp", YELP, 1500),
        "MLP, digits": ("Mlp", {"use": "digits"}, 800),
        "CNN, digits": ("Cnn", DIGITS, 800),
        "CNN, MNIST": ("Cnn", MNIST, 300),
    }
    rows = ((f"`{rule}`", *(cell(rule, *case) for case in cases.values())) for rule in RULES)
    print_table("A round with a module, and its speed over the plain loop", ["", *cases], rows)


def hooks(_):
    plain = time_plain("greedy", YELP, 2000, 2).micros
    times = {
        name: time_ours(f"{NETWORKS}:{name}", YELP, 1, 3000, 3).micros for name in ("Langevin", "FeelGood")
    }
    rows = [(name, f"{micros:.0f}", f"{plain / micros:.1f}×") for name, micros in times.items()]
    print_table("Hooks, on Yelp", ["", "µs a round", "Over the plain `greedy`"], rows)


def bandit(options):
    problem, rounds = load(**SHUTTLE), 20_000
    contexts, _, rewards, _ = zip(*rounds_of(problem, 0, rounds), strict=True)
    rewards = np.array(rewards).tolist()

    def ours(use):
        policy, regret, start = Bandit(use, 7, 9, encoding="disjoint"), 0.0, time.process_time()
        for context, paid in zip(contexts, rewards, strict=True):
            arm = policy.select(context)
            policy.update(context, arm, paid[arm])
            regret += 1 - paid[arm]
        return 1e6 * (time.process_time() - start) / rounds, regret

    found = {f"`{use}`": min(ours(use) for _ in range(5)) for use in ("linucb", "ead")}
    for name, peer in (
        {"Vowpal Wabbit": "calls", "Its raw bindings": "bindings"}.items() if options.peers else ()
    ):
        found[name] = min(
            time_peer(options.peers, f"vowpal_wabbit_{peer}", problem, rounds)[:2] for _ in range(5)
        )
    theirs = found.get("Vowpal Wabbit", [np.nan])[0]
    rows = [
        (name, f"{micros:.1f}", f"{theirs / micros:.1f}×", f"{regret:,.0f}")
        for name, (micros, regret) in found.items()
    ]
    print_table("A `select` and an `update` on Shuttle", ["", "µs", "Speed", "Regret"], rows)


def device(options):
    def row(rule):
        settings = {"network": f"{NETWORKS}:Cnn", "channels": 32}
        times = [
            time_ours(rule, MNIST, 1, 500, 2, device=each, **settings).micros
            for each in ("cpu", options.device)
        ]
        return f"`{rule}`", *(f"{each:,.0f}" for each in times)

    if options.device != "cpu":
        print_table("µs a round of a CNN on MNIST", ["", "One core", options.device], map(row, RULES))


def main():
    sections = {each.__name__: each for each in (modules, hooks, bandit, device)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(sections)}")
    parser.add_argument("--peers", metavar="PYTHON", type=lambda path: str(Path(path).absolute()))
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    time_plain("ead", YELP, 10)
    for name in options.sections or sections:
        sections[name](options)


if __name__ == "__main__":
    main()
