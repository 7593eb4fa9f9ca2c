"""A problem with conditions laid over it. Each draws from a stream of its own, so all algorithms meet the
same delays, offers and noise, and one condition leaves the draws of the others as they are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from banditsweep.datasets.conditions import Conditions
from banditsweep.datasets.drift import drifting
from banditsweep.datasets.generated import with_noise
from banditsweep.datasets.offers import Offers, counted
from banditsweep.datasets.problem import Block, Problem, sampled_blocks
from banditsweep.errors import InputError
from banditsweep.hashing import hash_of
from banditsweep.seeding import generator

NOISE_REACH = 5  # standard deviations, within which noise is not taken for a wild value
SAME_ROWS = (
    "Every seed has the same rows in the same order, in searches too, so intervals cover only an algorithm's "
    "own chance."
)
_NOT_BINARY = "flip needs rewards of 0 or 1, and this data set has others. Use reward_noise instead."


def under(conditions: Conditions, base: Problem) -> Problem:
    return Conditioned(base, conditions) if conditions.for_id() else base


def check(conditions: Conditions, base: Problem) -> None:
    """Raises `InputError` if the data set cannot serve them."""
    shape = base.shape
    if conditions.choose > shape.arms:
        raise InputError(
            f"choose = {conditions.choose:,} is more than its {shape.arms:,} arms. Choose fewer, or give it "
            "more."
        )
    if not conditions.shuffle and base.in_order() is None:
        raise InputError(
            "shuffle = false keeps a table's rows in their order, but here rounds are drawn. Remove it."
        )
    if conditions.flip and not base.pays_0_or_1:
        raise InputError(_NOT_BINARY)
    if conditions.drift != "none" and shape.encoding == "per_arm" and shape.features == 1:
        raise InputError(
            "where each arm has a context of its own, drift makes the features trade places, and there is "
            "only one. Give it more, or one context for all arms."
        )
    for block in sampled_blocks(base.blocks) if shape.has_offers else ():
        _check_offers(block, conditions.choose)


def _check_offers(block: Block, choose: int) -> None:
    if block.offered is not None and (least := counted(block.offered).min()) < choose:
        raise InputError(
            f"choose = {choose:,} is more than the {least:,} on offer in a round. Choose fewer, or offer "
            "more."
        )


class Conditioned(Problem):
    def __init__(self, base: Problem, conditions: Conditions) -> None:
        self._base, self.conditions = base, conditions
        self._source = base if conditions.shuffle else base.in_order() or base
        self.fingerprint = hash_of(base.fingerprint, conditions.for_id())
        self.length, self.ending, self.plugin = base.length, base.ending, base.plugin
        self.preprocessing, self.arm_names = base.preprocessing, base.arm_names
        noise, scale, shape = conditions.reward_noise, base.reward_scale, base.shape
        reach = NOISE_REACH * noise
        self.reward_scale = scale and replace(scale, low=scale.low - reach, high=scale.high + reach)
        self.shape = replace(
            shape,
            one_pays=shape.one_pays and not (noise or conditions.flip),
            unit_rewards=shape.unit_rewards and (not noise or bool(scale)),
            choose=conditions.choose,
            has_offers=shape.has_offers or conditions.available < 1,
        )

    @property
    def base(self) -> Problem:
        return self._base

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        if self.conditions.reward_noise:
            return super().reward_range
        return (0.0, 1.0) if self.conditions.flip else self.base.reward_range

    def blocks(self, seed: int) -> Iterator[Block]:
        given, blocks = self.conditions, self._source.blocks(seed)
        if given.drift != "none":
            blocks = drifting(blocks, self.shape, given.drift_every, given.drift == "gradual", seed)
        if given.flip:
            blocks = self._flipped(blocks, generator(seed, "flips"))
        if given.reward_noise:
            blocks = with_noise(blocks, given.reward_noise, generator(seed, "added noise"))
        if self.shape.has_offers:
            blocks = self._offered(blocks, seed)
        return self._late(blocks, seed) if given.delay or given.batch > 1 else blocks

    def _flipped(self, blocks: Iterator[Block], rng: np.random.Generator) -> Iterator[Block]:
        for block in blocks:
            paid, pays = block.paid, block.paid == 1
            if not (self.base.shape.one_pays or (paid == pays).all()):
                raise InputError(_NOT_BINARY)
            pays ^= rng.random(paid.shape, np.float32) < self.conditions.flip
            yield replace(block, rewards=pays.astype(paid.dtype))

    def _offered(self, blocks: Iterator[Block], seed: int) -> Iterator[Block]:
        chance, choose = self.conditions.available, self.conditions.choose
        draw = Offers(chance, choose, seed)
        for block in blocks:
            _check_offers(block, choose)
            yield replace(block, offered=draw(block.expected.shape, block.offered)) if chance < 1 else block

    def _late(self, blocks: Iterator[Block], seed: int) -> Iterator[Block]:
        """A reward that is both delayed and batched comes with the first batch after its delay."""
        delay, kind, batch = self.conditions.delay, self.conditions.delay_draw, self.conditions.batch
        rng, done = generator(seed, "delays"), 0
        for block in blocks:
            due = np.arange(done + 1, (done := done + len(block.expected)) + 1)
            if kind == "fixed" or not delay:
                due += delay
            elif kind == "uniform":
                due += (rng.random(len(due)) * (2 * delay + 1)).astype(int)
            else:
                due += (rng.standard_exponential(len(due)) / np.log1p(1 / delay)).astype(int)
            yield replace(block, due=(due + batch - 1) // batch * batch if batch > 1 else due)

    def describe(self, rounds: int, seeds: Sequence[int]) -> list[str]:
        given, notes = self.conditions, list(self._source.describe(rounds, seeds))
        if given.batch >= rounds > 1 or (given.delay + 1 >= rounds > 1 and given.delay_draw == "fixed"):
            notes.append(f"No reward arrives in time for any of the {rounds:,} rounds.")
        if given.drift == "abrupt" and given.drift_every >= rounds:
            notes.append(f"Nothing drifts in {rounds:,} rounds, since drift_every = {given.drift_every:,}.")
        return notes

    def caveats(self, rounds: int) -> list[str]:
        return self._source.caveats(rounds) + [SAME_ROWS] * (not self.conditions.shuffle)
