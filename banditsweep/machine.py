"""Where a trial ran. Results repeat bit for bit only on one kind of processor with the same libraries."""

import json
import platform
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from banditsweep import __version__

LIBRARIES = ("numpy", "numba", "scipy", "torch", "scikit-learn", "pyarrow", "optuna", "ray")


@dataclass(frozen=True, slots=True)
class Machine:
    host: str
    hardware: str  # the model of the CPU, or of the GPU
    libraries: str  # their versions by name, as JSON

    @staticmethod
    @cache
    def here() -> "Machine":
        from importlib import metadata

        versions = [("banditsweep", __version__), ("python", platform.python_version())]
        versions += [
            (name, found.version) for name in LIBRARIES for found in metadata.distributions(name=name)
        ]
        # Where a library is installed twice, the first on the path is the one that is imported.
        return Machine(platform.node(), _processor(), json.dumps(dict(reversed(versions)), sort_keys=True))


def _processor() -> str:
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        with cpuinfo.open() as lines:
            for line in lines:
                if line.startswith("model name"):
                    return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
