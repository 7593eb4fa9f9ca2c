"""Regret under the robust and the standard scaling: `python -m benchmarks.scaling TABLE ...`.

Each table is a CSV file with the right arm in its last column. It is also run with one row of 99999s.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import banditsweep
from benchmarks.timing import print_table

ALGORITHMS = ["linucb", "lints", "greedy", "ead", "neural_ts"]


def regrets(frame):
    *features, answer = frame.columns
    numbers = list(frame[features].select_dtypes("number"))
    table = {"path": frame, "correct_arm": answer, "numbers": numbers, "scaling": ["standard", "robust"]}
    table["categories"] = [name for name in frame.columns if name not in numbers]
    sweep = {"rounds": "all", "seeds": 10, "datasets": {"table": table}}
    sweep["algorithms"] = {name: {} for name in ALGORITHMS}
    with tempfile.TemporaryDirectory() as out:
        trials = banditsweep.run(sweep, out, workers=0, report=False, quiet=True).trials
    means = trials.pivot_table("regret", "algorithm", "dataset_scaling").loc[ALGORITHMS]
    return means.standard.to_numpy(), means.robust.to_numpy()


def rows(paths):
    clean_ratios, wild_ratios = [], []
    for path in paths:
        frame = pd.read_csv(path)
        wild = frame.copy()
        wild.loc[0, frame.iloc[:, :-1].select_dtypes("number").columns] = 99_999
        (standard, robust), spoilt = regrets(frame), regrets(wild)
        clean_ratios.append(robust / standard)
        wild_ratios.append(np.array(spoilt) / [standard, robust])
        commonest = len(frame) - frame.iloc[:, -1].value_counts().max()
        pairs = (f"{before:,.0f} → {after:,.0f}" for before, after in zip(standard, robust, strict=True))
        yield f"{Path(path).name} (commonest class: {commonest:,})", *pairs
    clean, wild = (np.exp(np.log(ratios).mean(0)) for ratios in (clean_ratios, wild_ratios))
    yield "Robust over standard", *(f"{ratio:.2f}" for ratio in clean)
    yield "With the wild row over without", *(f"{before:.2f} → {after:.2f}" for before, after in wild.T)


if __name__ == "__main__":
    print_table("Mean regret of 10 seeds: standard → robust", ["", *ALGORITHMS], rows(sys.argv[1:]))
