"""The private Ray that a run starts and stops itself."""

import os
import random
import re
import shutil
import signal
import time

import psutil
import pytest

import banditsweep
from tests.orchestrator.namespaces import sealed
from tests.orchestrator.sweeping import (
    NAPPERS,
    busy_workers,
    command,
    everything,
    finish,
    others,
    start,
    stored,
    unbroken,
    wait_until,
    write_sweep,
)

VANDALS = """
rounds = 20
seeds = 1
[datasets.synthetic]
[algorithms.linucb]
[algorithms.vandal]
use = "plugins.py:Vandal"
way = {ways}
"""


@sealed
def test_a_default_run_stays_on_loopback_and_matches_one_without_workers(tmp_path):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    sweep = write_sweep(tmp_path, NAPPERS + "[algorithms.ead]\nwidth = 37\n")
    trace, home = tmp_path / "trace", tmp_path / "home"
    home.mkdir()
    strace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=bind,connect,sendto",
        "-s",
        "0",
        "-o",
        trace,
    ]
    run = start("run", sweep, "--out", tmp_path / "out", prefix=strace, NAP="0.05", HOME=str(home))
    wait_until(busy_workers)
    listening = {c.laddr.ip for c in psutil.net_connections() if c.status == psutil.CONN_LISTEN}
    finish(run)

    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text()))
    assert listening and addresses
    assert listening | addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in trace.read_text()
    assert not (home / ".ray").exists()
    assert not others()
    assert (tmp_path / "out" / "report.html").exists()
    assert everything(tmp_path / "out") == unbroken(sweep)


@sealed
def test_a_run_that_is_interrupted_then_killed_then_loses_a_worker_ends_like_an_unbroken_one(tmp_path):
    sweep, out = write_sweep(tmp_path), tmp_path / "out"
    arguments = "run", sweep, "--out", out, "--no-report"

    run = start(*arguments, "--workers", 2, NAP="1")
    wait_until(lambda: stored(out))
    _, refusal = command(*arguments, code=2)
    assert "Another run is writing" in refusal
    assert "missing" in command("status", out)[0]
    os.killpg(run.pid, signal.SIGINT)  # as a terminal does
    _, errors = finish(run, code=130)
    assert f"Interrupted. {stored(out)} of" in errors
    assert not others()

    before = stored(out)
    run = start(*arguments, "--workers", 1, NAP="1")
    wait_until(lambda: stored(out) > before)
    run.kill()
    finish(run, code=-signal.SIGKILL)
    wait_until(lambda: not others(), seconds=20)

    run = start(*arguments, "--workers", 1, NAP="0.2")
    wait_until(busy_workers)[0].kill()
    finish(run)
    assert not others()
    assert everything(out) == unbroken(sweep)


DEATHS = {
    "exit": "SystemExit",
    "vanish": "worker process died",
    "hoard": r"memory budget of 400 MB .* plugins.py, line \d+",
}
HANGS = {"sleep": r"time limit of 2 s .* plugins.py, line \d+: time.sleep"}
WORSE = {"segfault": "Segmentation fault", "spin": "time limit of 2 s"}


@pytest.mark.parametrize(
    ("causes", "limits"),
    [
        pytest.param(DEATHS, ["--memory", "400MB"], id="deaths"),
        pytest.param(HANGS, ["--time-limit", "2s"], id="hangs"),
        pytest.param(WORSE, ["--time-limit", "2s"], id="worse", marks=pytest.mark.full),
    ],
)
@sealed
def test_a_plug_in_that_exits_hangs_or_hoards_fails_alone_with_the_cause(tmp_path, causes, limits):
    sweep = write_sweep(tmp_path, VANDALS.format(ways=[*causes, "print"]))
    output, errors = command("run", sweep, "--out", tmp_path / "out", "--no-report", *limits, code=1)

    assert "a word from the plug-in" in errors and "a word" not in output
    trials = banditsweep.load(tmp_path / "out").trials
    failed = trials[trials.status == "failed"].set_index("way").error
    assert set(failed.index) == set(causes) and len(trials) == len(causes) + 2
    for way, cause in causes.items():
        assert re.search(cause, failed[way]), failed[way]
    assert not others()


@pytest.mark.full
@sealed
def test_a_plug_in_that_hoards_under_a_cap_of_the_system_fails_alone(tmp_path):
    sweep = write_sweep(tmp_path, VANDALS.format(ways=["hoard", "behave"]))
    cap = ["prlimit", f"--data={3 << 30}"]
    command("run", sweep, "--out", tmp_path / "out", "--no-report", "--memory", "64GB", prefix=cap, code=1)
    trials = banditsweep.load(tmp_path / "out").trials
    [error] = trials.error.dropna()
    assert "MemoryError" in error and "self.hoard.append" in error
    assert (trials.status == "ok").sum() == 2


@pytest.mark.full
@sealed
def test_twenty_kills_at_random_moments_lose_and_repeat_nothing(tmp_path):
    sweep, out = write_sweep(tmp_path, NAPPERS.replace("seeds = 12", "seeds = 300")), tmp_path / "out"
    arguments = "run", sweep, "--out", out, "--no-report"
    moments = random.Random(0)
    for kill in range(20):
        before = stored(out)
        run = start(*arguments, NAP="0.2")
        if kill % 2:  # half of them while trials are being stored, and half from the start on
            wait_until(lambda before=before: stored(out) > before)
        time.sleep(moments.uniform(0, 1.5 if kill % 2 else 5))
        run.kill()
        finish(run, code=-signal.SIGKILL)
        wait_until(lambda: not others(), seconds=20)
    command(*arguments)
    assert everything(out) == unbroken(sweep)


@pytest.mark.full
@sealed
def test_sigterm_saves_and_ends_within_five_seconds_even_while_ray_starts(tmp_path):
    sweep, out = write_sweep(tmp_path), tmp_path / "out"
    for is_time in (lambda: len(others()) > 2, lambda: stored(out)):
        run = start("run", sweep, "--out", out, NAP="1")
        wait_until(is_time)
        run.terminate()
        finish(run, code=130, seconds=5)
        assert not others()
    assert len(banditsweep.load(out).tuning) + len(banditsweep.load(out).trials) == stored(out) > 0
    command("run", sweep, "--out", out)
    assert everything(out) == unbroken(sweep)


@pytest.mark.full
@sealed
def test_python_can_run_twice_and_keeps_its_environment(tmp_path):
    sweep, before = write_sweep(tmp_path), set(os.environ)
    for workers in (1, 2):
        banditsweep.run(sweep, tmp_path / f"out{workers}", workers=workers, report=False)
        assert not others()
    assert not [name for name in os.environ.keys() - before if name.startswith(("RAY_", "OMP_"))]
    assert everything(tmp_path / "out1") == everything(tmp_path / "out2") == unbroken(sweep)


@sealed
def test_the_time_limit_is_each_trials_own_and_reaches_into_a_fit_but_spares_compiling(tmp_path):
    text = """
    rounds = 50
    seeds = 1
    [datasets.wheel]
    [algorithms.greedy]
    steps = [1, 1_000_000]
    """
    arguments = write_sweep(tmp_path, text), "--out", tmp_path / "out", "--time-limit", "1s", "--no-report"
    said = command("run", *arguments, code=1, NUMBA_CACHE_DIR=str(tmp_path / "empty"))[1]
    assert said.count("Compiling") == 1
    trials = banditsweep.load(tmp_path / "out").trials.set_index("steps")
    assert trials.status[1] == "ok" and "past the time limit" in trials.error[1_000_000]
