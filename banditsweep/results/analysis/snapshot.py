"""One sweep joined to the store at one moment. Everything that is shown is read through this."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from banditsweep.errors import InputError, suggest
from banditsweep.manifest import Manifest, PointSpec, StudySpec, VariantSpec
from banditsweep.measure import Measure
from banditsweep.results import wording
from banditsweep.results.analysis.labels import grouped, problem_labels, titled, variant_labels
from banditsweep.results.store import Folder
from banditsweep.results.store.folder import as_list, counted

Filter = str | Sequence[str] | None


@dataclass(eq=False)
class Labelled[Spec: (VariantSpec, StudySpec)]:
    """A variant or a study of `sweep.json`, with the names under which it is shown."""

    spec: Spec
    problem: str  # the data set's label, with what varies about it: "yelp (arms=20)"
    problem_axes: dict[str, Any]  # the settings in that label
    label: str  # the algorithm's label, likewise: "ead (beta=0.1)"
    axes: dict[str, Any]

    @property
    def experiment(self) -> str:
        return self.spec["experiment"]

    @property
    def dataset(self) -> str:
        return self.spec["dataset"]

    @property
    def algorithm(self) -> str:
        return self.spec["algorithm"]


@dataclass(eq=False)
class Search(Labelled[StudySpec]):
    """One study."""

    failed_points: list[PointSpec] = field(default_factory=list)  # those with a seed that failed or diverged

    @property
    def measure(self) -> Measure:
        return Measure(**self.spec["measure"])


@dataclass(eq=False)
class Variant(Labelled[VariantSpec]):
    """One variant, with what has become of each of its seeds."""

    done: dict[int, int] = field(default_factory=dict)  # seed -> row of the store's index
    failed: dict[int, str] = field(default_factory=dict)  # seed -> error
    missing: list[int] = field(default_factory=list)

    @property
    def rounds(self) -> int:
        return self.spec["rounds"]

    @property
    def contest(self) -> tuple[str, str]:
        """Variants may be compared only where this is the same."""
        return self.experiment, self.problem

    @property
    def complete(self) -> bool:
        return not self.failed and not self.missing

    @property
    def shortfall(self) -> str:
        """Such as "ead failed on 4 of 6 seeds"."""
        seeds = wording.count(len(self.spec["seeds"]), "seed")
        if self.failed:
            return f"{self.label} failed on {len(self.failed):,} of {seeds}"
        return f"{self.label} has finished {len(self.done):,} of {seeds}"

    @property
    def gaps(self) -> str:
        """Such as "seed 2 failed; seeds 3–4 missing"."""
        kinds = {"failed": list(self.failed), "missing": self.missing}
        return "; ".join(f"{wording.seeds(seeds)} {kind}" for kind, seeds in kinds.items() if seeds)


class Snapshot:
    def __init__(
        self, folder: Folder, manifest: Manifest | None = None, files: Sequence[str] | None = None
    ) -> None:
        """By default, of the folder's current sweep and all its files."""
        self.folder = folder
        files = folder.files() if files is None else files  # first: a later sweep's files follow its manifest
        self.manifest = manifest or folder.manifest()
        self.index = counted(folder.rows(files), self.manifest["outdated"])
        self._columns: dict[str, list[Any]] = {}

    def column(self, name: str) -> list[Any]:
        """One column of the store's index."""
        if name not in self._columns:
            self._columns[name] = as_list(self.index[name])
        return self._columns[name]

    def by_seed(self, variant: Variant, name: str) -> dict[int, Any]:
        column = self.column(name)
        return {seed: column[row] for seed, row in variant.done.items()}

    @cached_property
    def rows(self) -> dict[str, int]:
        """The row of the index that holds each stored trial."""
        return {trial_id: row for row, trial_id in enumerate(self.column("trial_id"))}

    def policy(self, trial_id: str) -> bytes:
        """As `keep_policies` has saved it."""
        if (row := self.rows.get(trial_id) if isinstance(trial_id, str) else None) is None:
            raise InputError(
                f"{self.folder.url} has no trial with the id {trial_id!r}. Take one from `trials.trial_id`."
            )
        if error := self.column("error")[row]:
            raise InputError(f"The trial {trial_id} failed, so it has no policy: {error}")
        if self.column("policy_naming")[row] is None:
            raise InputError(
                f"The policy of {trial_id} was not kept. Set keep_policies = true, and run the sweep again; "
                "only reported trials keep theirs."
            )
        [table] = self.folder.curves(self.index.slice(row, 1), [trial_id], ["policy"])
        return table["policy"][0].as_py()

    @cached_property
    def variants(self) -> list[Variant]:
        specs = self.manifest["variants"]
        problems = problem_labels(specs)
        labels = variant_labels(specs, [label for label, _ in problems])
        variants = [Variant(spec, *a, *b) for spec, a, b in zip(specs, problems, labels, strict=True)]
        status, errors = self.column("status"), self.column("error")
        for variant in variants:
            spec = variant.spec
            if spec["error"]:
                variant.failed = dict.fromkeys(spec["seeds"], spec["error"])
                continue
            for seed, trial_id in zip(
                spec["seeds"], spec["trial_ids"] or [""] * len(spec["seeds"]), strict=True
            ):
                row = self.rows.get(trial_id)
                if row is None:
                    variant.missing.append(seed)
                elif status[row] == "ok":
                    variant.done[seed] = row
                else:
                    variant.failed[seed] = errors[row]
        return variants

    @cached_property
    def searches(self) -> list[Search]:
        """A study is named by the axes that name the variants that it tunes, so that the two read alike."""
        tuned = grouped(self.variants, lambda variant: (variant.experiment, variant.spec["study"]))
        errors = self.column("error")
        failed = {trial_id for trial_id, row in self.rows.items() if errors[row] is not None}
        searches = []
        for study in self.manifest["studies"]:
            variants = tuned.get((study["experiment"], study["name"]), [])
            data = study["dataset_settings"] | {"arms": study["arms"]}
            problem = {name: data[name] for v in variants for name in v.problem_axes if name in data}
            axes = {n: study["settings"].get(n) for v in variants for n in v.axes if n in study["axes"]}
            names = titled(study["dataset"], problem), titled(study["algorithm"], axes)
            lost = [point for point in study["points"] if not failed.isdisjoint(point["trial_ids"])]
            searches.append(Search(study, names[0], problem, names[1], axes, lost))
        return searches

    def select(
        self, experiment: Filter = None, dataset: Filter = None, algorithm: Filter = None
    ) -> list[Variant]:
        """The variants that pass every filter: labels, or patterns as in a sweep file."""
        variants = _matching(self.variants, "experiment", experiment, lambda v: [v.experiment])
        variants = _matching(variants, "data set", dataset, lambda v: [v.dataset, v.problem])
        return _matching(variants, "algorithm", algorithm, lambda v: [v.algorithm, v.label])

    def searches_of(self, variants: Iterable[Variant]) -> list[Search]:
        """The studies that tune these variants."""
        names = {variant.spec["study"] for variant in variants}
        return [search for search in self.searches if search.spec["name"] in names]


def by_problem(variants: Iterable[Variant]) -> list[list[Variant]]:
    """The variants that may be compared: those of one experiment on one problem."""
    return list(grouped(variants, lambda v: v.contest).values())


def gap_notes(variants: Iterable[Variant]) -> list[str]:
    """Which seeds are not counted, and where. Variants with the same gaps share a sentence."""
    notes = []
    for gaps, alike in grouped((v for v in variants if not v.complete), lambda v: v.gaps).items():
        places = [
            f"{wording.listing([*dict.fromkeys(v.label for v in members)], 12)} on {problem}"
            for problem, members in grouped(alike, lambda v: v.problem).items()
        ]
        notes.append(f"{gaps.capitalize()}: {wording.listing(places, 12, '; ')}.")
    return notes


def _matching(
    variants: list[Variant], kind: str, wanted: Filter, names: Callable[[Variant], list[str]]
) -> list[Variant]:
    words = [wanted] if isinstance(wanted, str) else list(wanted or [])
    if not words:
        return variants
    known = dict.fromkeys(name for variant in variants for name in names(variant))
    keep: set[str] = set()
    drop: set[str] = set()
    for word in words:
        negated = word not in known and word.startswith("!")
        pattern = word[1:] if negated else word
        found = {pattern} if pattern in known else {name for name in known if fnmatchcase(name, pattern)}
        if not found:
            raise InputError(f"There is no {kind} {pattern!r} among those chosen. {suggest(pattern, known)}")
        (drop if negated else keep).update(found)
    chosen = [v for v in variants if (not keep or keep.intersection(names(v))) and drop.isdisjoint(names(v))]
    if not chosen:
        raise InputError(f"The {kind} filter {words} leaves nothing. {suggest('', known)}")
    return chosen
