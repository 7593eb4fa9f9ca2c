"""An algorithm as the sweep and the scheduler see it."""

import inspect
from collections.abc import Hashable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module

from banditsweep.algorithms.isolation import isolated
from banditsweep.algorithms.policy import Policy, Trials
from banditsweep.datasets.problem import Shape
from banditsweep.errors import InputError
from banditsweep.plugins import Plugin
from banditsweep.settings import Settings

EXACT_PARAMETERS = 8192  # more than this are recorded as a sketch of this size
MOST_SNAPSHOTS = 5000
_CACHE_BYTES = 10_000_000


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
    plugin: Plugin | None = None
    keeps_trials_apart = True  # known to; otherwise the loop checks before it trusts a stack

    @property
    def policy(self) -> type[Policy]:
        raise NotImplementedError

    @property
    def fingerprint(self) -> str:
        """Its name and revision, or the hash of a plug-in's syntax trees."""
        raise NotImplementedError

    @property
    def revision(self) -> str:
        """Its own and those of the classes that it builds on, so that raising any of them counts."""
        return ".".join(
            str(vars(kind)["revision"]) for kind in self.policy.__mro__ if "revision" in vars(kind)
        )

    @property
    def settings(self) -> type[Settings]:
        """A neural algorithm's is a subclass of `algorithms.model.ModelSettings`, which is `[model]`."""
        return self.policy.Settings

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.policy.__doc__ or "")

    def isolated(self) -> AbstractContextManager[None]:
        """What to build and run its policy under."""
        return isolated(self.policy)

    def build(self, trials: Trials) -> Policy:
        return self.policy(trials)

    def explain(self, error: BaseException) -> str:
        """What to tell the user of an exception from a trial."""
        return f"{type(error).__name__}: {error}"

    def check(self, settings: Settings, shape: Shape) -> None:
        """Raise `InputError` if it cannot run on this shape. Builds a plug-in once, so it may be slow."""
        if reason := self.policy.refusal(settings, shape):
            raise InputError(reason)

    def diagnostics(self, settings: Settings, shape: Shape) -> set[str]:
        """The names that `record` may ask of it."""
        return set(self.policy.records)

    def stack_key(self, settings: Settings) -> Hashable:
        """Trials with equal keys, on one problem with equal `rounds` and `record`, may share a stack."""
        values = vars(settings)
        return self.fingerprint, repr([values[name] for name in _fixed(type(settings))])

    def cost(self, settings: Settings, shape: Shape, rounds: int, record: dict[str, int]) -> Cost:
        if rounds // record.get("parameters", rounds) > MOST_SNAPSHOTS:
            raise InputError(
                f"record.parameters = {record['parameters']} takes more than {MOST_SNAPSHOTS:,} snapshots in "
                f"{rounds:,} rounds. Use {-(-rounds // MOST_SNAPSHOTS):,} or more."
            )
        load = self.policy.load(settings, shape, rounds)
        recorded = sum(
            rounds // every * (EXACT_PARAMETERS if name == "parameters" else 1)
            for name, every in record.items()
        )
        numbers = shape.features * (shape.arms if shape.encoding == "per_arm" else 1) + 4 * shape.arms
        held = load.trial_bytes + 16 * shape.block_rounds * numbers + 24 * rounds + 8 * recorded + 400_000
        overhead = load.stack_micros / load.trial_micros
        # A stack grows until its fixed cost is a small share, or until it outgrows the cache.
        worthwhile = min(30 * overhead, max(_CACHE_BYTES / load.hot_bytes, 4))
        best = 1 if self.policy.runs_alone(settings) else max(1, min(256, int(worthwhile)))
        trial_micros = load.trial_micros + numbers / 500
        return Cost(
            0.002 + rounds * load.stack_micros / 1e6, 1e-4 + rounds * trial_micros / 1e6, int(held), best
        )


@cache
def _fixed(settings: type[Settings]) -> list[str]:
    return [name for name in settings.model_fields if name not in settings.varying()]


@cache
def _import(place: str) -> type[Policy]:
    module, name = place.split(".")
    return getattr(import_module(f"banditsweep.algorithms.{module}"), name)


@dataclass(frozen=True)
class BuiltIn(Algorithm):
    use: str
    place: str  # "module.Class" within this package

    @property
    def policy(self) -> type[Policy]:
        return _import(self.place)

    @cached_property
    def fingerprint(self) -> str:
        return f"{self.use}@{self.revision}"
