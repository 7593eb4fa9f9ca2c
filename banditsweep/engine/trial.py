"""A trial: an algorithm at its settings, on a problem, from a seed."""

from dataclasses import dataclass

from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.datasets.problem import Problem
from banditsweep.engine.pending import Pending
from banditsweep.engine.recording import recorded_numbers
from banditsweep.outcome import Outcome
from banditsweep.plugins import Plugin
from banditsweep.settings import Settings

MOST_RUNG_BYTES = 128 << 20  # a larger policy starts again at each rung
MOST_KEPT_BYTES = 1 << 30


@dataclass(frozen=True, slots=True, eq=False)
class Setup:
    """All of a trial but its seed."""

    algorithm: Algorithm
    settings: Settings
    problem: Problem
    rounds: int
    solo: bool  # choosing and updating are timed apart
    record: dict[str, int]  # only what this algorithm offers
    label: str  # for messages, such as "ead on shuttle"
    # These two change no result, so they are no part of a trial's id.
    keeps_policy: bool = False  # in the store
    may_go_on: bool = False  # its state is wanted for a later rung

    @property
    def saves(self) -> bool:
        return self.keeps_policy or (
            self.may_go_on and self.can_go_on and self.policy_bytes() <= MOST_RUNG_BYTES
        )

    @property
    def can_go_on(self) -> bool:
        """A policy that is told its rounds may play the first ones differently in a longer trial."""
        return "rounds" not in self.algorithm.told

    @property
    def imports(self) -> tuple[str, ...]:
        return self.algorithm.imports_under(self.settings)

    def policy_bytes(self) -> int:
        shape = self.problem.shape
        return self.algorithm.bytes_needed(self.settings, shape, self.rounds * shape.choose)

    @property
    def plugins(self) -> list[Plugin]:
        """The user's code that runs in it."""
        return [*self.algorithm.plugins_under(self.settings), *filter(None, [self.problem.plugin])]

    def bytes_needed(self) -> int:
        """Roughly, for one trial. Raises `InputError` if it would record too much."""
        shape = self.problem.shape
        block = 16 * shape.block_rounds * (shape.features * shape.contexts + 4 * shape.arms)
        results = (8 + 24 * shape.choose) * self.rounds + 8 * recorded_numbers(self.record, self.rounds)
        conditions = self.problem.conditions
        in_time = self.rounds - conditions.delay * (conditions.delay_draw == "fixed")
        if (waiting := min(conditions.wait, in_time)) > 0:
            block += Pending.bytes_needed(shape, waiting, self.algorithm.may_need_whole_rounds(self.settings))
        return (3 if self.saves else 1) * self.policy_bytes() + block + results


@dataclass(frozen=True, slots=True, eq=False)
class Trial:
    id: str
    setup: Setup
    seed: int
    shorter: Outcome | None = None  # of the same trial at fewer rounds, with the `policy` to go on from
