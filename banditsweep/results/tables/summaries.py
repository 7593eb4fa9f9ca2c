"""The tables that people read: regret, paired differences, standings across problems, and winners."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import tomli_w

from banditsweep.errors import InputError, suggest
from banditsweep.measure import REGRET, Measure
from banditsweep.results import wording
from banditsweep.results.analysis.comparison import Overall, Score, across, compare, measure_labels
from banditsweep.results.analysis.labels import grouped
from banditsweep.results.analysis.provenance import warnings
from banditsweep.results.analysis.snapshot import Search, Snapshot, Variant, gap_notes
from banditsweep.results.store.folder import log
from banditsweep.results.tables import formats
from banditsweep.results.tables.formats import Cell, Table

FORMATS = ("text", "markdown", "csv", "latex")
Problems = Sequence[Sequence[Score]]  # of one experiment


def _seeds(problems: Problems) -> str:
    n = max(len(score.variant.spec["seeds"]) for rivals in problems for score in rivals)
    return f"mean ± 95% interval over {n:,} seeds" if n > 1 else "one seed, so no intervals or tests"


def _horizon(problems: Problems) -> str:
    rounds = {rivals[0].round for rivals in problems}
    return f"after {wording.count(rounds.pop(), 'round')}" if len(rounds) == 1 else "at the last round"


def _crossed(problems: Problems) -> list[list[Cell]]:
    """A row for each variant and a column for each problem."""
    columns = [
        dict(zip((s.variant.label for s in rivals), _regret_cells(rivals), strict=True))
        for rivals in problems
    ]
    labels = dict.fromkeys(label for column in columns for label in column)
    return [[Cell(label), *(column.get(label, Cell("")) for column in columns)] for label in labels]


def _regret_cells(rivals: Sequence[Score]) -> list[Cell]:
    """A variant with no rival that has all its seeds takes no mark."""
    is_contested = sum(score.variant.complete for score in rivals) > 1
    places = wording.decimals(score.estimate.mean for score in rivals)
    return [
        Cell(
            wording.interval(score.estimate.mean, score.estimate.half, places),
            "best" if score.best and is_contested else "tied" if score.tied else "",
            not score.variant.complete,
        )
        for score in rivals
    ]


def regret_table(problems: Problems) -> Table:
    notes = gap_notes(score.variant for rivals in problems for score in rivals)
    if len(horizons := grouped(problems, lambda rivals: rivals[0].round)) > 1:
        usual = max(horizons, key=lambda rounds: len(horizons[rounds]))
        others = [f"{r[0].round:,} on {r[0].variant.problem}" for r in problems if r[0].round != usual]
        notes.insert(0, f"Rounds: {usual:,}, but {', '.join(others)}.")
    measure = problems[0][0].measure
    title = f"{problems[0][0].variant.experiment}: {measure.title} {_horizon(problems)}, {_seeds(problems)}"
    header = ["algorithm", *(rivals[0].variant.problem for rivals in problems)]
    return Table(title, header, _crossed(problems), notes=notes, best=measure.best)


def singles_table(scores: Sequence[Score]) -> Table:
    """Experiments of one variant on one problem: a row each, where a table each would have one cell."""
    rows = []
    for score in scores:
        variant = score.variant
        sizes = f"{score.round:,}", f"{score.estimate.n:,}"
        words = variant.experiment, variant.problem, variant.label, *sizes
        rows.append([*map(Cell, words), *_regret_cells([score])])
    header = ["experiment", "problem", "algorithm", "rounds", "seeds", scores[0].measure.name]
    notes = gap_notes(score.variant for score in scores)
    title = scores[0].measure.title
    title = title.capitalize() if scores[0].measure.is_regret else title
    return Table(f"{title}, mean ± 95% interval over seeds", header, rows, 3, notes, scores[0].measure.best)


def difference_table(problems: Problems) -> Table | None:
    rows, baseline = [], ""
    for rivals in problems:
        compared = [(score.variant, score.versus) for score in rivals if score.versus]
        places = wording.decimals(gap.estimate.mean for _, gap in compared)
        for variant, gap in compared:
            baseline = gap.other.label
            amount = wording.interval(gap.estimate.mean, gap.estimate.half, places, signed=True)
            words = [str(gap.estimate.n), wording.p_value(gap.p_holm), gap.verdict]
            lacking = not (variant.complete and gap.other.complete)
            rows.append(
                [Cell(variant.problem), Cell(variant.label), Cell(amount, gaps=lacking), *map(Cell, words)]
            )
    if not rows:
        return None
    experiment, measure = problems[0][0].variant.experiment, problems[0][0].measure
    title = f"{experiment}: {measure.noun} less that of {baseline} {_horizon(problems)}"
    title += ", paired by seed, ± 95% interval"
    note = "Positive" if measure.maximize else "Negative"
    note += " is better. Pairs are the seeds that both finished. p is Holm-corrected by problem."
    if any(score.variant.failed for rivals in problems for score in rivals):
        note += " A variant that failed on any seed gets no verdict."
    return Table(title, ["problem", "algorithm", "difference", "pairs", "p", "verdict"], rows, 2, [note])


def across_table(overall: Sequence[Overall], problems: Problems) -> Table:
    variants = [score.variant for rivals in problems for score in rivals]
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
    if (measure := problems[0][0].measure) != REGRET:
        notes = [f"By the {measure.best} {measure.noun}.", *notes[: 1 + measure.is_regret]]
    ranked = {row.variant for row in overall}
    if unranked := list(dict.fromkeys(variant.label for variant in variants if variant.label not in ranked)):
        notes.append(f"Not ranked, for want of a result on every problem: {wording.listing(unranked)}.")
    header = ["algorithm", "mean rank", "wins", *["relative regret", "IQM"] * relative]
    title = (
        f"{variants[0].experiment}: across {wording.count(overall[0].problems if overall else 0, 'problem')}"
    )
    return Table(title, header, rows, notes=notes + gap_notes(variants))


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
        "tuning_regret": won["value"] if won and search.measure == REGRET else math.nan,
        "measure": search.measure.title,
        "tuning_value": won["value"] if won else math.nan,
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


def winners_table(searches: Sequence[Search]) -> Table:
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
            [*map(Cell, words), Cell(f"{row['sampler']}: {size}"), Cell(wording.number(row["tuning_value"]))]
        )
    notes = []
    if any(row["edges"] for row in winners):
        notes.append("^ at an end of its range: a wider search may do better.")
    if any(row["state"] == "tied" for row in winners):
        notes.append(
            "All points tie where forced pulls or a delay outlast a search, or a setting has no effect."
        )
    if holed := [row for row in winners if row["failed_points"] and row["state"] != "failed"]:
        places = [
            f"{r['failed_points']:,} of {r['points']:,} for {r['variant']} on {r['problem']}" for r in holed
        ]
        notes.append(
            f"Points that failed or diverged, so could not win: {wording.listing(places, 12, '; ')}."
        )
    if flattered := list(dict.fromkeys(row["variant"] for row in winners if row["on_reported_seeds"])):
        notes.append(f"Tuned on the reported seeds, which flatters them: {wording.listing(flattered)}.")
    measures = grouped(searches, lambda search: search.measure)
    for measure, own in measures.items() if measures.keys() - {REGRET} else ():
        where = wording.listing([*dict.fromkeys(search.experiment for search in own)])
        notes.append(f"Tuned for the {measure.best} {measure.title}: {where}.")
    noun = "value" if measures.keys() - {REGRET} else "regret"
    header = ["experiment"] * several + ["problem", "algorithm", "winner", "search", noun]
    return Table(
        f"Settings chosen by tuning, with their {noun} in the search", header, rows, len(header) - 1, notes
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


def _places(chosen: Sequence[Variant], among: Sequence[Variant]) -> str:
    """The problems of `chosen`, with their experiments where there are several."""
    several = len({variant.experiment for variant in among}) > 1
    return wording.listing([*dict.fromkeys(v.problem + f" in {v.experiment}" * several for v in chosen)], 12)


def _csv(rows: Sequence[dict[str, Any]]) -> str:
    header = list(dict.fromkeys(name for row in rows for name in row))
    cells = ([row.get(name) for name in header] for row in rows)
    plain = (
        [wording.value(cell) if isinstance(cell, dict | list) else cell for cell in row] for row in cells
    )
    return formats.csv_lines([header, *plain]).removesuffix("\n")


def table_text(
    snapshot: Snapshot,
    variants: Sequence[Variant],
    format: str = "text",
    baseline: str | None = None,
    at: int | None = None,
    winners: bool = False,
    overall: bool = False,
    measure: Measure = REGRET,
) -> str:
    """Regret, or else the winners or the standings across problems. As text, regret has the winners too."""
    if format not in FORMATS:
        raise InputError(f"format: there is no format {format!r}. {suggest(format, FORMATS)}")
    searches = snapshot.searches_of(variants)
    if winners:
        if overall or baseline is not None or at is not None or measure != REGRET:
            raise InputError("winners: it cannot go with baseline, at, across, measure or last. Drop one.")
        if not searches:
            raise InputError("winners: nothing here was tuned. Give an algorithm `tune = true`.")
        if format == "csv":
            return _csv([winner_row(search) for search in searches])
        table = winners_table(searches)
        table.notes += warnings(snapshot, [])
        text = formats.WRITERS[format](table)
        has_winner = any(search.spec["winner"] is not None for search in searches)
        return f"{text}\n\n{winners_toml(searches)}" if format == "text" and has_winner else text
    if overall and baseline is not None:
        raise InputError("across: it compares with random, so it cannot go with a baseline. Drop one.")
    problems = compare(snapshot, variants, at, baseline, measure)
    if format == "csv":
        for warning in warnings(snapshot, variants):  # a file of rows has no place for them
            log.warning(warning)
        if overall:
            return _csv([asdict(row) | measure_labels(measure) for row in across(snapshot, problems)])
        return _csv([score.summary() | score.difference() for rivals in problems for score in rivals])
    experiments = grouped(problems, lambda rivals: rivals[0].variant.experiment)
    scores = [score for rivals in problems for score in rivals]
    if len(scores) == len(experiments) > 1 and not overall:
        tables = [singles_table(scores)]
        tables[0].notes += warnings(snapshot, variants)
    else:
        tables = [
            across_table(across(snapshot, own), own) if overall else regret_table(own)
            for own in experiments.values()
        ]
        for table, own in zip(tables, experiments.values(), strict=True):
            table.notes += warnings(snapshot, [score.variant for rivals in own for score in rivals])
    if short := [variant for variant in variants if at and variant.rounds < at]:
        tables[-1].notes.append(f"Left out, as they end sooner: {_places(short, variants)}.")
    shown = {score.variant for score in scores} | set(short)
    if lacking := list(dict.fromkeys(f"{v.label} on {v.problem}" for v in variants if v not in shown)):
        tables[-1].notes.append(
            f"Left out, for want of a finite {measure.noun} on every seed: {wording.listing(lacking, 12)}."
        )
    if baseline is not None:
        tables += filter(None, map(difference_table, experiments.values()))
        if apart := [s.variant for s in scores if not s.versus and s.variant.label != baseline]:
            tables[-1].notes.append(f"Not compared, for want of {baseline}: {_places(apart, variants)}.")
    if format == "text" and searches and not overall:
        tables.append(winners_table(searches))
    return "\n\n".join(formats.WRITERS[format](table) for table in tables)
