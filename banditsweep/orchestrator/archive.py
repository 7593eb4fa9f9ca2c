"""The trials that a run need not compute: those of its own store, and of the folders given to `--reuse`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from banditsweep.errors import InputError
from banditsweep.results.store import Folder


class Stored(NamedTuple):
    regret: float | None
    error: str | None
    diverged: bool


class Source:
    """One folder's trials."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        index = folder.index() if folder.has_store() else None
        self.trials: dict[str, Stored] = {}
        self.files: dict[str, str] = {}
        if index is not None:
            ids = index["trial_id"].to_pylist()
            columns = (index[name].to_pylist() for name in Stored._fields)
            self.trials = dict(zip(ids, map(Stored, *columns), strict=True))
            names: dict[str, str] = {}  # one string for each file, not for each trial
            self.files = {
                i: names.setdefault(f, f) for i, f in zip(ids, index["file"].to_pylist(), strict=True)
            }
        self.taken: list[str] = []
        self.copied = 0  # how many of `taken` have gone to the saver

    def final(self, trial_id: str, is_reported: bool) -> Stored | None:
        """The stored result, unless the trial is to be tried again. A search point that diverged is final."""
        stored = self.trials.get(trial_id)
        return stored if stored and (stored.error is None or (stored.diverged and not is_reported)) else None


class Archive:
    def __init__(self, folder: Folder, reuse: Sequence[Folder], say: Callable[[str], None]) -> None:
        self.own = Source(folder)
        self.others = [Source(other) for other in reuse]
        self._say = say
        self._damaged: dict[str, bool] = {}

    def find(self, trial_id: str, is_reported: bool) -> Stored | None:
        if stored := self.own.final(trial_id, is_reported):
            return stored
        for source in self.others:
            if (stored := source.final(trial_id, is_reported)) and self._is_sound(
                source, source.files[trial_id]
            ):
                source.taken.append(trial_id)
                return stored
        return None

    def _is_sound(self, source: Source, file: str) -> bool:
        if file not in self._damaged:
            self._damaged[file] = source.folder.is_damaged(file)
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
