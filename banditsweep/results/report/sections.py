"""What the report says about one experiment: the answer, its tables, and the figures that it allows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile

import numpy as np

from banditsweep.results import wording
from banditsweep.results.analysis import provenance
from banditsweep.results.analysis.comparison import Score, across, compare, is_clear_win
from banditsweep.results.analysis.labels import grouped
from banditsweep.results.analysis.snapshot import Variant, by_problem
from banditsweep.results.figures import rounds, searches, standings, timing, trends
from banditsweep.results.figures.chart import Chart
from banditsweep.results.figures.style import GREY, Studio
from banditsweep.results.tables import summaries
from banditsweep.results.tables.formats import Table

Drawing = Callable[[], Chart | None]


@dataclass(frozen=True, slots=True)
class Answer:
    """Who wins on one problem, and how surely."""

    problem: str
    winners: tuple[str, ...] = ()  # several, in an exact tie; none, while a variant lacks seeds
    colour: str = ""
    regret: str = ""
    sureness: str = "open"  # or "clear", "close", "tie", "untested"
    reason: str = ""

    @property
    def winner(self) -> str:
        return wording.listing(self.winners, 3, " and ")


@dataclass(slots=True)
class Section:
    name: str
    size: str
    headline: str
    warnings: list[str]
    answers: list[Answer]
    regret: Table
    across: Table | None
    drawings: list[Drawing]  # the most telling first
    charts: list[tuple[str, Chart]] = field(default_factory=list)  # those drawn, by their names in the page
    left_out: int = 0  # figures for which the page had no room


def section(studio: Studio, variants: Sequence[Variant]) -> Section:
    snapshot = studio.snapshot
    problems = compare(snapshot, variants)
    answers = [_answer(studio, rivals) for rivals in problems]
    contested = len(variants) > len(problems)
    overall = across(snapshot, problems) if contested and len(problems) > 1 else []
    headline = _headline(answers) if contested else _unopposed(answers)
    if snapshot.manifest["smoke"]:
        headline, contested = "A smoke run names no winner.", False
    counts = [
        wording.count(
            len({variant.label for variant in variants}),
            "variant" if any(v.axes for v in variants) else "algorithm",
        ),
        wording.count(len(problems), "problem"),
        wording.count(max(len(variant.spec["seeds"]) for variant in variants), "seed"),
    ]
    return Section(
        variants[0].experiment,
        " · ".join(counts),
        headline,
        [*_caveats(variants), *provenance.mixed_versions(snapshot, variants)],
        answers if contested else [],
        summaries.regret_table(problems),
        summaries.across_table(overall, problems) if overall else None,
        list(_drawings(studio, variants)),
    )


def _caveats(variants: Sequence[Variant]) -> list[str]:
    found = dict.fromkeys((caveat, v.dataset) for v in variants for caveat in v.spec["caveats"])
    return [
        f"{wording.listing([dataset for _, dataset in pairs])}: {caveat}"
        for caveat, pairs in grouped(found, lambda pair: pair[0]).items()
    ]


def _answer(studio: Studio, rivals: Sequence[Score]) -> Answer:
    problem, leaders = rivals[0].variant.problem, [score for score in rivals if score.best]
    labels = tuple(score.variant.label for score in leaders)
    if lacking := [score.variant for score in rivals if not score.variant.complete]:
        reason = f"{wording.listing([variant.shortfall for variant in lacking], 3, '; ')}."
        if len(rivals) - len(lacking) > 1:
            reason += f" First of those with every seed: {wording.listing(labels, 3, ' and ')}."
        return Answer(problem, reason=reason)
    best = leaders[0]
    behind = sorted(
        ((s.variant.label, s.behind) for s in rivals if s.behind), key=lambda pair: pair[1].estimate.mean
    )
    if len(leaders) > 1:
        sureness, reason = "tie", "Their mean regrets are equal."
    elif not behind:
        sureness, reason = "untested", "Nothing to compare it with."
    elif best.estimate.n == 1:
        sureness, reason = "untested", "One seed allows no test."
    elif is_clear_win(best, rivals):
        label, gap = behind[0]
        lead = wording.interval(gap.estimate.mean, gap.estimate.half)
        sureness, reason = "clear", f"Beats the next, {label}, by {lead}."
    else:
        close = [label for label, gap in behind if not gap.is_shown]
        sureness, reason = "close", f"Not shown to beat {wording.listing(close, 3)}."
    regret = wording.interval(best.estimate.mean, best.estimate.half)
    colour = studio.look(best.variant).colour if len(leaders) == 1 else GREY
    return Answer(problem, labels, colour, regret, sureness, reason)


def _unopposed(answers: Sequence[Answer]) -> str:
    """The headline where each problem has one variant, so that nothing wins."""
    found = [f"{a.winner} has a regret of {a.regret} on {a.problem}" for a in answers if a.winner]
    return f"{wording.listing(found, 3, '; ')}." if found else _headline(answers)


def _headline(answers: Sequence[Answer]) -> str:
    first = answers[0]
    if len(answers) == 1:
        if not first.winners:
            return f"No winner can be named on {first.problem}: {first.reason}"
        if first.sureness == "tie":
            return f"{first.winner} tie for the lowest regret on {first.problem}."
        surely = {"clear": ", and is shown to beat all the others", "close": ", but not by a clear margin"}
        return f"{first.winner} has the lowest regret on {first.problem}{surely.get(first.sureness, '')}."
    kinds = Counter(answer.sureness for answer in answers)
    wins = Counter(answer.winner for answer in answers if len(answer.winners) == 1)
    sentences = []
    if wins:
        leads = wording.listing([f"{label} on {count}" for label, count in wins.most_common()], 4)
        everywhere = wins[first.winner] == len(answers)
        sentences += [
            f"{first.winner} has the lowest regret on every problem."
            if everywhere
            else f"Of {len(answers)} problems, the lowest regret goes to {leads}.",
            f"{'Every' if kinds['clear'] else 'No'} lead is statistically clear."
            if kinds["clear"] in (0, wins.total())
            else f"The lead is statistically clear on {kinds['clear']} of {len(answers)}.",
        ]
    if kinds["tie"]:
        sentences.append(f"The lowest regret is a tie on {wording.count(kinds['tie'], 'problem')}.")
    if kinds["open"]:
        sentences.append(
            f"No winner can be named on {wording.count(kinds['open'], 'problem')}, for want of seeds."
        )
    return " ".join(sentences)


def _drawings(studio: Studio, variants: Sequence[Variant]) -> Iterator[Drawing]:
    few = _arm_extremes(variants)

    def each_problem(draw: Callable[..., Chart | None], *options: object) -> Drawing:
        def drawing() -> Chart | None:
            chart = draw(studio, few, *options)
            if chart and len(few) < len(variants):
                chart.caption += " Of the arm counts, only the smallest and the largest are drawn."
            return chart

        return drawing

    yield each_problem(rounds.regret)
    yield each_problem(standings.differences)
    yield from (partial(trends.regret, studio, variants, name) for name in trends.numeric_axes(variants))
    machines = timing.machines(studio, variants)
    is_timed = bool(machines) and _has_news_of_time(studio, variants)
    for i, hardware in enumerate(machines):
        drawings = [each_problem(timing.time, hardware)] * is_timed
        drawings.append(partial(timing.time_by_arms, studio, variants, hardware))
        if is_timed and len(by_problem(few)) < len(few):  # a single point has no front
            drawings.append(each_problem(timing.compute, "seconds", hardware))
        yield from (partial(_renamed, drawing, f"-{i + 1}" * bool(i), "") for drawing in drawings)
    steps = studio.snapshot.column("gradient_steps")
    spent = {
        (v.problem, v.algorithm, steps[min(v.done.values())]) for v in few if timing.has_steps(studio, v)
    }
    # Steps are a fair cost only within one algorithm, so they are shown where its variants differ in them.
    if not is_timed and len(spent) > len({(problem, algorithm) for problem, algorithm, _ in spent}):
        yield each_problem(timing.compute, "gradient_steps")
    yield each_problem(rounds.distance)
    for name in rounds.diagnostic_names(variants):
        yield each_problem(rounds.diagnostic, name)
    for name in dict.fromkeys(name for variant in variants for name in variant.axes):
        yield each_problem(rounds.setting, name)
    yield each_problem(rounds.optimal)
    yield each_problem(_reward)
    # An experiment that borrows another's winners does not show that one's searches again.
    own = {
        search.spec["name"]
        for search in studio.snapshot.searches
        if search.experiment == variants[0].experiment
    }
    unborrowed = [
        v if v.spec["study"] in own else replace(v, spec=v.spec | {"study": None}) for v in variants
    ]
    for algorithm, members in grouped(unborrowed, lambda v: v.algorithm).items():
        yield partial(_renamed, partial(searches.heatmap, studio, members), f"-{algorithm}", f": {algorithm}")
    yield partial(searches.history, studio, unborrowed)
    yield partial(searches.importances, studio, unborrowed)


def _has_news_of_time(studio: Studio, variants: Sequence[Variant]) -> bool:
    """Whether it asks to be timed, or compares algorithms that no earlier experiment's figures have timed."""
    if variants[0].spec["solo"]:
        return True
    own = {(v.dataset, v.algorithm) for v in variants}
    if len(own) == len({dataset for dataset, _ in own}):
        return False
    earlier = takewhile(lambda v: v.experiment != variants[0].experiment, studio.snapshot.variants)
    return not any(
        own <= {(v.dataset, v.algorithm) for v in theirs} and timing.machines(studio, theirs)
        for theirs in grouped(earlier, lambda v: v.experiment).values()
    )


def _reward(studio: Studio, variants: Sequence[Variant]) -> Chart | None:
    """Where the right arm pays 1 and the others nothing, this would be the share of optimal choices again."""
    drawn = list(studio.legible(variants)[0])
    rewards, optimal = studio.bands(drawn, "reward"), studio.bands(drawn, "optimal")
    if all(np.allclose(rewards[variant].mean, optimal[variant].mean) for variant in rewards):
        return None
    return rounds.reward(studio, variants)


def _renamed(drawing: Drawing, name: str, title: str) -> Chart | None:
    chart = drawing()
    return chart and replace(chart, name=chart.name + name, title=chart.title + title)


def _arm_extremes(variants: Sequence[Variant]) -> list[Variant]:
    """Ten arm counts would fill every figure with near copies, and they have figures of their own."""
    middling = set()
    for members in trends.families(variants, "arms").values():
        counts = sorted({variant.spec["arms"] for variant in members})
        if len(counts) > 3:
            middling |= {variant for variant in members if variant.spec["arms"] in counts[1:-1]}
    return [variant for variant in variants if variant not in middling]
