"""The engine on one core, beside the plain loop and other libraries.

`python -m benchmarks.speed [SECTION ...] [--peers PYTHON] [--quick]`. It needs BANDITSWEEP_DATA. For the
peers, make an environment from benchmarks/peers/requirements.txt and give its interpreter.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import tomllib
from importlib.resources import files
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from banditsweep.algorithms.neural import NeuralPolicy
from banditsweep.algorithms.registry import NAMES, resolve
from benchmarks.peers import time_peer
from benchmarks.timing import load, print_table, time_ours, time_plain

YELP = {"use": "yelp", "arms": 10}  # with the default model, the reference shape
SHUTTLE = {"use": "shuttle"}
PROBLEMS = {
    "Yelp": YELP,
    "Shuttle": SHUTTLE,
    "Letter": {"use": "letter"},
    "Yelp, 100 arms": {"use": "yelp", "arms": 100},
    "MNIST": {"use": "mnist"},
}
NEURAL = [name for name in NAMES if issubclass(resolve(name).policy, NeuralPolicy)]
IDLE_PLUG_IN = """
class Idle:
    def __init__(self, arms, features, rng): pass
    def select(self, contexts): return 0
    def update(self, context, arm, reward): pass
"""


def headline(scale, _):
    rounds = 5000 // scale
    plain = time_plain("ead", YELP, rounds, 2)
    rows = [("plain loop", f"{plain.micros:.0f}", "1×", f"{plain.regret:,.0f}")]
    for trials in (1, 5, 64):
        ours = time_ours("ead", YELP, trials, rounds, 2)
        rows.append(
            (
                f"a stack of {trials}",
                f"{ours.micros:.1f}",
                f"{plain.micros / ours.micros:.1f}×",
                f"{ours.regret:,.0f}",
            )
        )
    print_table(f"`ead` on Yelp, {rounds:,} rounds", ["", "µs a round", "Speed", "Regret"], rows)

    square = np.ones((768, 768), np.float32)
    with threadpool_limits(1):
        peak = 2 * 768**3 / min(_seconds(lambda: square @ square) for _ in range(20)) / 1e9
    products = 21 * 100 + 100  # of one row through the network
    reached = 2 * (10 * products + 2 * 64 * products + 64 * 100) / ours.micros / 1e3
    print(f"\n64 trials reach {reached:.0f} GFLOP/s, {reached / peak:.0%} of the core's peak of {peak:.0f}.")


def every(scale, _):
    def row(name):
        cells = [f"`{name}`"]
        for dataset in PROBLEMS.values():
            algorithm = resolve(name)
            cost = algorithm.cost(algorithm.settings(), load(**dataset).shape, 1000, {})
            fewest = algorithm.settings().model_dump().get("train_every", 1)

            def lasting(seconds, per_round, fewest=fewest):
                return max(int(np.clip(seconds / scale / per_round, 40, 10_000)) // fewest, 1) * fewest

            plain = time_plain(name, dataset, lasting(0.7, time_plain(name, dataset, 8).micros / 1e6))
            speeds = []
            for trials in (1, 5, 64):
                rounds = lasting(0.8, (cost.stack_seconds + trials * cost.trial_seconds) / 1000)
                speeds.append(f"{plain.micros / time_ours(name, dataset, trials, rounds).micros:.1f}")
            cells.append(f"{plain.micros:,.0f} µs: {' / '.join(speeds)}")
        return cells

    title = "The plain loop's time for a round, and our speed over it at 1 / 5 / 64 trials"
    print_table(title, ["", *PROBLEMS], map(row, NAMES))


def rules(scale, _):
    rounds = 3000 // scale
    times = {name: time_ours(name, YELP, 16, rounds).micros for name in NEURAL}
    networks = {"ensemble": 5, "dqn": 2, "ee_net": 2}
    rows = [
        (f"`{name}`", f"{micros:.0f}", f"{micros / times['greedy'] / networks.get(name, 1):.2f}")
        for name, micros in times.items()
    ]
    print_table(
        f"Yelp, 16 trials of {rounds:,} rounds", ["", "µs a round", "Over `greedy`, per network"], rows
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "idle.py").write_text(IDLE_PLUG_IN)
        for name in ("Yelp", "Shuttle"):
            micros = time_ours(f"{folder}/idle.py:Idle", PROBLEMS[name], 1, 50_000 // scale, 2).micros
            print(f"\nA plain plug-in that does nothing takes {micros:.1f} µs a round on {name}.")


def growth(scale, _):
    def row(name, trials):
        horizons = [time_ours(name, YELP, trials, rounds // scale).micros for rounds in (15_000, 150_000)]
        arms = [
            time_ours(name, {**YELP, "arms": arms}, trials, 1000 // scale).micros for arms in (10, 100, 1000)
        ]
        return f"`{name}`", *(f"{micros:.1f}" for micros in (*horizons, *arms))

    header = ["", "15,000 rounds", "150,000 rounds", "10 arms", "100 arms", "1,000 arms"]
    print_table(
        "µs a round on Yelp, 5 trials", header, (row(name, 5) for name in ("ead", "neural_ucb", "linucb"))
    )


def peers(scale, python):
    if not python:
        print("\nThe peers were left out: give --peers PYTHON.")
        return
    preset = tomllib.loads((files("banditsweep.sweeps") / "presets/benchmark.toml").read_text())
    protocol = {**preset["model"], **preset["algorithms"]["neural_ucb"]}
    shared, raw, rounds = {**SHUTTLE, "encoding": "shared"}, {**SHUTTLE, "scaling": "none"}, 10_000 // scale
    matches = [
        (
            "vowpal_wabbit",
            rounds,
            {},
            [
                *(("linucb", SHUTTLE, trials) for trials in (1, 5, 64)),
                ("ead", SHUTTLE, 64),
                ("ead", shared, 64),
            ],
        ),
        ("coba", rounds, {}, [("linucb", SHUTTLE, 1)]),
        ("mabwiser", rounds, {}, [("linucb", SHUTTLE, 1)]),
        ("calvera", 20_480 // scale**2, protocol, [("neural_ucb", raw, 5)]),
    ]

    def rows():
        for peer, rounds, settings, entries in matches:
            theirs = time_peer(python, peer, load(**entries[0][1]), rounds)
            yield (
                f"**{peer}**, {rounds:,} rounds",
                1,
                f"{theirs.micros:,.1f}",
                "1×",
                f"{theirs.regret:,.0f}",
                f"{theirs.steps:,}",
            )
            for name, dataset, trials in entries:
                ours = time_ours(name, dataset, trials, rounds, 2 if name == "linucb" else 1, **settings)
                label = f"`{name}`" + ", shared encoding" * (dataset is shared)
                yield (
                    label,
                    trials,
                    f"{ours.micros:,.1f}",
                    f"{theirs.micros / ours.micros:.{1 + (theirs.micros < ours.micros)}f}×",
                    f"{ours.regret:,.0f}",
                    f"{ours.steps:,.0f}",
                )

    print_table("Shuttle", ["", "Trials", "µs a round", "Speed", "Regret", "Gradient steps"], rows())


def shell(scale, _):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "one.toml").write_text("rounds = 1000\nseeds = 1\n[datasets.wheel]\n[algorithms.ead]\n")

        def best(*words):
            commands = (
                [sys.executable, "-m", "banditsweep", *(word.format(n) for word in words)] for n in range(3)
            )
            run = {"cwd": folder, "check": True, "capture_output": True}
            return f"{min(_seconds(subprocess.run, command, **run) for command in commands):.2f}"

        rows = [
            ("One `ead` trial on a private Ray, with its report", best("run", "one.toml", "--out", "out{}")),
            ("`quickstart`", best("run", "quickstart", "--out", "quick{}")),
            ("`status`", best("status", "out0")),
            ("`--help`", best("--help")),
        ]
    print_table("From the shell, start to exit", ["", "Seconds"], rows)


def _seconds(call, *arguments, **options):
    start = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start


def main():
    sections = {each.__name__: each for each in (headline, rules, every, growth, peers, shell)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(sections)}")
    parser.add_argument("--peers", metavar="PYTHON", type=lambda path: str(Path(path).absolute()))
    parser.add_argument("--quick", action="store_true", help="short runs, to try the script")
    options = parser.parse_args()
    # Imports and the preparation of the data are not what is timed.
    for name, dataset in zip(
        ("neural_linear", "linucb", "ead", "ead", "ead"), PROBLEMS.values(), strict=True
    ):
        time_ours(name, dataset, 1, 10)
    time_plain("ead", YELP, 10)
    for name in options.sections or sections:
        sections[name](10 if options.quick else 1, options.peers)


if __name__ == "__main__":
    main()
