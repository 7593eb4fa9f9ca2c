"""The built-in algorithms by name."""

from pathlib import Path

from banditsweep.algorithms.algorithm import Algorithm, BuiltIn
from banditsweep.errors import InputError, suggest

_CLASSES = {
    "random": "uniform.Random",
    "greedy": "greedy.Greedy",
    "ead": "ead.EAD",
    "eap": "eap.EAP",
    "npr": "npr.NPR",
    "neural_epsilon": "neural_epsilon.NeuralEpsilon",
    "neural_ucb": "neural_ucb.NeuralUCB",
    "neural_ts": "neural_ts.NeuralTS",
    "neural_linear": "neural_linear.NeuralLinear",
    "ee_net": "ee_net.EENet",
    "dqn": "dqn.DQN",
    "squarecb": "squarecb.SquareCB",
    "ensemble": "ensemble.Ensemble",
    "linucb": "linear.LinUCB",
    "lints": "linear.LinTS",
    "approx_linucb": "linear.ApproxLinUCB",
    "approx_lints": "linear.ApproxLinTS",
    "noisy_mean": "noisy_mean.NoisyMean",
}
NAMES = list(_CLASSES)


def resolve(use: str, base: Path = Path()) -> Algorithm:
    """A built-in name, or a plug-in as "file.py:Class" (relative to `base`) or "package.module:Class"."""
    if ":" in use:
        from banditsweep.algorithms.own import Own

        return Own.find(use, base)
    if use not in _CLASSES:
        raise InputError(
            f'there is no algorithm {use!r}. {suggest(use, NAMES)} For your own, write use = "file.py:Class".'
        )
    return BuiltIn(use, _CLASSES[use])
