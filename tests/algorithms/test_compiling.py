"""The cache of compiled code, in processes of their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import banditsweep

RUN = """
import sys, banditsweep
from banditsweep.algorithms.kernels import compiler
compiled, compile = [], compiler._compile
compiler._compile = lambda method: compiled.append(method.__qualname__) or compile(method)
sweep = {"rounds": 50, "seeds": 1, "datasets": {"gaussian": {}}, "algorithms": {"random": {}}}
print(banditsweep.run(sweep, sys.argv[1], workers=0, report=False).trials.regret[0], *compiled)
"""


class Machine:
    """It has a copy of the package, which a test may edit, and an empty cache."""

    def __init__(self, folder):
        self.folder, self.cache, self.runs = folder, folder / "cache", 0
        shutil.copytree(Path(banditsweep.__file__).parent, folder / "banditsweep")

    def start(self, **variables):
        self.runs += 1
        environment = os.environ | {"NUMBA_CACHE_DIR": "", "BANDITSWEEP_CACHE": str(self.cache)} | variables
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-c", RUN, f"out{self.runs}"], cwd=self.folder, env=environment, **pipes
        )

    def run(self, process=None, **variables):
        """The regret and the methods that were compiled. Checks that the user was told of any."""
        output, errors = (process or self.start(**variables)).communicate()
        assert output, errors
        regret, *compiled = output.split()
        assert errors.count("Compiling") == bool(compiled) or process
        return regret, compiled


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_two_runs_at_once_compile_each_method_once_and_only_those_in_use(machine):
    (regret, some), (same, others) = map(machine.run, [machine.start(), machine.start()])
    assert regret == same and len(set(some + others)) == len(some + others)
    assert "Loop.play" in some + others and not any(
        "Mlp" in name or "Ridge" in name for name in some + others
    )
    assert machine.run() == (regret, [])

    [damaged] = machine.cache.glob("compiled/*/*Choice.arm")
    damaged.write_bytes(damaged.read_bytes()[:-40] + bytes(40))
    assert machine.run() == (regret, ["Choice.arm"])


def test_an_edit_or_another_processor_gets_code_of_its_own(machine):
    regret, compiled = machine.run()
    assert machine.run(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == (regret, compiled)
    # The function that is edited is inlined into another file's method, and the file's time stays as it was.
    draws = machine.folder / "banditsweep/algorithms/kernels/draws.py"
    before, stat = draws.read_text(), draws.stat()
    draws.write_text(before.replace("uint64(30)", "uint64(1 + 28)"))
    os.utime(draws, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert machine.run()[0] != regret
    draws.write_text(before)
    assert machine.run() == (regret, [])


def test_only_old_code_of_ours_is_deleted(machine):
    old, other = machine.cache / "compiled" / ("a" * 20), machine.cache / "compiled" / "my thesis"
    for folder in (old, other):
        folder.mkdir(parents=True)
        os.utime(folder, (0, 0))
    machine.run()
    assert other.exists() and not old.exists()


def test_a_cache_that_cannot_be_written_is_done_without(machine):
    machine.cache.mkdir()
    (machine.cache / "compiled").write_text("in the way, even of root")
    assert "Loop.play" in machine.run()[1]


@pytest.mark.full
def test_a_read_only_cache_is_read(machine):
    regret, _ = machine.run()
    next(machine.cache.glob("compiled/*/*Choice.arm")).unlink()
    script = 'mount --bind -o ro "$BANDITSWEEP_CACHE" "$BANDITSWEEP_CACHE" && exec "$@"'
    command = [
        "unshare",
        "--mount",
        "--map-root-user",
        "sh",
        "-c",
        script,
        "sh",
        sys.executable,
        "-c",
        RUN,
        "out",
    ]
    environment = os.environ | {"NUMBA_CACHE_DIR": "", "BANDITSWEEP_CACHE": str(machine.cache)}
    output = subprocess.check_output(command, cwd=machine.folder, env=environment, text=True)
    assert output.split() == [regret, "Choice.arm"]


def test_compiled_code_is_no_input_of_a_plug_ins_trial(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from banditsweep import NeuralPolicy\nclass Mine(NeuralPolicy): pass\n"
    )
    code = """
from tests.algorithms.playing import load, run
import sys
print(run(sys.argv[1], load("wheel"), 3)[0].inputs.files)
"""
    printed = subprocess.check_output([sys.executable, "-c", code, f"{tmp_path}/mine.py:Mine"], text=True)
    assert printed.strip() == "{}"
