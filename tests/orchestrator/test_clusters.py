"""Real Ray nodes that share no disk with the driver."""

import json
import socket

import numpy as np
import pandas as pd
import pytest

import banditsweep
from tests.orchestrator.namespaces import sealed
from tests.orchestrator.servers import ADDRESS, HEAD, Cluster, shell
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

TICKETS = '[datasets.tickets]\nuse = "table"\npath = "tickets.csv"\ncorrect_arm = "team"\n'


def private_sweep(tmp_path, more=""):
    """A sweep with a table and a plug-in, in a folder that nodes will not see."""
    sweep = write_sweep(tmp_path / "private", NAPPERS + TICKETS + more)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))
    table.assign(team=table.idxmax(axis=1)).to_csv(sweep.parent / "tickets.csv", index=False)
    return sweep


def hosts(out):
    return set(banditsweep.load(out).trials.host)


@sealed
def test_a_node_that_joins_late_and_sees_no_file_gives_the_local_table(tmp_path, monkeypatch):
    sweep = private_sweep(tmp_path)
    out, expected = sweep.parent / "out", unbroken(sweep)
    cluster = Cluster(monkeypatch, tmp_path)

    earlier = sweep.parent / "unbroken"
    wrongly = "run", sweep, "--out", earlier, "--address", ADDRESS, "--set", "seeds=13"
    assert "ours is wrong or missing" in command(*wrongly, code=2, RAY_AUTH_TOKEN="wrong")[1]
    assert everything(earlier) == expected and (earlier / "trials.parquet").exists()

    run = start("run", sweep, "--out", out, "--no-report", RAY_ADDRESS=ADDRESS)
    assert any("No node has a CPU" in line for line in run.stderr)
    cluster.add_node(hidden=sweep.parent)
    finish(run)
    assert everything(out) == expected
    assert hosts(out) == {"node2"}

    import ray

    ray.init(address=ADDRESS)
    banditsweep.run(sweep, sweep.parent / "mine", report=False)
    assert ray.get(ray.remote(lambda: "alive").remote()) == "alive"
    assert everything(sweep.parent / "mine") == expected
    assert hosts(sweep.parent / "mine") == {"node2"}
    with pytest.raises(banditsweep.InputError, match="No node of the cluster has a CPU, a GPU"):
        banditsweep.run(sweep, sweep.parent / "gpu", set={"algorithms.ead": {}}, device="cuda", wait=0.5)
    ray.shutdown()


@sealed
def test_a_dead_address_is_refused(tmp_path):
    sweep = write_sweep(tmp_path)
    for address, message in (
        ("127.0.0.1:9", "No Ray cluster answers at 127.0.0.1:9"),
        ("ray://127.0.0.1:9", "ray job submit"),
        ("127.0.0.1", "host:port"),
    ):
        with pytest.raises(banditsweep.InputError, match=message):
            banditsweep.run(sweep, tmp_path / "out", address=address)
    assert not others()


@pytest.mark.full
@sealed
def test_two_nodes_give_the_local_table_also_in_a_job_and_when_one_is_lost(tmp_path, monkeypatch):
    sweep = private_sweep(tmp_path, "[algorithms.ead]\nwidth = 37\n")
    out, expected = sweep.parent / "out", unbroken(sweep)
    cluster = Cluster(monkeypatch, tmp_path)
    nodes = [cluster.add_node(sweep.parent, NAP="0.3") for _ in range(2)]

    # The variables with which Ray's job server starts an entry point.
    job = {
        "RAY_ADDRESS": ADDRESS,
        "RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps({"runtime_env": {"env_vars": {"NAP": "0.1"}}}),
    }
    command("run", sweep, "--out", out, **job)
    assert everything(out) == expected
    assert hosts(out) == {"node2", "node3"}

    out = sweep.parent / "killed"
    run = start("run", sweep, "--out", out, "--address", "auto", "--no-report")
    wait_until(lambda: stored(out) and len(busy_workers()) == 2)
    run.kill()
    finish(run, code=-9)
    wait_until(
        lambda: (
            not busy_workers() and not any("connection_process" in str(p.info["cmdline"]) for p in others())
        ),
        30,
    )

    run = start("run", sweep, "--out", out, "--address", ADDRESS, "--no-report")
    wait_until(lambda: len(busy_workers()) == 2)
    shell("ip link set port3 down")  # a machine that is taken away says no goodbye
    nodes[1].kill()
    _, errors = finish(run)
    assert "The cluster has 1 worker" in errors
    assert everything(out) == expected


@pytest.mark.full
@sealed
def test_a_cluster_that_cannot_serve_says_why_within_thirty_seconds(tmp_path, monkeypatch):
    sweep = private_sweep(tmp_path)
    cluster = Cluster(monkeypatch, tmp_path)

    def refusal(*options, address=ADDRESS, **variables):
        run = start("run", sweep, "--out", tmp_path / "out", "--address", address, *options, **variables)
        return finish(run, code=2, seconds=30)[1]

    assert "has a CPU, a GPU" in refusal("--device", "cuda", "--set", "algorithms.ead={}")
    with socket.create_server((HEAD, 7000)):
        assert "port of its head" in refusal(address=f"{HEAD}:7000")
    assert "RAY_AUTH_TOKEN" in refusal(RAY_AUTH_MODE="disabled")

    (other := tmp_path / "other").mkdir()
    (other / "sitecustomize.py").write_text("import banditsweep\nbanditsweep.__version__ = '0.0.1'\n")
    cluster.add_node(sweep.parent, PYTHONPATH=str(other))
    assert "node2 cannot run this sweep: it has banditsweep 0.0.1" in refusal()


@pytest.mark.full
@sealed
def test_a_cluster_with_another_ray_is_refused(tmp_path, monkeypatch):
    Cluster(monkeypatch, tmp_path, before_start="import ray; ray.__version__ = '2.9.0'")
    run = start("run", write_sweep(tmp_path), "--out", tmp_path / "out", "--address", ADDRESS)
    _, errors = finish(run, code=2, seconds=30)
    assert "Version mismatch" in errors and "2.9.0" in errors


@pytest.mark.full
@sealed
def test_a_head_that_dies_ends_the_run_with_its_trials_saved(tmp_path, monkeypatch):
    sweep = private_sweep(tmp_path)
    cluster = Cluster(monkeypatch, tmp_path)
    cluster.add_node(sweep.parent, NAP="5")
    run = start("run", sweep, "--out", out := sweep.parent / "out", "--address", ADDRESS)
    wait_until(lambda: stored(out))
    for process in others():
        if process.name() == "gcs_server":
            process.kill()
    _, errors = finish(run, code=2, seconds=150)
    assert "Ray has stopped answering" in errors and "Finished trials are saved" in errors
    command("run", sweep, "--out", out, "--workers", 0, "--no-report")
    assert everything(out) == unbroken(sweep)
