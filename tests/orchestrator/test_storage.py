"""Disks that fill up, and buckets."""

import signal

import pytest

import banditsweep
from banditsweep.results.store import Folder
from tests.orchestrator.namespaces import sealed
from tests.orchestrator.servers import Bucket, shell
from tests.orchestrator.sweeping import (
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

OUT = "s3://results/a sweep/007"


@sealed
def test_a_full_disk_ends_the_run_and_a_rerun_finishes_it(tmp_path):
    sweep, disk = write_sweep(tmp_path), tmp_path / "disk"
    shell(f"mkdir {disk}; mount -t tmpfs -o size=1m none {disk}")
    run = start("run", sweep, "--out", disk / "out", "--workers", 0, NAP="0.3")
    wait_until(lambda: stored(disk / "out"))
    shell(f"cat /dev/zero > {disk}/filler || true")
    _, errors = finish(run, code=2)
    assert "No space left on device" in errors
    assert not list((disk / "out/store/_scratch").iterdir())
    (disk / "filler").unlink()
    run_here(sweep, disk / "out")
    assert everything(disk / "out") == unbroken(sweep)


@sealed
def test_every_command_works_on_a_bucket_and_keeps_its_credentials_out(tmp_path, monkeypatch, capsys):
    bucket, sweep = Bucket(monkeypatch, tmp_path), write_sweep(tmp_path)
    said = [*command("run", sweep, "--out", OUT, "--workers", 0)]
    assert everything(OUT) == unbroken(sweep)
    said += command("status", OUT) + command("table", OUT) + command("report", OUT)
    said += (count := command("query", OUT, "select count(*) from curves", "--format", "csv"))
    assert int(count[0].split()[-1]) >= 36 * 200

    folder = Folder(OUT)
    folder.write(damaged := f"store/{folder.files()[0].rpartition('/')[2]}", b"")
    run_here(sweep, OUT)
    assert f"{damaged} is damaged" in capsys.readouterr().err
    run_here(sweep, tmp_path / "copy", reuse=OUT)
    assert everything(OUT) == everything(tmp_path / "copy") == everything(tmp_path / "unbroken")

    said += command("status", OUT, code=2, AWS_SECRET_ACCESS_KEY=bucket.SECRET + "x")
    said += command("run", sweep, "--out", f"s3://{bucket.KEY}:{bucket.SECRET}@results/x", code=2)
    said += command("run", sweep, "--out", "s3://absent/x", "--workers", 0, code=2)
    written = [folder.read(name) for name in ("sweep.json", "studies.log")]
    written += [
        str(banditsweep.load(OUT).trials.to_dict()),
        str(folder.rows().to_pylist()),
    ]
    banditsweep.load(OUT).report()
    for text in map(str, [*said, *written, folder.read("report.html")]):
        assert bucket.KEY not in text and bucket.SECRET not in text


@pytest.mark.full
@sealed
def test_a_short_outage_is_ridden_out_and_a_long_one_costs_a_rerun(tmp_path, monkeypatch):
    bucket, sweep = Bucket(monkeypatch, tmp_path), write_sweep(tmp_path)
    expected = unbroken(sweep)

    def running(out):
        before = stored(out)
        run = start("run", sweep, "--out", out, "--no-report", NAP="1")
        wait_until(lambda: stored(out) > before)
        return run

    run = running("s3://results/short")
    bucket.stop()
    assert any("Trying again" in line for line in run.stderr)
    bucket.start()
    finish(run)
    assert everything("s3://results/short") == expected

    run = running(out := "s3://results/long")
    bucket.server.send_signal(signal.SIGSTOP)
    assert any("Trying again" in line for line in run.stderr)
    run.send_signal(signal.SIGINT)
    finish(run, code=130, seconds=5)
    bucket.server.send_signal(signal.SIGCONT)

    run = running(out)
    bucket.stop()
    assert f"error: Cannot write {out}" in finish(run, code=2)[1]
    bucket.start()
    command("run", sweep, "--out", out, "--no-report")
    assert everything(out) == expected
