"""The trials that a run need not compute: those of its own store, and of the folders given to `--reuse`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from banditsweep.engine.trial import Trial
from banditsweep.errors import InputError
from banditsweep.measure import Measure
from banditsweep.orchestrator.inputs import InputLedger
from banditsweep.outcome import Outcome
from banditsweep.results import wording
from banditsweep.results.store import Folder, layout
from banditsweep.results.store.folder import as_list, counted, file_name, recordings

UNRECORDED = "an earlier version of banditsweep did not record what their code reads"
REDONE = "--redo asks for it"
UNKEPT = "they were run without keep_policies"
RENAMED = "their kept policies know the data's columns, categories or arms by other names"


class Stored(NamedTuple):
    regret: float | None
    error: str | None
    diverged: bool
    inputs: str


class Holdings:
    """One folder's trials whose inputs still match."""

    def __init__(self, folder: Folder, ledger: InputLedger) -> None:
        self.folder = folder
        rows = folder.rows(None if folder.has_store() else [])
        ids, inputs = rows["trial_id"].to_pylist(), as_list(rows["inputs"])
        changes = {text: ledger.change(text) for text in set(inputs)}
        stale = [row for row, text in enumerate(inputs) if changes[text]]
        self.outdated = {inputs[row]: file_name(rows["file"][row].as_py()) for row in stale}
        self.reasons = {ids[row]: changes[inputs[row]] for row in stale}  # why a stored trial does not count
        statuses = rows["status"].to_pylist()
        self.withdrawn = {i for i, status in zip(ids, statuses, strict=True) if status == layout.WITHDRAWN}
        self.index = index = counted(rows, self.outdated)
        ids = ids if index is rows else index["trial_id"].to_pylist()
        self.trials = dict(zip(ids, map(Stored, *(as_list(index[n]) for n in Stored._fields)), strict=True))
        names: dict[str, str] = {}  # one string for each file, not for each trial
        self.files = {i: names.setdefault(f, f) for i, f in zip(ids, index["file"].to_pylist(), strict=True)}
        kept = index.select(["trial_id", "policy_naming", "rounds"]).filter(index["policy_naming"].is_valid())
        self.kept = dict(zip(kept["trial_id"].to_pylist(), kept["policy_naming"].to_pylist(), strict=True))
        self.kept_rounds = set(kept["rounds"].to_pylist())
        self.taken: list[str] = []
        self.copied = 0  # how many of `taken` have gone to the saver

    def final(self, trial: Trial, is_reported: bool) -> Stored | None:
        """The stored result, unless the trial is to be tried again. A search point that diverged is final."""
        stored = self.trials.get(trial.id)
        if stored and not stored.inputs and trial.setup.plugins:
            self.reasons[trial.id] = UNRECORDED
            return None
        if (
            stored
            and stored.error is None
            and trial.setup.keeps_policy
            and self.kept.get(trial.id) != trial.setup.problem.naming
        ):
            self.reasons[trial.id] = RENAMED if trial.id in self.kept else UNKEPT
            return None
        return stored if stored and (stored.error is None or (stored.diverged and not is_reported)) else None

    def kept_outcome(self, trial_id: str) -> Outcome:
        """As much of it as a longer trial goes on from."""
        numbers = ["seconds", "select_seconds"]
        [(_, row)] = self.cells([trial_id], [*numbers, "arms", "recordings", "policy"])
        return Outcome(
            **{name: row[name].as_py() for name in (*numbers, "policy")},
            arms=row["arms"].values.to_numpy(),
            recordings=recordings(row["recordings"]),
        )

    def cells(self, trial_ids: Sequence[str], columns: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
        index = self.index.take([self._rows[each] for each in trial_ids])
        for table in self.folder.curves(index, trial_ids, columns):
            for row, trial_id in enumerate(table["trial_id"].to_pylist()):
                yield trial_id, {name: table[name][row] for name in columns}

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {trial_id: row for row, trial_id in enumerate(self.index["trial_id"].to_pylist())}


class Reuse:
    def __init__(
        self, folder: Folder, others: Sequence[Folder], ledger: InputLedger, say: Callable[[str], None]
    ) -> None:
        self.own = Holdings(folder, ledger)
        self.others = [Holdings(other, ledger) for other in others]
        self.stores = [self.own, *self.others]
        self.withdrawing: list[str] = []  # trials that the store has yet to be told no longer count
        self._ledger, self._say = ledger, say
        self._damaged: dict[str, bool] = {}
        self._again: dict[str, Counter[str]] = defaultdict(Counter)

    def find(self, trial: Trial, is_reported: bool) -> Stored | None:
        for store in self.sources_of(trial.id):
            if stored := store.final(trial, is_reported):
                self._ledger.hold(stored.inputs)
                if store is not self.own:
                    store.taken.append(trial.id)
                return stored
        return None

    def sources_of(self, trial_id: str) -> Iterator[Holdings]:
        """The stores that have it, and may be believed."""
        stores = self.stores
        if redone := [store for store in stores if trial_id in store.withdrawn]:
            # What the others hold may be from before it was withdrawn.
            stores = [self.own] if self.own in redone else [self.own, *redone]
        for store in stores:
            if trial_id in store.trials and (
                store is self.own or self._is_sound(store, store.files[trial_id])
            ):
                yield store

    def measured(
        self, found: Mapping[str, Stored], measures: Sequence[Measure]
    ) -> dict[str, dict[Measure, float]]:
        """Of successes that `find` has given, by id."""
        values = {}
        for store in self.stores:
            ids = [trial_id for trial_id, stored in found.items() if store.trials.get(trial_id) is stored]
            for trial_id, row in store.cells(ids, ["regrets", "recordings"]) if ids else ():
                regrets, recorded = row["regrets"].values.to_numpy(), recordings(row["recordings"])
                values[trial_id] = {each: each.of(regrets, recorded, len(regrets)) for each in measures}
        return values

    def withdraw(self, trial_id: str, reason: str = REDONE) -> None:
        """Its stored results count no more, so a run that is cut short leaves no old seeds beside new."""
        own = self.own
        is_elsewhere = trial_id not in own.withdrawn and any(trial_id in each.trials for each in self.others)
        if own.trials.pop(trial_id, None) or own.reasons.get(trial_id, reason) != reason or is_elsewhere:
            own.reasons[trial_id] = reason
            self.withdrawing.append(trial_id)
        own.withdrawn.add(trial_id)

    def will_compute(self, trial: Trial) -> None:
        if self.own.reasons.get(trial.id) == UNRECORDED:
            self.withdraw(trial.id, UNRECORDED)
        for store in (self.own, *self.others):
            if reason := store.reasons.get(trial.id):
                self._again[reason][trial.setup.label] += 1
                break

    def news(self) -> Iterator[str]:
        """Why stored trials are computed again, of those that have come up since the last call."""
        again, self._again = self._again, defaultdict(Counter)
        for reason, labels in again.items():
            trials = wording.count(labels.total(), "stored trial")
            yield f"Computing {trials} again ({wording.listing(list(labels), 4, '; ')}): {reason}."

    def _is_sound(self, store: Holdings, file: str) -> bool:
        if file not in self._damaged:
            self._damaged[file] = store.folder.is_damaged(file)
            if self._damaged[file]:
                self._say(f"{file} is damaged, so its trials are not reused.")
        return not self._damaged[file]


def open_for_reuse(place: str | Path) -> Folder:
    folder = Folder(place)
    if not folder.has_store():
        raise InputError(
            f"--reuse: {folder.url} is not an output folder. Give one that `banditsweep run` wrote."
        )
    return folder
