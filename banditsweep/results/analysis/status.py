"""How far a sweep has come: trials done, failed and missing."""

from collections.abc import Iterable
from dataclasses import dataclass

from banditsweep.results import wording
from banditsweep.results.analysis.labels import grouped
from banditsweep.results.analysis.snapshot import Snapshot, Variant, gap_notes
from banditsweep.results.tables import formats
from banditsweep.results.tables.formats import Cell, Table

MOST_LINES = 12


@dataclass(frozen=True, slots=True)
class Failure:
    """One error, and the trials that it stopped."""

    error: str
    places: list[str]  # such as "ead on shuttle, seeds 0–2"


def counts(variants: Iterable[Variant]) -> tuple[int, int, int]:
    """Trials done, failed and missing. One that several experiments share counts once."""
    kinds: tuple[set[object], ...] = (set(), set(), set())
    for variant in variants:
        ids = dict(zip(variant.spec["seeds"], variant.spec["trial_ids"], strict=False))
        fates: list[Iterable[int]] = [variant.done, variant.failed, variant.missing]
        for kind, seeds in zip(kinds, fates, strict=True):
            kind.update(ids.get(seed, (variant, seed)) for seed in seeds)
    return len(kinds[0]), len(kinds[1]), len(kinds[2])


def failures(snapshot: Snapshot) -> list[Failure]:
    """Failed reported trials, and search trials that raised: one that diverges is just a result."""
    failed = [
        (error, f"{variant.label} on {variant.problem}", seed)
        for variant in snapshot.variants
        for seed, error in variant.failed.items()
    ]
    errors, diverged = snapshot.column("error"), snapshot.column("diverged")
    for search in snapshot.searches:
        for point in search.spec["points"]:
            for seed, trial_id in zip(search.spec["seeds"], point["trial_ids"], strict=False):
                row = snapshot.rows.get(trial_id)
                if row is not None and errors[row] is not None and not diverged[row]:
                    failed.append((errors[row], f"the search for {search.label} on {search.problem}", seed))
    return [
        Failure(
            error,
            [
                f"{place}, {wording.seeds({seed for *_, seed in there})}"
                for place, there in grouped(alike, lambda trial: trial[1]).items()
            ],
        )
        for error, alike in grouped(failed, lambda trial: trial[0]).items()
    ]


def _tuning(snapshot: Snapshot) -> str:
    studies = snapshot.manifest["studies"]
    ids = {trial_id for study in studies for point in study["points"] for trial_id in point["trial_ids"]}
    rows = [snapshot.rows[trial_id] for trial_id in ids if trial_id in snapshot.rows]
    diverged = sum(bool(snapshot.column("diverged")[row]) for row in rows)
    closed = sum(not study["open"] for study in studies)
    return (
        f"Tuning: {closed:,} of {len(studies):,} studies finished; {len(rows):,} of the "
        f"{wording.count(len(ids), 'trial')} asked for so far have run"
        f"{f', {diverged:,} diverged' * bool(diverged)}."
    )


def describe(snapshot: Snapshot) -> str:
    done, failed, missing = counts(snapshot.variants)
    title = f"{snapshot.manifest['name']}: {done:,} done, {failed:,} failed, {missing:,} missing"
    rows = [
        [Cell(experiment), *(Cell(f"{n:,}") for n in counts(variants))]
        for experiment, variants in grouped(snapshot.variants, lambda v: v.experiment).items()
    ]
    notes = [_tuning(snapshot)] if snapshot.searches else []
    notes += _capped(gap_notes(snapshot.variants))
    parts = [formats.text(Table(title, ["experiment", "done", "failed", "missing"], rows, notes=notes))]
    parts += _capped(
        [
            f"Failed: {formats.one_line(wording.listing(failure.places, 4, '; '))}\n"
            + "\n".join(f"  {formats.one_line(line)}" for line in failure.error.splitlines())
            for failure in failures(snapshot)
        ]
    )
    return "\n\n".join(parts)


def _capped(lines: list[str]) -> list[str]:
    more = [f"… and {len(lines) - MOST_LINES:,} more."] * (len(lines) > MOST_LINES)
    return lines[:MOST_LINES] + more
