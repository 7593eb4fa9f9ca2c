"""Problems and trials on their way to the workers."""

import pickle
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import cloudpickle
import numpy as np

if TYPE_CHECKING:  # the connection process passes these on unopened, and need not load the engine
    from banditsweep.datasets.problem import Problem
    from banditsweep.engine.trial import Trial

_OF_A_SETUP = ("rounds", "solo", "record", "keeps_policy", "may_go_on")


class PickledProblem(NamedTuple):
    """Its arrays lie outside the pickle, so the workers of a node read one copy in Ray's shared memory."""

    fingerprint: str
    pickled: bytes
    buffers: list[np.ndarray]

    @classmethod
    def of(cls, problem: "Problem") -> "PickledProblem":
        buffers: list[pickle.PickleBuffer] = []
        pickled = cloudpickle.dumps(problem, protocol=5, buffer_callback=buffers.append)
        return cls(problem.fingerprint, pickled, [np.frombuffer(each.raw(), np.uint8) for each in buffers])

    def open(self) -> "Problem":
        return pickle.loads(self.pickled, buffers=self.buffers)


def pickle_trials(trials: "Sequence[Trial]") -> bytes:
    """Those of one algorithm and problem, less its `base`.

    A plug-in's settings class is made again from source.
    """
    setups = {
        each: (dict(each.settings), [getattr(each, name) for name in _OF_A_SETUP])
        for each in {t.setup for t in trials}
    }
    given = cloudpickle.dumps([(setups[each.setup], each.seed, each.shorter) for each in trials])
    return cloudpickle.dumps((trials[0].setup.algorithm, trials[0].setup.problem.conditions, given))


def unpickle_trials(pickled: bytes, base: "Problem") -> "list[Trial]":
    from banditsweep.datasets.conditioned import under
    from banditsweep.engine.trial import Setup, Trial

    algorithm, conditions, rest = pickle.loads(pickled)
    problem = under(conditions, base)
    kind = algorithm.settings  # first, since it imports any class that a value may be of
    given = pickle.loads(rest)
    setups = {  # not validated again, which could change a value twice
        key: Setup(
            algorithm,
            kind.model_construct(**settings),
            problem,
            label="",
            **dict(zip(_OF_A_SETUP, values, strict=True)),
        )
        for key, (settings, values) in {id(setup): setup for setup, *_ in given}.items()
    }
    return [Trial("", setups[id(setup)], seed, shorter) for setup, seed, shorter in given]
