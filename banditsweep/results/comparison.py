"""Who wins where: each variant's regret, its standing on its problem, and summaries across problems."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from banditsweep.errors import InputError, suggest
from banditsweep.results import statistics, wording
from banditsweep.results.labels import grouped
from banditsweep.results.series import regrets_at
from banditsweep.results.snapshot import Entry, Snapshot, by_problem
from banditsweep.results.statistics import Estimate


@dataclass(frozen=True, slots=True)
class Difference:
    """A variant's regret less another's, paired by seed. Negative is better."""

    other: Entry
    estimate: Estimate
    p_holm: float  # corrected over the variants of one problem

    @property
    def verdict(self) -> str:
        if not self.p_holm < statistics.LEVEL:
            return "unclear"
        return "better" if self.estimate.mean < 0 else "worse"


@dataclass(eq=False, slots=True)
class Score:
    entry: Entry
    round: int
    regrets: dict[int, float]  # by seed
    estimate: Estimate
    best: bool = False
    behind: Difference | None = None  # against the best
    versus: Difference | None = None  # against the baseline

    @property
    def tied(self) -> bool:
        """Not shown to be worse than the best. Only a variant with all its seeds can claim that."""
        return self.entry.complete and self.behind is not None and self.behind.verdict != "worse"

    def labels(self) -> dict[str, Any]:
        entry = self.entry
        return {
            "experiment": entry.experiment,
            "dataset": entry.dataset,
            "problem": entry.problem,
            "algorithm": entry.algorithm,
            "variant": entry.label,
            "arms": entry.spec["arms"],
            "round": self.round,
        }

    def summary(self) -> dict[str, Any]:
        entry, own = self.entry, self.estimate
        return self.labels() | {
            "seeds": own.n,
            "failed": len(entry.failed),
            "missing": len(entry.missing),
            "regret": own.mean,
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


def compare(
    snapshot: Snapshot, entries: Sequence[Entry], at: int | None = None, baseline: str | None = None
) -> list[list[Score]]:
    """The scores on each problem, at its last round or at round `at`. Shorter problems are left out."""
    if at is not None:
        longest = max((entry.rounds for entry in entries), default=0)
        if isinstance(at, bool) or not isinstance(at, Integral) or not 1 <= at <= longest:
            raise InputError(f"at: the round must be a whole number from 1 to {longest}, not {at!r}.")
        entries = [entry for entry in entries if entry.rounds >= at]
    baselines = _baselines(snapshot, entries, baseline) if baseline is not None else {}
    wanted = list(dict.fromkeys([*entries, *baselines.values()]))
    scores = {
        entry: Score(entry, at or entry.rounds, regrets, statistics.estimate(np.array([*regrets.values()])))
        for entry, regrets in zip(wanted, regrets_at(snapshot, wanted, at), strict=True)
    }
    problems = [[scores[entry] for entry in members] for members in by_problem(entries)]
    for rivals in problems:
        if complete := [score for score in rivals if score.entry.complete]:
            best = min(complete, key=lambda score: score.estimate.mean)
            for score in complete:
                score.best = score.estimate.mean == best.estimate.mean
            for score, difference in _against(best, [score for score in rivals if not score.best]):
                score.behind = difference
        first = rivals[0].entry
        if base := baselines.get((first.experiment, first.problem)):
            for score, difference in _against(scores[base], [s for s in rivals if s.entry is not base]):
                score.versus = difference
    return problems


def _against(base: Score, others: list[Score]) -> list[tuple[Score, Difference]]:
    gaps = [statistics.paired(score.regrets, base.regrets) for score in others]
    adjusted = statistics.holm([gap.p for gap in gaps])
    return [
        (score, Difference(base.entry, gap, float(p)))
        for score, gap, p in zip(others, gaps, adjusted, strict=True)
    ]


def _baselines(snapshot: Snapshot, entries: Sequence[Entry], label: str) -> dict[tuple[str, str], Entry]:
    """The baseline on each problem that has it, even if a filter hides it."""
    problems = {(entry.experiment, entry.problem) for entry in entries}
    near = [entry for entry in snapshot.entries if (entry.experiment, entry.problem) in problems]
    if found := {(entry.experiment, entry.problem): entry for entry in near if entry.label == label}:
        return found
    if variants := list(dict.fromkeys(repr(entry.label) for entry in near if entry.algorithm == label)):
        raise InputError(
            f"baseline: {label!r} has several variants. Name one: {wording.listing(variants, 10)}."
        )
    raise InputError(f"baseline: there is no algorithm {label!r}. {suggest(label, [e.label for e in near])}")


@dataclass(frozen=True, slots=True)
class Overall:
    """One variant across the problems of one experiment. The last four are NaN without `random`."""

    experiment: str
    algorithm: str
    variant: str
    problems: int
    complete: bool
    wins: int
    mean_rank: float
    relative_regret: float  # the mean over problems of its regret as a share of random's
    iqm: float  # the interquartile mean of that share over problems and seeds
    iqm_low: float
    iqm_high: float


def across(snapshot: Snapshot, problems: Sequence[Sequence[Score]]) -> list[Overall]:
    """Best first within each experiment. Only variants with a result on all its problems can be ranked."""
    overall: list[Overall] = []
    for experiment, own in grouped(problems, lambda rivals: rivals[0].entry.experiment).items():
        finished = [score for rivals in own for score in rivals if score.estimate.n]
        reached = len({score.entry.problem for score in finished})
        rows = [row for row in grouped(finished, lambda s: s.entry.label).values() if len(row) == reached]
        if not rows:
            continue
        places = np.mean(
            [statistics.ranks([s.estimate.mean for s in column]) for column in zip(*rows, strict=True)], 0
        )
        scales = [_random_regret(snapshot, score) for score in rows[0]]
        for place, row in sorted(zip(places, rows, strict=True), key=_standing):
            shares = [np.array([*s.regrets.values()]) / scale for s, scale in zip(row, scales, strict=True)]
            relative = iqm = low = high = np.nan
            if np.isfinite(scales).all():
                relative = float(np.mean([share.mean() for share in shares]))
                iqm = float(statistics.interquartile_mean(shares))
                low, high = statistics.bootstrap_interval(shares)
            entry = row[0].entry
            counts = len(row), all(s.entry.complete for s in row), sum(s.best for s in row)
            overall.append(
                Overall(
                    experiment,
                    entry.algorithm,
                    entry.label,
                    *counts,
                    float(place),
                    relative,
                    iqm,
                    max(low, 0.0),
                    high,
                )
            )
    return overall


def _standing(ranked: tuple[float, list[Score]]) -> tuple[bool, float]:
    """A mean over the seeds that survived flatters, so such a variant never heads the list."""
    place, row = ranked
    return not all(score.entry.complete for score in row), place


def _random_regret(snapshot: Snapshot, score: Score) -> float:
    """The mean regret of `random` on this score's problem, at its round; NaN if it is absent or zero."""
    place = (score.entry.experiment, score.entry.problem)
    for entry in snapshot.entries:
        if entry.spec["use"] == "random" and entry.done and (entry.experiment, entry.problem) == place:
            return float(np.mean([*regrets_at(snapshot, [entry], score.round)[0].values()])) or np.nan
    return np.nan
