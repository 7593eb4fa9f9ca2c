"""Helpers that load a problem and join its blocks."""

from itertools import islice
from pathlib import Path

import numpy as np

from banditsweep.datasets.problem import Block
from banditsweep.datasets.registry import resolve


def load(use, **settings):
    return resolve(use, Path())(**settings).load()


def rounds_of(problem, rounds, seed=0):
    blocks = list(islice(problem.blocks(seed), -(-rounds // problem.shape.block_rounds)))
    assert all(len(block.expected) == problem.shape.block_rounds for block in blocks[:-1])
    fields = ([getattr(block, name) for block in blocks] for name in Block.__slots__)
    return Block(*(None if parts[0] is None else np.concatenate(parts)[:rounds] for parts in fields))
