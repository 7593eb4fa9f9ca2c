"""This checkout against an earlier commit: `python -m benchmarks.earlier COMMIT [SECTION ...]`.

Both play the same sweeps through `banditsweep.run(workers=0)`, in turn, each in a process that stays warm.
It needs BANDITSWEEP_DATA.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from banditsweep.algorithms.registry import NAMES
from benchmarks.timing import BOLTZMANN, PROBLEMS, YELP, Timed, print_table

ROOT = Path(__file__).parents[1]
SERVE = """
import json, runpy, sys
time_ours = runpy.run_path(sys.argv[1])["time_ours"]
for line in sys.stdin:
    arguments, settings = json.loads(line)
    print(json.dumps(list(map(float, time_ours(*arguments, **settings)))), flush=True)
"""


class Checkout:
    def __init__(self, root, scratch):
        self.root, self.scratch = root, scratch
        self.environment = os.environ | {"PYTHONPATH": str(root), "BANDITSWEEP_CACHE": str(scratch / "cache")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(
            [sys.executable, "-c", SERVE, ROOT / "benchmarks/timing.py"],
            cwd=root,
            env=self.environment,
            **pipes,
        )

    def time(self, *arguments, **settings):
        print(json.dumps([arguments, settings]), file=self.process.stdin, flush=True)
        return Timed(*json.loads(self.process.stdout.readline()))

    def command(self, *words):
        """Its seconds, and the folder that it wrote."""
        out, start = tempfile.mkdtemp(dir=self.scratch), time.perf_counter()
        command = [sys.executable, "-m", "banditsweep", "run", *words, "--out", out]
        subprocess.run(command, cwd=self.root, env=self.environment, check=True, capture_output=True)
        return time.perf_counter() - start, out


def compare(sides, use, dataset, trials, rounds, repeats=2, **settings):
    """The microseconds of a round, before and now."""
    for side in sides:  # imports, compiling and preparing the data are not what is timed
        side.time(use, dataset, 1, 101 if use == "neural_linear" else 2, **settings)
    return [side.time(use, dataset, trials, rounds, repeats, **settings).micros for side in sides]


def speeds(sides, use, dataset, rounds, **settings):
    times = [compare(sides, use, dataset, count, each, **settings) for count, each in rounds.items()]
    return " / ".join(f"{before / now:.1f}" for before, now in times)


def headline(sides):
    sides[0].scratch.joinpath("boltzmann.py").write_text(BOLTZMANN)
    long, short = dict.fromkeys((1, 5, 64), 5000), {1: 4000, 5: 1000, 64: 200}
    rows = {
        "`ead` on Yelp": ("ead", YELP, long, {}),
        "`ead` on MNIST": ("ead", PROBLEMS["MNIST"], short, {}),
        "`ead` on Yelp, two hidden layers of 128": (
            "ead",
            YELP,
            long | {64: 1000},
            {"width": 128, "depth": 3},
        ),
        "`ead` on MNIST, the same": ("ead", PROBLEMS["MNIST"], short, {"width": 128, "depth": 3}),
        "A `NeuralPolicy` rule on Yelp": (f"{sides[0].scratch}/boltzmann.py:Boltzmann", YELP, long, {}),
    }
    measured = ((name, speeds(sides, *given, **settings)) for name, (*given, settings) in rows.items())
    print_table("Speed at 1 / 5 / 64 trials", ["", "Speed"], measured)
    alphas = [index / 1000 for index in range(1000)]
    before, now = compare(sides, "linucb", {"use": "synthetic"}, 100, 10, alpha=alphas)
    print(f"\n100,000 tiny trials take {now / 1e3:.1f} s, against {before / 1e3:.1f}: {before / now:.2f}×.")


def every(sides):
    def row(name):
        cells = [f"`{name}`"]
        for dataset in PROBLEMS.values():
            micros = compare(sides, name, dataset, 1, 200, repeats=1)[0]
            lasting = {
                count: min(10_000, max(100, int(seconds * 1e4 / micros) * 100))
                for count, seconds in ((1, 0.5), (5, 0.3), (64, 0.06))
            }
            cells.append(speeds(sides, name, dataset, lasting, repeats=1 + (micros < 300)))
        return cells

    print_table("Speed at 1 / 5 / 64 trials", ["", *PROBLEMS], map(row, NAMES))


def regret(sides):
    """Whether the two 95% intervals of each mean regret overlap."""
    import pandas as pd
    import tomli_w
    from scipy import stats

    datasets = {name: {} for name in ("yelp", "shuttle", "letter")}
    sweep = {"rounds": 5000, "seeds": 20, "datasets": datasets, "algorithms": {name: {} for name in NAMES}}
    (file := sides[0].scratch / "regret.toml").write_text(tomli_w.dumps(sweep))
    tables = [pd.read_parquet(f"{side.command(file, '--no-report')[1]}/trials.parquet") for side in sides]

    def cell(name, dataset):
        regrets = [each.regret[(each.algorithm == name) & (each.dataset == dataset)] for each in tables]
        means, halves = zip(
            *((each.mean(), stats.t.ppf(0.975, 19) * each.sem()) for each in regrets), strict=True
        )
        text = " → ".join(f"{mean:,.0f} ± {half:,.0f}" for mean, half in zip(means, halves, strict=True))
        return f"{text} **apart**" if abs(means[0] - means[1]) > sum(halves) else text

    rows = ((f"`{name}`", *(cell(name, dataset) for dataset in datasets)) for name in NAMES)
    print_table("Regret over 20 seeds, before and now", ["", *datasets], rows)


def presets(sides):
    def row(name):
        for side in sides:
            side.command(name, "--smoke")  # prepares the data, and compiles
        before, now = (side.command(name)[0] for side in sides)
        return f"`run {name}`", f"{before:.1f}", f"{now:.1f}", f"{before / now:.1f}×"

    print_table(
        "From the shell, on all cores",
        ["", "Seconds before", "Now", "Speed"],
        map(row, ("quickstart", "paper")),
    )


def main():
    sections = {each.__name__: each for each in (headline, every, regret, presets)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(sections)}")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        earlier, now = Path(name, "earlier"), Path(name, "now")
        earlier.mkdir(), now.mkdir()
        archive = subprocess.check_output(["git", "archive", options.commit], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=earlier, check=True)
        sides = Checkout(earlier, earlier), Checkout(ROOT, now)
        for section in options.sections or sections:
            sections[section](sides)


if __name__ == "__main__":
    main()
