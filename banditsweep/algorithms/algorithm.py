"""An algorithm as the sweep and the scheduler see it: built in, or the user's own."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from banditsweep.datasets.problem import Shape
from banditsweep.settings import Settings


@dataclass(frozen=True)
class Cost:
    """A rough forecast, for packing and ordering stacks and for refusing what cannot fit."""

    stack_seconds: float  # paid once for a stack, whatever its size
    trial_seconds: float  # added by each trial
    trial_bytes: int  # peak memory of each trial
    best_stack: int  # beyond this size a stack gets no faster on a CPU; 1 where trials must run alone


class Algorithm:
    """Pickles with any plug-in's source, so a worker needs no file."""

    use: str

    @cached_property
    def settings(self) -> type[Settings]:
        """A neural algorithm's is a subclass of `algorithms.model.ModelSettings`, which is `[model]`."""
        raise NotImplementedError

    @property
    def fingerprint(self) -> str:
        """Its name and revision, or the hash of a plug-in's syntax trees."""
        raise NotImplementedError

    @property
    def description(self) -> str:
        raise NotImplementedError

    def check(self, settings: Settings, shape: Shape) -> None:
        """Raise `InputError` if it cannot run on this shape. Builds a plug-in once, so it may be slow."""

    def diagnostics(self, settings: Settings, shape: Shape) -> set[str]:
        """The names that `record` may ask of it."""
        raise NotImplementedError

    def stack_key(self, settings: Settings) -> Hashable:
        """Trials with equal keys, on one problem with equal `rounds` and `record`, may share a stack."""
        raise NotImplementedError

    def cost(self, settings: Settings, shape: Shape, rounds: int, record: dict[str, int]) -> Cost:
        raise NotImplementedError
