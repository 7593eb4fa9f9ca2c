"""Letting a trial go on from the same one at fewer rounds: a search's earlier rung, or a kept policy."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from banditsweep.engine.trial import Trial
from banditsweep.orchestrator.options import GB, MB
from banditsweep.orchestrator.reuse import Holdings, Reuse
from banditsweep.outcome import Outcome
from banditsweep.sweeps.plan.ids import trials_of

MOST_HELD_BYTES = 8 * GB  # past this, or on a full disk, further trials start their next rung from round 1
MOST_TASK_BYTES = 32 * MB


class Resumer:
    """For one run. The states of rungs wait in a temporary file, which goes with the process."""

    def __init__(self, reuse: Reuse, device: str) -> None:
        self._reuse, self._device = reuse, device
        self._horizons = {rounds for store in reuse.stores for rounds in store.kept_rounds}
        self._held: dict[str, tuple[int, str]] = {}  # by id: its size, and what its code read
        self._held_bytes = 0
        self._origins: dict[
            str, tuple[str, str]
        ] = {}  # by id: the trial that it goes on from, and its inputs
        self._file = sqlite3.connect("", isolation_level=None)
        self._file.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE held (id TEXT PRIMARY KEY, outcome)"
        )

    def close(self) -> None:
        self._file.close()

    def hold(self, trial: Trial, outcome: Outcome, inputs: str) -> None:
        data = pickle.dumps(replace(outcome, rewards=None, regrets=None, inputs=None))
        if self._held_bytes + len(data) <= MOST_HELD_BYTES:
            with suppress(sqlite3.Error):
                self._file.execute("INSERT INTO held VALUES (?, ?)", (trial.id, data))
                self._held[trial.id], self._held_bytes = (len(data), inputs), self._held_bytes + len(data)
                self._horizons.add(trial.setup.rounds)

    def drop(self, trial_ids: Iterable[str]) -> None:
        for trial_id in filter(self._held.__contains__, trial_ids):
            self._held_bytes -= self._held.pop(trial_id)[0]
            with suppress(sqlite3.Error):
                self._file.execute("DELETE FROM held WHERE id = ?", (trial_id,))

    def started(self, trials: Sequence[Trial]) -> Sequence[Trial]:
        """Each with what it goes on from. If that is a lot to send, only the first ones."""
        if not self._horizons:
            return trials
        started: list[Trial] = []
        size = 0
        for trial in trials:
            started.append(replace(trial, shorter=(shorter := self._shorter(trial))))
            if (size := size + (len(shorter.policy or b"") if shorter else 0)) > MOST_TASK_BYTES:
                break
        return started

    def finished(self, trial: Trial) -> str:
        """The `inputs` of its earlier rounds, which count for it too."""
        origin, inputs = self._origins.pop(trial.id, ("", ""))
        self.drop([origin])
        return inputs

    def _shorter(self, trial: Trial) -> Outcome | None:
        for trial_id in self._shorter_ids(trial):
            if trial_id in self._held:
                with suppress(sqlite3.Error):
                    (data,) = self._file.execute(
                        "SELECT outcome FROM held WHERE id = ?", (trial_id,)
                    ).fetchone()
                    self._origins[trial.id] = trial_id, self._held[trial_id][1]
                    return pickle.loads(data)
            elif store := self._store_of(trial, trial_id):
                self._origins[trial.id] = trial_id, store.trials[trial_id].inputs
                return store.kept_outcome(trial_id)
        return None

    def _shorter_ids(self, trial: Trial) -> Iterator[str]:
        setup = trial.setup
        for rounds in sorted(self._horizons, reverse=True) if setup.can_go_on else ():
            if rounds < setup.rounds:
                yield trials_of(replace(setup, rounds=rounds), [trial.seed], self._device)[0].id

    def _store_of(self, trial: Trial, trial_id: str) -> Holdings | None:
        if trial.id in self._reuse.own.withdrawn:  # `--redo` distrusts the shorter one too
            return None
        return next((store for store in self._reuse.sources_of(trial_id) if trial_id in store.kept), None)
