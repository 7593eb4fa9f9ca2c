"""What the sweeps that a folder has held tell a new one: TPE's points, and what an upgrade has changed."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from banditsweep import __version__, manifest
from banditsweep.sweeps.layers import Rules
from banditsweep.sweeps.reference import literal

if TYPE_CHECKING:
    from banditsweep.sweeps.study import Point, Study
    from banditsweep.sweeps.variants import Variant

History = Callable[[], list[manifest.Manifest]]  # the latest first; read only when it is needed


class Recall:
    """The points that an earlier run of a search asked for. Another Optuna would ask for others."""

    def __init__(
        self, study: "Study", history: History, ids_of: Callable[[dict[str, Any]], list[str]]
    ) -> None:
        self._study, self._ids_of = study, ids_of
        space = {name: dimension.written for name, dimension in study.space.items()}
        wanted = ("tpe", study.tuning.sampler_seed, space, study.seeds)
        self._records = [
            (record, [point for point in record["points"] if point["rounds"] == study.rungs[0]])
            for earlier in history()
            for record in earlier["studies"]
            if (record["sampler"], record["sampler_seed"], record["space"], record["seeds"]) == wanted
        ]
        self._checked = 0

    def __call__(self, asked: Sequence["Point"], finished: int) -> dict[str, Any] | None:
        """What came next in a search with these points, and these results for the first `finished`."""
        recent = range(self._checked, len(asked))
        self._checked = finished
        self._records = [
            (record, points)
            for record, points in self._records
            if len(points) > len(asked)
            and all(points[i]["trial_ids"][0] == asked[i].trials[0].id for i in recent)
            and all(points[i]["regret"] == asked[i].regret for i in recent if i < finished)
        ]
        for record, points in self._records:
            values = {name: points[len(asked)]["settings"][name] for name in self._study.space}
            if self._ids_of(values) == points[len(asked)]["trial_ids"]:
                if len(asked) + 1 == len(points):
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
    variants: Iterable["Variant"], earlier: manifest.Manifest, stored: Container[str]
) -> list[str]:
    """Why this version does not reuse the `stored` trials of an earlier sweep, where that is its doing."""
    before = {
        _labels(each): each for each in earlier["variants"] if any(i in stored for i in each["trial_ids"])
    }
    places: dict[str, dict[str, None]] = defaultdict(dict)
    for variant in variants:
        recipe, data = variant.recipe, variant.recipe.data
        old = before.get(recipe.labels)
        is_done = variant.trial_ids and all(trial_id in stored for trial_id in variant.trial_ids)
        if not old or is_done or (old["use"], old["dataset_use"]) != (recipe.use, data.use):
            continue
        reasons = [
            (label, f"banditsweep has changed how {use} works; see its changelog")
            for label, use, was, now in (
                (recipe.label, recipe.use, old["revision"], recipe.algorithm.revision),
                (data.label, data.use, old["dataset_revision"], data.revision),
            )
            if was != now
        ]
        if earlier["version"] != __version__:
            own = variant.stand_in.used()
            reasons += [(recipe.label, each) for each in _new_defaults(recipe.rules, old["settings"], own)]
            changed = _new_defaults(data.rules, old["dataset_settings"], variant.site.settings)
            reasons += [(data.label, each) for each in changed]
        for label, reason in reasons:
            places[reason][label] = None
    return [
        f"Trials of {', '.join(labels)} stored by version {earlier['version']} are not reused: {reason}."
        for reason, labels in places.items()
    ]


def _new_defaults(rules: Rules, old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    old = rules.cls.neutral_values() | old
    for name, value in new.items():
        if name not in rules.by_name and old.get(name, value) != value:
            way_back = f"For the old way, set {name} = {literal(old[name])}"
            yield f"{name} is now {literal(value)} by default. {way_back}"


def _labels(entry: manifest.Variant | manifest.Study) -> tuple[str, str, str]:
    return entry["experiment"], entry["dataset"], entry["algorithm"]
