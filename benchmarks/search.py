"""A large search from the shell, beside Optuna driving the plain loop; and the driver's cost for a point.

`python -m benchmarks.search [--quick]`. It needs Yelp in BANDITSWEEP_DATA.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import optuna
import tomli_w

import banditsweep
from banditsweep.datasets.registry import resolve
from banditsweep.sweeps.plan.planning import plan_sweep

CORES = 2
SEEDS = 3
MODEL = {"width": 100, "depth": 2, "batch_size": 64, "steps": 1, "train_every": 1}
RANGES = {
    "alpha": (1e-5, 1e-3),
    "beta": (1e-2, 1.0),
    "zeta": (1e-2, 1.0),
}  # α < β, so that no point is skipped


def grid(counts: tuple[int, int, int], rounds: int) -> dict:
    tune = {
        name: {"low": low, "high": high, "log": True, "points": count}
        for (name, (low, high)), count in zip(RANGES.items(), counts, strict=True)
    }
    return {
        "rounds": rounds,
        "seeds": SEEDS,
        "model": MODEL,
        "datasets": {"yelp": {"arms": 10}},
        "algorithms": {"ead": {"tune": tune}},
        "tuning": {"sampler": "grid", "rounds": rounds, "seeds": SEEDS},
    }


def from_the_shell(sweep: dict, folder: Path) -> float:
    """Seconds from start to exit: imports, Ray, the search, the winner's run, the tables and the report."""
    (folder / "search.toml").write_text(tomli_w.dumps(sweep))
    command = [sys.executable, "-m", "banditsweep", "run", "search.toml", "--workers", str(CORES), "--quiet"]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def optuna_on_the_plain_loop(points: int, rounds: int) -> float:
    """Seconds for a point on one core, leaving out imports and warming up."""
    from benchmarks.plain import plain_regret

    problem = resolve("yelp", Path())(arms=10).load()
    plain_regret("ead", MODEL, problem, 0, 20)

    def objective(trial: optuna.Trial) -> float:
        settings = {name: trial.suggest_float(name, *ends, log=True) for name, ends in RANGES.items()}
        return (
            sum(plain_regret("ead", MODEL | settings, problem, seed, rounds) for seed in range(SEEDS)) / SEEDS
        )

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    start = time.perf_counter()
    study.optimize(objective, n_trials=points)
    return (time.perf_counter() - start) / points


def planning(sweep: dict) -> float:
    """Seconds to plan a search, take and tell all of it, and make `sweep.json` and `studies.log`."""
    start = time.perf_counter()
    plan = plan_sweep(sweep)
    while trials := plan.take():
        for trial in trials:
            plan.tell(trial.id, float(int(trial.id[:4], 16)), None)
    json.dumps(plan.manifest())
    plan.journal()
    return time.perf_counter() - start


def driving(sweep: dict, folder: Path) -> float:
    """CPU seconds that this process spends on a run, starting Ray and storing included."""
    start = time.process_time()
    banditsweep.run(sweep, out=folder, workers=CORES, report=False, quiet=True)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small search, to see that this runs")
    quick = parser.parse_args().quick
    side, rounds, sample = (3, 100, 1) if quick else (10, 1000, 4)
    points, large = side**3, (10, 10, 10 if quick else 100)
    many = large[0] * large[1] * large[2]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        banditsweep.run(grid((2, 2, 2), 1), out=folder / "warm", workers=0, report=False, quiet=True)
        ours = from_the_shell(grid((side, side, side), rounds), folder)
        with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
            each = list(pool.map(optuna_on_the_plain_loop, [sample] * CORES, [rounds] * CORES))
        theirs = points / sum(1 / seconds for seconds in each)
        sweep = grid(large, 1)  # trials of one round reach the driver as fast as trials can
        driver = {
            "Planning, `sweep.json` and `studies.log`": planning(sweep),
            "All of the driver's CPU time in a run": driving(sweep, folder / "large"),
            "The same again, with nothing left to do": driving(sweep, folder / "large"),
        }
    print(f"| EAD on Yelp, {points:,} points, {rounds:,} rounds, {SEEDS} seeds | Seconds | Ratio |")
    print("|---|--:|--:|")
    print(f"| `banditsweep run`, {CORES} workers, start to exit | {ours:.1f} | 1 |")
    print(f"| Optuna and the plain loop, from {sample * CORES} points | {theirs:.0f} | {theirs / ours:.1f} |")
    print(f"\n| A grid of {many:,} points, {SEEDS} seeds | ms a point |\n|---|--:|")
    for name, seconds in driver.items():
        print(f"| {name} | {1000 * seconds / many:.2f} |")


if __name__ == "__main__":
    main()
