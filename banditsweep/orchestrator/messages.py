"""What passes between the scheduler and whatever runs its tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

from banditsweep.machine import Machine

if TYPE_CHECKING:
    from banditsweep.engine.trial import Trial
    from banditsweep.outcome import Outcome

Mishap = Literal["raised", "crashed", "memory", "time", "node"]


@dataclass(frozen=True, slots=True)
class Job:
    """One attempt at one task."""

    id: int
    gpu: bool
    memory: int  # bytes to ask of Ray
    budget: int  # bytes past which the worker gives up
    time_limit: float | None  # seconds for each trial
    report_every: float  # seconds


@dataclass(frozen=True, slots=True)
class Node:
    cpus: float
    gpus: float
    memory: float


@dataclass(frozen=True, slots=True)
class Capacity:
    """The nodes alive. It comes first, and then every few seconds."""

    nodes: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Advanced:
    """Sent when a job starts, and then every `report_every` seconds."""

    job: int
    rounds: int  # of all its trials
    seconds: float
    trial_seconds: float  # of the one under way
    news: str = ""  # what it is waiting for
    where: str = ""  # the line that it is at, once it has finished no round for a while
    printed: str = ""


@dataclass(frozen=True, slots=True)
class Finished:
    job: int
    outcomes: "list[Outcome]"  # of its first trials, or of all
    seconds: float
    machine: Machine
    printed: str = ""


@dataclass(frozen=True, slots=True)
class Lost:
    """The job ended without outcomes."""

    job: int
    mishap: Mishap
    cause: str
    printed: str = ""
    culprit: int | None = None  # which of its trials was under way, if that is known


Event = Capacity | Advanced | Finished | Lost


class Pool(Protocol):
    """`submit` and `poll` raise `InputError` when no task can run any more."""

    def submit(self, job: Job, trials: "Sequence[Trial]") -> None: ...

    def poll(self, timeout: float) -> list[Event]: ...

    def close(self) -> None:
        """Stop all jobs, at once."""
