"""What orchestration costs: `python -m benchmarks.orchestration [--quick] [CASE ...]`.

Each case runs in a fresh process, on the private Ray, which stays on loopback.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

COMMAND = [sys.executable, "-m", "banditsweep", "run", "--no-report", "--quiet"]
DESIGN = {"use": "synthetic", "arms": 10, "features": 20}
PLAIN = """
class First:
    def __init__(self, arms, features, rng, unused: int = 0): pass
    def select(self, contexts): return 0
    def update(self, context, arm, reward): pass
"""


def tiny(trials, algorithm=None):
    algorithm = algorithm or {"use": "linucb", "alpha": [0.01 * (i + 1) for i in range(trials // 100)]}
    return {"rounds": 10, "seeds": 100, "datasets": {"synthetic": {}}, "algorithms": {"tiny": algorithm}}


def measure(sweep, out, **options):
    """One call of `run` after imports: its wall time, and the CPU time of the driver's parts."""
    import optuna  # noqa: F401
    import pandas  # noqa: F401

    import banditsweep
    from banditsweep.orchestrator import backlog, driver  # noqa: F401
    from banditsweep.orchestrator.ray.connection_pool import ConnectionPool

    found = {"busy": 0.0, "connection": 0.0, "connection_bytes": 0}
    learn, close = backlog.Backlog.learn, ConnectionPool.close

    def counting(waiting, group, rounds, seconds):
        found["busy"] += seconds
        learn(waiting, group, rounds, seconds)

    def closing(pool):
        connection = psutil.Process(pool._process.pid)
        found.update(
            connection=sum(connection.cpu_times()[:2]), connection_bytes=connection.memory_info().rss
        )
        close(pool)

    backlog.Backlog.learn, ConnectionPool.close = counting, closing
    clocks = time.perf_counter, time.process_time, time.thread_time
    starts = [clock() for clock in clocks]
    results = banditsweep.run(sweep, out, report=False, quiet=True, **options)
    found |= {
        name: c() - start for name, c, start in zip(("wall", "cpu", "main"), clocks, starts, strict=True)
    }
    found["bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    if results.failed:
        raise SystemExit(results.status())
    return found


def tune(trials, folder):
    """Seconds for each empty Ray Tune trial, with actors reused and Ray's start left out."""
    from banditsweep.orchestrator.ray.connecting import start_embedded

    start_embedded(None, trials, Path(folder))
    from ray import tune

    def seconds(count):
        start = time.perf_counter()
        tune.Tuner(
            lambda config: {"regret": 0.0},
            tune_config=tune.TuneConfig(num_samples=count, reuse_actors=True),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
        return time.perf_counter() - start

    seconds(2)
    return (seconds(trials + 10) - seconds(10)) / trials


def apart(function, *arguments, **options):
    code = (
        "import json, sys; from benchmarks import orchestration; name, a, k = json.load(sys.stdin); "
        "print('\\n' + json.dumps(getattr(orchestration, name)(*a, **k)))"
    )
    task = json.dumps([function.__name__, arguments, options], default=str)
    answer = subprocess.run([sys.executable, "-c", code], input=task, capture_output=True, text=True)
    if answer.returncode:
        raise SystemExit(answer.stderr)
    return json.loads(answer.stdout.splitlines()[-1])


def from_shell(folder, *runs):
    """Seconds until all of the (sweep, options) have ended, when started together."""
    import tomli_w

    commands = []
    for sweep, options in runs:
        place = Path(tempfile.mkdtemp(dir=folder))
        (place / "sweep.toml").write_text(tomli_w.dumps(sweep))
        commands.append([*COMMAND, place / "sweep.toml", "--out", place / "out", *options])
    start = time.perf_counter()
    for process in [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]:
        if process.wait():
            raise SystemExit("a run failed")
    return time.perf_counter() - start


def scale(folder, quick):
    few, many = (1_000, 20_000) if quick else (10_000, 100_000)
    small = apart(measure, tiny(few), folder / "few")
    yield (
        f"{few:,} tiny trials, all told, Ray's start included",
        f"{1e3 * small['wall'] / few:.2f} ms a trial",
    )
    (folder / "first.py").write_text(PLAIN)
    own = {"use": f"{folder}/first.py:First", "unused": list(range(few // 100))}
    alone = apart(measure, tiny(few, own), folder / "own")
    yield "the same with a plug-in", f"{1e3 * alone['wall'] / few:.2f} ms a trial"
    again = apart(measure, tiny(few), folder / "few")
    yield f"the finished {few:,} run again, beyond imports", f"{again['wall']:.2f} s"
    large = apart(measure, tiny(many), folder / "many")
    yield f"{many:,} tiny trials", f"{1e3 * large['wall'] / many:.2f} ms a trial"
    peer, further = apart(tune, 20 if quick else 200, folder), (large["wall"] - small["wall"]) / (many - few)
    yield (
        "a further empty trial in Ray Tune",
        f"{1e3 * peer:.0f} ms: {peer / further:.0f}× a further one here, "
        f"{peer * few / small['wall']:.0f}× the first row",
    )
    yield (
        f"driver CPU at {few:,} and at {many:,}",
        f"{1e3 * small['cpu'] / few:.3f} and {1e3 * large['cpu'] / many:.3f} ms a trial",
    )
    yield (
        f"peak memory at {many:,}",
        f"driver {large['bytes'] / 2**20:.0f} MB, connection {large['connection_bytes'] / 2**20:.0f} MB",
    )


def workers(folder, quick):
    rounds, seeds = (1_000, 16) if quick else (15_000, 640)
    sweep = {"rounds": rounds, "datasets": {"design": DESIGN}, "algorithms": {"ead": {}}}
    halves = [(sweep | {"seeds": list(range(half, seeds, 2))}, ["--workers", "0"]) for half in (0, 1)]
    independent = from_shell(folder, *halves)
    together = from_shell(folder, (sweep | {"seeds": seeds}, ["--workers", "2"]))
    yield (
        f"{seeds} trials of `ead`, two workers against two independent processes",
        f"{together:.0f} s against {independent:.0f} s, {together / independent - 1:+.1%}",
    )


def mixed(folder, quick):
    wide = {"use": "synthetic", "arms": 10, "features": 400}
    sweep = {
        "rounds": 300 if quick else 8_000,
        "seeds": 10,
        "datasets": {"wheel": {}, "design": DESIGN, "wide": wide},
        "algorithms": {"lints": {}, "neural_ucb": {}, "ead": {"tune": {"zeta": [0.01, 0.03, 0.1, 0.3, 1.0]}}},
        "tuning": {"rounds": 100 if quick else 1_000},
    }
    found = apart(measure, sweep, folder / "mixed", workers=2)
    yield (
        "two workers on narrow and wide problems with a search, starts included",
        f"busy {found['busy'] / (2 * found['wall']):.0%} of {found['wall']:.0f} s",
    )


def feeding(folder, quick):
    """`random` sends curves as long as any algorithm's, and harder to compress, in a fraction of the time."""
    from banditsweep.results.store.writer import ENCODERS

    base = {"rounds": 15_000, "datasets": {"pays": {"use": "digits", "repeat": True}}}
    counts = (100, 500) if quick else (500, 4_500)
    few, many = (
        apart(measure, base | {"seeds": n, "algorithms": {"random": {}}}, folder / str(n)) for n in counts
    )
    each = {
        name: (many[name] - few[name]) / (counts[1] - counts[0]) for name in ("cpu", "main", "connection")
    }
    trials = 4 if quick else 32
    sweep = {"rounds": 15_000, "seeds": trials, "datasets": {"design": DESIGN}, "algorithms": {"ead": {}}}
    work = apart(measure, sweep, folder / "ead", workers=0)["busy"] / trials
    parts = {
        "scheduling": each["main"],
        "storing": each["cpu"] - each["main"],
        "connection": each["connection"],
    }
    slowest = max(parts["scheduling"], parts["storing"] / ENCODERS, parts["connection"])
    yield (
        "CPU for a trial of 15,000 rounds",
        ", ".join(f"{name} {1e3 * cost:.2f} ms" for name, cost in parts.items())
        + f"; `ead` {1e3 * work:.0f} ms",
    )
    yield (
        "so one driver feeds, on one core, and on a core for each thread",
        f"{work / sum(parts.values()):,.0f} and {work / slowest:,.0f} workers",
    )


CASES = {case.__name__: case for case in (scale, feeding, mixed, workers)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    arguments = parser.parse_args()
    print("| Work | Measured |\n|---|---|")
    for name in arguments.cases or CASES:
        with tempfile.TemporaryDirectory(prefix="b") as folder:
            for work, figure in CASES[name](Path(folder), arguments.quick):
                print(f"| {work} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
