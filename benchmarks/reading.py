"""Reading a large output folder from the shell: 10,000 trials of 15,000 rounds.

The trials are made up, since only their size matters here: 10 problems, 10 algorithms and 100 seeds, or
with `--variants`, 20 settings of each algorithm and 5 seeds.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

from banditsweep.outcome import Outcome
from banditsweep.results.store import Folder, Writer
from banditsweep.results.tables.trials import write_tables


def fill(out: Path, settings: int, seeds: int, rounds: int) -> None:
    rng = np.random.default_rng(0)
    decay = 1 / np.sqrt(1 + np.arange(rounds, dtype=np.float32) / 500)
    variants = []
    with Writer(folder := Folder(out)) as writer:
        for problem, algorithm, setting in product(range(10), range(10), range(settings)):
            name = f"algorithm_{algorithm}" if algorithm else "random"
            miss = decay * rng.uniform(0.2, 0.9) if algorithm else 0.9
            ids = [rng.bytes(8).hex() for _ in range(seeds)]
            for seed, trial_id in enumerate(ids):
                regrets = (rng.random(rounds, np.float32) < miss).astype(np.float32)
                regret = float(regrets.sum())
                outcome = Outcome(regret=regret, reward=rounds - regret, seconds=0.3, gradient_steps=rounds)
                outcome.arms = rng.integers(10, size=rounds, dtype=np.int32)
                outcome.rewards, outcome.regrets = 1 - regrets, regrets
                writer.add(trial_id, outcome, seed=seed, rounds=rounds)
            if writer.waiting_bytes > 16 << 20:
                writer.flush()
            variants.append(
                {"experiment": "main", "dataset": f"problem_{problem}", "algorithm": name, "use": name}
                | {"dataset_use": "synthetic", "arms": 10, "rounds": rounds, "dataset_settings": {}}
                | {"settings": {"beta": (setting + 1) / 100} | {f"setting_{i}": i for i in range(20)}}
                | {"dataset_axes": [], "axes": ["beta"], "tuned": [], "study": None, "solo": False}
                | {"record": {}, "seeds": list(range(seeds)), "trial_ids": ids, "error": None}
            )
        manifest = {"name": "large", "source": "", "device": "cpu", "notes": [], "studies": []}
        folder.write("sweep.json", json.dumps(manifest | {"variants": variants}).encode())
    write_tables(folder)


def measure(*arguments: str) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and peak megabytes, of one command in a new process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "banditsweep", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"banditsweep {' '.join(arguments)} failed")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="500 trials of 1,000 rounds")
    parser.add_argument("--variants", action="store_true", help="2,000 variants of 5 seeds each")
    parser.add_argument("--keep", type=Path, help="make the folder here, or use the one that is here")
    options = parser.parse_args()
    settings, seeds = (1, 5) if options.quick else (20, 5) if options.variants else (1, 100)
    rounds = 1000 if options.quick else 15_000
    with tempfile.TemporaryDirectory() as scratch:
        out = options.keep or Path(scratch)
        if not (out / "sweep.json").exists():
            # In a process of its own: a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(fill, out, settings, seeds, rounds).result()
        trial_id = Folder(out).manifest()["variants"][37]["trial_ids"][2]
        joined = "curves JOIN trials USING (trial_id) WHERE dataset = 'problem_3' AND algorithm = 'random'"
        commands = {
            "`status`": ["status"],
            "`table`": ["table"],
            "`query` on `trials`": [
                "query",
                "SELECT dataset, algorithm, avg(regret) FROM trials GROUP BY ALL",
            ],
            "`query`, one trial's curve": ["query", f"FROM curves WHERE trial_id = '{trial_id}'"],
            "`query`, a mean of 100 curves": [
                "query",
                f"SELECT round, avg(cumulative_regret) FROM {joined} GROUP BY round ORDER BY round",
            ],
            "`table --at`, which reads every curve": ["table", "--at", str(rounds // 2)],
            "`report`": ["report"],
        }
        print(f"{100 * settings * seeds:,} trials of {rounds:,} rounds\n")
        print("| Command | Seconds | CPU seconds | Peak MB |\n|---|--:|--:|--:|")
        for label, (command, *rest) in commands.items():
            repeats = 1 if options.quick or command == "report" else 3
            seconds, cpu, peak = min(measure(command, str(out), *rest) for _ in range(repeats))
            print(f"| {label} | {seconds:.2f} | {cpu:.2f} | {peak:,.0f} |", flush=True)
        print(f"\nreport.html: {(out / 'report.html').stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
