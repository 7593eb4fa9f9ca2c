"""The id that a trial's content gives it."""

import json
from collections.abc import Iterable
from hashlib import blake2b

from banditsweep.engine.trial import Setup, Trial

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def trials_of(setup: Setup, seeds: Iterable[int], device: str) -> list[Trial]:
    """A trial for each seed. Its id hashes all that can affect its result, and no label, order or path."""
    content = [
        setup.algorithm.fingerprint,
        setup.settings.for_id(),
        setup.problem.fingerprint,
        setup.rounds,
        setup.solo,
        setup.record,
        device.partition(":")[0],
    ]
    text = _canonical(content).encode()
    return [Trial(blake2b(b"%s%d" % (text, seed), digest_size=12).hexdigest(), setup, seed) for seed in seeds]
