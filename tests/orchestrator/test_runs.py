"""The promises of a run, through the product, with no workers."""

import os
import pty
import subprocess
import sys

import pandas as pd
import pytest

import banditsweep
from banditsweep import InputError
from banditsweep.api import execute
from banditsweep.orchestrator import attempt
from banditsweep.orchestrator.options import Options
from banditsweep.results.store import Folder
from tests.orchestrator.sweeping import (
    COMMAND,
    command,
    everything,
    finish,
    run_here,
    start,
    stored,
    unbroken,
    wait_until,
    write_sweep,
)

VANDAL = """
rounds = 30
seeds = 4
[datasets.synthetic]
[algorithms.linucb]
[algorithms.vandal]
use = "plugins.py:Vandal"
way = "raise"
"""


def sweep_of(seeds=3, **algorithms):
    return {"rounds": 120, "seeds": seeds, "datasets": {"synthetic": {}}, "algorithms": algorithms}


@pytest.fixture
def computed(monkeypatch):
    """The (algorithm, seed) of every trial that reaches the round loop."""
    trials, play = [], attempt.play

    def counting(given, *rest):
        for trial, outcome in zip(given, play(given, *rest), strict=True):
            trials.append((trial.setup.algorithm.use, trial.seed))
            yield outcome

    monkeypatch.setattr(attempt, "play", counting)
    return trials


def test_a_rerun_computes_only_what_changed_and_shows_nothing_stale(tmp_path, computed, capsys):
    first = run_here(sweep_of(random={}, linucb={"alpha": 1.0}), tmp_path).trials
    (tmp_path / "report.html").write_text("of the first sweep")
    computed.clear()
    assert run_here(sweep_of(random={}, linucb={"alpha": 1.0}), tmp_path).trials.equals(first)
    assert not computed and (tmp_path / "report.html").exists()

    run_here(sweep_of(4, random={}, linucb={"alpha": 0.5}), tmp_path)
    assert sorted(computed) == [*(("linucb", seed) for seed in range(4)), ("random", 3)]
    table = pd.read_parquet(tmp_path / "trials.parquet")
    assert len(table) == 8 and set(table.alpha.dropna()) == {0.5}
    assert set(first[first.algorithm == "random"].finished_at) < set(table.finished_at)
    assert not (tmp_path / "report.html").exists()
    assert "leave out 3 stored trials" in capsys.readouterr().err


def test_a_seed_plays_the_same_arms_alone_among_others_or_solo_and_its_time_says_which(tmp_path):
    algorithms = {"linucb": {}, "ead": {"width": 37}}
    sweeps = (
        sweep_of([2], **algorithms),
        sweep_of(5, **algorithms),
        sweep_of(5, **algorithms) | {"solo": True},
    )
    runs = [run_here(sweep, tmp_path / str(index)) for index, sweep in enumerate(sweeps)]
    for name in algorithms:
        alone, among, solo = (run.curves(algorithm=name, seed=2).arm.tolist() for run in runs)
        assert len(alone) == 120 and alone == among == solo
    assert all(run.trials.seconds.is_unique and set(run.trials.stack_size) == {1} for run in runs)
    assert [run.trials.select_seconds.count() for run in runs] == [0, 0, 10]


def test_a_failure_is_loud_and_local_and_is_tried_again(tmp_path, computed, monkeypatch):
    sweep, out = write_sweep(tmp_path, VANDAL), tmp_path / "out"
    table, errors = command("run", sweep, "--out", out, "--workers", 0, "--no-report", code=1)
    assert "out of ideas" in errors and "The first 3 trials of vandal on synthetic all failed" in errors
    assert "vandal" in table and "failed" in table
    assert banditsweep.load(out).trials.groupby("algorithm").status.agg(set).to_dict() == {
        "linucb": {"ok"},
        "vandal": {"failed"},
    }
    monkeypatch.setenv("MENDED", "1")
    assert run_here(sweep, out).failed == 0
    assert [use for use, _ in computed] == ["plugins.py:Vandal"] * 4


def test_a_search_point_that_diverges_is_a_result_but_a_reported_trial_is_not(tmp_path, computed):
    wild = {"optimizer": "sgd", "clip_norm": 1e30, "tune": {"learning_rate": [0.01, 1e20]}}
    sweep = sweep_of(2, greedy=wild) | {"tuning": {"rounds": 60, "seeds": 2}}
    results, failed = execute(sweep, tmp_path, Options.checked(workers=0))
    assert failed == results.failed == 0 and (results.tuning.status == "failed").sum() == 2
    computed.clear()
    run_here(sweep, tmp_path)
    assert not computed
    for _ in range(2):
        fixed = sweep_of(2, greedy={"optimizer": "sgd", "clip_norm": 1e30, "learning_rate": 1e20})
        assert run_here(fixed, tmp_path).failed == 2
    assert len(computed) == 4


def test_only_computes_its_part_and_the_tables_keep_the_rest(tmp_path, computed):
    sweep = sweep_of(random={}, linucb={})
    assert set(run_here(sweep, tmp_path, only="random").trials.algorithm) == {"random"}
    assert set(run_here(sweep, tmp_path, only=["linucb"]).trials.algorithm) == {"random", "linucb"}
    assert len(computed) == 6


def test_reuse_takes_what_it_can_says_so_and_leaves_its_source_alone(tmp_path, computed, capsys):
    sweep, source = write_sweep(tmp_path), tmp_path / "source"
    run_here(sweep, source, set={"seeds": 2})
    before = {file: file.read_bytes() for file in source.rglob("*") if file.is_file()}
    computed.clear()
    run_here(sweep, tmp_path / "out", reuse=source)
    assert len(computed) == 30
    assert f"Took 12 of the 12 trials in {source}" in capsys.readouterr().err
    assert all(file.read_bytes() == data for file, data in before.items())
    assert everything(tmp_path / "out") == unbroken(sweep)


@pytest.mark.parametrize("place", [0.5, 0.999])
def test_a_damaged_file_is_named_set_aside_and_recomputed(tmp_path, capsys, caplog, place):
    sweep, out = write_sweep(tmp_path), tmp_path / "out"
    run_here(sweep, out)
    file = max((out / "store").glob("*.parquet"), key=os.path.getsize)
    data = bytearray(file.read_bytes())
    data[int(place * len(data))] ^= 1
    file.write_bytes(data)
    run_here(sweep, tmp_path / "copy", reuse=out)
    assert f"{file.name} is damaged" in capsys.readouterr().err + caplog.text
    run_here(sweep, out)
    assert f"{file.name} is damaged" in capsys.readouterr().err
    assert (out / "store/_damaged" / f"{file.name}.damaged").read_bytes() == data
    assert everything(out) == everything(tmp_path / "copy") == unbroken(sweep)


def test_other_files_in_the_folder_are_never_lost(tmp_path):
    mine = [tmp_path / name for name in ("notes.txt", "store/prices.parquet", "report.html")]
    for file in mine:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    with pytest.raises(InputError, match=r"would replace its report\.html"):
        run_here(sweep_of(random={}), tmp_path)
    assert mine.pop().rename(tmp_path / "old.html").read_text() == "mine"
    assert len(run_here(sweep_of(random={}), tmp_path).trials) == 3
    assert [file.read_text() for file in mine] == ["mine", "mine"]
    with pytest.raises(InputError, match=r"notes\.txt"):
        run_here(sweep_of(random={}), tmp_path / "notes.txt")


def test_a_dry_run_writes_nothing_and_a_smoke_run_has_its_own_folder(tmp_path, monkeypatch, computed, capsys):
    monkeypatch.chdir(tmp_path)
    sweep = write_sweep(tmp_path)
    assert run_here(sweep, None, dry_run=True) is None
    assert "napper" in capsys.readouterr().out
    assert not computed and not (tmp_path / "runs").exists()
    run_here(sweep, None, smoke=True)
    assert [folder.name for folder in (tmp_path / "runs").iterdir()] == ["sweep-smoke"]


def test_a_trial_that_cannot_fit_in_memory_is_refused_before_any_work(tmp_path, computed):
    tuned = {"width": 6000, "depth": 3, "tune": {"learning_rate": [0.1, 0.2]}}
    with pytest.raises(InputError, match=r"greedy on synthetic needs about .* budget is 500 MB.* --memory"):
        run_here(sweep_of(random={}, greedy=tuned), tmp_path, memory="500MB")
    assert not computed and not (tmp_path / "sweep.json").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": -1}, "--workers must be a whole number"),
        ({"workers": 10**6}, "--workers is at most"),
        ({"device": "gpu"}, "--device cannot be 'gpu'"),
        ({"memory": "4"}, "such as 4GB"),
        ({"memory": "1MB"}, "idle worker"),
        ({"time_limit": "soon", "workers": 1}, "such as 90s"),
        ({"time_limit": 5}, "needs workers"),
        ({"address": "127.0.0.1:9"}, "needs workers"),
        ({"reuse": "nowhere"}, "--reuse: nowhere is not an output folder"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_here(sweep_of(random={}), tmp_path, **options)


def test_cuda_without_a_gpu_is_refused(tmp_path):
    import torch

    if torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    with pytest.raises(InputError, match="finds none on this machine"):
        run_here(sweep_of(greedy={}), tmp_path, device="cuda")


def test_readers_work_during_a_run_and_sigterm_saves_it(tmp_path):
    sweep, out = write_sweep(tmp_path), tmp_path / "out"
    run = start("run", sweep, "--out", out, "--workers", 0, NAP="2")
    wait_until(lambda: stored(out))
    results = banditsweep.load(out)
    assert "missing" in results.status() and "napper" in results.table()
    assert results.sql("select count(*) n from tuning").n[0] == 6
    run.terminate()
    finish(run, code=130)
    assert sum(len(pd.read_parquet(out / f"{name}.parquet")) for name in ("trials", "tuning")) == stored(out)
    run_here(sweep, out)
    assert everything(out) == unbroken(sweep)


def test_a_finished_sweep_starts_no_ray(tmp_path):
    run_here(sweep := write_sweep(tmp_path), tmp_path / "out")
    code = (
        "import subprocess, sys, banditsweep; subprocess.Popen.__init__ = None; "
        "banditsweep.run(*sys.argv[1:], report=False); print(*sys.modules)"
    )
    files = Folder(tmp_path / "out").files()
    modules = subprocess.check_output(
        [sys.executable, "-c", code, sweep, tmp_path / "out"], text=True
    ).split()
    assert not {"ray", "torch"} & set(modules) and Folder(tmp_path / "out").files() == files


def test_a_terminal_gets_a_bar_that_moves_during_one_long_trial(tmp_path):
    text = "rounds = 10_000_000\nseeds = 1\n[datasets.synthetic]\n[algorithms.linucb]\n"
    ours, theirs = pty.openpty()
    arguments = "run", write_sweep(tmp_path, text), "--out", tmp_path / "out", "--workers", "0", "--no-report"
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        [*COMMAND, *arguments], stderr=theirs, stdout=subprocess.DEVNULL, env=environment
    ) as run:
        os.close(theirs)
        screen = b""
        while screen.count(b"0 of 1 trials") < 3 or b" left" not in screen:
            screen += os.read(ours, 4096)
        run.kill()
    os.close(ours)
    assert "━" in screen.decode(errors="ignore")


def test_a_quiet_run_prints_no_notes_and_keeps_them(tmp_path, capsys):
    sweep = sweep_of(1, random={}) | {"rounds": 600, "datasets": {"breast_cancer": {}}}
    run_here(sweep, tmp_path / "first")
    assert "stops at its last row" in capsys.readouterr().err
    run_here(sweep, tmp_path / "second", reuse=tmp_path / "first", quiet=True)
    assert capsys.readouterr() == ("", "")
    assert "stops at its last row" in " ".join(Folder(tmp_path / "second").manifest()["notes"])


def test_a_run_that_outdates_saved_images_says_so_and_keeps_them(tmp_path, capsys):
    run_here(sweep_of(1, random={}), tmp_path, quiet=True)
    Folder(tmp_path).write("figures/main-regret.pdf", b"one seed")
    run_here(sweep_of(1, random={}), tmp_path, quiet=True)
    assert not capsys.readouterr().err
    run_here(sweep_of(2, random={}), tmp_path, quiet=True)
    assert "figures show the results before this run" in capsys.readouterr().err
    assert (tmp_path / "figures/main-regret.pdf").exists()
