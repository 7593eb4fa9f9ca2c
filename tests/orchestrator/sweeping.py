"""Running the product as a user does, and reading what it left."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pyarrow.parquet as pq

import banditsweep
from banditsweep.results.store import Folder

COMMAND = [sys.executable, "-m", "banditsweep"]
PLUGINS = '''
import ctypes
import os
import re
import sys
import time

import numpy as np


class Napper:
    """Learns a little, and takes NAP seconds over it: a run can be made long without changing its results."""

    def __init__(self, arms, features, rng, epsilon: float = 0.2):
        self.rng, self.epsilon, self.totals = rng, epsilon, np.zeros(arms)

    def select(self, contexts):
        if not self.totals.any():
            self.totals += 1e-3
            time.sleep(float(os.environ.get("NAP", 0)))
        explores = self.rng.random() < self.epsilon
        return int(self.rng.integers(len(contexts)) if explores else self.totals.argmax())

    def update(self, context, arm, reward):
        self.totals[arm] += reward


class Vandal:
    def __init__(self, arms, features, rng, way: str = "behave"):
        self.way, self.hoard = way, []

    def select(self, contexts):
        if self.way == "raise" and not os.environ.get("MENDED"):
            raise RuntimeError("out of ideas")
        if self.way == "print":
            self.way = print("a word from the plug-in")
        if self.way == "exit":
            sys.exit(3)
        if self.way == "vanish":
            os._exit(3)
        if self.way == "segfault":
            ctypes.string_at(0)
        if self.way == "sleep":
            time.sleep(10_000)
        if self.way == "spin":
            re.match("(a+)+b", "a" * 100)
        while self.way == "hoard":
            self.hoard.append(np.ones(2**21))
            time.sleep(0.01)
        return 0

    def update(self, context, arm, reward):
        pass
'''
NAPPERS = """
rounds = 200
seeds = 12
[datasets.synthetic]
[algorithms.linucb]
tune.alpha = [0.1, 1.0]
[algorithms.napper]
use = "plugins.py:Napper"
epsilon = [0.1, 0.3]
[tuning]
rounds = 50
"""


def write_sweep(folder, text=NAPPERS):
    folder.mkdir(exist_ok=True)
    (folder / "plugins.py").write_text(PLUGINS)
    (folder / "sweep.toml").write_text(text)
    return folder / "sweep.toml"


def run_here(sweep, out, **options):
    return banditsweep.run(sweep, out, **{"workers": 0, "report": False, **options})


def start(*arguments, prefix=(), **variables):
    return subprocess.Popen(
        [*prefix, *COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, **variables},
        start_new_session=True,
        # A shell makes its background jobs ignore Ctrl-C, and the tests may be one of those.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process, code=0, seconds=240):
    """Its standard output and error."""
    output, errors = process.communicate(timeout=seconds)
    assert process.returncode == code, errors
    assert "Traceback" not in errors
    return output, errors


def command(*arguments, code=0, **keywords):
    return finish(start(*arguments, **keywords), code)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def stored(out):
    return Folder(out).rows().num_rows


def everything(out):
    """All that must not depend on how a sweep was run. Also checks that no file is unreadable or repeats."""
    folder, results = Folder(out), banditsweep.load(out)
    rows = [
        row
        for file in folder.files()
        for row in pq.ParquetFile(file, filesystem=folder.filesystem).read().to_pylist()
    ]
    curves = {row["trial_id"]: (row["arms"], row["rewards"], row["regrets"]) for row in rows}
    assert len(curves) == len(rows)
    columns = ["trial_id", "dataset", "algorithm", "seed", "status", "regret", "reward"]
    return curves, results.trials[columns].to_dict("records"), results.table()


def unbroken(sweep):
    run_here(sweep, out := Path(sweep).parent / "unbroken")
    return everything(out)


def others():
    """The living processes of this namespace, but for its shell and this test."""
    found = psutil.process_iter(["status", "cmdline"])
    return [p for p in found if p.pid not in (1, os.getpid()) and p.info["status"] != psutil.STATUS_ZOMBIE]


def busy_workers():
    return [p for p in others() if "play_trials" in " ".join(p.info["cmdline"] or ())]
