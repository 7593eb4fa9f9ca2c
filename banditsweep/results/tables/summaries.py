"""The tables that people read: regret, paired differences, standings across problems, and winners."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import tomli_w

from banditsweep.errors import InputError, suggest
from banditsweep.results import wording
from banditsweep.results.analysis.comparison import Overall, Score, across, compare
from banditsweep.results.analysis.labels import grouped
from banditsweep.results.analysis.provenance import warnings
from banditsweep.results.analysis.snapshot import Entry, Search, Snapshot, gap_notes
from banditsweep.results.store.folder import log
from banditsweep.results.tables import formats
from banditsweep.results.tables.formats import Cell, Grid

FORMATS = ("text", "markdown", "csv", "latex")
Problems = Sequence[Sequence[Score]]  # of one experiment


def _seeds(problems: Problems) -> str:
    n = max(len(score.entry.spec["seeds"]) for rivals in problems for score in rivals)
    return f"mean ± 95% interval over {n:,} seeds" if n > 1 else "one seed, so no intervals or tests"


def _horizon(problems: Problems) -> str:
    rounds = {rivals[0].round for rivals in problems}
    return f"after {wording.count(rounds.pop(), 'round')}" if len(rounds) == 1 else "at the last round"


def _crossed(problems: Problems) -> list[list[Cell]]:
    """A row for each variant and a column for each problem."""
    columns = [
        dict(zip((s.entry.label for s in rivals), _regret_cells(rivals), strict=True)) for rivals in problems
    ]
    labels = dict.fromkeys(label for column in columns for label in column)
    return [[Cell(label), *(column.get(label, Cell("")) for column in columns)] for label in labels]


def _regret_cells(rivals: Sequence[Score]) -> list[Cell]:
    """A variant with no rival that has all its seeds takes no mark."""
    is_contested = sum(score.entry.complete for score in rivals) > 1
    places = wording.decimals(score.estimate.mean for score in rivals)
    return [
        Cell(
            wording.interval(score.estimate.mean, score.estimate.half, places),
            "best" if score.best and is_contested else "tied" if score.tied else "",
            not score.entry.complete,
        )
        for score in rivals
    ]


def regret_grid(problems: Problems) -> Grid:
    notes = gap_notes(score.entry for rivals in problems for score in rivals)
    if len(horizons := grouped(problems, lambda rivals: rivals[0].round)) > 1:
        usual = max(horizons, key=lambda rounds: len(horizons[rounds]))
        others = [f"{r[0].round:,} on {r[0].entry.problem}" for r in problems if r[0].round != usual]
        notes.insert(0, f"Rounds: {usual:,}, but {', '.join(others)}.")
    title = f"{problems[0][0].entry.experiment}: cumulative regret {_horizon(problems)}, {_seeds(problems)}"
    header = ["algorithm", *(rivals[0].entry.problem for rivals in problems)]
    return Grid(title, header, _crossed(problems), notes=notes)


def singles_grid(scores: Sequence[Score]) -> Grid:
    """Experiments of one variant on one problem: a row each, where a table each would have one cell."""
    rows = []
    for score in scores:
        entry = score.entry
        sizes = f"{score.round:,}", f"{score.estimate.n:,}"
        words = entry.experiment, entry.problem, entry.label, *sizes
        rows.append([*map(Cell, words), *_regret_cells([score])])
    header = ["experiment", "problem", "algorithm", "rounds", "seeds", "regret"]
    notes = gap_notes(score.entry for score in scores)
    return Grid("Cumulative regret, mean ± 95% interval over seeds", header, rows, 3, notes)


def difference_grid(problems: Problems) -> Grid | None:
    rows, baseline = [], ""
    for rivals in problems:
        compared = [(score.entry, score.versus) for score in rivals if score.versus]
        places = wording.decimals(gap.estimate.mean for _, gap in compared)
        for entry, gap in compared:
            baseline = gap.other.label
            amount = wording.interval(gap.estimate.mean, gap.estimate.half, places, signed=True)
            words = [str(gap.estimate.n), wording.p_value(gap.p_holm), gap.verdict]
            lacking = not (entry.complete and gap.other.complete)
            rows.append(
                [Cell(entry.problem), Cell(entry.label), Cell(amount, gaps=lacking), *map(Cell, words)]
            )
    if not rows:
        return None
    experiment = problems[0][0].entry.experiment
    title = (
        f"{experiment}: regret less that of {baseline} {_horizon(problems)}, paired by seed, ± 95% interval"
    )
    note = "Negative is better. Pairs are the seeds that both finished. p is Holm-corrected by problem."
    if any(score.entry.failed for rivals in problems for score in rivals):
        note += " A variant that failed on any seed gets no verdict."
    return Grid(title, ["problem", "algorithm", "difference", "pairs", "p", "verdict"], rows, 2, [note])


def across_grid(overall: Sequence[Overall], problems: Problems) -> Grid:
    entries = [score.entry for rivals in problems for score in rivals]
    relative = any(math.isfinite(row.iqm) for row in overall)
    rows = []
    for row in overall:
        spread = f" ({row.iqm_low:.3f} to {row.iqm_high:.3f})" if math.isfinite(row.iqm_high) else ""
        shares = [
            Cell(wording.number(row.relative_regret, 3)),
            Cell(wording.number(row.iqm, 3) + spread),
        ] * relative
        rank = Cell(wording.number(row.mean_rank, 2), gaps=not row.complete)
        rows.append([Cell(row.variant), rank, Cell(str(row.wins)), *shares])
    notes = [
        "A win is a problem on which it is shown to beat every other.",
        "Relative regret is a share of random's on the same problem. IQM is the mean of the middle half of "
        "those shares, over problems and seeds, with a 95% stratified bootstrap interval."
        if relative
        else "Relative regret needs the algorithm random, with every seed and some regret on each problem.",
    ]
    ranked = {row.variant for row in overall}
    if unranked := list(dict.fromkeys(entry.label for entry in entries if entry.label not in ranked)):
        notes.append(f"Not ranked, for want of a result on every problem: {wording.listing(unranked)}.")
    header = ["algorithm", "mean rank", "wins", *["relative regret", "IQM"] * relative]
    title = (
        f"{entries[0].experiment}: across {wording.count(overall[0].problems if overall else 0, 'problem')}"
    )
    return Grid(title, header, rows, notes=notes + gap_notes(entries))


def winner_row(search: Search) -> dict[str, Any]:
    study = search.spec
    won = None if study["winner"] is None else study["points"][study["winner"]]
    distinct = {(point["rounds"], point["trial_ids"][0]) for point in study["points"]}
    sizes = [sum(rounds == rung for rounds, _ in distinct) for rung in study["rungs"]]
    return {
        "experiment": search.experiment,
        "dataset": search.dataset,
        "problem": search.problem,
        "algorithm": search.algorithm,
        "variant": search.label,
        "study": study["name"],
        "state": "open" if study["open"] else "done" if won else "tied" if study["fallback"] else "failed",
        "settings": won["settings"] if won else study["fallback"] or {},
        "tuning_regret": won["regret"] if won else math.nan,
        "sampler": study["sampler"],
        "points": sizes[0],
        "failed_points": len({point["trial_ids"][0] for point in search.failed_points}),
        "skipped": study["skipped"],
        "seeds": len(study["seeds"]),
        "rounds": study["rungs"][-1],
        "rungs": study["rungs"],
        "rung_points": sizes,
        "trials": sum(sizes) * len(study["seeds"]),
        "on_reported_seeds": study["on_reported_seeds"],
        "edges": study["edges"],
    }


def winners_grid(searches: Sequence[Search]) -> Grid:
    rows = []
    winners = [winner_row(search) for search in searches]
    several = len({search.experiment for search in searches}) > 1
    for row in winners:
        chosen = ", ".join(
            f"{name}={wording.brief(value)}{'^' * (name in row['edges'])}"
            for name, value in row["settings"].items()
        )
        unsettled = {
            "open": "search not finished",
            "failed": "every point failed",
            "tied": f"none: all tied, so it ran {chosen}",
        }.get(row["state"])
        (points, rounds), *later = zip(row["rung_points"], row["rungs"], strict=True)
        size = " × ".join(map(wording.count, (points, row["seeds"], rounds), ("point", "seed", "round")))
        size += "".join(f", then {kept:,} × {longer:,}" for kept, longer in later if kept)
        words = [row["experiment"]] * several + [row["problem"], row["variant"], unsettled or chosen]
        rows.append(
            [*map(Cell, words), Cell(f"{row['sampler']}: {size}"), Cell(wording.number(row["tuning_regret"]))]
        )
    notes = []
    if any(row["edges"] for row in winners):
        notes.append("^ at an end of its range: a wider search may do better.")
    if any(row["state"] == "tied" for row in winners):
        notes.append("All points tie where forced pulls outlast a search, or a setting has no effect.")
    if holed := [row for row in winners if row["failed_points"] and row["state"] != "failed"]:
        places = [
            f"{r['failed_points']:,} of {r['points']:,} for {r['variant']} on {r['problem']}" for r in holed
        ]
        notes.append(
            f"Points that failed or diverged, so could not win: {wording.listing(places, 12, '; ')}."
        )
    if flattered := list(dict.fromkeys(row["variant"] for row in winners if row["on_reported_seeds"])):
        notes.append(f"Tuned on the reported seeds, which flatters them: {wording.listing(flattered)}.")
    header = ["experiment"] * several + ["problem", "algorithm", "winner", "search", "regret"]
    return Grid(
        "Settings chosen by tuning, with their regret in the search", header, rows, len(header) - 1, notes
    )


def winners_toml(searches: Sequence[Search]) -> str:
    """The winners in full, as lines that pin them: `on` goes before `tune`, so the same trials are reused."""
    lines = [
        "# To keep a winner without searching again, paste its lines under that heading of the sweep file."
    ]
    rows = [row for row in map(winner_row, searches) if row["state"] == "done"]
    for (algorithm, dataset), alike in grouped(rows, lambda row: (row["algorithm"], row["dataset"])).items():
        heading = tomli_w.dumps({"algorithms": {algorithm: {}}}).strip()
        key = f"on.{json.dumps(dataset, ensure_ascii=False)}"
        if len(alike) > 1:
            lines += [
                "",
                f"# Only one of the next {len(alike)} can be pasted; it replaces the other winners too.",
            ]
        for row in alike:
            lines += ["", f"# {heading}: {row['variant']} on {row['problem']}, from {row['experiment']}"]
            lines += [
                f"{key}.{tomli_w.dumps({name: value}).strip()}" for name, value in row["settings"].items()
            ]
    return "\n".join(lines)


def _places(chosen: Sequence[Entry], among: Sequence[Entry]) -> str:
    """The problems of `chosen`, with their experiments where there are several."""
    several = len({entry.experiment for entry in among}) > 1
    return wording.listing([*dict.fromkeys(e.problem + f" in {e.experiment}" * several for e in chosen)], 12)


def _csv(rows: Sequence[dict[str, Any]]) -> str:
    header = list(dict.fromkeys(name for row in rows for name in row))
    cells = ([row.get(name) for name in header] for row in rows)
    plain = (
        [wording.value(cell) if isinstance(cell, dict | list) else cell for cell in row] for row in cells
    )
    return formats.csv_lines([header, *plain]).removesuffix("\n")


def table(
    snapshot: Snapshot,
    entries: Sequence[Entry],
    format: str = "text",
    baseline: str | None = None,
    at: int | None = None,
    winners: bool = False,
    overall: bool = False,
) -> str:
    """Regret, or else the winners or the standings across problems. As text, regret has the winners too."""
    if format not in FORMATS:
        raise InputError(f"format: there is no format {format!r}. {suggest(format, FORMATS)}")
    searches = snapshot.searches_of(entries)
    if winners:
        if overall or baseline is not None or at is not None:
            raise InputError("winners: it cannot go with baseline, at or across. Drop one.")
        if not searches:
            raise InputError("winners: nothing here was tuned. Give an algorithm `tune = true`.")
        if format == "csv":
            return _csv([winner_row(search) for search in searches])
        grid = winners_grid(searches)
        grid.notes += warnings(snapshot, [])
        shown = formats.WRITERS[format](grid)
        has_winner = any(search.spec["winner"] is not None for search in searches)
        return f"{shown}\n\n{winners_toml(searches)}" if format == "text" and has_winner else shown
    if overall and baseline is not None:
        raise InputError("across: it compares with random, so it cannot go with a baseline. Drop one.")
    problems = compare(snapshot, entries, at, baseline)
    if format == "csv":
        for warning in warnings(snapshot, entries):  # a file of rows has no place for them
            log.warning(warning)
        if overall:
            return _csv([asdict(row) for row in across(snapshot, problems)])
        return _csv([score.summary() | score.difference() for rivals in problems for score in rivals])
    experiments = grouped(problems, lambda rivals: rivals[0].entry.experiment)
    scores = [score for rivals in problems for score in rivals]
    if len(scores) == len(experiments) > 1 and not overall:
        grids = [singles_grid(scores)]
        grids[0].notes += warnings(snapshot, entries)
    else:
        grids = [
            across_grid(across(snapshot, own), own) if overall else regret_grid(own)
            for own in experiments.values()
        ]
        for grid, own in zip(grids, experiments.values(), strict=True):
            grid.notes += warnings(snapshot, [score.entry for rivals in own for score in rivals])
    if short := [entry for entry in entries if at and entry.rounds < at]:
        grids[-1].notes.append(f"Left out, as they end sooner: {_places(short, entries)}.")
    if baseline is not None:
        grids += filter(None, map(difference_grid, experiments.values()))
        if apart := [s.entry for s in scores if not s.versus and s.entry.label != baseline]:
            grids[-1].notes.append(f"Not compared, for want of {baseline}: {_places(apart, entries)}.")
    if format == "text" and searches and not overall:
        grids.append(winners_grid(searches))
    return "\n\n".join(formats.WRITERS[format](grid) for grid in grids)
