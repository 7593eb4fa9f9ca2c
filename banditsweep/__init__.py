"""Fast, reproducible sweeps for contextual-bandit research."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Resolved on first use, so that reading results never pays for importing the engine.
_EXPORTS = {
    "run": "banditsweep.api",
    "load": "banditsweep.api",
    "Results": "banditsweep.results.results",
    "InputError": "banditsweep.errors",
    "setting": "banditsweep.settings",
    "NeuralPolicy": "banditsweep.algorithms.adapters.neural_policy",
    "Bandit": "banditsweep.online.bandit",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'banditsweep' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
