"""The engine on one core, beside the plain loop and other libraries.

`python -m benchmarks.speed [SECTION ...] [--peers PYTHON] [--quick]`. It needs BANDITSWEEP_DATA. For the
peers, make an environment from benchmarks/peers/requirements.txt and give its interpreter.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from importlib.resources import files
from pathlib import Path

import numpy as np

from banditsweep.algorithms.kernels.arrays import zeros
from banditsweep.algorithms.kernels.products import Products
from banditsweep.algorithms.registry import NAMES, resolve
from benchmarks.peers import time_peer
from benchmarks.timing import BOLTZMANN, PROBLEMS, SHUTTLE, YELP, load, print_table, time_ours, time_plain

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
                f"{trials} trial{'s' * (trials > 1)}",
                f"{ours.micros:.1f}",
                f"{plain.micros / ours.micros:.1f}×",
                f"{ours.regret:,.0f}",
            )
        )
    print_table(f"`ead` on Yelp, {rounds:,} rounds", ["", "µs a round", "Speed", "Regret"], rows)

    products, size = Products(256), 96
    out, left, right = (zeros(size, size) for _ in range(3))
    left[...] = right[...] = 1  # zeros would be skipped
    arguments = out, left, right, products.zeros, 0.0, products.ungated
    peak = 2 * size**3 / min(_seconds(products.multiply, *arguments) for _ in range(2000)) / 1e9
    weights = 21 * 100 + 100  # that one row meets
    reached = 2 * (10 * weights + 2 * 64 * weights + 64 * 100) / ours.micros / 1e3
    print(
        f"\n64 trials reach {reached:.0f} GFLOP/s, {reached / peak:.0%} of the {peak:.0f} of a product alone."
    )


def every(scale, _):
    def cell(name, dataset):
        time_ours(name, dataset, 1, 101)  # which compiles
        fewest = resolve(name).settings().model_dump().get("train_every", 1)

        def lasting(seconds, timed):
            return max(int(np.clip(seconds / scale / timed.micros * 1e6, 40, 15_000)) // fewest, 1) * fewest

        plain = time_plain(name, dataset, lasting(0.7, time_plain(name, dataset, 8)))
        ours = time_ours(name, dataset, 5, lasting(0.15, time_ours(name, dataset, 1, 500)), 2)
        return f"{ours.micros:,.{int(ours.micros < 100)}f} µs, {plain.micros / ours.micros:,.0f}×"

    rows = ((f"`{name}`", *(cell(name, dataset) for dataset in PROBLEMS.values())) for name in NAMES)
    print_table("A round at 5 trials, and its speed over the plain loop", ["", *PROBLEMS], rows)


def own(scale, _):
    rounds = 5000 // scale
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "own.py").write_text(BOLTZMANN + IDLE_PLUG_IN)
        uses = {
            "`greedy`, compiled": "greedy",
            "Boltzmann as a `NeuralPolicy`": f"{folder}/own.py:Boltzmann",
            "A plain class that does nothing": f"{folder}/own.py:Idle",
        }
        plain = time_plain("greedy", YELP, rounds, 2).micros
        times = {name: time_ours(use, YELP, 5, rounds, 3).micros for name, use in uses.items()}
    rows = [(name, f"{micros:.1f}", f"{plain / micros:.0f}×") for name, micros in times.items()]
    print_table(f"Yelp, 5 trials of {rounds:,} rounds", ["", "µs a round", "Over the plain loop"], rows)


def networks(scale, _):
    variants = [
        {},
        {"activation": "tanh"},
        {"activation": "gelu"},
        {"dropout": 0.1},
        {"layer_norm": True},
        {"hidden": [128, 64]},
    ]

    def row(settings):
        ours = time_ours("ead", YELP, 5, 5000 // scale, 3, **settings).micros
        plain = time_plain("ead", YELP, 2000 // scale, **settings).micros
        label = ", ".join(f"`{name} = {json.dumps(value)}`" for name, value in settings.items())
        return label or "The default", f"{ours:.1f}", f"{plain / ours:.0f}×"

    print_table("`ead` on Yelp, 5 trials", ["", "µs a round", "Over the plain loop"], map(row, variants))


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
        ("vowpal_wabbit", 58_000 // scale, {}, [("linucb", SHUTTLE, 1)]),  # all of its rows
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
                ours = time_ours(name, dataset, trials, rounds, 5 if name == "linucb" else 1, **settings)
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

        cold = {"cwd": folder, "capture_output": True, "env": os.environ | {"NUMBA_CACHE_DIR": folder}}
        first = _seconds(subprocess.run, [sys.executable, "-m", "banditsweep", "run", "quickstart"], **cold)
        rows = [
            ("The first `quickstart`, which compiles", f"{first:.2f}"),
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
    sections = {each.__name__: each for each in (headline, own, networks, every, growth, peers, shell)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(sections)}")
    parser.add_argument("--peers", metavar="PYTHON", type=lambda path: str(Path(path).absolute()))
    parser.add_argument("--quick", action="store_true", help="short runs, to try the script")
    options = parser.parse_args()
    # Imports and the preparation of the data are not what is timed.
    for name, dataset in zip(
        ("neural_linear", "linucb", "ead", "ead", "neural_ucb", "ead"), PROBLEMS.values(), strict=True
    ):
        time_ours(name, dataset, 1, 10)
    time_plain("ead", YELP, 10)
    for name in options.sections or sections:
        sections[name](10 if options.quick else 1, options.peers)


if __name__ == "__main__":
    main()
