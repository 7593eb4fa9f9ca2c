"""The built-in algorithms by name."""

from collections.abc import Iterable
from pathlib import Path

from banditsweep.algorithms.algorithm import Algorithm, NeuralAlgorithm
from banditsweep.algorithms.approx_lints import ApproxLinTS
from banditsweep.algorithms.approx_linucb import ApproxLinUCB
from banditsweep.algorithms.dqn import DQN
from banditsweep.algorithms.ead import EAD
from banditsweep.algorithms.eap import EAP
from banditsweep.algorithms.ee_net import EENet
from banditsweep.algorithms.ensemble import Ensemble
from banditsweep.algorithms.greedy import NeuralGreedy
from banditsweep.algorithms.lints import LinTS
from banditsweep.algorithms.linucb import LinUCB
from banditsweep.algorithms.lmc_ts import LMCTS
from banditsweep.algorithms.models.own_network import OwnNetwork
from banditsweep.algorithms.models.settings import BUILT_IN
from banditsweep.algorithms.neural_epsilon import NeuralEpsilon
from banditsweep.algorithms.neural_linear import NeuralLinear
from banditsweep.algorithms.neural_ts import NeuralTS
from banditsweep.algorithms.neural_ucb import NeuralUCB
from banditsweep.algorithms.noisy_mean import NoisyMean
from banditsweep.algorithms.npr import NPR
from banditsweep.algorithms.squarecb import SquareCB
from banditsweep.algorithms.uniform import Random
from banditsweep.errors import InputError, suggest
from banditsweep.plugins import Plugin

_CLASSES = {
    "random": Random,
    "greedy": NeuralGreedy,
    "ead": EAD,
    "eap": EAP,
    "npr": NPR,
    "neural_epsilon": NeuralEpsilon,
    "neural_ucb": NeuralUCB,
    "neural_ts": NeuralTS,
    "neural_linear": NeuralLinear,
    "ee_net": EENet,
    "dqn": DQN,
    "squarecb": SquareCB,
    "ensemble": Ensemble,
    "lmc_ts": LMCTS,
    "linucb": LinUCB,
    "lints": LinTS,
    "approx_linucb": ApproxLinUCB,
    "approx_lints": ApproxLinTS,
    "noisy_mean": NoisyMean,
}
NAMES = list(_CLASSES)


def resolve(use: str | Plugin, base: Path = Path()) -> Algorithm:
    """A built-in name, or a plug-in as "file.py:Class" (relative to `base`) or "package.module:Class"."""
    if isinstance(use, Plugin) or ":" in use:
        from banditsweep.algorithms.adapters.plugin import find

        return find(use, base)
    if use not in _CLASSES:
        raise InputError(
            f'there is no algorithm {use!r}. {suggest(use, NAMES)} For your own, write use = "file.py:Class".'
        )
    return _CLASSES[use](use)


def with_networks(algorithm: Algorithm, networks: Iterable[str | Plugin], base: Path = Path()) -> Algorithm:
    """`algorithm`, if it has a network, for settings that may choose any of these."""
    if not isinstance(algorithm, NeuralAlgorithm):
        return algorithm
    found: dict[str, OwnNetwork | None] = {}
    for each in networks:
        if isinstance(each, Plugin) or ":" in each or each.endswith(".py"):
            found[each if isinstance(each, str) else each.use] = OwnNetwork(Plugin.find(each, base))
        else:  # a name that is not built in is refused with the other settings
            found[each if each in BUILT_IN else BUILT_IN[0]] = None
    return algorithm.with_networks(found)
