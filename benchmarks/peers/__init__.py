"""Other libraries, on the rounds that banditsweep gets."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.plain import rounds_of
from benchmarks.timing import Timed


def time_peer(python, peer, problem, rounds):
    contexts, _, rewards, _ = map(np.array, zip(*rounds_of(problem, 0, rounds), strict=True))
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "rounds.npz"), contexts=contexts, rewards=rewards)
        done = subprocess.run(
            [python, str(Path(__file__).with_name("play.py")), peer, "rounds.npz"],
            cwd=folder,
            env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            check=True,
        )
    result = json.loads(done.stdout.splitlines()[-1])
    return Timed(1e6 * result["seconds"] / rounds, result["regret"], result["steps"])
