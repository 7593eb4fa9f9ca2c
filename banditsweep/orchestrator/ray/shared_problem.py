"""A problem on its way to the workers."""

import pickle
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np


@dataclass(frozen=True)
class Parcel:
    """Its arrays lie outside the pickle, so the workers of a node read one copy in Ray's shared memory."""

    fingerprint: str
    pickled: bytes
    buffers: list[np.ndarray]

    @classmethod
    def of(cls, problem: Any) -> "Parcel":
        buffers: list[pickle.PickleBuffer] = []
        pickled = cloudpickle.dumps(problem, protocol=5, buffer_callback=buffers.append)
        return cls(
            problem.fingerprint, pickled, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
        )

    def open(self) -> Any:
        return pickle.loads(self.pickled, buffers=self.buffers)
