"""Every random stream in the product derives from a seed and a purpose, and from nothing else."""

import hashlib

import numpy as np


def generator(seed: int, purpose: str) -> np.random.Generator:
    """The stream of `seed` for `purpose`; different purposes are independent."""
    tag = int.from_bytes(hashlib.blake2b(purpose.encode(), digest_size=16).digest(), "little")
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence([tag, seed])))
