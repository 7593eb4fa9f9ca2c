"""Names for variants and problems, made from the settings that tell them apart."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from banditsweep.manifest import VariantSpec
from banditsweep.results import wording

Named = tuple[str, dict[str, Any]]  # a label, and the settings in it


def grouped[T, K: Hashable](items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Groups and their members both keep their order."""
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def telling(settings: Sequence[Mapping[str, Any]], names: Iterable[str]) -> list[str]:
    """Those of `names` that are needed to tell the settings apart; of two that move together, the first."""
    columns = {name: [repr(each.get(name)) for each in settings] for name in names}
    kept = [name for name, column in columns.items() if len(set(column)) > 1]

    def distinct(chosen: Iterable[str]) -> int:
        return len(set(zip(*(columns[name] for name in chosen), strict=True)))

    for name in kept[::-1]:
        others = [other for other in kept if other != name]
        # Lacking a setting tells a variant apart, but shows nothing.
        if distinct(others) == distinct(kept) and all(each.keys() >= {*others} for each in settings):
            kept.remove(name)
    return kept


def titled(name: str, settings: Mapping[str, Any], *without: str) -> str:
    """Such as "ead (beta=0.1)"."""
    shown = {key: value for key, value in settings.items() if key not in without}
    return f"{name} ({wording.assignments(shown)})" if shown else name


def _named(name: str, settings: Sequence[Mapping[str, Any]], names: Iterable[str]) -> list[Named]:
    kept = telling(settings, names) if len(settings) > 1 else []
    shown = [{key: each[key] for key in kept if key in each} for each in settings]
    return [(titled(name, own), own) for own in shown]


def problem_labels(specs: Sequence[VariantSpec]) -> list[Named]:
    """For each spec, its data set's label with whatever varies about that data set in its experiment."""
    labels: dict[int, Named] = {}
    by_dataset = grouped(range(len(specs)), lambda i: (specs[i]["experiment"], specs[i]["dataset"]))
    for (_, dataset), members in by_dataset.items():
        settings = [
            {**specs[i]["dataset_settings"], "arms": specs[i]["arms"], "rounds": specs[i]["rounds"]}
            for i in members
        ]
        names = [*specs[members[0]]["dataset_axes"], *settings[0]]
        labels.update(zip(members, _named(dataset, settings, names), strict=True))
    return [labels[i] for i in range(len(specs))]


def variant_labels(specs: Sequence[VariantSpec], problems: Sequence[str]) -> list[Named]:
    """For each spec, its algorithm's label with the axes that vary on its problem. It is unique there."""
    labels: dict[int, Named] = {}
    taken: Counter[tuple[str, str, str]] = Counter()
    by_algorithm = grouped(
        range(len(specs)), lambda i: (specs[i]["experiment"], problems[i], specs[i]["algorithm"])
    )
    for (experiment, problem, algorithm), members in by_algorithm.items():
        names = dict.fromkeys(name for i in members for name in specs[i]["axes"])
        named = _named(algorithm, [specs[i]["settings"] for i in members], names)
        for i, (label, shown) in zip(members, named, strict=True):
            taken[experiment, problem, label] += 1
            copy = taken[experiment, problem, label]
            labels[i] = (label if copy == 1 else f"{label} #{copy}", shown)
    return [labels[i] for i in range(len(specs))]
