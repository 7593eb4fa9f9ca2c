"""What the sweeps that a folder has held tell a new one: TPE's points, and what an upgrade has changed."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from banditsweep import __version__, manifest
from banditsweep.sweeps.file.assignments import Assignments
from banditsweep.sweeps.file.reference import literal

if TYPE_CHECKING:
    from banditsweep.sweeps.plan.variants import PlannedVariant
    from banditsweep.sweeps.search.study import Point, Study

History = Callable[[], list[manifest.Manifest]]  # the latest first; read only when it is needed


class Recall:
    """The points that an earlier run of a search asked for. Another Optuna would ask for others."""

    def __init__(
        self, study: "Study", history: History, ids_of: Callable[[dict[str, Any]], list[str]]
    ) -> None:
        self._study, self._ids_of = study, ids_of
        space = {name: dimension.written for name, dimension in study.space.items()}
        wanted = ("tpe", study.tuning.sampler_seed, space, study.seeds, study.tuning.criterion._asdict())
        self._records = []  # each with its distinct points, and whether it had all that are wanted now
        for record in (record for earlier in history() for record in earlier["studies"]):
            if (
                record["sampler"],
                record["sampler_seed"],
                record["space"],
                record["seeds"],
                record["measure"],
            ) == wanted:
                points = [point for point in record["points"] if point["rounds"] == study.rungs[0]]
                distinct: dict[str, manifest.PointSpec] = {}
                for point in points:
                    distinct.setdefault(point["trial_ids"][0], point)
                self._records.append((record, [*distinct.values()], len(points) >= study.tuning.trials))
        self._checked = 0

    def __call__(self, asked: Sequence["Point"], finished: int) -> dict[str, Any] | None:
        """What came next in a search with these points, and these results for the first `finished`.

        Empty if it ended here: one in a store of format 1 may have spent some of its points on repeats.
        """
        recent = range(self._checked, len(asked))
        self._checked = finished
        self._records = [
            (record, points, is_full)
            for record, points, is_full in self._records
            if len(points) >= len(asked)
            and all(points[i]["trial_ids"][0] == asked[i].trials[0].id for i in recent)
            and all(points[i]["value"] == asked[i].mean for i in recent if i < finished)
        ]
        if any(is_full and len(points) == len(asked) for _, points, is_full in self._records):
            return {}
        for record, points, _ in self._records:
            for point in points[len(asked) : len(asked) + 1]:
                values = {name: point["settings"][name] for name in self._study.space}
                if self._ids_of(values) == point["trial_ids"]:
                    if point is points[-1]:
                        self._study.skipped = record["skipped"]
                    return values
        return None


def trials_under(labels: Container[tuple[str, str, str]], history: History) -> Iterator[str]:
    """All trials that have run under these (experiment, data set, algorithm), searches included."""
    for earlier in history():
        for variant in earlier["variants"]:
            if _labels(variant) in labels:
                yield from variant["trial_ids"]
        for study in earlier["studies"]:
            if _labels(study) in labels:
                yield from (trial_id for point in study["points"] for trial_id in point["trial_ids"])


def upgrade_notes(
    variants: Iterable["PlannedVariant"], history: History, stored: Container[str]
) -> list[str]:
    """Why variants do not reuse what was `stored` under their labels, where that is this version's doing."""
    fresh = [variant for variant in variants if not any(trial_id in stored for trial_id in variant.trial_ids)]
    before = {
        _labels(old): (old, earlier["version"])
        for earlier in reversed(history() if fresh else [])
        for old in earlier["variants"]
        if any(trial_id in stored for trial_id in old["trial_ids"])
    }
    places: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for variant in fresh:
        if found := before.get(variant.pairing.labels):
            for label, reason in _changes(variant, *found):
                places[found[1], reason][label] = None
    return [
        f"Trials of {', '.join(labels)} stored by version {version} are not reused: {reason}."
        for (version, reason), labels in places.items()
    ]


def _changes(variant: "PlannedVariant", old: manifest.VariantSpec, version: str) -> Iterator[tuple[str, str]]:
    """Each with the label that it concerns."""
    pairing = variant.pairing
    if (old["use"], old["dataset_use"]) != (pairing.use, pairing.dataset_use):
        return
    for label, use, is_revised in (
        (pairing.label, pairing.use, old["revision"] != pairing.algorithm.revisions),
        (pairing.dataset, pairing.dataset_use, old["dataset_revision"] != pairing.dataset_revision),
    ):
        if is_revised:
            yield label, f"banditsweep has changed how {use} works; see its changelog"
    if version == __version__:
        return
    for change in _new_defaults(pairing.assignments, old["settings"], variant.stand_in.used()):
        yield pairing.label, change
    now = variant.problem.settings
    for change in _new_defaults(pairing.dataset_assignments, old["dataset_settings"], now):
        yield pairing.dataset, change
    if variant.study and variant.study.fallback:
        yield pairing.label, "a search whose points all tie now runs the defaults"
    elif variant.assignments is not pairing.assignments:
        yield pairing.label, "its default search now suits its other settings"


def _new_defaults(assignments: Assignments, old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    old = assignments.cls.neutral_values() | old
    for name, value in new.items():
        if name not in assignments.by_name and old.get(name, value) != value:
            way_back = f"For the old way, set {name} = {literal(old[name])}"
            yield f"{name} is now {literal(value)} by default. {way_back}"


def _labels(spec: manifest.VariantSpec | manifest.StudySpec) -> tuple[str, str, str]:
    return spec["experiment"], spec["dataset"], spec["algorithm"]
