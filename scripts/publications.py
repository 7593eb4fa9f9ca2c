"""Rewrites the tables of the presets' pages in docs/ from their finished runs.

`python -m scripts.publications [RUNS]`, where RUNS (default `runs`) holds a folder for each preset whose page
is to change. docs/paper.md also needs `paper-code` and `paper-fair`, whose command it gives.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np

import banditsweep
from banditsweep.results.analysis.statistics import estimate
from scripts.claims import Comparison, claims_table, markdown
from scripts.pages import filled

DOCS = Path(__file__).parents[1] / "docs"
OURS, CONFIDENCE, RATINGS = ["ead", "eap"], ["neural_ucb", "neural_ts"], ["yelp", "movielens"]
BASELINES = ["linucb", "neural_epsilon", *CONFIDENCE, "npr", "dqn", "ee_net"]
LINEAR, NEURAL = ["linucb", "lints", "approx_linucb", "approx_lints"], ["neural_linear", *CONFIDENCE[::-1]]
FORGETTING = ["linucb_discount", "linucb_window", "neural_ucb_window"]
# Calvera's own results, one seed each, for random, LINEAR and NEURAL. The first two rows are read from plots.
PUBLISHED = {
    "covertype": [17_650, 7540, 8300, 13_000, 10_510, 10_660, 9710, 8550],
    "shuttle": [18_170, 3810, 3030, 4450, 17_320, 1500, 670, 280],
    "mnist": [3715, 3647, 3585, 3689, 3712, 1948, 888, 898],
    "wheel": [154_980, 146_688, 100_281, 146_688, 147_615, 7929, 10_255, 8037],
}
ELSEWHERE = {
    "shuttle": 210,
    "mushroom": 115,
    "magic": 2033,
    "covertype": 7540,
    "mnist": 971,
    "yelp": 5099,
    "wheel": 7929,
}


class Run:
    def __init__(self, folder):
        self.results = banditsweep.load(folder)
        self.trials = self.results.trials
        self.trials["micros"] = 1e6 * self.trials.seconds / self.trials.rounds

    def values(self, experiment, dataset, algorithm, column="regret", **settings):
        """One variant's column, by seed."""
        rows = self.trials
        for name, value in {
            "experiment": experiment,
            "dataset": dataset,
            "algorithm": algorithm,
            **settings,
        }.items():
            rows = rows[rows[name] == value]
        if rows.empty or rows.seed.duplicated().any() or rows[column].isna().any():
            raise ValueError(f"no one finished variant of {algorithm} on {dataset} in {experiment}")
        return rows.set_index("seed")[column]

    def beats(self, experiment, datasets, winners, losers, values=None):
        values = values or self.values
        return [
            Comparison(f"`{a}` − `{b}`, {name}", values(experiment, name, a), values(experiment, name, b))
            for name, a, b in product(datasets, winners, losers)
        ]

    def lower_at(self, experiment, setting, lower, higher, datasets=RATINGS):
        return [
            Comparison(
                f"`{algorithm}`, {name}",
                *(self.values(experiment, name, algorithm, **{setting: value}) for value in (lower, higher)),
            )
            for name, algorithm in product(datasets, OURS)
        ]

    def final_distance(self, experiment, dataset, algorithm):
        """Of each seed's last parameters from their mean over the seeds."""
        curves = self.results.curves(experiment=experiment, dataset=dataset, algorithm=algorithm, every=5000)
        ids = self.values(experiment, dataset, algorithm, "trial_id")
        last = curves[curves["round"] == curves["round"].max()].set_index("trial_id").parameters
        centre = np.mean([last[each] for each in ids], axis=0)
        return ids.map(lambda each: np.linalg.norm(last[each] - centre))


def interval(values, sign=""):
    mean = estimate(values.to_numpy())
    return f"{mean.mean:{sign}z,.0f} ± {mean.half:,.0f}".replace("-", "−")


def paper(runs):
    run, code = Run(runs / "paper"), Run(runs / "paper-code")
    datasets = run.trials[run.trials.experiment == "main"].dataset.unique()

    def time(experiment, dataset, algorithm):
        return run.values(experiment, dataset, algorithm, "micros", arms=10)

    def growth(experiment, dataset, algorithm):
        return run.values(experiment, dataset, algorithm, "micros", arms=100) - time(
            experiment, dataset, algorithm
        )

    claims = {
        "EAD and EAP beat every baseline": run.beats("main", datasets, OURS, BASELINES),
        "The same, under the authors' schedule": code.beats("main", RATINGS, OURS, BASELINES),
        "They beat `greedy` (our control)": run.beats("main", datasets, OURS, ["greedy"]),
        "Adaptive noise beats fixed noise": run.beats(
            "schedules", ["gaussian"], ["adaptive_noise"], ["fixed_noise"]
        ),
        "It beats decaying noise": run.beats(
            "schedules", ["gaussian"], ["adaptive_noise"], ["decaying_noise"]
        ),
        "Noise is cheaper than UCB and TS (µs a round, 10 arms)": run.beats(
            "timing", RATINGS, OURS, CONFIDENCE, time
        ),
        "More so with more arms (rise in µs from 10 to 100)": run.beats(
            "timing", RATINGS, OURS, CONFIDENCE, growth
        ),
        "Noise copes better with Zipf users than UCB and TS": run.beats("zipf", RATINGS, OURS, CONFIDENCE),
        "Too much noise hurts (β = 0.1 against 1)": run.lower_at("noise", "beta", 0.1, 1.0),
        "Too little noise hurts (β = 0.1 against 0.01)": run.lower_at("noise", "beta", 0.1, 0.01),
        "EAP's parameters converge best (final distance)": run.beats(
            "parameters", RATINGS, ["eap"], ["ead", "neural_epsilon", *CONFIDENCE, "npr"], run.final_distance
        ),
        "20 arms are harder than 10": run.lower_at("arms", "arms", 10, 20),
    }
    fair, small = Run(runs / "paper-fair"), ["movielens"]
    retried = {
        "EAD and EAP beat every baseline": fair.beats("main", small, OURS, BASELINES),
        "They beat `greedy`": fair.beats("main", small, OURS, ["greedy"]),
        "Noise copes better with Zipf users": fair.beats("zipf", small, OURS, CONFIDENCE),
        "Too much noise hurts": fair.lower_at("noise", "beta", 0.1, 1.0, small),
        "Too little noise hurts": fair.lower_at("noise", "beta", 0.1, 0.01, small),
    }
    return {
        "claims": claims_table(claims),
        "fair": claims_table(retried),
        "regret": table(run, "main"),
        "code": table(code, "main"),
    }


def table(run, experiment):
    """Without its heading and notes, which the page words for itself."""
    lines = run.results.table("markdown", experiment=experiment).splitlines()
    return "\n".join(line for line in lines if line.startswith("|"))


def benchmark(runs):
    run = Run(runs / "benchmark")
    others = [name for name in PUBLISHED if name != "covertype"]
    claims = {
        "Neural always beats random": run.beats("main", PUBLISHED, NEURAL, ["random"]),
        "Neural beats linear, except on Covertype": run.beats("main", others, NEURAL, LINEAR),
        "On Covertype, exact linear beats neural": run.beats("main", ["covertype"], LINEAR[:2], NEURAL),
        "Elsewhere NeuralUCB is best": run.beats("main", others, ["neural_ucb"], [*LINEAR, *NEURAL[:2]]),
        "The approximate variants are worse": [
            each for name in LINEAR[:2] for each in run.beats("main", PUBLISHED, [name], [f"approx_{name}"])
        ],
    }
    rows = [
        [
            f"`{name}`",
            *(
                f"{interval(run.values('main', data, name))} ({row[index]:,})"
                for data, row in PUBLISHED.items()
            ),
        ]
        for index, name in enumerate(["random", *LINEAR, *NEURAL])
    ]
    return {
        "claims": claims_table(claims),
        "regret": markdown(["", *PUBLISHED], rows),
        "covertype": table(run, "covertype"),
    }


def strong(runs):
    rows = [
        [
            f"`{name}`, {trials.rounds.iloc[0]:,}",
            interval(trials.regret),
            f"{trials.regret.max():,.0f}",
            f"{ELSEWHERE[name]:,}" if name in ELSEWHERE else "none found",
        ]
        for name, trials in Run(runs / "strong").trials.groupby("dataset", sort=False)
    ]
    return {"regret": markdown(["Problem, rounds", "Regret", "Worst seed", "Best elsewhere"], rows)}


def conditions(runs):
    run, problems = Run(runs / "conditions"), ["shuttle", "letter", "yelp"]
    off = {"delay": 0, "batch": 1, "drift": "none"}

    def at(value):
        return lambda name, *which: run.values(name, *which, **{f"dataset_{name}": value})

    def cost(value):
        return lambda name, *which: at(value)(name, *which) - at(off[name])(name, *which)

    def pairs(name, values, twins):
        return [each for a, b in twins for each in run.beats(name, problems, [a], [b], values)]

    def costs(name, *values):
        algorithms = run.trials[run.trials.experiment == name].algorithm.unique()
        header = [each for data in problems for each in (data.title(), *(f"{name} {v}" for v in values))]

        def cells(*which):
            added = (interval(cost(value)(name, *which), "+") for value in values)
            return f"{at(off[name])(name, *which).mean():,.0f}", *added

        rows = [
            [f"`{each}`", *(cell for data in problems for cell in cells(data, each))]
            for each in algorithms
            if each != "random"
        ]
        return markdown(["", *header], rows)

    sampling = [("lints", "linucb"), ("neural_ts", "neural_ucb")]
    forgetting = [(name, name.rpartition("_")[0]) for name in FORGETTING]
    claims = {
        "A delay of 1,000 costs sampling less than UCB": pairs("delay", cost(1000), sampling),
        "So do batches of 1,000": pairs("batch", cost(1000), sampling),
        "Forgetting wins under abrupt drift": pairs("drift", at("abrupt"), forgetting),
        "And under gradual drift": pairs("drift", at("gradual"), forgetting),
        "It loses where nothing drifts": pairs("drift", at("none"), [pair[::-1] for pair in forgetting]),
    }
    return {
        "claims": claims_table(claims),
        "delay": costs("delay", 100, 1000),
        "batch": costs("batch", 100, 1000),
        "drift": costs("drift", "abrupt", "gradual"),
    }


if __name__ == "__main__":
    runs = Path(*sys.argv[1:2] or ["runs"])
    for page in (paper, benchmark, strong, conditions):
        if (runs / page.__name__).is_dir():
            path = DOCS / f"{page.__name__}.md"
            path.write_text(filled(path, page(runs)))
