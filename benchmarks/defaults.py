"""Every contextual algorithm with its default settings: does any seed lock in on a poor arm?

`python -m benchmarks.defaults [OUT]`. It needs BANDITSWEEP_DATA.
"""

import sys

import banditsweep
from banditsweep.algorithms.registry import NAMES, resolve
from benchmarks.timing import print_table

DATASETS = {
    "Shuttle": {"use": "shuttle"},
    "Shuttle, shared": {"use": "shuttle", "encoding": "shared"},
    "Mushroom": {"use": "mushroom"},
}


def main(out="runs/defaults"):
    names = [name for name in NAMES if resolve(name).contextual]
    sweep = {"rounds": 5000, "seeds": 20, "datasets": DATASETS, "algorithms": {name: {} for name in names}}
    regrets = banditsweep.run(sweep, out, report=False).trials.groupby(["algorithm", "dataset"]).regret
    medians, worst = regrets.median(), regrets.max()
    rows = (
        [f"`{name}`", *(f"{medians[name, label]:,.0f} / {worst[name, label]:,.0f}" for label in DATASETS)]
        for name in names
    )
    print_table("Median / worst of 20 seeds", ["", *DATASETS], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
