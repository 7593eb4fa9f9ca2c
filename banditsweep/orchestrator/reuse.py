"""The trials that a run need not compute: those of its own store, and of the folders given to `--reuse`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from banditsweep.engine.trial import Trial
from banditsweep.errors import InputError
from banditsweep.orchestrator.inputs import InputLedger
from banditsweep.results import wording
from banditsweep.results.store import Folder, layout
from banditsweep.results.store.folder import as_list, counted, file_name

UNRECORDED = "an earlier version of banditsweep did not record what their code reads"
REDONE = "--redo asks for it"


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
        self.taken: list[str] = []
        self.copied = 0  # how many of `taken` have gone to the saver

    def final(self, trial: Trial, is_reported: bool) -> Stored | None:
        """The stored result, unless the trial is to be tried again. A search point that diverged is final."""
        stored = self.trials.get(trial.id)
        if stored and not stored.inputs and trial.setup.plugins:
            self.reasons[trial.id] = UNRECORDED
            return None
        return stored if stored and (stored.error is None or (stored.diverged and not is_reported)) else None


class Reuse:
    def __init__(
        self, folder: Folder, others: Sequence[Folder], ledger: InputLedger, say: Callable[[str], None]
    ) -> None:
        self.own = Holdings(folder, ledger)
        self.others = [Holdings(other, ledger) for other in others]
        self.withdrawing: list[str] = []  # trials that the store has yet to be told no longer count
        self._ledger, self._say = ledger, say
        self._damaged: dict[str, bool] = {}
        self._again: dict[str, Counter[str]] = defaultdict(Counter)

    def find(self, trial: Trial, is_reported: bool) -> Stored | None:
        stores = [self.own, *self.others]
        if redone := [store for store in stores if trial.id in store.withdrawn]:
            # What the others hold may be from before it was withdrawn.
            stores = [self.own] if self.own in redone else [self.own, *redone]
        for store in stores:
            stored = store.final(trial, is_reported)
            if stored and (store is self.own or self._is_sound(store, store.files[trial.id])):
                self._ledger.hold(stored.inputs)
                if store is not self.own:
                    store.taken.append(trial.id)
                return stored
        return None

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
