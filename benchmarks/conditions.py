"""What each condition costs, on one core: `python -m benchmarks.conditions`. It needs BANDITSWEEP_DATA."""

import json
from statistics import median

from benchmarks.timing import SHUTTLE, YELP, print_table, time_ours

CONDITIONS = [
    {"delay": 100},
    {"delay": 100, "delay_draw": "geometric"},
    {"batch": 100},
    {"choose": 3},
    {"available": 0.5},
    {"flip": 0.1},
    {"reward_noise": 0.5},
    {"drift": "abrupt"},
    {"drift": "gradual"},
    {"shuffle": False},
]
# With their seeds. A seed's rounds are made for one trial alone, which is the worst case for a condition.
CASES = {
    "`linucb`, Shuttle": ("linucb", SHUTTLE, 10),
    "`linucb`, Yelp": ("linucb", YELP, 10),
    "`ead`, Shuttle": ("ead", SHUTTLE, 1),
    "`ead`, Yelp": ("ead", YELP, 1),
    "`random`, Shuttle": ("random", SHUTTLE, 20),
}
ROUNDS, REPEATS = 20_000, 15


def ratio(conditions, use, dataset, seeds):
    """For each reward learned, over the plain trial. The two take turns, and this is the median."""
    if "shuffle" in conditions and dataset == YELP:
        return ""
    ratios = [
        time_ours(use, dataset | conditions, seeds, ROUNDS).micros
        / time_ours(use, dataset, seeds, ROUNDS).micros
        for _ in range(REPEATS)
    ]
    return f"{median(ratios) / conditions.get('choose', 1):.2f}"


def main():
    def row(conditions):
        name = ", ".join(f"`{key} = {json.dumps(value)}`" for key, value in conditions.items())
        return name, *(ratio(conditions, *case) for case in CASES.values())

    print_table("Time for a reward learned, over the plain trial's", ["", *CASES], map(row, CONDITIONS))


if __name__ == "__main__":
    main()
