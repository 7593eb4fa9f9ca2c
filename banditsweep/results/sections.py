"""What the report says about one experiment: the answer, its tables, and the figures that it allows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from banditsweep.results import grids, wording
from banditsweep.results.comparison import Score, across, compare
from banditsweep.results.figures import rounds, searches, standings, timing
from banditsweep.results.figures.chart import Chart
from banditsweep.results.figures.style import Studio
from banditsweep.results.formats import Grid
from banditsweep.results.labels import grouped
from banditsweep.results.snapshot import Entry

Drawing = Callable[[], Chart | None]


@dataclass(frozen=True, slots=True)
class Answer:
    """Who wins on one problem, and how surely."""

    problem: str
    winner: str = ""
    colour: str = ""
    regret: str = ""
    sureness: str = "open"  # or "clear", "close", "untested"
    reason: str = "No variant has all its seeds."


@dataclass(slots=True)
class Section:
    name: str
    size: str
    headline: str
    answers: list[Answer]
    regret: Grid
    across: Grid | None
    drawings: list[Drawing]  # the most telling first
    charts: list[tuple[str, Chart]] = field(default_factory=list)  # those drawn, by their names in the page
    left_out: int = 0  # figures for which the page had no room


def section(studio: Studio, entries: Sequence[Entry]) -> Section:
    snapshot = studio.snapshot
    problems = compare(snapshot, entries)
    answers = [_answer(studio, rivals) for rivals in problems]
    contested = len(entries) > len(problems)
    overall = across(snapshot, problems) if contested and len(problems) > 1 else []
    counts = [
        wording.count(
            len({entry.label for entry in entries}),
            "variant" if any(e.axes for e in entries) else "algorithm",
        ),
        wording.count(len(problems), "problem"),
        wording.count(max(len(entry.spec["seeds"]) for entry in entries), "seed"),
    ]
    return Section(
        entries[0].experiment,
        " · ".join(counts),
        _headline(answers) if contested else _unopposed(answers),
        answers if contested else [],
        grids.regret_grid(problems),
        grids.across_grid(overall, problems) if overall else None,
        list(_drawings(studio, entries)),
    )


def _answer(studio: Studio, rivals: Sequence[Score]) -> Answer:
    problem = rivals[0].entry.problem
    best = next((score for score in rivals if score.best), None)
    if best is None:
        return Answer(problem)
    close = sorted((s for s in rivals if s is not best and (s.best or s.tied)), key=lambda s: s.estimate.mean)
    beaten = [(s.entry.label, s.behind) for s in rivals if s.behind and s.entry.complete and not s.tied]
    lacking = [score.entry.label for score in rivals if not score.entry.complete]
    if close and best.estimate.n == 1:
        sureness, reason = "untested", "One seed allows no test."
    elif close:
        sureness, reason = "close", f"Not shown to beat {wording.listing([s.entry.label for s in close], 3)}."
    elif beaten:
        label, gap = min(beaten, key=lambda pair: pair[1].estimate.mean)
        lead = wording.interval(gap.estimate.mean, gap.estimate.half)
        sureness, reason = "clear", f"Beats the next, {label}, by {lead}."
    else:
        sureness, reason = "untested", "Nothing to compare it with."
    if lacking:
        sureness, reason = "open", f"{reason} Lacking seeds: {wording.listing(lacking, 3)}."
    regret = wording.interval(best.estimate.mean, best.estimate.half)
    return Answer(problem, best.entry.label, studio.look(best.entry).colour, regret, sureness, reason)


def _unopposed(answers: Sequence[Answer]) -> str:
    """The headline where each problem has one variant, so that nothing wins."""
    found = [f"{a.winner} has a regret of {a.regret} on {a.problem}" for a in answers if a.winner]
    return f"{wording.listing(found, 3, '; ')}." if found else _headline(answers)


def _headline(answers: Sequence[Answer]) -> str:
    wins = grouped((answer for answer in answers if answer.winner), lambda answer: answer.winner)
    if not wins:
        return "No variant has all its seeds yet."
    clear = sum(answer.sureness == "clear" for answer in answers)
    if len(answers) == 1:
        surely = {"clear": ", and is shown to beat all the others", "close": ", but not by a clear margin"}
        first = answers[0]
        return f"{first.winner} has the lowest regret on {first.problem}{surely.get(first.sureness, '')}."
    leads = [f"{label} on {len(own)}" for label, own in sorted(wins.items(), key=lambda pair: -len(pair[1]))]
    who = f"Of {len(answers)} problems, the lowest regret goes to {wording.listing(leads, 4)}."
    if len(wins) == 1 and all(answer.winner for answer in answers):
        who = f"{answers[0].winner} has the lowest regret on every problem."
    if clear in (0, len(answers)):
        return f"{who} {'Every' if clear else 'No'} lead is statistically clear."
    return f"{who} The lead is statistically clear on {clear} of {len(answers)}."


def _drawings(studio: Studio, entries: Sequence[Entry]) -> Iterator[Drawing]:
    few = _arm_extremes(entries)

    def each_problem(draw: Callable[..., Chart | None], *options: object) -> Drawing:
        def drawing() -> Chart | None:
            chart = draw(studio, few, *options)
            if chart and len(few) < len(entries):
                chart.caption += " Of the arm counts, only the smallest and the largest are drawn."
            return chart

        return drawing

    yield each_problem(rounds.regret)
    yield each_problem(standings.differences)
    yield partial(standings.arms, studio, entries)
    for i, hardware in enumerate(machines := timing.machines(studio, entries)):
        for drawing in (
            each_problem(timing.time, hardware),
            partial(timing.time_by_arms, studio, entries, hardware),
            each_problem(timing.compute, "seconds", hardware),
        ):
            yield partial(_renamed, drawing, f"-{i + 1}" * bool(i), "")
    steps = studio.snapshot.column("gradient_steps")
    spent = {(e.problem, e.algorithm, steps[min(e.done.values())]) for e in few if e.done}
    # Steps are a fair cost only within one algorithm, so they are shown where its variants differ in them.
    if not machines and len(spent) > len({(problem, algorithm) for problem, algorithm, _ in spent}):
        yield each_problem(timing.compute)
    yield each_problem(rounds.distance)
    for name in rounds.diagnostic_names(entries):
        yield each_problem(rounds.diagnostic, name)
    for name in dict.fromkeys(name for entry in entries for name in entry.axes):
        yield each_problem(rounds.setting, name)
    yield each_problem(rounds.optimal)
    yield each_problem(_reward)
    # An experiment that borrows another's winners does not show that one's searches again.
    own = {
        search.spec["name"]
        for search in studio.snapshot.searches
        if search.experiment == entries[0].experiment
    }
    unborrowed = [e if e.spec["study"] in own else replace(e, spec=e.spec | {"study": None}) for e in entries]
    for algorithm, members in grouped(unborrowed, lambda entry: entry.algorithm).items():
        yield partial(_renamed, partial(searches.heatmap, studio, members), f"-{algorithm}", f": {algorithm}")
    yield partial(searches.history, studio, unborrowed)
    yield partial(searches.importances, studio, unborrowed)


def _reward(studio: Studio, entries: Sequence[Entry]) -> Chart | None:
    """Where the right arm pays 1 and the others nothing, this would be the share of optimal choices again."""
    curves = studio.series.curves(list(studio.legible(entries)[0])).values()
    if all(np.allclose(bands["reward"].moments.mean, bands["optimal"].moments.mean) for bands in curves):
        return None
    return rounds.reward(studio, entries)


def _renamed(drawing: Drawing, name: str, title: str) -> Chart | None:
    chart = drawing()
    return chart and replace(chart, name=chart.name + name, title=chart.title + title)


def _arm_extremes(entries: Sequence[Entry]) -> list[Entry]:
    """Ten arm counts would fill every figure with near copies, and they have figures of their own."""
    middling = set()
    for members in standings.arm_families(entries).values():
        counts = sorted({entry.spec["arms"] for entry in members})
        if len(counts) > 3:
            middling |= {entry for entry in members if entry.spec["arms"] in counts[1:-1]}
    return [entry for entry in entries if entry not in middling]
