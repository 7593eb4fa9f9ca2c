"""Times whole calls of `banditsweep.run`, and the plain loop, in microseconds for a round of one trial."""

import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import banditsweep
from banditsweep.datasets.registry import resolve
from benchmarks.plain import plain_regret

YELP = {"use": "yelp", "arms": 10}  # with the default model, the reference shape
SHUTTLE = {"use": "shuttle"}
PROBLEMS = {
    "Yelp": YELP,
    "Shuttle": SHUTTLE,
    "Letter": {"use": "letter"},
    "Covertype": {"use": "covertype"},
    "Yelp, 100 arms": {"use": "yelp", "arms": 100},
    "MNIST": {"use": "mnist"},
}
# The rule of docs/own-algorithm.md
BOLTZMANN = """
from banditsweep import NeuralPolicy, setting
class Boltzmann(NeuralPolicy):
    class Settings(NeuralPolicy.Settings):
        temperature: float = setting(0.05, "Higher explores more", gt=0)
    def scores(self, predicted):
        gumbel = -self.xp.log(-self.xp.log(self.uniform("gumbel", self.arms)))
        return predicted + self.settings.temperature * gumbel
"""


class Timed(NamedTuple):
    micros: float
    regret: float
    steps: float = 0


@cache
def load(use, **settings):
    return resolve(use, Path())(**settings).load()


def time_ours(algorithm, dataset, trials, rounds, repeats=1, device="cpu", **settings):
    """Planning, loading the data, every round, recording and storing. The best of `repeats`."""
    sweep = {
        "rounds": rounds,
        "seeds": trials,
        "datasets": {"data": dataset},
        "algorithms": {"ours": {"use": algorithm, **settings}},
    }
    times = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            results = banditsweep.run(sweep, out, workers=0, device=device, report=False, quiet=True)
            times.append(time.perf_counter() - start)
            table = results.trials
        if set(table.status) != {"ok"} or set(table.rounds) != {rounds}:
            raise RuntimeError(f"{algorithm} did not finish on {dataset}: {set(table.error)}")
    return Timed(1e6 * min(times) / trials / rounds, table.regret.mean(), table.gradient_steps.mean())


def time_plain(algorithm, dataset, rounds, repeats=1, module=None, **settings):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        regret = plain_regret(algorithm, settings, load(**dataset), 0, rounds, module)
        times.append(time.perf_counter() - start)
    return Timed(1e6 * min(times) / rounds, regret)


def print_table(title, header, rows):
    """Rows are printed as they are measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
