"""Tests that start Ray or a server run in namespaces of their own: no route out, and no survivors."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

INSIDE = "BANDITSWEEP_TEST_NAMESPACE"
UNSHARE = [
    "unshare",
    *(["--map-root-user"] if os.geteuid() else []),
    *("--net", "--pid", "--fork", "--mount-proc", "--kill-child"),
    # The shell stays, as process 1, to collect orphans.
    *("bash", "-c", 'ip link set lo up && "$@"; exit $?', "namespace"),
]


@functools.cache
def obstacle():
    for program in ("unshare", "nsenter", "ip"):
        if not shutil.which(program):
            return f"{program} is not installed"
    probe = subprocess.run([*UNSHARE, "true"], capture_output=True, text=True)
    return f"cannot make namespaces: {probe.stderr.strip()}" if probe.returncode else None


def require_namespace():
    assert os.environ.get(INSIDE), "this must only be called from a test marked @sealed"


def sealed(test):
    """Run the test in a second pytest, inside new network, process and mount namespaces."""

    @functools.wraps(test)
    def outside(*arguments, **keywords):
        if os.environ.get(INSIDE):
            return test(*arguments, **keywords)
        if reason := obstacle():
            pytest.skip(reason)
        name = os.environ["PYTEST_CURRENT_TEST"].removesuffix(" (call)")
        command = [
            sys.executable,
            "-m",
            "pytest",
            name,
            "-m",
            "",
            "-q",
            "--tb=short",
            "-p",
            "no:cacheprovider",
        ]
        environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
        inner = subprocess.run(
            [*UNSHARE, *command, "--basetemp", keywords["tmp_path"] / "inside"],
            cwd=Path(__file__).parents[2],
            env={**environment, INSIDE: "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
        if inner.returncode:
            pytest.fail(inner.stdout, pytrace=False)
        if "1 passed" not in inner.stdout:
            pytest.skip(inner.stdout.strip().splitlines()[-2])
        return None

    return outside
