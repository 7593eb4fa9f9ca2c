"""`Results`: an output folder, opened from Python."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from banditsweep.errors import InputError, suggest
from banditsweep.measure import Measure
from banditsweep.results.analysis import status
from banditsweep.results.analysis.comparison import (
    Overall,
    Score,
    across,
    chosen_measure,
    column_of,
    compare,
    measure_labels,
)
from banditsweep.results.analysis.curves import chosen_trials, curves_frame
from banditsweep.results.analysis.snapshot import Filter, Snapshot
from banditsweep.results.figures.plots import Plots
from banditsweep.results.store import Folder, layout
from banditsweep.results.store.folder import as_manifest, file_name
from banditsweep.results.tables.summaries import table_text, winner_row
from banditsweep.results.tables.trials import trials_table, tuning_table

if TYPE_CHECKING:
    import optuna

_LABELS = ["experiment", "dataset", "problem", "algorithm", "variant", "arms", "round"]
_DIFFERENCES = ["baseline", "pairs", "difference", "low", "high", "p", "p_holm", "verdict"]


class Results(Plots):
    """The sweep that the folder held when this was opened. It sees only that sweep's trials arrive.

    The filters `experiment`, `dataset` and `algorithm` each take a label, a pattern such as "neural_*" or
    "!random", or a list of those. Comparisons are of cumulative regret, or of a recorded diagnostic that
    `measure` names. With `last`, only so many last rounds count. `maximize` makes higher better.
    """

    def __init__(self, out: str | Path | Folder, sweep_id: str | None = None) -> None:
        self.folder = out if isinstance(out, Folder) else Folder(out)
        self._state: object = None
        self._snapshot: Snapshot
        if not self.folder.has_store():
            self.folder.manifest()  # says why this is no output folder
        manifest = None if sweep_id else as_manifest(self.folder.read(layout.MANIFEST))
        self._id = manifest["id"] if manifest else sweep_id  # None until a run that is starting has named one

    def __repr__(self) -> str:
        return f"Results({self.folder.url!r})"

    def _now(self) -> Snapshot:
        folder = self.folder
        files, data = state = folder.files(), folder.read(layout.MANIFEST)  # in this order, as in `Snapshot`
        if state == self._state:
            return self._snapshot
        manifest = as_manifest(data) or folder.manifest()
        self._id = self._id or manifest["id"]
        if manifest["id"] != self._id:
            if (earlier := as_manifest(folder.read(f"{layout.EARLIER}/{self._id}.json"))) is None:
                raise InputError(
                    f"{folder.url} no longer holds the sweep that these results were opened on. "
                    "banditsweep.load opens the one that is there now."
                )
            manifest = earlier
            files = [file for file in folder.files() if file_name(file) <= earlier["last_file"]]
        self._snapshot, self._state = Snapshot(folder, manifest, files), state
        return self._snapshot

    def _compare(
        self,
        filters: tuple[Filter, Filter, Filter],
        at: int | None,
        measure: Measure,
        baseline: str | None = None,
    ) -> list[Score]:
        now = self._now()
        return [
            score for rivals in compare(now, now.select(*filters), at, baseline, measure) for score in rivals
        ]

    @property
    def trials(self) -> pd.DataFrame:
        """One row for each finished, reported trial of each experiment."""
        return trials_table(self._now()).to_pandas()

    @property
    def tuning(self) -> pd.DataFrame:
        """One row for each finished trial of each search."""
        return tuning_table(self._now()).to_pandas()

    @property
    def failed(self) -> int:
        """The number of reported trials that failed."""
        return status.counts(self._now().variants)[1]

    def status(self) -> str:
        """Trials done, failed and missing, as text."""
        return status.describe(self._now())

    def sql(self, query: str, parameters: Sequence[object] | Mapping[str, object] = ()) -> pd.DataFrame:
        """Run DuckDB over the views `trials`, `tuning` and `curves`.

        `parameters` is a list, with a value for each `?`, or a dict, with one for each `$name`.
        """
        from banditsweep.results.analysis.sql import executed

        with executed(self._now(), query, parameters) as answer:
            return answer.df()

    def curves(
        self,
        trial_id: str | Sequence[str] | None = None,
        *,
        experiment: Filter = None,
        dataset: Filter = None,
        algorithm: Filter = None,
        seed: int | Sequence[int] | None = None,
        every: int = 1,
    ) -> pd.DataFrame:
        """A row for each round of the chosen trials; with `every`, for its multiples and the last round."""
        now = self._now()
        filtered = (experiment, dataset, algorithm) != (None, None, None)
        variants = now.select(experiment, dataset, algorithm) if filtered or trial_id is None else None
        return curves_frame(now, chosen_trials(now, variants, trial_id, seed), every)

    def regrets(
        self,
        *,
        at: int | None = None,
        measure: str = "regret",
        last: int | None = None,
        maximize: bool | None = None,
        experiment: Filter = None,
        dataset: Filter = None,
        algorithm: Filter = None,
    ) -> pd.DataFrame:
        """The cumulative regret of each finished seed, at the last round or at round `at`."""
        chosen = chosen_measure(self._now(), experiment, measure, last, maximize)
        rows = [
            score.labels() | {"seed": seed, column_of(chosen): value}
            for score in self._compare((experiment, dataset, algorithm), at, chosen)
            for seed, value in score.values.items()
        ]
        return pd.DataFrame(rows, columns=[*_LABELS, *measure_labels(chosen), "seed", column_of(chosen)])

    def summary(
        self,
        *,
        at: int | None = None,
        measure: str = "regret",
        last: int | None = None,
        maximize: bool | None = None,
        experiment: Filter = None,
        dataset: Filter = None,
        algorithm: Filter = None,
    ) -> pd.DataFrame:
        """Each variant's mean regret and 95% t-interval, and whether it is `best` or `tied` with it."""
        chosen = chosen_measure(self._now(), experiment, measure, last, maximize)
        scores = self._compare((experiment, dataset, algorithm), at, chosen)
        own = ["seeds", "failed", "missing", column_of(chosen), "sd", "low", "high", "best", "tied"]
        return pd.DataFrame(
            [score.summary() for score in scores], columns=[*_LABELS, *measure_labels(chosen), *own]
        )

    def differences(
        self,
        baseline: str,
        *,
        at: int | None = None,
        measure: str = "regret",
        last: int | None = None,
        maximize: bool | None = None,
        experiment: Filter = None,
        dataset: Filter = None,
        algorithm: Filter = None,
    ) -> pd.DataFrame:
        """Each variant's regret less the baseline's, paired by seed. Negative is better, unless `maximize`.

        `p_holm` is corrected over the chosen variants of each problem, and `verdict` is "better" or "worse"
        where it is under 0.05, else "unclear".
        """
        chosen = chosen_measure(self._now(), experiment, measure, last, maximize)
        rows = [
            score.labels() | {name.removeprefix("difference_"): v for name, v in score.difference().items()}
            for score in self._compare((experiment, dataset, algorithm), at, chosen, baseline)
            if score.versus
        ]
        return pd.DataFrame(rows, columns=[*_LABELS, *measure_labels(chosen), *_DIFFERENCES])

    def across(
        self,
        *,
        at: int | None = None,
        measure: str = "regret",
        last: int | None = None,
        maximize: bool | None = None,
        experiment: Filter = None,
        dataset: Filter = None,
        algorithm: Filter = None,
    ) -> pd.DataFrame:
        """Across problems: mean rank, regret relative to `random`, and its interquartile mean."""
        now = self._now()
        chosen = chosen_measure(now, experiment, measure, last, maximize)
        overall = across(now, compare(now, now.select(experiment, dataset, algorithm), at, measure=chosen))
        return pd.DataFrame(map(asdict, overall), columns=[field.name for field in fields(Overall)])

    def winners(
        self, *, experiment: Filter = None, dataset: Filter = None, algorithm: Filter = None
    ) -> pd.DataFrame:
        """The settings that each search chose, with its size."""
        now = self._now()
        return pd.DataFrame(map(winner_row, now.searches_of(now.select(experiment, dataset, algorithm))))

    def table(
        self,
        format: str = "text",
        *,
        baseline: str | None = None,
        at: int | None = None,
        measure: str = "regret",
        last: int | None = None,
        maximize: bool | None = None,
        winners: bool = False,
        across: bool = False,
        experiment: Filter = None,
        dataset: Filter = None,
        algorithm: Filter = None,
    ) -> str:
        """What `banditsweep table` prints, as text, markdown, csv or latex."""
        now = self._now()
        return table_text(
            now,
            now.select(experiment, dataset, algorithm),
            format,
            baseline,
            at,
            winners,
            across,
            chosen_measure(now, experiment, measure, last, maximize),
        )

    def study(
        self, algorithm: str | None = None, dataset: str | None = None, experiment: str | None = None
    ) -> optuna.Study:
        """One search as an Optuna study in memory. `algorithm` may also be the study's own name."""
        import optuna
        from optuna.storages.journal import JournalFileBackend

        now = self._now()
        searches = [search for search in now.searches if search.spec["name"] == algorithm] or now.searches_of(
            now.select(experiment, dataset, algorithm)
        )
        names = [search.spec["name"] for search in searches or now.searches]
        if not names:
            raise InputError(
                f"{self.folder.url} has no study. Give an algorithm `tune = true` and run again."
            )
        if len(searches) != 1:
            raise InputError(f"study: {len(searches)} studies match, and one must. {suggest('', names)}")
        with tempfile.TemporaryDirectory() as scratch:
            journal, is_earlier = Path(scratch, layout.JOURNAL), "last_file" in now.manifest
            name = f"{layout.EARLIER}/{self._id}.log" if is_earlier else layout.JOURNAL
            journal.write_bytes(self.folder.read(name) or b"")
            storage = optuna.storages.JournalStorage(JournalFileBackend(str(journal)))
            if names[0] not in optuna.get_all_study_names(storage):
                raise InputError(
                    f"{self.folder.url}/studies.log lacks {names[0]!r}. Run the sweep again to rebuild it."
                )
            memory = optuna.storages.InMemoryStorage()
            optuna.copy_study(from_study_name=names[0], from_storage=storage, to_storage=memory)
        return optuna.load_study(study_name=names[0], storage=memory)

    def report(self, images: str | Sequence[str] | None = None) -> str:
        """Write `report.html` and return its place. `images` (png, pdf, svg) also fills `figures/`.

        Once a later sweep has taken over the folder, both names gain this sweep's id.
        """
        from banditsweep.results.report.page import write_report

        return write_report(self._now(), [images] if isinstance(images, str) else list(images or []))
