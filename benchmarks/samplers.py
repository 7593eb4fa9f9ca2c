"""The final regret that a grid, TPE and successive halving reach for equal compute, on real problems.

Each searches the algorithm's default space. The grid and TPE run the same number of points for 1,000 rounds
on three tuning seeds, TPE drawing them from the whole ranges. Halving runs the grid at 250, 1,000 and 4,000
rounds on those seeds; long halving runs it at 1,000, 3,000 and 9,000 rounds on one seed.
Each costs about the same. The whole comparison is repeated on fresh tuning and reported seeds.
"""

import argparse
import math
import tempfile

import numpy as np
import pandas as pd
from scipy.stats import t

import banditsweep

PROBLEMS = ["shuttle", "letter", "yelp"]
ALGORITHMS = ["linucb", "ead", "neural_ts"]
METHODS = ["untuned", "grid", "tpe", "halving", "long halving"]
SEEDS = 5


def measure(algorithm: str, repeat: int, scale: int, out: str) -> pd.DataFrame:
    """The mean regret, and the rounds spent searching, of each method on each problem."""
    seeds = [1_000_000 + 3 * repeat + index for index in range(3)]
    rows, points = [], 0
    for method in METHODS:
        tuning = {
            "untuned": None,
            "grid": {"sampler": "grid", "rounds": 1000 // scale},
            "tpe": {"rounds": 1000 // scale, "sampler": "tpe", "trials": points, "sampler_seed": repeat},
            "halving": {"rungs": [250 // scale, 1000 // scale, 4000 // scale]},
            "long halving": {"rungs": [1000 // scale, 3000 // scale, 9000 // scale], "seeds": seeds[:1]},
        }[method]
        sweep = {
            "rounds": 10_000 // scale,
            "seeds": list(range(SEEDS * repeat, SEEDS * (repeat + 1))),
            "datasets": {problem: {} for problem in PROBLEMS},
            "algorithms": {algorithm: {"tune": bool(tuning)}},
        } | ({"tuning": {"seeds": seeds} | tuning} if tuning else {})
        results = banditsweep.run(sweep, out=out, workers=0, report=False, quiet=True)
        searched = results.tuning
        if method == "grid":
            points = len(searched) // (len(PROBLEMS) * len(seeds))
        for problem, trials in results.trials.groupby("dataset"):
            played = searched.loc[searched["dataset"] == problem, "rounds"]
            rungs = sorted(set(played))  # each goes on from the one before
            spent = (played - played.map(dict(zip(rungs, [0, *rungs], strict=False)))).sum()
            rows.append((problem, algorithm, repeat, method, trials["regret"].mean(skipna=False), spent))
    return pd.DataFrame(rows, columns=["problem", "algorithm", "repeat", "method", "regret", "spent"])


def ratio(regrets: pd.DataFrame, method: str) -> str:
    """The geometric mean of its regret over the grid's, with a 95% interval, pairing the studies."""
    logs = np.log(regrets[method] / regrets["grid"])
    if method == "grid":
        return "1"
    half = t.ppf(0.975, len(logs) - 1) * logs.std() / math.sqrt(len(logs))
    return "{:.2f} ({:.2f} to {:.2f})".format(*np.exp(logs.mean() + np.array([0, -half, half])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a fiftieth of the rounds, once")
    parser.add_argument("--out", help="keep the trials here, so that a rerun resumes")
    options = parser.parse_args()
    repeats, scale = (1, 50) if options.quick else (3, 1)
    with tempfile.TemporaryDirectory() as scratch:
        out = options.out or scratch
        rows = pd.concat(
            measure(name, repeat, scale, out) for repeat in range(repeats) for name in ALGORITHMS
        )
    regrets = rows.pivot(index=["problem", "algorithm", "repeat"], columns="method", values="regret")
    means = regrets.groupby(["problem", "algorithm"]).mean()
    spent = rows.groupby("method")["spent"].mean()
    print(f"| Problem | Algorithm | {' | '.join(METHODS)} |\n|---|---|{'--:|' * len(METHODS)}")
    for problem in PROBLEMS:
        for name in ALGORITHMS:
            cells = (f"{means.loc[(problem, name), method]:,.0f}" for method in METHODS)
            print(f"| {problem} | {name} | {' | '.join(cells)} |")
    print(f"| Regret over the grid's | | {' | '.join(ratio(regrets, method) for method in METHODS)} |")
    print(f"| Rounds spent in a study | | {' | '.join(f'{spent[method]:,.0f}' for method in METHODS)} |")


if __name__ == "__main__":
    main()
