"""From a sweep as it was written to its `Plan`, with every check that can be made before any work."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from banditsweep.errors import InputError
from banditsweep.sweeps.file.no_effect import no_effect_notes
from banditsweep.sweeps.file.pairings import Pairing, pair
from banditsweep.sweeps.file.schema import matching
from banditsweep.sweeps.file.smoke import SMOKE_VARIANTS, shrink
from banditsweep.sweeps.file.source import Source, read_source
from banditsweep.sweeps.file.sweep import Sweep
from banditsweep.sweeps.plan.checks import check_keeping, check_measures, check_records
from banditsweep.sweeps.plan.plan import Plan
from banditsweep.sweeps.plan.problems import load_problems
from banditsweep.sweeps.plan.sizing import check_size
from banditsweep.sweeps.plan.variants import PlannedVariant, expand
from banditsweep.sweeps.search.history import History


def plan_sweep(
    sweep: str | Path | Mapping[str, Any] | Source,
    *,
    set: Sequence[str] | Mapping[str, Any] = (),
    only: Sequence[str] = (),
    redo: Sequence[str] = (),
    smoke: bool = False,
    device: str = "cpu",
    history: History = list,
) -> Plan:
    """Read and check a sweep and load its problems. Anything wrong with it raises `InputError`."""
    source = sweep if isinstance(sweep, Source) else read_source(sweep, set)
    checked = Sweep(source)
    pairings, needed = pair(checked)
    check_size(frozenset(pairings), needed)
    notes = list(no_effect_notes(checked, pairings, needed))
    if smoke:
        source = replace(source, content=shrink(source.content))
        pairings, needed = pair(Sweep(source))
    wanted = _chosen(pairings, [only] if isinstance(only, str) else only, "--only")
    redone = _chosen(pairings, redo, "--redo") if redo else frozenset()
    if redo and redone.isdisjoint(wanted):
        raise InputError("--redo names nothing that --only lets run. Leave one of them out.")

    expanded = expand(needed, load_problems(needed, source.base, smoke, notes), smoke, notes)
    reported = []
    for pairing in pairings:
        variants = expanded[pairing]
        for variant in variants[:: math.ceil(len(variants) / SMOKE_VARIANTS) if smoke else 1]:
            variant.reported, variant.wanted = True, pairing in wanted
            variant.redone = variant.wanted and pairing in redone
            reported.append(variant)
    notes += _data_notes(reported)
    plan = Plan(source, device, smoke, list(dict.fromkeys(notes)), reported, history)
    check_records(reported)
    check_measures(variant for variants in expanded.values() for variant in variants)
    check_keeping(reported)
    return plan


def _chosen(pairings: list[Pairing], only: Sequence[str], option: str) -> set[Pairing]:
    """Labels of one kind add up, labels of different kinds narrow each other, and "!label" leaves out."""
    labels = {pairing: (pairing.dataset, pairing.label, pairing.experiment.label) for pairing in pairings}
    kinds = list(zip(*labels.values(), strict=True))
    known = dict.fromkeys(label for kind in kinds for label in kind)
    named: dict[int, set[str]] = defaultdict(set)
    excluded: set[str] = set()
    for pattern in only:
        negated, matches = matching(pattern, known, option)
        kind = next(index for index, kind in enumerate(kinds) if not set(kind).isdisjoint(matches))
        (excluded if negated else named[kind]).update(matches)
    chosen = {
        pairing
        for pairing, own in labels.items()
        if excluded.isdisjoint(own) and not any(some.isdisjoint(own) for some in named.values())
    }
    if not chosen:
        raise InputError(f"{option}: nothing in the sweep is {' and '.join(only)}. Leave one of them out.")
    return chosen


def _data_notes(variants: Iterable[PlannedVariant]) -> Iterator[str]:
    """What the problems have to say; under the label alone, where that holds at several values of an axis."""
    titles: dict[tuple[str, str], set[str]] = defaultdict(set)
    for problem, pairing in {variant.problem: variant.pairing for variant in variants}.items():
        for sentence in problem.loaded.describe(problem.rounds, pairing.experiment.seeds):
            titles[pairing.dataset, sentence].add(problem.title)
    for (label, sentence), where in titles.items():
        yield f"{where.pop() if len(where) == 1 else label}: {sentence}"
