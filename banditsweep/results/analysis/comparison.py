"""Who wins where: each variant's measure, its standing on its problem, and summaries across problems."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from banditsweep.errors import InputError, suggest
from banditsweep.measure import REGRET, Measure
from banditsweep.results import wording
from banditsweep.results.analysis import ranking, statistics
from banditsweep.results.analysis.labels import grouped
from banditsweep.results.analysis.series import values_at
from banditsweep.results.analysis.snapshot import Filter, Snapshot, Variant, by_problem
from banditsweep.results.analysis.statistics import Estimate
from banditsweep.results.store.layout import PARAMETERS


@dataclass(frozen=True, slots=True)
class Difference:
    """A variant's measure less another's, paired by seed."""

    other: Variant
    estimate: Estimate
    is_shown: bool  # at the 5% level, over all the variants of one problem
    sign: int  # of the measure
    p_holm: float = np.nan  # against a baseline

    @property
    def verdict(self) -> str:
        if not self.is_shown:
            return "unclear"
        return "better" if self.sign * self.estimate.mean < 0 else "worse"


@dataclass(eq=False, slots=True)
class Score:
    variant: Variant
    round: int
    values: dict[int, float]  # by seed
    estimate: Estimate
    measure: Measure = REGRET
    best: bool = False
    behind: Difference | None = None  # against the best, where both have all their seeds
    versus: Difference | None = None  # against the baseline

    @property
    def tied(self) -> bool:
        """Not shown to be worse than the best."""
        return self.behind is not None and self.behind.verdict != "worse"

    def labels(self) -> dict[str, Any]:
        variant = self.variant
        return {
            "experiment": variant.experiment,
            "dataset": variant.dataset,
            "problem": variant.problem,
            "algorithm": variant.algorithm,
            "variant": variant.label,
            "arms": variant.spec["arms"],
            "round": self.round,
        } | measure_labels(self.measure)

    def summary(self) -> dict[str, Any]:
        variant, own = self.variant, self.estimate
        return self.labels() | {
            "seeds": own.n,
            "failed": len(variant.failed),
            "missing": len(variant.missing),
            column_of(self.measure): own.mean,
            "sd": own.sd,
            "low": own.low,
            "high": own.high,
            "best": self.best,
            "tied": self.tied,
        }

    def difference(self) -> dict[str, Any]:
        """The comparison with the baseline; empty for the baseline itself, and where there is none."""
        if self.versus is None:
            return {}
        gap = self.versus.estimate
        return {
            "baseline": self.versus.other.label,
            "pairs": gap.n,
            "difference": gap.mean,
            "difference_low": gap.low,
            "difference_high": gap.high,
            "p": gap.p,
            "p_holm": self.versus.p_holm,
            "verdict": self.versus.verdict,
        }


def measure_labels(measure: Measure) -> dict[str, str]:
    return {} if measure == REGRET else {"measure": measure.title}


def column_of(measure: Measure) -> str:
    return "regret" if measure.is_regret else "value"


def chosen_measure(
    snapshot: Snapshot, experiment: Filter, name: str, last: int | None, maximize: bool | None
) -> Measure:
    """By default a diagnostic is better the way that the sweep's searches take it, or else lower."""
    recorded = [
        each for spec in snapshot.manifest["variants"] for each in spec["record"] if each != PARAMETERS
    ]
    if name not in ("regret", *recorded):
        raise InputError(
            f"measure: no number called {name!r} was recorded. {suggest(str(name), ['regret', *recorded])}"
        )
    if last is not None and (isinstance(last, bool) or not isinstance(last, Integral) or last < 1):
        raise InputError(f"last: it must be a whole number of rounds from 1, not {last!r}.")
    if maximize and name == "regret":
        raise InputError("maximize: it is for a recorded diagnostic. Name one as the measure.")
    if maximize is None:
        own = snapshot.searches_of(snapshot.select(experiment))
        ways = [
            {each.measure.maximize for each in some if each.measure.name == name}
            for some in (own, snapshot.searches)
        ]
        if len(ways[0] or ways[1]) > 1:
            raise InputError(
                f"measure: some searches maximise {name} and others minimise it. Say which is better, with "
                "--maximize or --minimize."
            )
        maximize = any(ways[0] or ways[1])
    return Measure(name, last and int(last), maximize)


def compare(
    snapshot: Snapshot,
    variants: Sequence[Variant],
    at: int | None = None,
    baseline: str | None = None,
    measure: Measure = REGRET,
) -> list[list[Score]]:
    """The scores on each problem, at its last round or at round `at`.

    Left out are shorter problems, and variants that lack a finite value of the measure on any seed.
    """
    if at is not None:
        longest = max((variant.rounds for variant in variants), default=0)
        if isinstance(at, bool) or not isinstance(at, Integral) or not 1 <= at <= longest:
            raise InputError(f"at: the round must be a whole number from 1 to {longest}, not {at!r}.")
        variants = [variant for variant in variants if variant.rounds >= at]
    baselines = _baselines(snapshot, variants, baseline) if baseline is not None else {}
    wanted = list(dict.fromkeys([*variants, *baselines.values()]))
    scores = {
        v: Score(v, at or v.rounds, values, statistics.estimate(np.array([*values.values()])), measure)
        for v, values in zip(wanted, values_at(snapshot, wanted, at, measure), strict=True)
        if measure.is_regret
        or (measure.name in v.spec["record"] and all(map(math.isfinite, values.values())))
    }
    if variants and not (variants := [variant for variant in variants if variant in scores]):
        raise InputError(
            f"measure: none of the chosen variants has a finite {measure.noun} on every seed. It needs a "
            "recording within the rounds that count."
        )
    for lacking in (each for each in baselines.values() if each not in scores):
        raise InputError(
            f"baseline: {lacking.label} has no {measure.noun} on {lacking.problem}. Choose another."
        )
    problems = [[scores[variant] for variant in members] for members in by_problem(variants)]
    for rivals in problems:
        if complete := [score for score in rivals if score.variant.complete]:
            _rank(complete)
        if base := baselines.get(rivals[0].variant.contest):
            _against(scores[base], [score for score in rivals if score.variant is not base])
    return problems


def is_clear_win(score: Score, rivals: Sequence[Score]) -> bool:
    others = [rival for rival in rivals if rival is not score]
    return score.best and bool(others) and all(rival.behind and rival.behind.is_shown for rival in others)


def _rank(complete: list[Score]) -> None:
    sign = complete[0].measure.sign
    best = min(complete, key=lambda score: sign * score.estimate.mean)
    costs = sign * np.array([[score.values[seed] for seed in best.values] for score in complete])
    for score, is_worse in zip(complete, ranking.shown_worse(costs), strict=True):
        score.best = math.isclose(score.estimate.mean, best.estimate.mean, rel_tol=1e-12)
        if not score.best:
            score.behind = Difference(
                best.variant, statistics.paired(score.values, best.values), bool(is_worse), sign
            )


def _against(base: Score, others: list[Score]) -> None:
    gaps = [statistics.paired(score.values, base.values) for score in others]
    for score, gap, p in zip(others, gaps, statistics.holm([gap.p for gap in gaps]), strict=True):
        # The seeds that a variant survived are no fair sample of it.
        is_shown = bool(p < statistics.LEVEL) and not (score.variant.failed or base.variant.failed)
        score.versus = Difference(base.variant, gap, is_shown, base.measure.sign, float(p))


def _baselines(snapshot: Snapshot, variants: Sequence[Variant], label: str) -> dict[tuple[str, str], Variant]:
    """The baseline on each problem that has it, even if a filter hides it."""
    problems = {variant.contest for variant in variants}
    near = [variant for variant in snapshot.variants if variant.contest in problems]
    if found := {variant.contest: variant for variant in near if variant.label == label}:
        return found
    if labels := list(dict.fromkeys(repr(variant.label) for variant in near if variant.algorithm == label)):
        raise InputError(
            f"baseline: {label!r} has several variants. Name one: {wording.listing(labels, 10)}."
        )
    raise InputError(f"baseline: there is no algorithm {label!r}. {suggest(label, [v.label for v in near])}")


@dataclass(frozen=True, slots=True)
class Overall:
    """One variant across the problems of one experiment. The last four are NaN without `random`.

    One that lacks seeds has no figures: a mean over the seeds that survived flatters.
    """

    experiment: str
    algorithm: str
    variant: str
    problems: int
    complete: bool
    wins: int  # problems on which it is shown to beat every other
    mean_rank: float = np.nan
    relative_regret: float = np.nan  # the mean over problems of its regret as a share of random's
    iqm: float = np.nan  # the interquartile mean of that share over problems and seeds
    iqm_low: float = np.nan
    iqm_high: float = np.nan


def across(snapshot: Snapshot, problems: Sequence[Sequence[Score]]) -> list[Overall]:
    """Best first within each experiment. Only variants with every seed on all its problems are ranked."""
    overall: list[Overall] = []
    for experiment, own in grouped(problems, lambda rivals: rivals[0].variant.experiment).items():
        finished = [score for rivals in own for score in rivals if score.estimate.n]
        reached = len({score.variant.problem for score in finished})
        rows = [row for row in grouped(finished, lambda s: s.variant.label).values() if len(row) == reached]
        whole = [row for row in rows if all(score.variant.complete for score in row)]
        wins = Counter(
            s.variant.label for rivals in own for s in rivals if s.best and is_clear_win(s, rivals)
        )
        figures: dict[str, tuple[float, ...]] = {}
        if whole:
            means = [
                [score.measure.sign * score.estimate.mean for score in column]
                for column in zip(*whole, strict=True)
            ]
            places = np.mean([statistics.ranks(column) for column in means], axis=0)
            scales = [_random_regret(snapshot, score) for score in whole[0]]
            for place, row in zip(places, whole, strict=True):
                figures[row[0].variant.label] = float(place), *_relative(row, scales)
        for variant in sorted(
            (row[0].variant for row in rows), key=lambda v: figures.get(v.label, [np.inf])[0]
        ):
            label = variant.label
            names = experiment, variant.algorithm, label
            overall.append(Overall(*names, reached, label in figures, wins[label], *figures.get(label, ())))
    return overall


def _relative(row: Sequence[Score], scales: Sequence[float]) -> tuple[float, ...]:
    if not np.isfinite(scales).all():
        return ()
    shares = [np.array([*score.values.values()]) / scale for score, scale in zip(row, scales, strict=True)]
    low, high = statistics.bootstrap_interval(shares)
    mean = float(np.mean([share.mean() for share in shares]))
    return mean, float(statistics.interquartile_mean(shares)), max(low, 0.0), high


def _random_regret(snapshot: Snapshot, score: Score) -> float:
    """The mean regret of `random` on this score's problem and round; NaN if absent, incomplete or zero."""
    for variant in snapshot.variants:
        if (
            variant.spec["use"] == "random"
            and variant.complete
            and variant.contest == score.variant.contest
            and score.measure.is_regret
        ):
            return (
                float(np.mean([*values_at(snapshot, [variant], score.round, score.measure)[0].values()]))
                or np.nan
            )
    return np.nan
